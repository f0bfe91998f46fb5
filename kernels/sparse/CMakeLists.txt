target_sources(binfleet_kernels PRIVATE
  cell_pages.cc
  hybrid_store.cc
  hybrid_store_read.cc
  sort_order.cc
  sparse_evaluator.cc
  sparse_sum.cc)
target_link_libraries(binfleet_kernels PUBLIC absl::flat_hash_set absl::synchronization)
