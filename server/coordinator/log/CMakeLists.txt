add_library(coordinator_log
  format1_journal.cc
  garbage_collector.cc
  log_index.cc
  log_table.cc
  metadata_db.cc
  replay.cc
  segment_writer.cc
  sql_log.cc)
target_link_libraries(coordinator_log
  PUBLIC server_protocol server_store
  PRIVATE PkgConfig::xxhash spdlog::spdlog)
