// This machine's shared libraries: where they are, and what they need.
#pragma once

#include "cli/arguments.h"

typedef struct {
  const char *file, *package;  // As in runtime/libraries/library_names.h.
} LibraryName;

typedef struct {
  void *handle;  // For dlsym; NULL if it cannot be loaded. It stays open.
  const char *path;
  const char *problem;  // The loader's message, if there is no handle.
} SharedLibrary;

// Loads it as a program would.
SharedLibrary find_shared_library(Arena *arena, const char *soname);

typedef struct {
  Words sonames;
  const char *glibc;  // The newest version that it asks for, as in "2.34"; empty for none.
} ElfNeeds;

// Of a 64-bit executable or library. False if the bytes are neither.
bool read_elf_needs(Arena *arena, const char *bytes, size_t length, ElfNeeds *needs);

bool is_part_of_glibc(const char *soname);
