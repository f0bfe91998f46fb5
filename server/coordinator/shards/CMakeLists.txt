add_library(coordinator_shards
  cell_charge.cc
  change_sender.cc
  checkpointer.cc
  home_planner.cc
  home_scheduler.cc
  shard_loader.cc
  shard_map.cc
  shard_table.cc
  shard_table_charges.cc
  shard_table_saves.cc)
target_link_libraries(coordinator_shards
  PUBLIC coordinator_delivery
  PRIVATE spdlog::spdlog)
