add_library(binfleet_server
  change_codec.cc
  gate.cc
  keyring.cc
  lifetime.cc
  logging.cc
  same_user_calls.cc
  service.cc
  serving.cc
  coordinator/admission.cc
  coordinator/block_directory.cc
  coordinator/book_ledger.cc
  coordinator/booking.cc
  coordinator/catalog.cc
  coordinator/checkpointer.cc
  coordinator/coalesce.cc
  coordinator/coordinator.cc
  coordinator/coordinator_server.cc
  coordinator/dealer.cc
  coordinator/drain.cc
  coordinator/feeder.cc
  coordinator/intake.cc
  coordinator/journal.cc
  coordinator/kept_book.cc
  coordinator/likelihood_reader.cc
  coordinator/local_process.cc
  coordinator/merger.cc
  coordinator/placer.cc
  coordinator/reader.cc
  coordinator/reading.cc
  coordinator/registry.cc
  coordinator/replay.cc
  coordinator/roster.cc
  coordinator/router.cc
  coordinator/shares.cc
  coordinator/staging.cc
  coordinator/summation.cc
  coordinator/archive/archive.cc
  coordinator/archive/catalog_file.cc
  coordinator/archive/journal_reader.cc
  coordinator/archive/journal_writer.cc
  disk/database.cc
  disk/directory.cc
  disk/frame.cc
  disk/sqlite_vfs.cc
  worker/checkpoint.cc
  worker/registration.cc
  worker/run_worker.cc
  worker/share.cc
  worker/shelf.cc
  worker/stay.cc
  worker/store.cc)
target_link_libraries(binfleet_server
  PUBLIC binfleet_kernels binfleet_proto spdlog::spdlog PkgConfig::sqlite
  PRIVATE gRPC::grpc gRPC::grpc++_reflection PkgConfig::xxhash nlohmann_json::nlohmann_json)
if(gRPC_VERSION VERSION_LESS 1.65)
  set_source_files_properties(logging.cc PROPERTIES COMPILE_DEFINITIONS BINFLEET_GRPC_HAS_LOG_HOOK)
endif()

add_subdirectory(monitor)

add_executable(binfleetd main.cc run_coordinator.cc)
target_link_libraries(binfleetd PRIVATE binfleet_monitor CLI11::CLI11)
