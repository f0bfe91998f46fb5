add_library(binfleet_kernels device/device.cc evaluator.cc host.cc projecting.cc)
target_link_libraries(binfleet_kernels PUBLIC binfleet_core)
# Its files are light on headers, and what is inlined into a hot loop should not depend on others.
set_target_properties(binfleet_kernels PROPERTIES UNITY_BUILD OFF)

add_subdirectory(cpu)
add_subdirectory(sparse)
if(BINFLEET_CUDA)
  set_source_files_properties(device/device.cc PROPERTIES COMPILE_DEFINITIONS BINFLEET_WITH_CUDA)
  add_subdirectory(cuda)
endif()
