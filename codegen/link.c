// Links a program's image and kernels with the runtime into one executable.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "codegen/backend.h"
#include "codegen/tools.h"

typedef LIST(const char *) Words;

static void define_constant(LLVMModuleRef module, const char *name, LLVMValueRef value) {
  LLVMValueRef global = LLVMAddGlobal(module, LLVMTypeOf(value), name);
  LLVMSetInitializer(global, value);
  LLVMSetGlobalConstant(global, true);
  LLVMSetAlignment(global, 64);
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

static bool write_objects(Arena *arena, Diagnostics *diagnostics, const Program *program, const char *folder,
                          Words *paths) {
  const char *error = NULL;
  KernelCode image = {0};
  image.object = image_object(arena, program, &image.object_bytes, &error);
  if (image.object == NULL) return report_error(diagnostics, NOWHERE, "a fault in stapes: %s", error);
  for (int index = 0; index <= program->kernels.count; index++) {
    const KernelCode *code = index < program->kernels.count ? &program->kernels.items[index] : &image;
    const char *path = format_string(arena, "%s/%d.o", folder, index);
    if (!write_file(arena, path, code->object, code->object_bytes))
      return report_error(diagnostics, (Location){path, 0}, "cannot write it: %s", strerror(errno));
    APPEND(arena, *paths, path);
  }
  return true;
}

// One argument a line: a flag, or the name of an archive in the same folder.
static bool add_runtime(Arena *arena, Diagnostics *diagnostics, const char *folder, Words *command) {
  const char *path = join_path(arena, folder, "link-arguments");
  char *lines = read_file(arena, path, NULL), *rest = NULL;
  if (lines == NULL)
    return report_error(diagnostics, (Location){path, 0}, "cannot read the runtime's list of libraries: %s",
                        strerror(errno));
  for (const char *line = strtok_r(lines, "\n", &rest); line != NULL; line = strtok_r(NULL, "\n", &rest))
    APPEND(arena, *command, *line == '-' ? line : join_path(arena, folder, line));
  return true;
}

static bool run_linker(Diagnostics *diagnostics, const Words *command) {
  int cause = run_tool(command->items);
  if (cause > 0)
    return report_error(diagnostics, NOWHERE,
                        "cannot run '%s' to link the program: %s (set CC to a C compiler)", command->items[0],
                        strerror(cause));
  return cause == 0 ||
         report_error(diagnostics, NOWHERE, "'%s' could not link the program", command->items[0]);
}

bool link_executable(Arena *arena, Diagnostics *diagnostics, const Program *program,
                     const char *runtime_folder, const char *path) {
  // A GPU's kernels travel in the image.
  Program host_side = {.target = find_target(NULL), .image = program->image};
  if (program->target->capability > 0) program = &host_side;
  // Beside the result, so that a rename can put the whole program in place, even over one that is running.
  const char *parent = folder_of(arena, path);
  char *folder = format_string(arena, "%s%s/.stapes-XXXXXX", *parent == '/' ? "" : "./", parent);
  if (mkdtemp(folder) == NULL)
    return report_error(diagnostics, (Location){path, 0}, "cannot write there: %s", strerror(errno));
  const char *linked = join_path(arena, folder, "program"), *compiler = getenv("CC");
  Words objects = {0}, command = {0};
  bool succeeded = write_objects(arena, diagnostics, program, folder, &objects);
  // As for make, CC may hold several words.
  char *words = format_string(arena, "%s",
                              compiler != NULL && compiler[strspn(compiler, " ")] != '\0' ? compiler : "cc"),
       *rest = NULL;
  for (const char *word = strtok_r(words, " ", &rest); word != NULL; word = strtok_r(NULL, " ", &rest))
    APPEND(arena, command, word);
  APPEND(arena, command, "-o");
  APPEND(arena, command, linked);
  for (int index = 0; index < objects.count; index++) APPEND(arena, command, objects.items[index]);
  succeeded = succeeded && add_runtime(arena, diagnostics, runtime_folder, &command);
  APPEND(arena, command, NULL);
  succeeded = succeeded && run_linker(diagnostics, &command);
  if (succeeded && rename(linked, path) != 0)
    succeeded = report_error(diagnostics, (Location){path, 0}, "cannot write it: %s", strerror(errno));
  for (int index = 0; index < objects.count; index++) unlink(objects.items[index]);
  unlink(linked);
  rmdir(folder);
  return succeeded;
}
