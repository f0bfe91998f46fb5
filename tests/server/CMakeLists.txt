binfleet_test(server_test
  SOURCES cell_charge_test.cc checkpoint_test.cc delivery_test.cc follower_test.cc homes_test.cc membership_test.cc
          partial_sum_reducer_test.cc placement_test.cc read_cost_test.cc read_scheduler_test.cc
          row_partitioner_test.cc spill_file_test.cc
  LIBRARIES binfleet_memory_disks coordinator_follower server_worker)

# Not binfleet_test, which would start a process, and so a PostgreSQL, for each test.
add_executable(log_test
  database_test.cc election_test.cc log_test.cc postgres.cc shared_log_test.cc)
target_link_libraries(log_test
  PRIVATE binfleet_memory_disks coordinator_cluster coordinator_log GTest::gmock GTest::gtest_main)
target_compile_options(log_test PRIVATE -O0)  # It compiles faster.
add_dependencies(test_programs log_test)

add_test(NAME Log.Embedded COMMAND log_test --gtest_filter=-*Postgres*)
add_test(NAME Log.Postgres COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/run_with_postgres.py
  $<TARGET_FILE:log_test> --gtest_filter=*Postgres*)
set_tests_properties(Log.Embedded Log.Postgres PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
