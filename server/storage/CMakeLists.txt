add_library(server_storage
  database.cc
  directory.cc
  frame.cc
  postgres_database.cc
  postgres_url.cc
  spill_file.cc
  sqlite_database.cc
  sqlite_vfs.cc)
target_link_libraries(server_storage
  PUBLIC binfleet_core absl::synchronization protobuf::libprotobuf PkgConfig::sqlite
  PRIVATE PkgConfig::pq PkgConfig::xxhash)
