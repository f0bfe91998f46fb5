binfleet_test(core_test
  SOURCES axis_test.cc block_shift_test.cc fixed_point_test.cc layout_test.cc ledger_test.cc
    projection_test.cc resolve_test.cc storage_test.cc task_summary_test.cc tile_set_test.cc
    value_sums_test.cc
  LIBRARIES binfleet_core)
