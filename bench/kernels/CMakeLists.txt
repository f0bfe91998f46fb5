if(BINFLEET_CUDA)
  add_executable(kernel_bench helpers.cu kernel_bench.cc)
  target_link_libraries(kernel_bench PRIVATE binfleet_kernels CUDA::cudart_static)
endif()
