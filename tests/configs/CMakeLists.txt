add_unit_test(configs_layers SOURCES test_layers.c LIBRARIES models_trial)

add_executable(print_features print_features.c)
set_target_properties(print_features PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(print_features PRIVATE models_trial)
