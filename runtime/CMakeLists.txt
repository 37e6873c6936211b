add_subdirectory(core)

# `stapes compile` links each program against this folder, by the list in its file link-arguments.
set(package ${PROJECT_BINARY_DIR}/lib/stapes)
set(archives stapes_main stapes_runtime stapes_core stapes_base)
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archive_files)
list(TRANSFORM archives REPLACE ".+" "lib\\0.a" OUTPUT_VARIABLE link_arguments)
list(APPEND archive_files $<TARGET_FILE:stapes_inference_main>)

# A program carries the libraries that the system has archives of, and asks for the others when it starts.
macro(carry_library name)
  find_library(${name}_archive lib${name}.a HINTS ${ARGN})
  if(${name}_archive)
    list(APPEND archive_files ${${name}_archive})
    list(APPEND link_arguments lib${name}.a)
  else()
    list(APPEND link_arguments -l${name})
  endif()
endmacro()

set(libraries)
foreach(module jansson libutf8proc libxxhash zlib)
  pkg_check_modules(runtime_${module} REQUIRED ${module})
  include_directories(SYSTEM ${runtime_${module}_INCLUDE_DIRS})
  list(GET runtime_${module}_LIBRARIES 0 library)
  list(GET runtime_${module}_LINK_LIBRARIES 0 shared_library)
  list(APPEND libraries ${shared_library})
  carry_library(${library} ${runtime_${module}_LIBDIR})
endforeach()
carry_library(stdc++ ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})

# Only their headers are used: like SentencePiece, they are opened when they are needed.
pkg_check_modules(runtime_audio REQUIRED sndfile soxr)
include_directories(SYSTEM ${runtime_audio_INCLUDE_DIRS})

separate_arguments(linker_flags UNIX_COMMAND "${CMAKE_EXE_LINKER_FLAGS}")
# The unused parts of libstdc++ would ask for a newer glibc than the rest does.
list(APPEND link_arguments -lm -ldl -pthread -Wl,--gc-sections,--strip-debug ${linker_flags})
list(JOIN link_arguments "\n" link_lines)
file(GENERATE OUTPUT ${package}/link-arguments CONTENT "${link_lines}\n")

file(GLOB sources CONFIGURE_DEPENDS */*.c */*.cc)
list(FILTER sources EXCLUDE REGEX "/(core/[^/]*|(inference_)?main\\.c)$")
add_library(stapes_runtime STATIC ${sources})
target_link_libraries(stapes_runtime PUBLIC stapes_core stapes_base ${libraries} m)
set(version_definition STAPES_VERSION="${PROJECT_VERSION}")
set_source_files_properties(main/command_line.c PROPERTIES COMPILE_DEFINITIONS ${version_definition})
# Every transcript passes through these, and GCC's -O2 leaves loops of unknown length alone.
set_source_files_properties(text/tokenizer.c text/unicode.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
add_library(stapes_main STATIC main/main.c)
add_library(stapes_inference_main STATIC main/inference_main.c)

add_custom_target(stapes_runtime_package ALL COMMAND ${CMAKE_COMMAND} -E copy_if_different ${archive_files} ${package}
                  VERBATIM)
add_dependencies(stapes_runtime_package ${archives} stapes_inference_main)

include(inference.cmake)
