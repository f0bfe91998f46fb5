# Optimised, unlike the tests, because it goes through millions of rows.
add_library(binfleet_kernels_reference random_input.cc reference.cc)
target_link_libraries(binfleet_kernels_reference PUBLIC binfleet_core absl::flat_hash_set)

binfleet_test(kernels_test
  SOURCES acceptance_test.cc arithmetic_test.cc backend_test.cc edge_test.cc fill_test.cc
    fixed_test.cc host_test.cc hybrid_test.cc project_test.cc store_test.cc
  LIBRARIES binfleet_kernels binfleet_kernels_reference hwy::hwy nlohmann_json::nlohmann_json
  SERIAL FullGpuTest.*)

if(BINFLEET_CUDA)
  add_subdirectory(cuda)
endif()
