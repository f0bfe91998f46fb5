add_library(coordinator_service
  coordinator.cc
  coordinator_server.cc
  fill_call.cc
  fleet_service.cc
  registry_service.cc)
target_link_libraries(coordinator_service
  PUBLIC coordinator_admin server_rpc)
