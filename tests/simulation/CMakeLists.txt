# The same program runs a few seeds as a test, and any number as a benchmark.
add_executable(simulation checker.cc clients.cc disk.cc main.cc network.cc
  shared_database.cc simulation.cc world.cc)
target_link_libraries(simulation PRIVATE coordinator_follower server_worker CLI11::CLI11 spdlog::spdlog)
target_compile_options(simulation PRIVATE -O1)  # It compiles faster.
add_dependencies(test_programs simulation)
# Sanitizers make a seed 15 times as slow, and would learn nothing from its second run.
if(NOT BINFLEET_SANITIZE)
  set(twice --twice)
endif()
foreach(first 1 4 7 10)
  add_test(NAME Simulation.ThreeSeedsPass/${first} COMMAND simulation --first ${first} --seeds 3 ${twice})
endforeach()
