add_executable(service_bench senders.cc service_bench.cc workload.cc)
target_link_libraries(service_bench PRIVATE binfleet_client binfleet_launch binfleet_rpc CLI11::CLI11)
add_dependencies(service_bench binfleetd)
