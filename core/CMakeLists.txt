add_library(binfleet_core
  axis.cc
  axis_view.cc
  batch.cc
  bin_map.cc
  bytes.cc
  compensated.cc
  label.cc
  layout.cc
  ledger.cc
  likelihood.cc
  pattern.cc
  plan.cc
  precision.cc
  projection.cc
  remainder.cc
  reproducible.cc
  resolve.cc
  storage.cc
  term_views.cc
  tile_set.cc
  windows.cc)
target_include_directories(binfleet_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(binfleet_core
  PUBLIC absl::btree absl::flat_hash_map absl::status absl::statusor absl::str_format absl::strings absl::time
  PRIVATE nlohmann_json::nlohmann_json)
