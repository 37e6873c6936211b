// `stapes import`: a Keras weights file, checked against the config's model and written as safetensors.
#include <inttypes.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "frontend/keras_weights.h"
#include "models/model.h"
#include "passes/passes.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/recognizer/json_output.h"

enum { MOST_MISMATCHES_NAMED = 20 };

typedef struct {
  const Invocation *invocation;
  const KerasWeights *weights;
  SafetensorsTable table;
  int mismatches;
  int64_t parameters;
  Arena *tensor_arena;  // Holds the one tensor that is being written.
} Import;

static const char *describe_shape(Arena *arena, const int64_t *sizes, int rank) {
  Text text = text_create(arena);
  for (int axis = 0; axis < rank; axis++) text_print(&text, "%s%" PRId64, axis > 0 ? ", " : "", sizes[axis]);
  return format_string(arena, "[%s]", text.bytes);
}

static void report_mismatch(Import *import, const char *name, const char *in_file, const char *in_model) {
  if (++import->mismatches <= MOST_MISMATCHES_NAMED)
    report_error(import->invocation->diagnostics, (Location){import->weights->path, 0},
                 "'%s' is %s in the file, but %s in the config's model", name, in_file, in_model);
}

static void match_slot(Import *import, const StateSlot *slot) {
  Arena *arena = import->invocation->arena;
  StoredTensor tensor = {.name = slot->name, .dtype = "F32", .rank = slot->type.rank};
  for (int axis = 0; axis < tensor.rank; axis++) tensor.sizes[axis] = slot->type.axes[axis].size;
  const KerasDataset *dataset = keras_weights_find(import->weights, slot->name);
  const char *wanted = describe_shape(arena, tensor.sizes, tensor.rank);
  const char *found = dataset == NULL ? "missing" : describe_shape(arena, dataset->shape, dataset->rank);
  if (!same_string(found, wanted)) report_mismatch(import, slot->name, found, wanted);
  if (slot->role == ROLE_WEIGHT) import->parameters += element_count(&slot->type);
  APPEND(arena, import->table.tensors, tensor);
}

static bool match_datasets(Import *import, const Module *module) {
  Diagnostics *diagnostics = import->invocation->diagnostics;
  Location file = {import->weights->path, 0};
  for (int index = 0; index < module->state.count; index++)
    if (module->state.items[index].role != ROLE_SLOT) match_slot(import, &module->state.items[index]);
  bool has_optimizer = false;
  for (int index = 0; index < import->weights->dataset_count; index++) {
    const KerasDataset *dataset = &import->weights->datasets[index];
    if (starts_with(dataset->path, "optimizer/"))
      has_optimizer = true;
    else if (find_state(module, dataset->path) == NULL)
      report_mismatch(import, dataset->path, describe_shape(module->arena, dataset->shape, dataset->rank),
                      "missing");
  }
  if (import->mismatches > MOST_MISMATCHES_NAMED)
    report_error(diagnostics, file, "%d more datasets do not match",
                 import->mismatches - MOST_MISMATCHES_NAMED);
  if (import->mismatches == 0 && has_optimizer)
    report_warning(diagnostics, file, "its optimizer's state is left out, so training starts with a new one");
  return import->mismatches == 0;
}

static const void *read_tensor(void *context, int index) {
  Import *import = context;
  arena_destroy(import->tensor_arena);
  import->tensor_arena = arena_create();
  const KerasDataset *dataset = keras_weights_find(import->weights, import->table.tensors.items[index].name);
  return keras_weights_read(import->tensor_arena, import->weights, dataset, import->invocation->diagnostics);
}

static bool write_tensors(Import *import) {
  const Arguments *arguments = &import->invocation->arguments;
  import->tensor_arena = arena_create();
  bool written = write_safetensors_from(arguments->output, &import->table, read_tensor, import,
                                        import->invocation->diagnostics);
  arena_destroy(import->tensor_arena);
  if (!written) return false;
  int count = import->table.tensors.count;
  if (arguments->json)
    print_json_document(
        stdout, json_pack("{s:i, s:I}", "tensors", count, "parameters", (json_int_t)import->parameters));
  else
    fprintf(stderr, "%s: %d tensors, %" PRId64 " trainable parameters\n", arguments->output, count,
            import->parameters);
  return true;
}

bool run_import(const Invocation *invocation) {
  const char *path = invocation->arguments.operands.items[1];
  struct stat status;
  if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
    return report_error(invocation->diagnostics, (Location){path, 0},
                        "importing a folder is not available in this version; name a Keras .weights.h5 file");
  const Spec *spec = load_spec(invocation);
  const Model *model = spec == NULL ? NULL : build_model(invocation->arena, invocation->diagnostics, spec);
  if (model == NULL) return false;
  lift_variables(model->module, &(PassOptions){0});
  if (model->module->failed) return false;

  KerasWeights *weights = keras_weights_open(invocation->arena, path, invocation->diagnostics);
  if (weights == NULL) return false;
  Import import = {.invocation = invocation, .weights = weights};
  bool imported = match_datasets(&import, model->module) && write_tensors(&import);
  keras_weights_close(weights);
  return imported;
}
