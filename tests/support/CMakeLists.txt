add_library(graph_test_support STATIC suite.c sketch.c runs.c op_cases.c control_cases.c large_cases.c
            random_graph.c)
target_link_libraries(graph_test_support PUBLIC stapes_passes PkgConfig::cmocka m)

add_library(memory_run STATIC memory_run.c)
target_link_libraries(memory_run PUBLIC stapes_core)

add_library(compiled_test_support STATIC compiled.c cuda_cases.c emulator.c)
target_link_libraries(compiled_test_support PUBLIC graph_test_support stapes_codegen memory_run)
target_compile_definitions(compiled_test_support PRIVATE KERNEL_CACHE="${PROJECT_BINARY_DIR}/tests/kernel-cache"
                           STAND_IN_DRIVER="$<TARGET_FILE:stand_in_cuda>")
add_dependencies(compiled_test_support stand_in_cuda)

# For scripts/gpu-check. It needs libc and the driver alone.
add_executable(replay replay_main.c)
set_target_properties(replay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(replay PRIVATE memory_run stapes_base m)

# Other processors run aarch64 programs in QEMU, against a cross-compiled runtime/core.
find_program(CROSS_COMPILER aarch64-linux-gnu-gcc)
find_program(EMULATOR qemu-aarch64)
set(cross_root /usr/aarch64-linux-gnu)
set(emulated_runtime ${PROJECT_BINARY_DIR}/tests/aarch64)
set(has_emulator 0)
if(CROSS_COMPILER AND EMULATOR AND EXISTS ${cross_root}/lib/libc.so)
  set(has_emulator 1)
  file(GLOB_RECURSE core CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/core/*.[ch])
  set(sources ${core} ${CMAKE_CURRENT_SOURCE_DIR}/memory_run.c ${CMAKE_CURRENT_SOURCE_DIR}/emulated_main.c)
  list(FILTER sources INCLUDE REGEX "\\.c$")
  file(GENERATE OUTPUT ${emulated_runtime}/link-arguments CONTENT "runtime.o\n-lm\n-ldl\n-pthread\n")
  add_custom_command(OUTPUT ${emulated_runtime}/runtime.o DEPENDS ${core} ${sources} VERBATIM
                     COMMAND ${CROSS_COMPILER} -std=gnu17 -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR}
                             -r ${sources} -o ${emulated_runtime}/runtime.o)
  add_custom_target(emulated_runtime DEPENDS ${emulated_runtime}/runtime.o)
  add_dependencies(compiled_test_support emulated_runtime)
endif()
target_compile_definitions(compiled_test_support PRIVATE HAS_EMULATOR=${has_emulator} EMULATOR="${EMULATOR}"
                           CROSS_COMPILER="${CROSS_COMPILER}" CROSS_ROOT="${cross_root}"
                           EMULATED_RUNTIME="${emulated_runtime}")
# Only so that the linter finds its flags.
add_library(emulated_main OBJECT EXCLUDE_FROM_ALL emulated_main.c)
