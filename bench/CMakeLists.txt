add_subdirectory(durability)
add_subdirectory(files)
add_subdirectory(kernels)
add_subdirectory(service)
