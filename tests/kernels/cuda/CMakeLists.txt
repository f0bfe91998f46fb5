# These join the suite that runs over every backend, and skip where there is no GPU.
target_sources(kernels_test PRIVATE
  count_test.cc cuda_test.cc device_columns_test.cc memory_test.cc nccl_test.cc
  reproducible_test.cc step_guide_test.cc)
target_link_libraries(kernels_test PRIVATE CUDA::cudart_static)

add_executable(nccl_rank nccl_rank.cc)
target_link_libraries(nccl_rank PRIVATE binfleet_kernels)
add_dependencies(kernels_test nccl_rank)

# The same tests, with kernels that are chosen and shaped for other GPUs.
foreach(gpu t4 l40s)
  add_test(NAME kernels_as_${gpu}
    COMMAND kernels_test --gtest_filter=*/cuda:CudaTest.*:CudaCountTest.*:CudaFixedTest.*:Device*)
  set_tests_properties(kernels_as_${gpu} PROPERTIES
    ENVIRONMENT BINFLEET_TEST_GPU=${gpu} SKIP_REGULAR_EXPRESSION "there is no GPU")
endforeach()
