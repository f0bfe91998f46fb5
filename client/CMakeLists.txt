add_library(binfleet_client
  book.cc
  connection.cc
  encoder.cc
  fleet.cc
  histogram.cc
  local_fleet.cc
  local_histogram.cc
  local_histogram_read.cc
  process.cc
  program_fingerprint.cc
  row_packer.cc
  tally.cc
  task.cc
  upload.cc)
target_link_libraries(binfleet_client PUBLIC binfleet_kernels PRIVATE binfleet_proto absl::cleanup)

add_subdirectory(formats)
add_subdirectory(cli)
if(BINFLEET_PYTHON)
  add_subdirectory(python)
endif()
