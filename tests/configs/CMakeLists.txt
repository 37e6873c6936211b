add_unit_test(configs_layers SOURCES test_layers.c LIBRARIES models_trial)

# For tests/end_to_end/test_older_configs.py.
add_executable(print_features print_features.c)
target_link_libraries(print_features PRIVATE models_trial)
add_executable(print_parameters print_parameters.c)
target_link_libraries(print_parameters PRIVATE stapes_cli)
set_target_properties(print_features print_parameters PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
