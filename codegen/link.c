// Links a program's image and kernels with the runtime into one executable.
#include "codegen/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "codegen/backend.h"
#include "codegen/tools.h"

static void define_constant(LLVMModuleRef module, const char *name, LLVMValueRef value) {
  LLVMValueRef global = LLVMAddGlobal(module, LLVMTypeOf(value), name);
  LLVMSetInitializer(global, value);
  LLVMSetGlobalConstant(global, true);
  LLVMSetAlignment(global, STAPES_IMAGE_ALIGNMENT);
}

// The two symbols that runtime/core/program.h declares.
static const void *image_object(Arena *arena, const Program *program, size_t *bytes, const char **error) {
  Backend *backend = backend_create(arena, program->target, error);
  if (backend == NULL) return NULL;
  LLVMModuleRef module = create_empty_module(backend);
  LLVMContextRef context = LLVMGetModuleContext(module);
  define_constant(module, "stapes_program_image",
                  LLVMConstStringInContext2(context, (const char *)program->image,
                                            (size_t)program->image->image_bytes, true));
  LLVMTypeRef function_type = LLVMFunctionType(LLVMVoidTypeInContext(context), NULL, 0, false);
  LLVMValueRef *kernels = NEW_ARRAY(arena, LLVMValueRef, program->kernels.count);
  for (int index = 0; index < program->kernels.count; index++)
    kernels[index] = LLVMAddFunction(module, program->kernels.items[index].symbol, function_type);
  define_constant(
      module, "stapes_program_kernels",
      LLVMConstArray2(LLVMPointerTypeInContext(context, 0), kernels, (uint64_t)program->kernels.count));
  const void *object = emit_object(backend, module, bytes, error);
  backend_destroy(backend);
  return object;
}

bool begin_linking(Linker *linker, Arena *arena, Diagnostics *diagnostics, const Target *target,
                   const char *parent) {
  // Tools would take a path that starts with - for an option, and one with @ for a file of options.
  char *folder = format_string(arena, "%s%s/.stapes-XXXXXX", *parent == '/' ? "" : "./", parent);
  *linker = (Linker){arena, diagnostics, host_of(target), .folder = folder};
  return mkdtemp(folder) != NULL ||
         report_error(diagnostics, (Location){parent, 0}, "cannot write there: %s", strerror(errno));
}

bool end_linking(Linker *linker, bool succeeded) {
  for (int index = 0; index < linker->files.count; index++) unlink(linker->files.items[index]);
  rmdir(linker->folder);
  return succeeded;
}

const char *work_file(Linker *linker, const char *name) {
  const char *path = join_path(linker->arena, linker->folder, name);
  APPEND(linker->arena, linker->files, path);
  return path;
}

static bool cannot_write(const Linker *linker, const char *path) {
  return report_error(linker->diagnostics, (Location){path, 0}, "cannot write it: %s", strerror(errno));
}

bool write_work_file(const Linker *linker, const char *path, const void *bytes, size_t length) {
  return write_file(linker->arena, path, bytes, length) || cannot_write(linker, path);
}

bool move_into_place(const Linker *linker, const char *work_path, const char *path) {
  return rename(work_path, path) == 0 || cannot_write(linker, path);
}

static const struct {
  const char *variable, *native, *cross;
} tools[] = {[TOOL_CC] = {"CC", "cc", "gcc"},
             [TOOL_OBJCOPY] = {"OBJCOPY", "objcopy", "objcopy"},
             [TOOL_AR] = {"AR", "ar", "ar"}};

static const char *variable_for(const Linker *linker, Tool tool) {
  return format_string(linker->arena, "%s%s", is_native_family(linker->host) ? "" : "CROSS_",
                       tools[tool].variable);
}

// As for make, a variable may hold several words.
ToolWords tool_command(const Linker *linker, Tool tool) {
  Arena *arena = linker->arena;
  const char *given = getenv(variable_for(linker, tool));
  char *rest = NULL, *words = format_string(arena, "%s", given != NULL ? given : "");
  ToolWords command = {0};
  for (const char *word = strtok_r(words, " ", &rest); word != NULL; word = strtok_r(NULL, " ", &rest))
    APPEND(arena, command, word);
  if (command.count == 0)
    APPEND(arena, command,
           is_native_family(linker->host)
               ? tools[tool].native
               : format_string(arena, "%s-linux-gnu-%s", family_of(arena, linker->host), tools[tool].cross));
  return command;
}

