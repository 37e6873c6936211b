#include "cli/pretrained/weights.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "models/model.h"
#include "models/training/tuning.h"
#include "passes/passes.h"
#include "runtime/pretrained/built_in.h"
#include "runtime/pretrained/fitting.h"

static FittingRules rules_of(Arena *arena, const Spec *spec) {
  const PretrainedSpec *pretrained = &spec->model.pretrained;
  FittingRules rules = {
      pretrained->base_prefix, pretrained->unused_tensors, name_patterns(arena, LORA_DOWN " " LORA_UP),
      name_patterns(arena, spec->model.head == HEAD_CTC ? CTC_HEAD_MODULE : ""), pretrained->tied_tensors};
  for (int index = 0; index < pretrained->optional_tensors.count; index++)
    APPEND(arena, rules.optional, pretrained->optional_tensors.items[index]);
  return rules;
}

bool needs_fitting_rules(const Spec *spec) {
  return spec->model.pretrained.folder != NULL || spec->model.tuning.lora.layers.count > 0;
}

Attachment fitting_attachment(Arena *arena, const Spec *spec) {
  FittingRules rules = rules_of(arena, spec);
  const char *text = write_fitting_rules(arena, &rules);
  return (Attachment){FITTING_ATTACHMENT, text, strlen(text)};
}

const char *own_weights(const Invocation *invocation, const Spec *spec) {
  if (!spec->model.pretrained.has_new_head) return spec->model.pretrained.folder;
  report_error(invocation->diagnostics, spec->tokenizer.vocabulary_location,
               "the head for a new vocabulary has to be trained, so name a run's weights");
  return NULL;
}

bool folder_holds_model(const Invocation *invocation, const Spec *spec) {
  const PretrainedSpec *pretrained = &spec->model.pretrained;
  return pretrained->folder != NULL && !pretrained->has_new_head &&
         folder_has_weights(invocation->arena, pretrained->folder);
}

bool carries_weights(const Invocation *invocation, const Spec *spec) {
  const char *folder = spec->model.pretrained.folder;
  return folder != NULL && !invocation->arguments.inference && invocation->arguments.run.weights == NULL &&
         folder_has_weights(invocation->arena, folder);
}

Module *module_with_state(const Invocation *invocation, const Spec *spec) {
  const Model *model =
      build_inference_model(invocation->arena, invocation->diagnostics, spec, (Shipping){.batch = 1});
  if (model == NULL) return NULL;
  lift_variables(model->module, &(PassOptions){0});
  return model->module->failed ? NULL : model->module;
}

typedef struct {
  TensorSet set;
  SafetensorsTable table;  // What the set has of the model. Each tensor's `data` is its FoundTensor.
  bool widens;
  void *buffer;
} Copy;

static SafetensorsTable tensors_of(Arena *arena, const Module *module) {
  SafetensorsTable table = {0};
  for (const StateSlot *slot = module->state.items; slot < module->state.items + module->state.count;
       slot++) {
    StoredTensor tensor = {
        .name = slot->name, .dtype = "F32", .rank = slot->type.rank, .bytes = 4 * element_count(&slot->type)};
    for (int axis = 0; axis < tensor.rank; axis++) tensor.sizes[axis] = slot->type.axes[axis].size;
    if (slot->role == ROLE_WEIGHT || slot->role == ROLE_STATISTIC) APPEND(arena, table.tensors, tensor);
  }
  return table;
}

// A head for the folder's own vocabulary must fit, or be absent, as it is before any fine-tuning. One for
// another vocabulary is left behind, whatever its shape.
static bool settle_head(Copy *copy, const Spec *spec, const StoredTensor *wanted, const FoundTensor **fit) {
  const PretrainedSpec *pretrained = &spec->model.pretrained;
  if (!name_matches(CTC_HEAD_MODULE, wanted->name)) return true;
  if (pretrained->has_new_head) {
    if (same_string(copy->set.path, pretrained->folder)) *fit = NULL;
    return true;
  }
  const FoundTensor *found = find_tensor(&copy->set, wanted->name);
  if (found == NULL && ends_with(wanted->name, ".weight"))
    report_warning(copy->set.diagnostics, (Location){copy->set.path, 0},
                   "the weights have no '%s', so it has to be trained", CTC_HEAD_MODULE);
  Arena *arena = copy->set.arena;
  return found == NULL || *fit != NULL ||
         report_error(copy->set.diagnostics, (Location){found->path, 0},
                      "'%s' is %s in the weights, but %s in the config's model", wanted->name,
                      describe_shape(arena, found->stored->sizes, found->stored->rank),
                      describe_shape(arena, wanted->sizes, wanted->rank));
}

