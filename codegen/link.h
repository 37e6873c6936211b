// What linking a program and linking a library share.
#pragma once

#include "codegen/codegen.h"

typedef LIST(const char *) ToolWords;

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  const Target *host;  // The processor that runs the result.
  const char *folder;  // For work in progress.
  ToolWords files;     // That may be in it.
} Linker;

// Works in a new folder within `parent`, from which a rename can put a whole file in place, even over one
// that is in use.
bool begin_linking(Linker *linker, Arena *arena, Diagnostics *diagnostics, const Target *target,
                   const char *parent);
// Removes that folder. Returns `succeeded`.
bool end_linking(Linker *linker, bool succeeded);

// A path in the folder.
const char *work_file(Linker *linker, const char *name);
bool write_work_file(const Linker *linker, const char *path, const void *bytes, size_t length);
bool move_into_place(const Linker *linker, const char *work_path, const char *path);

typedef enum { TOOL_CC, TOOL_OBJCOPY, TOOL_AR } Tool;

// The first words of a command, and running one.
ToolWords tool_command(const Linker *linker, Tool tool);
bool run_link_tool(const Linker *linker, Tool tool, ToolWords command);

// Writes the program's image and kernels as object files, and appends their paths.
bool add_objects(Linker *linker, const Program *program, ToolWords *command);

// A file of the runtime, or NULL after an error.
char *read_runtime_file(const Linker *linker, const char *runtime_folder, const char *name);
// Its file link-arguments has one a line: a flag, or the path of an archive from that folder.
bool add_runtime(const Linker *linker, const char *runtime_folder, ToolWords *archives, ToolWords *flags);

// Links the runtime without a model, and keeps nothing. `output` gets what the linker prints.
bool try_linking(Arena *arena, Diagnostics *diagnostics, const Target *host, const char *runtime_folder,
                 const char **output);
