add_executable(binfleetd lifetime.cc logging.cc main.cc run_coordinator.cc run_move.cc
  run_worker.cc)
target_link_libraries(binfleetd
  PRIVATE server_monitor server_worker CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog)
if(gRPC_VERSION VERSION_LESS 1.65)
  target_compile_definitions(binfleetd PRIVATE BINFLEET_GRPC_HAS_LOG_HOOK)
endif()
