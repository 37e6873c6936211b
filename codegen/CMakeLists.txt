# MLIR's C API is in static archives that lean on the two shared libraries. Its CMake package would link all of
# MLIR statically, which takes 14 s.
set(LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM and MLIR 22 are installed")
foreach(name MLIRCAPIRegisterEverything MLIRCAPITarget MLIRCAPIIR MLIR LLVM)
  find_library(${name}_LIBRARY ${name} PATHS ${LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)
  list(APPEND mlir_libraries ${${name}_LIBRARY})
endforeach()

add_folder_library(stapes_codegen stapes_ir ${mlir_libraries} xxhash stdc++ Threads::Threads)
target_include_directories(stapes_codegen SYSTEM PRIVATE ${LLVM_ROOT}/include)

# Optional. A sanitizer brings an allocator of its own.
find_library(MIMALLOC_LIBRARY mimalloc)
find_path(MIMALLOC_HEADERS mimalloc.h)
if(MIMALLOC_LIBRARY AND MIMALLOC_HEADERS AND NOT STAPES_SANITIZE)
  target_link_libraries(stapes_codegen PUBLIC ${MIMALLOC_LIBRARY})
  target_include_directories(stapes_codegen SYSTEM PRIVATE ${MIMALLOC_HEADERS})
  target_compile_definitions(stapes_codegen PRIVATE STAPES_HAS_MIMALLOC)
endif()
