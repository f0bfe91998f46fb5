add_library(server_protocol
  change_codec.cc
  plan_codec.cc)
target_link_libraries(server_protocol
  PUBLIC binfleet_rpc)
