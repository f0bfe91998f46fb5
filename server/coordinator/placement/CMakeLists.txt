add_library(coordinator_placement
  block_directory.cc
  claims.cc
  range_assigner.cc
  shard_chooser.cc)
target_link_libraries(coordinator_placement
  PUBLIC coordinator_shards)
