find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_library(binfleet_daemon_reports OBJECT sanitize/daemon_reports.cc)
target_link_libraries(binfleet_daemon_reports PRIVATE absl::strings GTest::gtest)

add_custom_target(test_programs)

# binfleet_test(NAME SOURCES file... LIBRARIES target... [SERIAL pattern])
# Tests that match the pattern run while no other does.
function(binfleet_test name)
  cmake_parse_arguments(arg "" SERIAL "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name}
    PRIVATE ${arg_LIBRARIES} binfleet_daemon_reports GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O0>")  # They compile faster.
  add_dependencies(test_programs ${name})
  set(options DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
  gtest_discover_tests(${name} TEST_FILTER "-${arg_SERIAL}" ${options})
  if(arg_SERIAL)
    gtest_discover_tests(${name} TEST_FILTER ${arg_SERIAL} ${options} RUN_SERIAL ON)
  endif()
endfunction()

add_subdirectory(core)
add_subdirectory(kernels)
add_subdirectory(fleet)
add_subdirectory(disk)
add_subdirectory(server)
add_subdirectory(store)
add_subdirectory(simulation)
add_subdirectory(fuzz)
