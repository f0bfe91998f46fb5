add_library(binfleet_offline book_file.cc memory_book.cc memory_task.cc offline_book.cc)
target_link_libraries(binfleet_offline
  PUBLIC binfleet_formats PRIVATE binfleet_local binfleet_proto absl::synchronization)
