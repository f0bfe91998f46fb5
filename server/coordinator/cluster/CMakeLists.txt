add_library(coordinator_cluster
  local_process.cc
  worker_client.cc
  worker_table.cc)
target_link_libraries(coordinator_cluster
  PUBLIC server_protocol)
