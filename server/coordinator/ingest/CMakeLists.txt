add_library(coordinator_ingest
  batch_router.cc
  batch_validator.cc
  entries_buffer.cc
  open_tasks.cc
  routed_task.cc
  row_partitioner.cc
  shard_payloads.cc
  staged_task.cc)
target_link_libraries(coordinator_ingest
  PUBLIC binfleet_kernels coordinator_placement)
