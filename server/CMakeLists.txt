# Each folder is a target, and may use only those above it.
add_subdirectory(protocol)
add_subdirectory(runtime)
add_subdirectory(storage)
add_subdirectory(rpc)
add_subdirectory(worker)
add_subdirectory(coordinator)
add_subdirectory(monitor)
add_subdirectory(main)
