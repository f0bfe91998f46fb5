add_library(coordinator_admin
  drain.cc
  follower_table.cc
  membership_manager.cc)
target_link_libraries(coordinator_admin
  PUBLIC coordinator_query
  PRIVATE spdlog::spdlog)
