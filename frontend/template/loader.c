#include "frontend/template/loader.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/map.h"
#include "frontend/paths.h"

enum { LARGEST_FILE = 1 << 22 };

// Like Jinja, takes any line ending and drops the file's last.
static void normalize_newlines(char *text) {
  char *end = text;
  for (const char *next = text; *next != '\0'; next++)
    if (next[0] != '\r' || next[1] != '\n') *end++ = (char)(*next == '\r' ? '\n' : *next);
  if (end > text && end[-1] == '\n') end--;
  *end = '\0';
}

// NULL with the cause in errno. It stops just past the limit, since a pipe or a device may have no end.
static char *read_start(Arena *arena, const char *path, size_t *length) {
  FILE *file = fopen(path, "rbe");
  if (file == NULL) return NULL;
  Text text = text_create(arena);
  for (char piece[1 << 14]; text.length <= LARGEST_FILE && !feof(file) && !ferror(file);)
    text_append(&text, piece, fread(piece, 1, sizeof piece, file));
  int cause = ferror(file) ? errno : 0;
  fclose(file);
  errno = cause;
  *length = text.length;
  return cause == 0 ? text.bytes : NULL;
}

static const char *read_source(Evaluator *evaluator, const char *path) {
  size_t length = 0;
  char *text = read_start(evaluator->arena, path, &length);
  if (!evaluator_spend(evaluator, length)) return NULL;
  if (text == NULL) {
    evaluator_fail(evaluator, "cannot read the config: %s", strerror(errno));
    return NULL;
  }
  if (length > LARGEST_FILE) {
    evaluator_fail(evaluator, "a config can have at most %d MiB", LARGEST_FILE >> 20);
    return NULL;
  }
  text = text_from_bytes(evaluator->arena, text, length);
  if (text == NULL) {
    evaluator_fail(evaluator, "this is not a text file; save the config as UTF-8");
    return NULL;
  }
  normalize_newlines(text);
  return text;
}

const Template *template_load(Evaluator *evaluator, const char *path) {
  evaluator->location = (Location){path, 0};
  const char *source = read_source(evaluator, path);
  return source == NULL ? NULL : template_parse(evaluator, path, source);
}

const char *template_find(Arena *arena, const char *repodir, const char *importer, const char *name) {
  const char *path = existing_spelling(arena, join_path(arena, repodir, name));
  if (!path_exists(path)) path = resolve_path(arena, importer, name);
  return path_exists(path) ? path : NULL;
}

// How badly `folder` does as repodir, over all imports, direct or not: one that is found elsewhere counts
// a little, and one that is not found at all outweighs any number of those.
// Files with errors are left for the renderer to report.
static int64_t misfit_of(Arena *arena, const Template *config, const char *folder) {
  Diagnostics silence = {0};
  Evaluator evaluator = {.arena = arena, .diagnostics = &silence};
  Map seen = {.arena = arena};
  LIST(const Template *) templates = {0};
  APPEND(arena, templates, config);
  int64_t misfit = 0;
  for (int done = 0; done < templates.count; done++) {
    const Template *importer = templates.items[done];
    for (int index = 0; index < importer->imports.count; index++) {
      char *name = (char *)importer->imports.items[index];
      void **slot = map_slot(&seen, name, strlen(name));
      if (*slot != NULL) continue;
      *slot = name;
      const char *path = template_find(arena, folder, importer->path, name);
      misfit += path == NULL ? INT32_MAX : !path_exists(join_path(arena, folder, name));
      evaluator.failed = false;
      const Template *imported =
          path == NULL || !evaluator_spend(&evaluator, 0) ? NULL : template_load(&evaluator, path);
      if (imported != NULL) APPEND(arena, templates, imported);
    }
  }
  return misfit;
}

const char *template_default_repodir(Arena *arena, const Template *config) {
  const char *best = ".";
  int64_t least_misfit = misfit_of(arena, config, best);
  const char *folder = realpath(folder_of(arena, config->path), arena_allocate(arena, PATH_MAX));
  while (folder != NULL && least_misfit > 0) {
    int64_t misfit = misfit_of(arena, config, folder);
    if (misfit < least_misfit) {
      best = folder;
      least_misfit = misfit;
    }
    folder = same_string(folder, "/") ? NULL : folder_of(arena, folder);
  }
  return best;
}
