add_library(server_store
  folder_store.cc
  open_store.cc
  spill_store.cc)
target_link_libraries(server_store
  PUBLIC server_storage)
