# Generates C++ for one file; with SERVICE, its gRPC stubs too. Appends the sources to `generated`.
function(binfleet_generate stem)
  cmake_parse_arguments(arg "SERVICE" "" "" ${ARGN})
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  set(outputs ${out}/${stem}.pb.cc ${out}/${stem}.pb.h)
  set(flags --cpp_out=${out})
  if(arg_SERVICE)
    list(APPEND outputs ${out}/${stem}.grpc.pb.cc ${out}/${stem}.grpc.pb.h)
    list(APPEND flags --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} ${flags} ${stem}.proto
    DEPENDS ${stem}.proto)
  set(generated ${generated} ${outputs} PARENT_SCOPE)
endfunction()

binfleet_generate(binfleet/v1/histogram)
binfleet_generate(binfleet/v1/batch)
binfleet_generate(binfleet/v1/selection)
binfleet_generate(binfleet/v1/fleet SERVICE)
binfleet_generate(binfleet/worker/v1/worker)
binfleet_generate(binfleet/stored/v1/stored)
binfleet_generate(binfleet/lead/v1/lead)
binfleet_generate(grpc/health/v1/health)
binfleet_generate(grpc/reflection/v1alpha/reflection)
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS "-w;$<$<NOT:$<CONFIG:Debug>>:-O1>")

add_library(binfleet_proto
  cell_encoder.cc
  column_codec.cc
  ledger_codec.cc
  selection_codec.cc
  spec_codec.cc
  ${generated})
target_include_directories(binfleet_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(binfleet_proto
  PUBLIC binfleet_core gRPC::grpc++ protobuf::libprotobuf
  PRIVATE absl::cleanup)
