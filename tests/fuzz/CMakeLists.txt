# binfleet_fuzzer(NAME LIBRARY...) builds NAME_fuzzer from NAME_fuzzer.cc: with libFuzzer in the
# fuzz preset, and otherwise as a test that runs the seeds.
add_library(binfleet_fuzz_driver OBJECT)
target_link_libraries(binfleet_fuzz_driver PUBLIC binfleet_core)
if(BINFLEET_SANITIZE MATCHES "fuzzer")
  target_sources(binfleet_fuzz_driver PRIVATE libfuzzer_driver.cc)
  target_link_options(binfleet_fuzz_driver INTERFACE -fsanitize=fuzzer)
else()
  target_sources(binfleet_fuzz_driver PRIVATE seed_driver.cc)
  add_library(binfleet_libfuzzer_driver OBJECT libfuzzer_driver.cc)  # So that it is checked.
  target_link_libraries(binfleet_libfuzzer_driver PRIVATE binfleet_core)
  add_compile_options(-O0)  # They compile faster.
endif()

add_library(binfleet_message_mutator message_mutator.cc)
target_link_libraries(binfleet_message_mutator PUBLIC binfleet_core protobuf::libprotobuf)

add_custom_target(fuzzers)
function(binfleet_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  target_link_libraries(${name}_fuzzer PRIVATE binfleet_fuzz_driver ${ARGN})
  add_dependencies(fuzzers ${name}_fuzzer)
  add_test(NAME FuzzSeeds.${name} COMMAND ${name}_fuzzer)
endfunction()

binfleet_fuzzer(batch coordinator_ingest binfleet_message_mutator)
binfleet_fuzzer(checkpoint server_worker spdlog::spdlog binfleet_memory_disks binfleet_message_mutator)
binfleet_fuzzer(csv binfleet_formats)
binfleet_fuzzer(journal coordinator_service spdlog::spdlog binfleet_memory_disks binfleet_message_mutator)
binfleet_fuzzer(selection binfleet_local binfleet_rpc binfleet_message_mutator)
binfleet_fuzzer(spec binfleet_formats binfleet_rpc binfleet_message_mutator)
