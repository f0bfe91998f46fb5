add_library(coordinator_log
  durable_log.cc
  metadata_db.cc
  replay.cc
  segment_reader.cc
  segment_writer.cc)
target_link_libraries(coordinator_log
  PUBLIC server_protocol server_storage
  PRIVATE spdlog::spdlog)
