add_library(models_trial STATIC trial.c)
target_link_libraries(models_trial PUBLIC stapes_models stapes_frontend stapes_passes PkgConfig::cmocka)

foreach(part attention_decoder augmentation initializers layers options optimizer tuning)
  add_unit_test(models_${part} SOURCES test_${part}.c LIBRARIES models_trial)
endforeach()
add_unit_test(models_upstream SOURCES test_upstream.c LIBRARIES models_trial stapes_runtime)
add_unit_test(models_streaming SOURCES test_streaming.c LIBRARIES models_trial stapes_cli)
