binfleet_test(fleet_test
  SOURCES
    cutting_proxy.cc
    durable_test.cc
    fleet_fixture.cc
    numbers_test.cc
    offline_test.cc
    reads_test.cc
    spare_buffers_test.cc
    tasks_test.cc
    workers_test.cc
  LIBRARIES binfleet_client binfleet_launch binfleet_local binfleet_offline binfleet_rpc)
add_dependencies(fleet_test binfleetd)
