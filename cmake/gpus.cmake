# Chooses the GPUs to compile for, unless CMAKE_CUDA_ARCHITECTURES or CUDAARCHS does.
if(DEFINED CMAKE_CUDA_ARCHITECTURES OR NOT "$ENV{CUDAARCHS}" STREQUAL "")
  return()
endif()

block()
  if(BINFLEET_ALL_GPUS)
    # Machine code also runs on later minor versions, so these cover Turing, Ampere with Ada, Hopper,
    # and both families of Blackwell.
    set(wanted 75 80 90 100 120)
  else()
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
      OUTPUT_VARIABLE present ERROR_QUIET)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" wanted "${present}")
    list(TRANSFORM wanted REPLACE "\\." "")
    list(REMOVE_DUPLICATES wanted)
    if(NOT wanted)
      set(wanted 90)  # The kernels have paths for Hopper, which Turing's PTX leaves out.
    endif()
  endif()

  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
  # The driver compiles PTX for any later GPU, provided that it is as new as nvcc.
  set(ptx 75)
  set(architectures "")
  foreach(gpu ${wanted})
    if(gpu GREATER_EQUAL 75 AND known MATCHES "sm_${gpu}\n")
      list(APPEND architectures ${gpu}-real)
      if(BINFLEET_ALL_GPUS)
        set(ptx ${gpu})
      endif()
    endif()
  endforeach()
  list(APPEND architectures ${ptx}-virtual)
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPUs to compile for")
endblock()
