// Shared libraries that only some work needs. They are opened then, so that a program starts without them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "runtime/libraries/library_names.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  const char *name;
  void *pointer;  // The address of the function pointer that is to be set.
} LibraryFunction;

typedef struct {
  const char *file, *package;  // Its soname, and Debian's name for it.
  const LibraryFunction *functions;
  size_t function_count;
  bool is_open;
} OptionalLibrary;

typedef struct {
  char text[320];  // Goes on from "... needs ".
} LibraryError;

// Looks where the system does, then in the program's own folder. Any thread may call it, as often as it
// likes.
bool open_optional_library(OptionalLibrary *library, LibraryError *error);

#ifdef __cplusplus
}
#endif
