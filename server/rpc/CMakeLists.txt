add_library(server_rpc
  answer_queue.cc
  authenticator.cc
  completion_queues.cc
  incoming_call.cc
  outgoing_call.cc
  reflection_service.cc
  routes.cc
  same_user_calls.cc
  server.cc
  service.cc
  token_table.cc
  watchdog.cc)
target_link_libraries(server_rpc
  PUBLIC binfleet_rpc server_runtime server_storage
  PRIVATE spdlog::spdlog)
