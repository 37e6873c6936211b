// An entry is the image, and then for each kernel its symbol, its object's size and that object.
#include "codegen/program_cache.h"

#include <errno.h>
#include <string.h>

#include "base/files.h"
#include "codegen/backend.h"
#include "codegen/cache.h"
#include "codegen/content_name.h"

static const char *programs_folder(Arena *arena, const char *cache_folder) {
  return join_path(arena, cache_folder, "programs");
}

const char *program_key(Arena *arena, const char *cache_folder, const Target *target, const Text *recipe) {
  if (cache_folder == NULL) return NULL;
  Arena *scratch = arena_create();
  size_t length = 0;
  const char *compiler = read_file(scratch, "/proc/self/exe", &length), *key = NULL;
  if (compiler != NULL)
    key = format_string(arena, "%s %s %s %d %s", content_name_of_bytes(scratch, compiler, length),
                        backend_identity(scratch, target), target->name, compiles_quickly(target),
                        content_name_of_bytes(scratch, recipe->bytes, recipe->length));
  arena_destroy(scratch);
  return key;
}

Program *read_cached_program(Arena *arena, const char *cache_folder, const char *key, const Target *target) {
  if (key == NULL) return NULL;
  const char *folder = programs_folder(arena, cache_folder);
  size_t length = 0;
  const char *entry = read_cached(arena, folder, key, &length);
  if (entry == NULL) return NULL;
  mark_as_used(arena, folder, key);
  Program *program = NEW(arena, Program);
  *program = (Program){.target = target, .image = (StapesHeader *)entry};
  for (const char *next = entry + program->image->image_bytes; next < entry + length;) {
    KernelCode kernel = {.symbol = next};
    next += strlen(next) + 1;
    memcpy(&kernel.object_bytes, next, sizeof kernel.object_bytes);
    kernel.object = next + sizeof kernel.object_bytes;
    next += sizeof kernel.object_bytes + kernel.object_bytes;
    APPEND(arena, program->kernels, kernel);
  }
  return program;
}

void write_cached_program(Diagnostics *diagnostics, const char *cache_folder, const char *key,
                          const Program *program, int64_t most_bytes) {
  if (key == NULL) return;
  Arena *arena = arena_create();
  Text entry = text_create(arena);
  text_append(&entry, program->image, (size_t)program->image->image_bytes);
  for (int index = 0; index < program->kernels.count; index++) {
    const KernelCode *kernel = &program->kernels.items[index];
    text_append(&entry, kernel->symbol, strlen(kernel->symbol) + 1);
    text_append(&entry, &kernel->object_bytes, sizeof kernel->object_bytes);
    text_append(&entry, kernel->object, kernel->object_bytes);
  }
  const char *folder = programs_folder(arena, cache_folder);
  if (write_cached(arena, folder, key, entry.bytes, entry.length))
    trim_cache(arena, folder, most_bytes);
  else
    report_warning(diagnostics, (Location){folder, 0}, "cannot write to the cache: %s", strerror(errno));
  arena_destroy(arena);
}
