pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
add_custom_target(unit_tests)

# One cmocka program, run from the repository's root: add_unit_test(name SOURCES ... LIBRARIES ...).
function(add_unit_test name)
  cmake_parse_arguments(test "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${test_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} PkgConfig::cmocka)
  if(STAPES_SANITIZE)
    target_link_libraries(${name} PRIVATE share_of_cases)
  else()
    # Their time goes to the libraries that they test, and to compiling them.
    target_compile_options(${name} PRIVATE -O1)
  endif()
  add_dependencies(unit_tests ${name})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
