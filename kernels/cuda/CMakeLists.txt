target_sources(binfleet_kernels PRIVATE
  buckets.cc
  buckets.cu
  classes.cc
  classes.cu
  context.cc
  count.cu
  cuda_backend.cc
  cuda_lists.cc
  cuda_store.cc
  fill.cu
  fixed.cu
  free_list.cc
  host_binning.cc
  lists.cu
  partition.cc
  pool.cc
  project.cc
  project.cu
  reduce.cu
  rows.cc
  runtime.cc
  scaled_project.cu
  self_test.cu
  sort.cu
  spread.cc
  spread.cu
  step_guide.cc
  strategy.cc
  tile_memory.cc
  tile_table.cc
  tiles.cu
  uploader.cc
  weigh.cu)
target_link_libraries(binfleet_kernels PRIVATE
  CUDA::cudart_static absl::cleanup absl::flat_hash_set absl::function_ref absl::inlined_vector
  absl::synchronization ${CMAKE_DL_LIBS})

# Only NCCL's header is needed here. The library is loaded at run time.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_INCLUDE_DIR)
  target_sources(binfleet_kernels PRIVATE nccl.cc)
  target_include_directories(binfleet_kernels SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
else()
  message(STATUS "nccl.h was not found, so this build cannot merge by NCCL")
  target_sources(binfleet_kernels PRIVATE no_nccl.cc)
endif()
