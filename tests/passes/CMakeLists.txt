foreach(part convolutions files gpu_launches gradients pipeline schedule)
  add_unit_test(test_passes_${part} SOURCES test_${part}.c LIBRARIES graph_test_support)
endforeach()
