add_library(binfleet_server
  change_codec.cc
  gate.cc
  keyring.cc
  lifetime.cc
  logging.cc
  service.cc
  serving.cc
  coordinator/block_directory.cc
  coordinator/booking.cc
  coordinator/catalog.cc
  coordinator/coalesce.cc
  coordinator/feeder.cc
  coordinator/intake.cc
  coordinator/journal.cc
  coordinator/kept_book.cc
  coordinator/likelihood_reader.cc
  coordinator/merger.cc
  coordinator/placer.cc
  coordinator/reader.cc
  coordinator/reading.cc
  coordinator/registry.cc
  coordinator/roster.cc
  coordinator/router.cc
  coordinator/run_coordinator.cc
  coordinator/staging.cc
  worker/run_worker.cc
  worker/shelf.cc
  worker/stay.cc)
target_link_libraries(binfleet_server
  PUBLIC binfleet_kernels binfleet_proto spdlog::spdlog
  PRIVATE gRPC::grpc++_reflection nlohmann_json::nlohmann_json)
if(gRPC_VERSION VERSION_LESS 1.65)
  set_source_files_properties(logging.cc PROPERTIES COMPILE_DEFINITIONS BINFLEET_GRPC_HAS_LOG_HOOK)
endif()

add_executable(binfleetd main.cc)
target_link_libraries(binfleetd PRIVATE binfleet_server CLI11::CLI11)
