add_library(coordinator_delivery
  apply_messages.cc
  backpressure.cc
  coalesce.cc
  delivery_queues.cc
  sequencer.cc)
target_link_libraries(coordinator_delivery
  PUBLIC coordinator_cluster coordinator_log)
