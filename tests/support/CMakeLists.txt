add_library(graph_test_support STATIC suite.c sketch.c runs.c op_cases.c control_cases.c random_graph.c)
target_link_libraries(graph_test_support PUBLIC stapes_passes PkgConfig::cmocka m)
