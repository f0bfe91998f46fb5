# Each of the page's files becomes a string literal in page_files.cc.
set(type.css text/css)
set(type.html text/html)
set(type.js text/javascript)
set(type.svg image/svg+xml)
set(page_files "")
foreach(name api.js bins.js dom.js fleet.js format.js icon.svg index.html main.js plot.js
             scales.js selection.js style.css viewer.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  file(READ page/${name} text)
  cmake_path(GET name EXTENSION extension)
  string(APPEND page_files "{\"${name}\", \"${type${extension}}\", R\"page(${text})page\"sv},\n")
endforeach()
configure_file(page_files.cc.in page_files.cc @ONLY)

add_library(server_monitor
  data_pages.cc
  http_server.cc
  listener.cc
  metrics.cc
  monitor.cc
  page_data.cc
  plot.cc
  ${CMAKE_CURRENT_BINARY_DIR}/page_files.cc)
# A change to the page then compiles nothing else.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/page_files.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(server_monitor
  PUBLIC coordinator_daemon
  PRIVATE PkgConfig::microhttpd PkgConfig::prometheus nlohmann_json::nlohmann_json spdlog::spdlog)
