# The stand-in CUDA driver, <build>/tests/gpu/libcuda.so.1. See docs/gpu-testing.md.
set(STAPES_STAND_IN_DRIVER "" CACHE FILEPATH "Another build's libcuda.so.1, to use in place of building one")
if(STAPES_STAND_IN_DRIVER)
  add_library(stand_in_cuda SHARED IMPORTED GLOBAL)
  set_target_properties(stand_in_cuda PROPERTIES IMPORTED_LOCATION ${STAPES_STAND_IN_DRIVER})
  foreach(name libcuda.so.1 libnccl.so.2)
    file(CREATE_LINK ${STAPES_STAND_IN_DRIVER} ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
  endforeach()
  return()
endif()

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.c)
file(GLOB ptx_sources CONFIGURE_DEPENDS ptx/*.c)
add_library(stand_in_cuda SHARED ${driver_sources} ${ptx_sources})
set_target_properties(stand_in_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_link_libraries(stand_in_cuda PRIVATE stapes_base Threads::Threads)
target_link_options(stand_in_cuda PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map)
# The same library stands in for NCCL, whose calls are work on its streams.
add_custom_command(TARGET stand_in_cuda POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1
                   ${CMAKE_CURRENT_BINARY_DIR}/libnccl.so.2)
# Registers are untyped, and each instruction must round exactly once. The library never leaves the machine
# that built it, so it may use all of that machine's vector instructions.
target_compile_options(stand_in_cuda PRIVATE -O3 -fno-strict-aliasing -ffp-contract=off -fno-math-errno
                       -fno-trapping-math -fno-semantic-interposition)
include(CheckCCompilerFlag)
check_c_compiler_flag(-march=native HAS_MARCH_NATIVE)
if(HAS_MARCH_NATIVE)
  target_compile_options(stand_in_cuda PRIVATE -march=native)
endif()

# Compiling the same sources against NVIDIA's header checks every prototype and constant.
find_path(CUDA_HEADER_FOLDER cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADER_FOLDER)
  add_library(stand_in_cuda_header_check OBJECT ${driver_sources})
  target_include_directories(stand_in_cuda_header_check SYSTEM PRIVATE ${CUDA_HEADER_FOLDER})
  target_compile_definitions(stand_in_cuda_header_check PRIVATE USE_NVIDIA_HEADER)
  target_compile_options(stand_in_cuda_header_check PRIVATE -O0)
  # Or the linter would go through each of them twice.
  set_target_properties(stand_in_cuda_header_check PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  find_path(NCCL_HEADER_FOLDER nccl.h HINTS ENV NCCL_HOME PATH_SUFFIXES include)
  if(NCCL_HEADER_FOLDER)
    target_include_directories(stand_in_cuda_header_check SYSTEM PRIVATE ${NCCL_HEADER_FOLDER})
    target_compile_definitions(stand_in_cuda_header_check PRIVATE USE_NCCL_HEADER)
  endif()
endif()
