add_library(share_of_cases OBJECT EXCLUDE_FROM_ALL share_of_cases.c)
target_link_libraries(share_of_cases PRIVATE PkgConfig::cmocka)
target_link_options(share_of_cases INTERFACE -Wl,--wrap=_cmocka_run_group_tests)

if(STAPES_SANITIZE)
  add_unit_test(test_sanitizers SOURCES test_faults.c LIBRARIES stapes_base Threads::Threads)
  # The tests' time goes to the interpreter, so it alone is worth optimizing.
  file(GLOB interpreter ${PROJECT_SOURCE_DIR}/ir/interpreter*.c)
  set_source_files_properties(${interpreter} TARGET_DIRECTORY stapes_ir PROPERTIES COMPILE_OPTIONS
                              "-O1;$<$<C_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=7000>")
else()
  # Only so that the linter finds its flags.
  add_library(test_sanitizers OBJECT EXCLUDE_FROM_ALL test_faults.c)
endif()
target_compile_definitions(test_sanitizers PRIVATE SANITIZERS="${STAPES_SANITIZE}")
