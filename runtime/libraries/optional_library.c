#include "runtime/libraries/optional_library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/files.h"

enum { MAX_DEPENDENCIES = 32 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
  Arena *arena;
  const char *folder;  // NULL if it is not known.
  const char *cause;   // Of the last failure.
  int tries;
} Search;

static void *try_to_open(Search *search, const char *file) {
  void *handle = dlopen(file, RTLD_NOW);
  if (handle == NULL) search->cause = format_string(search->arena, "%s", dlerror());
  return handle;
}

// The loader does not look in our folder for what `file` needs in turn, but its message starts with the name
// that it missed, and a library that is already open is found by that name. An rpath would be simpler, but
// would let any file in the folder stand in for libc.
static void *open_beside_program(Search *search, const char *file) {
  if (search->folder == NULL || strchr(file, '/') != NULL) return NULL;
  const char *path = join_path(search->arena, search->folder, file);
  while (path_exists(path) && search->tries++ < 2 * MAX_DEPENDENCIES) {
    void *handle = try_to_open(search, path);
    if (handle != NULL) return handle;
    const char *missed = copy_string(search->arena, search->cause, strcspn(search->cause, ":"));
    if (same_string(missed, file) || open_beside_program(search, missed) == NULL) break;
  }
  return NULL;
}

// Returns why it failed, or NULL.
static const char *find_functions(Arena *arena, const OptionalLibrary *library) {
  char *program = realpath("/proc/self/exe", NULL);
  // A chroot may have no /proc.
  if (program == NULL)
    program = realpath((const char *)getauxval(AT_EXECFN), NULL);  // NOLINT(performance-no-int-to-ptr)
  Search search = {.arena = arena, .folder = program != NULL ? folder_of(arena, program) : NULL};
  free(program);
  void *handle = try_to_open(&search, library->file);
  if (handle == NULL) handle = open_beside_program(&search, library->file);
  if (handle == NULL) return search.cause;
  for (size_t index = 0; index < library->function_count; index++) {
    void *function = dlsym(handle, library->functions[index].name);
    if (function == NULL)
      return format_string(arena, "the one found lacks %s", library->functions[index].name);
    memcpy(library->functions[index].pointer, &function, sizeof function);
  }
  return NULL;
}

bool open_optional_library(OptionalLibrary *library, LibraryError *error) {
  pthread_mutex_lock(&lock);
  if (!library->is_open) {
    Arena *arena = arena_create();
    const char *cause = find_functions(arena, library);
    library->is_open = cause == NULL;
    if (cause != NULL)
      snprintf(error->text, sizeof error->text,
               "%s: install the package %s, or put the library beside the program (%s)", library->file,
               library->package, cause);
    arena_destroy(arena);
  }
  bool is_open = library->is_open;
  pthread_mutex_unlock(&lock);
  return is_open;
}
