# What `cmake --install` installs: the components `programs` and `library`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS binfleet binfleetd COMPONENT programs)
install(DIRECTORY proto/binfleet/v1 DESTINATION ${CMAKE_INSTALL_DATADIR}/binfleet/proto/binfleet
  COMPONENT programs)
install(DIRECTORY deploy DESTINATION ${CMAKE_INSTALL_DATADIR}/binfleet COMPONENT programs
  USE_SOURCE_PERMISSIONS REGEX "/deploy/(packages?|Dockerfile)$" EXCLUDE)
install(FILES LICENSE README.md TYPE DOC COMPONENT programs)
install(DIRECTORY docs TYPE DOC COMPONENT programs)

# Copies a header and all that it includes below binfleet/, since folders named core/ and client/
# would collide with a user's own.
set(include_dir ${PROJECT_BINARY_DIR}/include)
function(binfleet_publish_header source name)
  get_property(published GLOBAL PROPERTY binfleet_published)
  if(source IN_LIST published)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY binfleet_published ${source})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  set(own_include "#include \"((client|core|kernels|proto|rpc)/[^\"]+)\"")
  string(REGEX MATCHALL ${own_include} lines "${text}")
  foreach(line ${lines})
    string(REGEX REPLACE ${own_include} "\\1" header ${line})
    binfleet_publish_header(${header} detail/${header})
  endforeach()
  string(REGEX REPLACE ${own_include} "#include \"binfleet/detail/\\1\"" text "${text}")
  file(CONFIGURE OUTPUT ${include_dir}/binfleet/${name} CONTENT "${text}" @ONLY)
endfunction()
binfleet_publish_header(client/api/client.h client.h)
install(DIRECTORY ${include_dir}/binfleet TYPE INCLUDE COMPONENT library)

# One shared library, so that its users need the development files of Abseil and nothing else.
add_library(binfleet_library SHARED)
add_library(binfleet::client ALIAS binfleet_library)
foreach(part client core formats kernels launch local offline proto rpc)
  target_sources(binfleet_library PRIVATE $<TARGET_OBJECTS:binfleet_${part}>)
endforeach()
set_target_properties(binfleet_library PROPERTIES
  EXPORT_NAME client OUTPUT_NAME binfleet SOVERSION ${PROJECT_VERSION} LINKER_LANGUAGE CXX)
target_compile_features(binfleet_library INTERFACE cxx_std_20)
target_include_directories(binfleet_library SYSTEM
  INTERFACE $<BUILD_INTERFACE:${include_dir}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(binfleet_library
  PUBLIC absl::flat_hash_map absl::status absl::statusor absl::strings absl::time
  PRIVATE binfleet_formats binfleet_launch binfleet_local binfleet_offline)
install(TARGETS binfleet_library EXPORT binfleet COMPONENT library)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/binfleet)
install(EXPORT binfleet NAMESPACE binfleet:: FILE binfleet-targets.cmake DESTINATION ${package_dir}
  COMPONENT library)
configure_file(cmake/binfleet-config.cmake.in binfleet-config.cmake @ONLY)
write_basic_package_version_file(binfleet-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/binfleet-config.cmake
  ${PROJECT_BINARY_DIR}/binfleet-config-version.cmake DESTINATION ${package_dir} COMPONENT library)
