find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# Without NOMINSIZE, the linker would give the whole library this module's -Os copies of templates.
nanobind_add_module(binfleet_python NB_SUPPRESS_WARNINGS NOMINSIZE STABLE_ABI
  books.cc cells.cc direct_read.cc files.cc fills.cc fleet.cc module.cc plain_fills.cc reads.cc
  selections.cc sparse_reads.cc specs.cc tasks.cc)
target_link_libraries(binfleet_python PRIVATE binfleet_formats binfleet_client binfleet_launch binfleet_local
  binfleet_offline binfleet_rpc)

# Debian's shared gRPC and the one in grpcio crash in one process, so the module hides a copy of its
# own. The archives come first, which leaves the shared libraries unneeded. conda-forge ships no
# archives, and needs none: its grpcio uses the same shared gRPC.
get_target_property(grpc_library gRPC::grpc LOCATION)
cmake_path(GET grpc_library PARENT_PATH grpc_dir)
if(EXISTS ${grpc_dir}/libgrpc.a)
  foreach(name grpc++ grpc gpr upb address_sorting)
    target_link_libraries(binfleet_python PRIVATE ${grpc_dir}/lib${name}.a)
  endforeach()
endif()
target_link_options(binfleet_python PRIVATE
  LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# python/ in the build folder holds the whole package, with links to its sources and programs.
set(package ${PROJECT_BINARY_DIR}/python/binfleet)
set_target_properties(binfleet_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(binfleet_python binfleet binfleetd)
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/binfleet binfleet/*)
list(REMOVE_ITEM sources __pycache__)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/binfleet/${source} ${package}/${source} SYMBOLIC)
endforeach()

# For the wheel, to which scikit-build-core adds the Python sources.
if(SKBUILD)  # Where the extra `nccl` puts that library.
  set_target_properties(binfleetd PROPERTIES INSTALL_RPATH $ORIGIN/../../nvidia/nccl/lib)
endif()
install(TARGETS binfleet_python LIBRARY DESTINATION binfleet COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS binfleet binfleetd RUNTIME DESTINATION binfleet/bin COMPONENT python EXCLUDE_FROM_ALL)
