add_library(server_worker
  book_shard.cc
  checkpoint.cc
  coordinator_client.cc
  format1_directory.cc
  histogram_shard.cc
  read_session.cc
  registration.cc
  shard_set.cc
  slices.cc
  window_sum.cc
  worker_node.cc
  worker_server.cc)
target_link_libraries(server_worker
  PUBLIC binfleet_kernels server_protocol server_rpc server_store
  PRIVATE PkgConfig::xxhash spdlog::spdlog)
