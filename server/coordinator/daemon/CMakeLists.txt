add_library(coordinator_daemon
  coordinator_server.cc)
target_link_libraries(coordinator_daemon
  PUBLIC coordinator_follower
  PRIVATE spdlog::spdlog)