bool run_link_tool(const Linker *linker, Tool tool, ToolWords command) {
  APPEND(linker->arena, command, NULL);
  int cause = run_tool(command.items);
  if (cause > 0)
    return report_error(linker->diagnostics, NOWHERE,
                        "cannot run '%s' to link the program: %s (set %s to %s)", command.items[0],
                        strerror(cause), variable_for(linker, tool),
                        tool == TOOL_CC ? "a C compiler" : "the one to use");
  return cause == 0 ||
         report_error(linker->diagnostics, NOWHERE,
                      "'%s' could not link the program; `stapes doctor` may say why", command.items[0]);
}

bool add_objects(Linker *linker, const Program *program, ToolWords *command) {
  Arena *arena = linker->arena;
  // A GPU's kernels travel in the image.
  Program host_side = {.target = linker->host, .image = program->image};
  if (program->target->capability > 0) program = &host_side;
  const char *error = NULL;
  KernelCode image = {0};
  image.object = image_object(arena, program, &image.object_bytes, &error);
  if (image.object == NULL) return report_error(linker->diagnostics, NOWHERE, "a fault in stapes: %s", error);
  for (int index = 0; index <= program->kernels.count; index++) {
    const KernelCode *code = index < program->kernels.count ? &program->kernels.items[index] : &image;
    const char *path = work_file(linker, format_string(arena, "%d.o", index));
    if (!write_work_file(linker, path, code->object, code->object_bytes)) return false;
    APPEND(arena, *command, path);
  }
  return true;
}

char *read_runtime_file(const Linker *linker, const char *runtime_folder, const char *name) {
  const char *path = join_path(linker->arena, runtime_folder, name);
  char *text = read_file(linker->arena, path, NULL);
  if (text == NULL)
    report_error(linker->diagnostics, (Location){path, 0}, "cannot read this part of the runtime: %s",
                 strerror(errno));
  return text;
}

bool add_runtime(const Linker *linker, const char *runtime_folder, ToolWords *archives, ToolWords *flags) {
  char *lines = read_runtime_file(linker, runtime_folder, "link-arguments"), *rest = NULL;
  if (lines == NULL) return false;
  for (const char *line = strtok_r(lines, "\n", &rest); line != NULL; line = strtok_r(NULL, "\n", &rest)) {
    if (*line == '-')
      APPEND(linker->arena, *flags, line);
    else
      APPEND(linker->arena, *archives, join_path(linker->arena, runtime_folder, line));
  }
  return true;
}

static bool link_with(Arena *arena, Diagnostics *diagnostics, const Program *program,
                      const char *runtime_folder, const char *path, bool is_bundled) {
  Linker linker;
  if (!begin_linking(&linker, arena, diagnostics, program->target, folder_of(arena, path))) return false;
  const char *linked = work_file(&linker, "program");
  ToolWords command = tool_command(&linker, TOOL_CC);
  APPEND(arena, command, "-o");
  APPEND(arena, command, linked);
  if (is_bundled) {
    // The older kind of rpath also serves the libraries' own needs, and comes before LD_LIBRARY_PATH. So a
    // cluster's older libstdc++ cannot take the place of the one that was copied.
    APPEND(arena, command, "-Wl,--disable-new-dtags,-rpath,$ORIGIN");
    // Other programs take the system's, since this one may ask for a newer glibc than the rest does.
    APPEND(arena, command, "-static-libgcc");
  }
  return end_linking(&linker, add_objects(&linker, program, &command) &&
                                  add_runtime(&linker, runtime_folder, &command, &command) &&
                                  run_link_tool(&linker, TOOL_CC, command) &&
                                  move_into_place(&linker, linked, path));
}

bool link_executable(Arena *arena, Diagnostics *diagnostics, const Program *program,
                     const char *runtime_folder, const char *path) {
  return link_with(arena, diagnostics, program, runtime_folder, path, false);
}

bool link_bundled_executable(Arena *arena, Diagnostics *diagnostics, const Program *program,
                             const char *runtime_folder, const char *path) {
  return link_with(arena, diagnostics, program, runtime_folder, path, true);
}

bool try_linking(Arena *arena, Diagnostics *diagnostics, const Target *host, const char *runtime_folder,
                 const char **output) {
  Linker linker;
  if (!begin_linking(&linker, arena, diagnostics, host, temporary_folder())) return false;
  ToolWords command = tool_command(&linker, TOOL_CC);
  APPEND(arena, command, "-o");
  APPEND(arena, command, work_file(&linker, "program"));
  APPEND(arena, command, "-Wl,--defsym=stapes_program_image=main,--defsym=stapes_program_kernels=main");
  bool is_listed = add_runtime(&linker, runtime_folder, &command, &command);
  APPEND(arena, command, NULL);
  return end_linking(&linker, is_listed && run_tool_quietly(arena, command.items, output) == 0);
}
