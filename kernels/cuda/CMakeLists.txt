target_sources(binfleet_kernels PRIVATE cuda_backend.cc)
target_link_libraries(binfleet_kernels PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
