add_library(binfleet_server
  coordinator/admin/drain.cc
  coordinator/admin/membership_manager.cc
  coordinator/admin/rejoin_check.cc
  coordinator/books/book_catalog.cc
  coordinator/books/book_ledger.cc
  coordinator/books/book_state.cc
  coordinator/books/booking.cc
  coordinator/cluster/local_process.cc
  coordinator/cluster/worker_table.cc
  coordinator/delivery/change_sender.cc
  coordinator/delivery/checkpointer.cc
  coordinator/delivery/coalesce.cc
  coordinator/delivery/delivery_queues.cc
  coordinator/ingest/batch_router.cc
  coordinator/ingest/batch_validator.cc
  coordinator/ingest/row_partitioner.cc
  coordinator/log/durable_log.cc
  coordinator/log/metadata_db.cc
  coordinator/log/replay.cc
  coordinator/log/segment_reader.cc
  coordinator/log/segment_writer.cc
  coordinator/placement/block_directory.cc
  coordinator/placement/range_assigner.cc
  coordinator/placement/tile_ownership.cc
  coordinator/query/likelihood_query.cc
  coordinator/query/partial_sum_reducer.cc
  coordinator/query/pinned_read.cc
  coordinator/query/read_stream.cc
  coordinator/query/window_query.cc
  coordinator/service/coordinator.cc
  coordinator/service/coordinator_server.cc
  coordinator/service/open_tasks.cc
  main/lifetime.cc
  main/logging.cc
  protocol/change_codec.cc
  rpc/authenticator.cc
  rpc/same_user_calls.cc
  rpc/server.cc
  rpc/service.cc
  rpc/token_table.cc
  storage/database.cc
  storage/directory.cc
  storage/frame.cc
  storage/sqlite_vfs.cc
  worker/book_shard.cc
  worker/checkpoint.cc
  worker/histogram_shard.cc
  worker/read_session.cc
  worker/registration.cc
  worker/shard_set.cc
  worker/worker_server.cc)
target_link_libraries(binfleet_server
  PUBLIC binfleet_kernels binfleet_rpc spdlog::spdlog PkgConfig::sqlite
  PRIVATE gRPC::grpc gRPC::grpc++_reflection PkgConfig::xxhash nlohmann_json::nlohmann_json)
if(gRPC_VERSION VERSION_LESS 1.65)
  set_source_files_properties(main/logging.cc PROPERTIES COMPILE_DEFINITIONS BINFLEET_GRPC_HAS_LOG_HOOK)
endif()

add_subdirectory(monitor)

add_executable(binfleetd main/main.cc main/run_coordinator.cc)
target_link_libraries(binfleetd PRIVATE binfleet_monitor CLI11::CLI11)
