file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(stapes_cli STATIC ${sources})
target_compile_definitions(stapes_cli PRIVATE STAPES_VERSION="${PROJECT_VERSION}")
target_link_libraries(stapes_cli PUBLIC stapes_frontend stapes_models stapes_codegen stapes_passes stapes_runtime)
target_link_libraries(stapes_cli PRIVATE sentencepiece_train sentencepiece)

# The assembler puts these in the executable.
set(page ${CMAKE_CURRENT_SOURCE_DIR}/plan/page)
file(GLOB page_files CONFIGURE_DEPENDS ${page}/*)
set_source_files_properties(plan/page.c PROPERTIES COMPILE_DEFINITIONS PAGE_FOLDER="${page}"
                            OBJECT_DEPENDS "${page_files}")

add_executable(stapes main.c)
target_link_libraries(stapes PRIVATE stapes_cli)
add_dependencies(stapes stapes_runtime_package)

# stapes writes its own manual page and completions, so they have just its options.
set(share ${PROJECT_BINARY_DIR}/share)
add_custom_command(TARGET stapes POST_BUILD VERBATIM
                   COMMAND stapes manual -o ${share}/man/man1/stapes.1
                   COMMAND stapes completion bash -o ${share}/bash-completion/completions/stapes
                   COMMAND stapes completion zsh -o ${share}/zsh/site-functions/_stapes
                   COMMAND stapes completion fish -o ${share}/fish/vendor_completions.d/stapes.fish)
