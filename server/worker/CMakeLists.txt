add_library(server_worker
  book_shard.cc
  checkpoint.cc
  histogram_shard.cc
  read_session.cc
  registration.cc
  shard_set.cc
  window_sum.cc
  worker_server.cc
  worker_storage.cc)
target_link_libraries(server_worker
  PUBLIC binfleet_kernels server_protocol server_rpc server_storage
  PRIVATE spdlog::spdlog)
