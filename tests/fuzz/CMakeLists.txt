add_library(fuzz_targets STATIC targets.c)
target_link_libraries(fuzz_targets PUBLIC stapes_frontend stapes_ir stapes_runtime)

add_unit_test(fuzz_corpus SOURCES test_corpus.c LIBRARIES fuzz_targets stapes_cli runtime_test_support)
target_compile_definitions(fuzz_corpus PRIVATE CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")

# scripts/fuzz builds this with clang. It takes just its part of cli/, and so needs neither MLIR nor LLVM.
set(parsers arpa.c check/lock.c check/lock_parser.c survey.c)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/cli/)
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.c)
if(STAPES_SANITIZE MATCHES fuzzer)
  target_sources(fuzzer PRIVATE ${parsers})
endif()
target_compile_definitions(fuzzer PRIVATE STAPES_VERSION="${PROJECT_VERSION}")
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
