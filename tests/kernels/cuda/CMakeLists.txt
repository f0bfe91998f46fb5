# These join the suite that runs over every backend, and skip where there is no GPU.
target_sources(kernels_test PRIVATE
  count_test.cc cuda_test.cc memory_test.cc nccl_test.cc reproducible_test.cc)
target_link_libraries(kernels_test PRIVATE CUDA::cudart_static)

add_executable(nccl_rank nccl_rank.cc)
target_link_libraries(nccl_rank PRIVATE binfleet_kernels)
add_dependencies(kernels_test nccl_rank)
