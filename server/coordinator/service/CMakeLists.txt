add_library(coordinator_service
  coordinator.cc
  fill_call.cc
  fleet_service.cc
  lead_service.cc
  local_committer.cc
  object_service.cc
  registry_service.cc
  stage_session.cc)
target_link_libraries(coordinator_service
  PUBLIC coordinator_admin server_rpc)
