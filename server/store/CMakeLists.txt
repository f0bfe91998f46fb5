add_library(server_store
  checksums.cc
  folder_store.cc
  http_client.cc
  open_store.cc
  s3_client.cc
  s3_keys.cc
  s3_settings.cc
  s3_store.cc
  s3_xml.cc
  spill_store.cc)
target_link_libraries(server_store
  PUBLIC server_storage
  PRIVATE absl::random_random OpenSSL::Crypto PkgConfig::curl PkgConfig::xxhash pugixml::pugixml)
