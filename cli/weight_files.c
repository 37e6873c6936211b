#include "cli/weight_files.h"

#include <inttypes.h>

#include "base/files.h"
#include "cli/checkpoint_fit.h"
#include "cli/pretrained/weights.h"
#include "cli/training_settings.h"
#include "frontend/keras_weights.h"
#include "models/model.h"
#include "passes/passes.h"
#include "runtime/checkpoints/integrity.h"
#include "runtime/pretrained/tensor_set.h"
#include "runtime/recognizer/json_output.h"

enum { MOST_MISMATCHES_NAMED = 20 };

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  Location input;
  const Module *module;
  SafetensorsTable table;  // The model's weights and statistics.
  int64_t parameters;
  int mismatches;
  KerasWeights *keras;  // The input is one of these two.
  SafetensorsFile *checkpoint;
  Arena *tensor_arena;  // Holds the one tensor that is being written.
} Conversion;

// False after an error.
static bool begin_conversion(Conversion *conversion, const Invocation *invocation, const Spec *spec,
                             const char *input) {
  *conversion = (Conversion){invocation->arena, invocation->diagnostics, .input = {input, 0}};
  const Model *model = spec == NULL ? NULL : build_model(invocation->arena, invocation->diagnostics, spec);
  if (model == NULL) return false;
  lift_variables(model->module, &(PassOptions){0});
  conversion->module = model->module;
  for (int index = 0; index < model->module->state.count; index++) {
    const StateSlot *slot = &model->module->state.items[index];
    if (slot->role == ROLE_SLOT || slot->role == ROLE_CACHE) continue;
    StoredTensor tensor = {.name = slot->name, .dtype = "F32", .rank = slot->type.rank};
    for (int axis = 0; axis < tensor.rank; axis++) tensor.sizes[axis] = slot->type.axes[axis].size;
    APPEND(invocation->arena, conversion->table.tensors, tensor);
    if (slot->role == ROLE_WEIGHT) conversion->parameters += element_count(&slot->type);
  }
  return !model->module->failed;
}

static bool end_conversion(Conversion *conversion, bool succeeded) {
  if (conversion->keras != NULL) keras_weights_close(conversion->keras);
  if (conversion->checkpoint != NULL) safetensors_close(conversion->checkpoint);
  if (conversion->tensor_arena != NULL) arena_destroy(conversion->tensor_arena);
  return succeeded;
}

static Arena *fresh_tensor_arena(Conversion *conversion) {
  if (conversion->tensor_arena != NULL) arena_destroy(conversion->tensor_arena);
  return conversion->tensor_arena = arena_create();
}

static void compare(Conversion *conversion, const char *name, const char *in_file, const char *in_model) {
  if (!same_string(in_file, in_model) && ++conversion->mismatches <= MOST_MISMATCHES_NAMED)
    report_error(conversion->diagnostics, conversion->input,
                 "'%s' is %s in the file, but %s in the config's model", name, in_file, in_model);
}

// Whether the input's arrays are just the model's, the optimizer's aside.
static bool match_arrays(Conversion *conversion, const KerasDataset *arrays, int count) {
  Arena *arena = conversion->arena;
  for (int index = 0; index < conversion->table.tensors.count; index++) {
    const StoredTensor *wanted = &conversion->table.tensors.items[index];
    const char *found = "missing";
    for (const KerasDataset *array = arrays; array < arrays + count; array++)
      if (same_string(array->path, wanted->name)) found = describe_shape(arena, array->shape, array->rank);
    compare(conversion, wanted->name, found, describe_shape(arena, wanted->sizes, wanted->rank));
  }
  for (const KerasDataset *array = arrays; array < arrays + count; array++) {
    if (!starts_with(array->path, "optimizer/") && find_state(conversion->module, array->path) == NULL)
      compare(conversion, array->path, describe_shape(arena, array->shape, array->rank), "missing");
  }
  if (conversion->mismatches > MOST_MISMATCHES_NAMED)
    report_error(conversion->diagnostics, conversion->input, "%d more datasets do not match",
                 conversion->mismatches - MOST_MISMATCHES_NAMED);
  if (conversion->mismatches > 0) return false;
  if (count > conversion->table.tensors.count)
    report_warning(conversion->diagnostics, conversion->input,
                   "its optimizer's state is left out, so training starts with a new one");
  return true;
}

static const void *read_dataset(void *context, int index) {
  Conversion *conversion = context;
  const KerasDataset *dataset =
      keras_weights_find(conversion->keras, conversion->table.tensors.items[index].name);
  return keras_weights_read(fresh_tensor_arena(conversion), conversion->keras, dataset,
                            conversion->diagnostics);
}

static bool convert_from_keras(Conversion *conversion, const char *output) {
  const KerasWeights *keras = conversion->keras =
      keras_weights_open(conversion->arena, conversion->input.file, conversion->diagnostics);
  return end_conversion(conversion, keras != NULL &&
                                        match_arrays(conversion, keras->datasets, keras->dataset_count) &&
                                        write_safetensors_from(output, &conversion->table, read_dataset,
                                                               conversion, conversion->diagnostics));
}

