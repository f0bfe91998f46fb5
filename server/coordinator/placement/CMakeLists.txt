add_library(coordinator_placement
  block_directory.cc
  range_assigner.cc
  tile_ownership.cc)
target_link_libraries(coordinator_placement
  PUBLIC coordinator_cluster)
