pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET sndfile)
add_library(runtime_test_support STATIC support.c image_builder.c toy_program.c)
target_link_libraries(runtime_test_support PUBLIC stapes_runtime PkgConfig::cmocka PkgConfig::sndfile)

foreach(part thread_pool core text data safetensors commands)
  add_unit_test(test_runtime_${part} SOURCES test_${part}.c LIBRARIES runtime_test_support)
endforeach()
