target_sources(binfleet_kernels PRIVATE
  chunk_reader.cc
  cpu_backend.cc
  cpu_lists.cc
  edge_guide.cc
  fill.cc
  fill_threads.cc
  memory.cc
  pipeline.cc
  project.cc
  project_lists.cc
  scaled_project.cc
  scatter.cc
  simd.cc
  thread_pool.cc
  tile_table.cc)
target_link_libraries(binfleet_kernels PRIVATE absl::synchronization hwy::hwy Threads::Threads)

# The inner loops rely on the compiler to vectorise them and to hoist their branches.
set_source_files_properties(pipeline.cc project.cc scaled_project.cc scatter.cc simd.cc
  TARGET_DIRECTORY binfleet_kernels
  PROPERTIES COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>")
