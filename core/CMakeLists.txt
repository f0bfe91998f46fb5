add_library(binfleet_core
  axis.cc
  batch.cc
  bin_map.cc
  bytes.cc
  compensated.cc
  label.cc
  layout.cc
  likelihood.cc
  projection.cc
  resolve.cc
  storage.cc
  tile_set.cc)
target_include_directories(binfleet_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(binfleet_core
  PUBLIC absl::flat_hash_map absl::status absl::statusor absl::str_format absl::strings absl::time
  PRIVATE nlohmann_json::nlohmann_json)
