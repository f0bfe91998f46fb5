add_library(binfleet_formats
  alignment.cc
  array_reader.cc
  cell_pile.cc
  csv_fill.cc
  csv_header.cc
  csv_parser.cc
  csv_plan.cc
  csv_reader.cc
  decimal_mark.cc
  file.cc
  file_reader.cc
  file_writer.cc
  hdf5.cc
  hdf5_array.cc
  hdf5_description.cc
  hdf5_file_reader.cc
  hdf5_file_writer.cc
  json_file_reader.cc
  json_file_writer.cc
  json_writer.cc
  merge.cc
  number.cc
  restore.cc
  snapshot.cc
  spool.cc
  strip.cc
  uhi_cells.cc
  uhi_reader.cc
  uhi_writer.cc)
# Debian's static HDF5 is not position-independent, so the Python module needs the shared one.
target_link_libraries(binfleet_formats
  PUBLIC binfleet_client binfleet_core nlohmann_json::nlohmann_json
  PRIVATE hdf5::hdf5 PkgConfig::deflate PkgConfig::xxhash)
# HDF5 2 has another function of this name.
target_compile_definitions(binfleet_formats PRIVATE H5Dread_chunk_vers=1)
