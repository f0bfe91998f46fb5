add_executable(binfleet
  access_commands.cc
  book_commands.cc
  certificates.cc
  chart.cc
  demo.cc
  edit_commands.cc
  file_commands.cc
  health.cc
  inline_spec.cc
  listings.cc
  main.cc
  plot.cc
  progress_bar.cc
  show_selection.cc
  status.cc
  stop_signal.cc
  text.cc
  up.cc
  watch.cc
  worker_commands.cc)
target_link_libraries(binfleet PRIVATE binfleet_formats binfleet_launch binfleet_rpc CLI11::CLI11 OpenSSL::Crypto)
add_dependencies(binfleet binfleetd)
