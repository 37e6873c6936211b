add_library(frontend_fixture STATIC fixture.c)
target_link_libraries(frontend_fixture PUBLIC stapes_frontend PkgConfig::cmocka)

foreach(part template document config older examples keras_weights whisper)
  add_unit_test(frontend_${part} SOURCES test_${part}.c LIBRARIES frontend_fixture)
endforeach()