static bool begin_copy(Copy *copy, const Invocation *invocation, const Spec *spec, const char *path,
                       bool widens) {
  Arena *arena = invocation->arena;
  FittingRules rules = rules_of(arena, spec);
  *copy = (Copy){{arena, invocation->diagnostics, path, .base_prefix = rules.base_prefix}, .widens = widens};
  const Module *module = module_with_state(invocation, spec);
  if (module == NULL || !open_tensor_set(&copy->set)) return false;
  for (int index = 0; index < copy->set.tensors.count; index++)
    if (!check_not_overwritten(invocation, copy->set.tensors.items[index].path)) return false;
  SafetensorsTable model = tensors_of(arena, module);
  const FoundTensor **fits = fit_tensors(&copy->set, &rules, &model, true);
  if (fits == NULL) return false;
  int64_t largest = 0;
  for (int index = 0; index < model.tensors.count; index++) {
    StoredTensor tensor = model.tensors.items[index];
    if (!settle_head(copy, spec, &tensor, &fits[index])) return false;
    if (fits[index] == NULL) continue;
    tensor.data = fits[index];
    if (!widens) tensor.dtype = fits[index]->stored->dtype;
    largest = larger(largest, tensor.bytes);
    APPEND(arena, copy->table.tensors, tensor);
  }
  copy->buffer = arena_allocate(arena, (size_t)largest);
  return true;
}

static bool end_copy(Copy *copy, bool succeeded) {
  close_tensor_set(&copy->set);
  return succeeded;
}

static const void *next_tensor(void *context, int index) {
  Copy *copy = context;
  const FoundTensor *tensor = copy->table.tensors.items[index].data;
  bool read = copy->widens
                  ? read_reals(&copy->set, tensor, copy->buffer)
                  : safetensors_read(tensor->file, tensor->stored, copy->buffer, copy->set.diagnostics);
  return read ? copy->buffer : NULL;
}

// A run takes from learning_config.pretrained just the tensors that fit. It reports a file that it cannot
// read.
static bool check_pretrained_factors(const Invocation *invocation, const Spec *spec) {
  TensorSet set = {invocation->arena, &(Diagnostics){0}, .path = spec->learning.pretrained.path};
  if (set.path == NULL || invocation->arguments.inference) return true;
  bool is_sound = true;
  if (open_tensor_set(&set)) {
    set.diagnostics = invocation->diagnostics;
    const Module *module = module_with_state(invocation, spec);
    SafetensorsTable model = module != NULL ? tensors_of(invocation->arena, module) : (SafetensorsTable){0};
    is_sound = module != NULL && check_factors_are_used(&set, &model);
  }
  close_tensor_set(&set);
  return is_sound;
}

bool check_folder_weights(const Invocation *invocation, const Spec *spec) {
  const char *folder = spec->model.pretrained.folder;
  if (folder != NULL && !check_pretrained_factors(invocation, spec)) return false;
  if (folder != NULL && !invocation->arguments.inference && !folder_has_weights(invocation->arena, folder) &&
      invocation->arguments.run.weights == NULL)
    report_warning(invocation->diagnostics, (Location){folder, 0},
                   "the folder has no model.safetensors, so the program starts from random weights unless it "
                   "is given --weights");
  Copy copy;
  return !carries_weights(invocation, spec) ||
         end_copy(&copy, begin_copy(&copy, invocation, spec, folder, false));
}

static bool append_weights(const Invocation *invocation, const Spec *spec, const char *program) {
  // check_folder_weights has given the warnings.
  Invocation quiet = *invocation;
  quiet.diagnostics = &(Diagnostics){0};
  Copy copy;
  bool is_open = begin_copy(&copy, &quiet, spec, spec->model.pretrained.folder, false) ||
                 report_error(invocation->diagnostics, (Location){copy.set.path, 0},
                              "its weights changed while the model was compiled");
  copy.set.diagnostics = invocation->diagnostics;
  return end_copy(&copy, is_open && append_built_in_weights(program, &copy.table, next_tensor, &copy,
                                                            invocation->diagnostics));
}

bool link_with_weights(const Invocation *invocation, const Spec *spec, const Program *program,
                       const char *runtime, const char *path, LinkFunction *link) {
  Diagnostics *diagnostics = invocation->diagnostics;
  if (!carries_weights(invocation, spec)) return link(invocation->arena, diagnostics, program, runtime, path);
  const char *partial = format_string(invocation->arena, "%s.%d.partial", path, (int)getpid());
  bool linked = link(invocation->arena, diagnostics, program, runtime, partial) &&
                append_weights(invocation, spec, partial) &&
                (rename(partial, path) == 0 ||
                 report_error(diagnostics, (Location){path, 0}, "cannot be written: %s", strerror(errno)));
  if (!linked) unlink(partial);
  return linked;
}

bool import_folder_weights(const Invocation *invocation, const Spec *spec, const char *input,
                           SafetensorsTable *written) {
  Copy copy;
  bool imported = begin_copy(&copy, invocation, spec, input, true) &&
                  write_safetensors_from(invocation->arguments.output, &copy.table, next_tensor, &copy,
                                         invocation->diagnostics);
  *written = copy.table;
  return end_copy(&copy, imported);
}
