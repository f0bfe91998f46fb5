add_library(coordinator_log
  election.cc
  format1_journal.cc
  garbage_collector.cc
  log_index.cc
  log_table.cc
  metadata_db.cc
  metadata_fold.cc
  move.cc
  replay.cc
  schema.cc
  segment_writer.cc
  sql_log.cc)
target_link_libraries(coordinator_log
  PUBLIC server_protocol server_store
  PRIVATE PkgConfig::xxhash spdlog::spdlog)
