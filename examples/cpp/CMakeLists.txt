cmake_minimum_required(VERSION 3.25)
project(fill_jets LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(binfleet 0.1 REQUIRED)
endif()

add_executable(fill_jets fill_jets.cc)
target_link_libraries(fill_jets PRIVATE binfleet::client)
