# Not a test itself: test_ops.py runs it, and then what it writes.
add_executable(write_stablehlo_cases write_cases.c)
set_target_properties(write_stablehlo_cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(write_stablehlo_cases PRIVATE compiled_test_support)
