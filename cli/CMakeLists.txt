file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(stapes_cli STATIC ${sources})
target_compile_definitions(stapes_cli PRIVATE STAPES_VERSION="${PROJECT_VERSION}")
target_link_libraries(stapes_cli PUBLIC stapes_frontend stapes_models stapes_codegen stapes_passes stapes_runtime)

add_executable(stapes main.c)
target_link_libraries(stapes PRIVATE stapes_cli)
add_dependencies(stapes stapes_runtime_package)
