add_executable(service_bench service_bench.cc)
target_link_libraries(service_bench PRIVATE binfleet_client CLI11::CLI11)
add_dependencies(service_bench binfleetd)
