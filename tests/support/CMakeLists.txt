add_library(graph_test_support STATIC suite.c sketch.c runs.c op_cases.c control_cases.c random_graph.c)
target_link_libraries(graph_test_support PUBLIC stapes_passes PkgConfig::cmocka m)

add_library(compiled_test_support STATIC compiled.c)
target_link_libraries(compiled_test_support PUBLIC graph_test_support stapes_codegen stapes_core)
target_compile_definitions(compiled_test_support PRIVATE KERNEL_CACHE="${PROJECT_BINARY_DIR}/tests/kernel-cache")
