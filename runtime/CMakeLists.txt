add_subdirectory(core)

# `stapes compile` links each program against this folder, by the list in its file link-arguments.
set(package ${PROJECT_BINARY_DIR}/lib/stapes)
set(archives stapes_main stapes_runtime stapes_core stapes_base)
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archive_files)
list(TRANSFORM archives REPLACE ".+" "lib\\0.a" OUTPUT_VARIABLE link_arguments)

# A program carries the libraries that the system has archives of, and asks for the others when it starts.
set(libraries)
foreach(module jansson libutf8proc libxxhash sndfile soxr sentencepiece)
  pkg_check_modules(runtime_${module} REQUIRED ${module})
  include_directories(SYSTEM ${runtime_${module}_INCLUDE_DIRS})
  list(GET runtime_${module}_LIBRARIES 0 name)
  list(GET runtime_${module}_LINK_LIBRARIES 0 shared_library)
  list(APPEND libraries ${shared_library})
  find_library(${name}_archive lib${name}.a HINTS ${runtime_${module}_LIBDIR})
  # An archive of the last three would need those of their own dependencies as well.
  if(${name}_archive AND name MATCHES "jansson|utf8proc|xxhash")
    list(APPEND archive_files ${${name}_archive})
    list(APPEND link_arguments lib${name}.a)
  else()
    list(APPEND link_arguments -l${name})
  endif()
endforeach()
separate_arguments(linker_flags UNIX_COMMAND "${CMAKE_EXE_LINKER_FLAGS}")
list(APPEND link_arguments -lstdc++ -lm -pthread -Wl,--strip-debug ${linker_flags})
list(JOIN link_arguments "\n" link_lines)
file(GENERATE OUTPUT ${package}/link-arguments CONTENT "${link_lines}\n")

file(GLOB sources CONFIGURE_DEPENDS */*.c */*.cc)
list(FILTER sources EXCLUDE REGEX "/(core/[^/]*|main\\.c)$")
add_library(stapes_runtime STATIC ${sources})
target_link_libraries(stapes_runtime PUBLIC stapes_core stapes_base ${libraries})
add_library(stapes_main STATIC main/main.c)

add_custom_target(stapes_runtime_package ALL COMMAND ${CMAKE_COMMAND} -E copy_if_different ${archive_files} ${package}
                  VERBATIM)
add_dependencies(stapes_runtime_package ${archives})
