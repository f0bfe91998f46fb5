add_library(coordinator_books
  book_catalog.cc
  book_description.cc
  book_ledger.cc
  book_recovery.cc
  book_schema.cc
  book_state.cc
  booking.cc
  commit.cc
  cut.cc
  edit.cc
  open_task.cc)
target_link_libraries(coordinator_books
  PUBLIC coordinator_ingest
  PRIVATE spdlog::spdlog)
