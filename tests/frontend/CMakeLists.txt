foreach(part template document config older examples keras_weights)
  add_unit_test(frontend_${part} SOURCES test_${part}.c fixture.c LIBRARIES stapes_frontend)
endforeach()
