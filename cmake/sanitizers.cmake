# Builds with clang under BINFLEET_SANITIZE. See docs/testing.md.
add_compile_options(-fsanitize=${BINFLEET_SANITIZE} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${BINFLEET_SANITIZE} -fuse-ld=lld)
set(ignorelist ${CMAKE_CURRENT_LIST_DIR}/sanitizer_ignorelist.txt)
add_compile_options(-fsanitize-ignorelist=${ignorelist})
if(BINFLEET_SANITIZE MATCHES "fuzzer")
  add_compile_options(-O1 -fsanitize-coverage-ignorelist=${ignorelist})
else()
  add_compile_options(-fsanitize-address-outline-instrumentation -Wno-unused-command-line-argument)
endif()

if(BINFLEET_SANITIZE STREQUAL "thread")
  set(wrappers ${PROJECT_SOURCE_DIR}/tests/sanitize/tsan_abseil.cc)
  add_library(binfleet_tsan OBJECT ${wrappers} ${PROJECT_SOURCE_DIR}/tests/sanitize/tsan_grpc.cc)
  target_link_libraries(binfleet_tsan PUBLIC absl::synchronization)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${wrappers})
  file(STRINGS ${wrappers} flags REGEX "^WRAP")
  list(TRANSFORM flags REPLACE "^WRAP.([A-Za-z0-9_]+).*" "LINKER:--wrap=\\1")
  target_link_options(binfleet_tsan INTERFACE ${flags}
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/tests/sanitize/tsan_exports.map)
  link_libraries(binfleet_tsan)
endif()

# Most of the time of an unoptimised build goes on headers. Only these builds precompile them,
# since that hides a missing include, and clang-tidy cannot read what GCC has precompiled.
add_compile_options("SHELL:-Xclang -fno-pch-timestamp")  # For ccache.
function(binfleet_speed_up)
  set(common <algorithm> <filesystem> <functional> <map> <memory> <span> <string> <thread> <vector>
    <absl/container/flat_hash_map.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
    <absl/strings/str_format.h> <absl/synchronization/mutex.h>)
  set(grpc <grpcpp/grpcpp.h> <google/protobuf/message.h> <google/protobuf/wire_format.h>)
  set(api ${grpc} <binfleet/v1/fleet.grpc.pb.h>)
  set(binfleet_proto ${grpc})
  set(binfleet_server ${api} <binfleet/worker/v1/worker.grpc.pb.h> <spdlog/spdlog.h>)
  set(binfleet_client ${api})
  set(binfleet_formats <nlohmann/json.hpp>)
  set(core_test <gmock/gmock.h>)
  set(kernels_test <gmock/gmock.h>)
  set(fleet_test <gmock/gmock.h>)
  foreach(target binfleet_core binfleet_kernels binfleet_proto binfleet_server binfleet_client
                 binfleet_formats core_test kernels_test fleet_test)
    target_precompile_headers(${target} PRIVATE ${common} ${${target}})
  endforeach()
  # These go through millions of rows and cells in the tests.
  foreach(target binfleet_core binfleet_kernels binfleet_kernels_reference)
    target_compile_options(${target} PRIVATE -O1 -fno-sanitize-address-outline-instrumentation)
  endforeach()
endfunction()
cmake_language(DEFER CALL binfleet_speed_up)
