cmake_minimum_required(VERSION 3.20)
project(stapes VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_C_STANDARD 17)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
# Assertions stay on: a wrong program costs more than the checks do.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
add_compile_options(-Wall -Wextra -Werror)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR})

set(STAPES_SANITIZE "" CACHE STRING "Sanitizers to build with, as in address,undefined or thread")
if(STAPES_SANITIZE)
  add_compile_options(-fsanitize=${STAPES_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # runtime/ passes these flags on to the programs that stapes links.
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -fsanitize=${STAPES_SANITIZE}")
endif()

# GNU ld takes seconds over MLIR's symbols, for each executable. Programs that stapes links keep the default.
include(CheckLinkerFlag)
foreach(linker lld gold)
  check_linker_flag(C -fuse-ld=${linker} HAS_LINKER_${linker})
  if(HAS_LINKER_${linker})
    add_link_options(-fuse-ld=${linker})
    break()
  endif()
endforeach()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# A static library of every source file in the current folder and below.
function(add_folder_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

foreach(folder base runtime frontend ir models passes codegen cli)
  add_subdirectory(${folder})
endforeach()

option(BUILD_TESTING "Build the tests and the benchmark's programs" ON)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
include(cmake/packages.cmake)
