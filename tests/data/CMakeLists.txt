foreach(part manifests audio)
  add_unit_test(test_data_${part} SOURCES test_${part}.c LIBRARIES runtime_test_support)
endforeach()
