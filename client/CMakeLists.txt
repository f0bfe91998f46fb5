add_library(binfleet_client
  bin_decoder.cc
  book.cc
  book_calls.cc
  book_edit.cc
  book_read.cc
  connection.cc
  dense_accumulator.cc
  encoder.cc
  fleet.cc
  histogram.cc
  program_fingerprint.cc
  replay_buffer.cc
  replay_file.cc
  retry_clock.cc
  row_packer.cc
  task.cc
  upload.cc)
target_link_libraries(binfleet_client PUBLIC binfleet_kernels PRIVATE binfleet_rpc absl::cleanup)

add_subdirectory(launch)
add_subdirectory(local)
add_subdirectory(formats)
add_subdirectory(offline)
add_subdirectory(cli)
if(BINFLEET_PYTHON)
  add_subdirectory(python)
endif()
