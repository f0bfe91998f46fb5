add_library(server_runtime
  executor.cc
  loop.cc)
target_link_libraries(server_runtime
  PUBLIC binfleet_core absl::synchronization)
