// Links a program for inference into a static and a shared library, beside the files that clients build with.
//
// Both are made from one object in which only the API is global, under the library's own name. So libraries
// of different models, or from different versions of stapes, never meet in a process.
#include <errno.h>
#include <string.h>

#include "base/files.h"
#include "codegen/link.h"

// The name that the runtime's sources and templates have in place of a library's.
#define STAND_IN "stapes_model"

static const char *const calls[] = {
    "info",   "open",  "close",      "transcribe",       "queue",  "next",     "feed",
    "finish", "reset", "hypothesis", "hypothesis_count", "prompt", "language", "segments"};

typedef struct {
  const char *path;           // In the output folder.
  const char *template_name;  // In the runtime's; NULL for the libraries.
} Product;

enum { STATIC_LIBRARY, SHARED_LIBRARY };
static const Product products[] = {
    [STATIC_LIBRARY] = {"lib/lib" STAND_IN ".a", NULL},
    [SHARED_LIBRARY] = {"lib/lib" STAND_IN ".so", NULL},
    {"include/" STAND_IN ".h", "../library.h.in"},
    {"lib/pkgconfig/" STAND_IN ".pc", "../library.pc.in"},
    {"lib/cmake/" STAND_IN "/" STAND_IN "Config.cmake", "../library.cmake.in"}};

static const char *with_name(Arena *arena, const char *text, const char *name) {
  Text result = text_create(arena);
  for (const char *found = strstr(text, STAND_IN); found != NULL; found = strstr(text, STAND_IN)) {
    text_print(&result, "%.*s%s", (int)(found - text), text, name);
    text = found + strlen(STAND_IN);
  }
  text_print(&result, "%s", text);
  return result.bytes;
}

#define ADD_WORDS(arena, command, ...)                                                      \
  do {                                                                                      \
    const char *words[] = {__VA_ARGS__};                                                    \
    for (int word = 0; word < COUNT_OF(words); word++) APPEND(arena, command, words[word]); \
  } while (0)

// Renaming comes second, lest a new name be one of the runtime's own.
static bool expose_only_calls(const Linker *linker, const char *object, const char *name) {
  Arena *arena = linker->arena;
  ToolWords hide = tool_command(linker, TOOL_OBJCOPY), rename = tool_command(linker, TOOL_OBJCOPY);
  for (int index = 0; index < COUNT_OF(calls); index++) {
    APPEND(arena, hide, format_string(arena, "--keep-global-symbol=" STAND_IN "_%s", calls[index]));
    APPEND(arena, rename,
           format_string(arena, "--redefine-sym=" STAND_IN "_%s=%s_%s", calls[index], name, calls[index]));
  }
  ADD_WORDS(arena, hide, "--strip-debug", object);
  APPEND(arena, rename, object);
  return run_link_tool(linker, TOOL_OBJCOPY, hide) && run_link_tool(linker, TOOL_OBJCOPY, rename);
}

static bool make_libraries(Linker *linker, const Program *program, const char *runtime_folder,
                           const char *name, const char *const *made) {
  Arena *arena = linker->arena;
  const char *object = work_file(linker, format_string(arena, "%s.o", name));
  ToolWords combine = tool_command(linker, TOOL_CC), share = tool_command(linker, TOOL_CC),
            archive = tool_command(linker, TOOL_AR);
  ADD_WORDS(arena, combine, "-r", "-nostdlib", ("-u" STAND_IN "_open"), "-o", object);
  ADD_WORDS(arena, share, "-shared", format_string(arena, "-Wl,-soname,lib%s.so", name), "-o",
            made[SHARED_LIBRARY], object);
  ADD_WORDS(arena, archive, "rcsD", made[STATIC_LIBRARY], object);
  return add_objects(linker, program, &combine) && add_runtime(linker, runtime_folder, &combine, &share) &&
         run_link_tool(linker, TOOL_CC, combine) && expose_only_calls(linker, object, name) &&
         run_link_tool(linker, TOOL_CC, share) && run_link_tool(linker, TOOL_AR, archive);
}

static bool fill_template(const Linker *linker, const char *runtime_folder, const char *template_name,
                          const char *name, const char *path) {
  const char *text = read_runtime_file(linker, runtime_folder, template_name);
  if (text != NULL) text = with_name(linker->arena, text, name);
  return text != NULL && write_work_file(linker, path, text, strlen(text));
}

bool link_library(Arena *arena, Diagnostics *diagnostics, const Program *program, const char *runtime_folder,
                  const char *folder, const char *name) {
  Linker linker;
  if (!begin_linking(&linker, arena, diagnostics, program->target, folder)) return false;
  const char *made[COUNT_OF(products)], *paths[COUNT_OF(products)];
  bool going = true;
  for (int index = 0; index < COUNT_OF(products); index++) {
    made[index] = work_file(&linker, format_string(arena, "product-%d", index));
    paths[index] = join_path(arena, folder, with_name(arena, products[index].path, name));
    if (going && products[index].template_name != NULL)
      going = fill_template(&linker, runtime_folder, products[index].template_name, name, made[index]);
  }
  going = going && make_libraries(&linker, program, runtime_folder, name, made);
  for (int index = 0; going && index < COUNT_OF(products); index++)
    going =
        make_folders(arena, folder_of(arena, paths[index])) ||
        report_error(diagnostics, (Location){paths[index], 0}, "cannot make its folder: %s", strerror(errno));
  for (int index = 0; going && index < COUNT_OF(products); index++)
    going = move_into_place(&linker, made[index], paths[index]);
  return end_linking(&linker, going);
}
