# What `stapes compile --inference` links against: a folder for each processor family, in the package.

# The library's header is one file, which holds what its source includes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inference/library.h core/errors.h)
file(READ inference/library.h header)
file(READ core/errors.h errors)
string(REPLACE "#pragma once\n\n" "" errors "${errors}")
string(REPLACE "#include \"runtime/core/errors.h\"\n" "${errors}" header "${header}")
file(CONFIGURE OUTPUT ${package}/library.h.in CONTENT "${header}" @ONLY)
configure_file(inference/library.pc.in ${package}/library.pc.in @ONLY)
configure_file(inference/library.cmake.in ${package}/library.cmake.in @ONLY)

function(write_argument_lists family archives flags)
  list(APPEND flags -lm -ldl -pthread -Wl,--gc-sections,--strip-debug)
  list(JOIN archives "\n" archive_lines)
  list(JOIN flags "\n" flag_lines)
  file(GENERATE OUTPUT ${package}/${family}/link-arguments CONTENT "${archive_lines}\n${flag_lines}\n")
endfunction()

# This machine's family takes what it needs from the archives that training programs use.
write_argument_lists(${CMAKE_SYSTEM_PROCESSOR}
                     "../libstapes_inference_main.a;../libstapes_runtime.a;../libstapes_core.a;../libstapes_base.a"
                     "${linker_flags}")

# The other gets an archive of its own, if there is a cross compiler.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(family x86_64)
else()
  set(family aarch64)
endif()
find_program(STAPES_CROSS_COMPILER ${family}-linux-gnu-gcc)
find_program(STAPES_CROSS_ARCHIVER ${family}-linux-gnu-ar)
if(NOT STAPES_CROSS_COMPILER OR NOT STAPES_CROSS_ARCHIVER OR NOT EXISTS /usr/${family}-linux-gnu/include/stdio.h)
  add_custom_target(stapes_cross_runtime)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.c search/*.c inference/*.c transcripts/*.c libraries/*.c)
foreach(name main/inference_main main/process main/command_line main/transcribe data/audio
             data/audio_decoder data/container data/file_opener data/known_headers data/mp3 data/wav
             replicas/gpu_list ../base/arena ../base/text ../base/files ../base/map ../base/diagnostics)
  get_filename_component(source ${name}.c ABSOLUTE)
  list(APPEND sources ${source})
endforeach()
list(TRANSFORM runtime_audio_INCLUDE_DIRS PREPEND -idirafter OUTPUT_VARIABLE audio_headers)
set(objects)
foreach(source ${sources})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
  string(REPLACE / - name ${name})
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${family}-${name}.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
                     COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${STAPES_CROSS_COMPILER} -std=gnu17 -O2 -fPIC -Wall -Wextra
                             -Werror -D_GNU_SOURCE -D${version_definition}
                             -I${PROJECT_SOURCE_DIR} ${audio_headers} -MD -MF ${object}.d
                             -c ${source} -o ${object})
  list(APPEND objects ${object})
endforeach()
set(archive ${package}/${family}/libstapes_inference.a)
add_custom_command(OUTPUT ${archive} DEPENDS ${objects} VERBATIM COMMAND ${CMAKE_COMMAND} -E rm -f ${archive}
                   COMMAND ${STAPES_CROSS_ARCHIVER} rcsD ${archive} ${objects})
add_custom_target(stapes_cross_runtime ALL DEPENDS ${archive})
write_argument_lists(${family} libstapes_inference.a "")
