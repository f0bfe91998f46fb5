# Not binfleet_test, which would start a process, and so a server, for each test.
add_executable(store_test s3_faults_test.cc s3_settings_test.cc store_test.cc)
target_link_libraries(store_test PRIVATE server_store GTest::gmock GTest::gtest_main)
target_compile_options(store_test PRIVATE -O0)  # It compiles faster.
add_dependencies(test_programs store_test)

set(local_tests *Folder*:S3SettingsTest.*)
add_test(NAME Store.FolderAndSettings COMMAND store_test --gtest_filter=${local_tests})
add_test(NAME Store.S3 COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/run_with_servers.py
  $<TARGET_FILE:store_test> --gtest_filter=-${local_tests})
set_tests_properties(Store.FolderAndSettings Store.S3 PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
