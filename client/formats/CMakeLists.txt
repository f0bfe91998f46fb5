add_library(binfleet_formats
  cut_writer.cc
  file_reader.cc
  file_sender.cc
  file_writer.cc
  label_blocks.cc
  load.cc
  merge.cc
  replacement.cc
  restore.cc
  snapshot.cc
  sources.cc
  cells/alignment.cc
  cells/cell_row.cc
  cells/external_cell_sorter.cc
  cells/sorted_cells.cc
  csv/decimal_mark.cc
  csv/header.cc
  csv/parser.cc
  csv/reader.cc
  hdf5/array.cc
  hdf5/deflate.cc
  hdf5/description.cc
  hdf5/file_reader.cc
  hdf5/file_writer.cc
  hdf5/library.cc
  io/file.cc
  io/json_writer.cc
  io/magic.cc
  io/number.cc
  io/python_helper.cc
  io/spill_buffer.cc
  io/text_stream.cc
  json/file_reader.cc
  json/file_writer.cc
  rows/columnar_reader.cc
  rows/fill.cc
  rows/plan.cc
  uhi/array_reader.cc
  uhi/checksum.cc
  uhi/edits.cc
  uhi/fields.cc
  uhi/json_fields.cc
  uhi/ledger_text.cc
  uhi/reader.cc
  uhi/writer.cc
  zip/archive.cc
  zip/file_reader.cc
  zip/npy_array.cc)
# Debian's static HDF5 is not position-independent, so the Python module needs the shared one.
target_link_libraries(binfleet_formats
  PUBLIC binfleet_client binfleet_core nlohmann_json::nlohmann_json
  PRIVATE hdf5::hdf5 PkgConfig::deflate PkgConfig::xxhash PkgConfig::zip ZLIB::ZLIB)
# HDF5 2 has another function of this name.
target_compile_definitions(binfleet_formats PRIVATE H5Dread_chunk_vers=1)
