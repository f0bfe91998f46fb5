add_library(coordinator_query
  fleet_evaluator.cc
  label_filters.cc
  likelihood_query.cc
  partial_sum_reducer.cc
  pinned_read.cc
  read_scheduler.cc
  read_stream.cc
  small_results.cc
  sparse_query.cc
  stored_copy.cc
  stored_term.cc
  term_sources.cc
  window_query.cc)
target_link_libraries(coordinator_query
  PUBLIC coordinator_books server_runtime
  PRIVATE spdlog::spdlog)
