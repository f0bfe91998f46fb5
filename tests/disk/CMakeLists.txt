add_library(binfleet_memory_disks memory_disks.cc)
target_link_libraries(binfleet_memory_disks PUBLIC binfleet_core)

binfleet_test(disk_test
  SOURCES files_test.cc fleet_test.cc logged_shard.cc story.cc
  LIBRARIES binfleet_client binfleet_memory_disks coordinator_daemon server_worker spdlog::spdlog)
