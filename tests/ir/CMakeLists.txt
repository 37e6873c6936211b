foreach(part text_form verify interpreter ops whole_ops)
  add_unit_test(test_ir_${part} SOURCES test_${part}.c LIBRARIES graph_test_support)
endforeach()
