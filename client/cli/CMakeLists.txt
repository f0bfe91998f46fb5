add_executable(binfleet
  book_commands.cc
  chart.cc
  demo.cc
  file_commands.cc
  inline_spec.cc
  listings.cc
  main.cc
  plot.cc
  progress_bar.cc
  show_selection.cc
  stop_signal.cc
  text.cc
  up.cc)
target_link_libraries(binfleet PRIVATE binfleet_formats CLI11::CLI11)
add_dependencies(binfleet binfleetd)
