add_library(binfleet_core
  axis.cc
  axis_view.cc
  batch.cc
  bin_map.cc
  bytes.cc
  compensated.cc
  histogram_digest.cc
  key_history.cc
  label.cc
  label_selection.cc
  layout.cc
  ledger.cc
  ledger_edits.cc
  likelihood.cc
  pattern.cc
  plan.cc
  precision.cc
  projection.cc
  remainder.cc
  repeat_policy.cc
  reproducible.cc
  resolve.cc
  stable_hash.cc
  storage.cc
  task_numbers.cc
  task_summary.cc
  term_views.cc
  tile_set.cc
  url.cc
  value_sums.cc
  windows.cc)
target_include_directories(binfleet_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(binfleet_core
  PUBLIC absl::btree absl::flat_hash_map absl::status absl::statusor absl::str_format absl::strings absl::time
  PRIVATE absl::int128 nlohmann_json::nlohmann_json PkgConfig::xxhash)
