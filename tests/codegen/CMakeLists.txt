foreach(part generated_code functions hard_steps)
  add_unit_test(test_codegen_${part} SOURCES test_${part}.c LIBRARIES compiled_test_support)
endforeach()