static const void *read_tensor(void *context, int index) {
  Conversion *conversion = context;
  const StoredTensor *tensor =
      safetensors_find(conversion->checkpoint, conversion->table.tensors.items[index].name);
  if (!same_string(tensor->dtype, "F32")) {
    report_error(conversion->diagnostics, conversion->input,
                 "'%s' is %s in the file, but F32 in the config's model", tensor->name, tensor->dtype);
    return NULL;
  }
  void *elements = arena_allocate(fresh_tensor_arena(conversion), (size_t)tensor->bytes);
  return safetensors_read(conversion->checkpoint, tensor, elements, conversion->diagnostics) ? elements
                                                                                             : NULL;
}

static KerasDataset *as_datasets(Arena *arena, const SafetensorsTable *table) {
  KerasDataset *datasets = NEW_ARRAY(arena, KerasDataset, table->tensors.count);
  for (int index = 0; index < table->tensors.count; index++) {
    const StoredTensor *tensor = &table->tensors.items[index];
    datasets[index] = (KerasDataset){.path = tensor->name, .rank = tensor->rank, .shape = tensor->sizes};
  }
  return datasets;
}

static bool convert_to_keras(Conversion *conversion, const char *output) {
  Arena *arena = conversion->arena;
  conversion->checkpoint = safetensors_open(arena, conversion->input.file, conversion->diagnostics);
  if (conversion->checkpoint == NULL) return false;
  const SafetensorsTable *found = safetensors_table(conversion->checkpoint), *wanted = &conversion->table;
  return end_conversion(
      conversion,
      check_integrity(conversion->checkpoint, conversion->input.file, false, conversion->diagnostics) &&
          match_arrays(conversion, as_datasets(arena, found), found->tensors.count) &&
          keras_weights_write(arena, output, as_datasets(arena, wanted), wanted->tensors.count, read_tensor,
                              conversion, conversion->diagnostics));
}

bool check_weight_file(const Invocation *invocation, const char *path) {
  Location location = {path, 0};
  if (!path_exists(path)) return report_error(invocation->diagnostics, location, "the weights do not exist");
  if (is_keras_file(path) || is_folder(path)) return true;
  if (ends_with(path, ".keras"))
    return report_error(invocation->diagnostics, location,
                        "a .keras file is a ZIP archive; unzip it, and name its model.weights.h5");
  SafetensorsFile *file = safetensors_open(invocation->arena, path, invocation->diagnostics);
  if (file != NULL) safetensors_close(file);
  return file != NULL;
}

bool import_keras_weights(const Invocation *invocation, const Spec *spec, const char *input,
                          const char *output) {
  Conversion conversion;
  return begin_conversion(&conversion, invocation, spec, input) && convert_from_keras(&conversion, output);
}

static bool report_conversion(const Invocation *invocation, const SafetensorsTable *table, int64_t parameters,
                              const char *kind) {
  const Arguments *arguments = &invocation->arguments;
  if (arguments->json)
    print_json_document(stdout, json_pack("{s:i, s:I}", "tensors", table->tensors.count, "parameters",
                                          (json_int_t)parameters));
  else
    fprintf(stderr, "%s: %d tensors, %" PRId64 " %s\n", arguments->output, table->tensors.count, parameters,
            kind);
  return true;
}

static bool convert_keras_model(const Invocation *invocation, const Spec *spec,
                                bool (*convert)(Conversion *, const char *output)) {
  const Arguments *arguments = &invocation->arguments;
  const char *input = arguments->operands.items[1];
  if (is_folder(input))
    return report_error(invocation->diagnostics, (Location){input, 0},
                        "a folder's weights are for a config that is, or names, a Hugging Face folder; for "
                        "this one, name a file");
  Conversion conversion;
  return begin_conversion(&conversion, invocation, spec, input) && convert(&conversion, arguments->output) &&
         report_conversion(invocation, &conversion.table, conversion.parameters, "trainable parameters");
}

typedef bool FolderConversion(const Invocation *invocation, const Spec *spec, const char *input,
                              SafetensorsTable *written);

// Without WEIGHTS, they are the folder's own.
static bool convert_folder_model(const Invocation *invocation, const Spec *spec, FolderConversion *convert) {
  const Words *operands = &invocation->arguments.operands;
  SafetensorsTable written = {0};
  if (!convert(invocation, spec, operands->count > 1 ? operands->items[1] : spec->model.pretrained.folder,
               &written))
    return false;
  int64_t parameters = 0;
  for (const StoredTensor *tensor = written.tensors.items;
       tensor < written.tensors.items + written.tensors.count; tensor++) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->sizes[axis];
    parameters += count;
  }
  return report_conversion(invocation, &written, parameters, "parameters");
}

bool run_import(const Invocation *invocation) {
  const Spec *spec = load_spec(invocation);
  if (spec == NULL) return false;
  if (spec->model.pretrained.folder != NULL)
    return convert_folder_model(invocation, spec, import_folder_weights);
  return convert_keras_model(invocation, spec, convert_from_keras);
}

bool run_export(const Invocation *invocation) {
  const Spec *spec = load_spec(invocation);
  if (spec == NULL) return false;
  if (spec->model.pretrained.folder != NULL) return convert_folder_model(invocation, spec, export_folder);
  const char *output = invocation->arguments.output;
  if (!ends_with(output, ".weights.h5"))
    report_warning(invocation->diagnostics, (Location){output, 0},
                   "Keras loads this format only from a name that ends in .weights.h5");
  return check_exportable(invocation, spec, invocation->arguments.operands.items[1]) &&
         convert_keras_model(invocation, spec, convert_to_keras);
}
