# Only so that the linter finds these clients' flags, and headers like those of the libraries that they get.
file(READ ${PROJECT_BINARY_DIR}/lib/stapes/library.h.in template)
foreach(name speech live)
  string(REPLACE stapes_model ${name} header "${template}")
  file(CONFIGURE OUTPUT ${name}.h CONTENT "${header}" @ONLY)
endforeach()
add_library(library_clients OBJECT EXCLUDE_FROM_ALL two_libraries.c ${PROJECT_SOURCE_DIR}/examples/client.c)
target_include_directories(library_clients SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
