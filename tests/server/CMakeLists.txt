binfleet_test(server_test
  SOURCES checkpoint_test.cc delivery_test.cc homes_test.cc log_test.cc membership_test.cc
          placement_test.cc read_cost_test.cc read_scheduler_test.cc spill_file_test.cc
  LIBRARIES binfleet_memory_disks coordinator_admin server_worker)
