add_library(binfleet_rpc
  channel.cc
  credentials.cc
  data_dir.cc
  grants.cc
  host_port.cc
  same_user.cc
  socket_owner.cc)
target_link_libraries(binfleet_rpc PUBLIC binfleet_proto absl::synchronization OpenSSL::Crypto)
