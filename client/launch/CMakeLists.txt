add_library(binfleet_launch local_fleet.cc process.cc)
target_link_libraries(binfleet_launch PUBLIC binfleet_core PRIVATE binfleet_kernels binfleet_rpc absl::cleanup)
