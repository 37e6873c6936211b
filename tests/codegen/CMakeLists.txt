foreach(part generated_code functions hard_steps targets cuda_code)
  add_unit_test(test_codegen_${part} SOURCES test_${part}.c LIBRARIES compiled_test_support)
endforeach()
target_include_directories(test_codegen_targets SYSTEM PRIVATE ${LLVM_ROOT}/include)
