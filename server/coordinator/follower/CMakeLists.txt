add_library(coordinator_follower
  claim_cache.cc
  follower.cc
  follower_services.cc
  lead_link.cc
  remote_claims.cc
  remote_committer.cc
  segment_cache.cc)
target_link_libraries(coordinator_follower
  PUBLIC coordinator_service
  PRIVATE spdlog::spdlog)
