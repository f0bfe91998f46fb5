pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
# libcsv has neither a CMake package nor a pkg-config file.
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

add_library(binfleet_formats
  csv_fill.cc
  csv_header.cc
  csv_parser.cc
  csv_plan.cc
  csv_reader.cc
  decimal_mark.cc
  file.cc
  json_writer.cc
  number.cc
  snapshot.cc
  spooled_cut.cc
  uhi_reader.cc
  uhi_writer.cc)
target_include_directories(binfleet_formats SYSTEM PUBLIC ${CSV_INCLUDE_DIR})
target_link_libraries(binfleet_formats
  PUBLIC binfleet_client binfleet_core ${CSV_LIBRARY}
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::xxhash)
