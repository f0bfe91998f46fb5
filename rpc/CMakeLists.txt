add_library(binfleet_rpc
  channel.cc
  channel_list.cc
  credentials.cc
  data_dir.cc
  fleet_name.cc
  grants.cc
  host_port.cc
  name_lookup.cc
  same_user.cc
  socket_owner.cc)
target_link_libraries(binfleet_rpc PUBLIC binfleet_proto absl::synchronization OpenSSL::Crypto)
