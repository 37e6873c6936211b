#include "cli/inference.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/map.h"
#include "cli/attachments.h"
#include "cli/pretrained/weights.h"
#include "cli/streaming.h"
#include "cli/training_settings.h"
#include "cli/vocabulary.h"
#include "cli/weight_files.h"
#include "codegen/tools.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "passes/fixed_values.h"
#include "passes/schedule.h"
#include "runtime/checkpoints/checkpoint.h"
#include "runtime/recognizer/describe.h"

typedef struct {
  Map names;
  int64_t count;
} Parameters;

static Node *count_parameters(Builder *builder, Node *node, void *context) {
  (void)builder;
  Parameters *parameters = context;
  if (node->op != OP_VARIABLE || node->attributes.role != ROLE_WEIGHT) return NULL;
  void **seen = map_slot(&parameters->names, node->attributes.name, strlen(node->attributes.name));
  if (*seen == NULL) parameters->count += element_count(&node->type);
  *seen = node;
  return NULL;
}

static Attachment describe(Arena *arena, const Spec *spec, const Model *model, const Tokenizer *tokenizer) {
  ProgramSettings settings = {.model = spec->model.name,
                              .decoder = head_name(spec->model.head),
                              .tokenizer = tokenizer_settings_of(spec).kind,
                              .sample_rate = spec->model.speech.sample_rate,
                              .vocabulary_size = spec->model.vocab_size,
                              .beam_width = spec->search.beam_width};
  APPEND(arena, settings.frame_rules, (FrameRule){.divisor = model->frame_samples});
  Parameters parameters = {.names = {.arena = arena}};
  rewrite_module(model->module, count_parameters, &parameters);
  Text description = write_description(arena, &settings, tokenizer, parameters.count);
  return (Attachment){DESCRIPTION_ATTACHMENT, description.bytes, description.length};
}

static bool add_streaming(const Invocation *invocation, Source *source) {
  const Arguments *arguments = &invocation->arguments;
  Attachment layout;
  if (!arguments->streaming) return true;
  if (!add_streaming_entry(source->module, &source->spec->model, arguments->chunk_seconds, &layout))
    return false;
  APPEND(invocation->arena, source->attachments, layout);
  return true;
}

bool prepare_inference(const Invocation *invocation, const Model *model, const Tokenizer *tokenizer,
                       Source *source) {
  APPEND(invocation->arena, source->attachments, describe(invocation->arena, source->spec, model, tokenizer));
  if (!add_streaming(invocation, source)) return false;
  fold_norms(source->module);
  return !source->module->failed;
}

// For the plainest processor of this machine's family, so that any such machine gets the same bits.
static Program *compile_recipe(const Invocation *invocation, const Spec *spec, Arena *arena, Module *recipe) {
  const Target *target = plainest_target(find_target(NULL));
  PassOptions options = {.panel_width = target->panel_width};
  Schedule *schedule = run_passes(recipe, &options) ? fuse(recipe, &options) : NULL;
  if (schedule == NULL) return NULL;
  plan_memory(schedule);
  Attachment fitting = fitting_attachment(arena, spec);
  Program *program = generate_program(
      arena, schedule,
      &(ProgramOptions){
          .target = target, .attachments = &fitting, .attachment_count = needs_fitting_rules(spec)});
  return compile_kernels(arena, invocation->diagnostics, program, cache_folder(invocation)) ? program : NULL;
}

static bool load_keras_weights(const Invocation *invocation, const Spec *spec, Recognizer *recognizer) {
  char *folder = join_path(invocation->arena, temporary_folder(), "stapes-XXXXXX");
  if (mkdtemp(folder) == NULL)
    return report_error(invocation->diagnostics, (Location){folder, 0}, "cannot be made: %s",
                        strerror(errno));
  const char *converted = join_path(invocation->arena, folder, "weights.safetensors");
  bool loaded = import_keras_weights(invocation, spec, invocation->arguments.weights, converted) &&
                load_model_weights(recognizer, converted);
  unlink(converted);
  rmdir(folder);
  return loaded;
}

// Equal values are stored once, so a plan that has no weights needs some that differ.
static bool make_up_weights(Recognizer *recognizer) {
  const StapesTensor *tensors = STAPES_TABLE(recognizer->image, StapesTensor, tensors);
  uint64_t random = 1;
  bool written = true;
  for (int index = 0; written && index < recognizer->image->state_count; index++) {
    Arena *scratch = arena_create();
    int64_t count = stapes_element_count(&tensors[index]);
    float *values = NEW_ARRAY(scratch, float, count);
    for (int64_t element = 0; element < count; element++) {
      random = random * 6364136223846793005U + 1442695040888963407U;
      values[element] = 1 + (float)(random >> 40) * 0x1p-24F;
    }
    written = recognizer_write(recognizer, &tensors[index], values, count);
    arena_destroy(scratch);
  }
  return written;
}

// The weights are read, and so checked, as any program reads them.
static bool load_weights(const Invocation *invocation, const Spec *spec, Recognizer *recognizer) {
  const char *weights = invocation->arguments.weights;
  if (weights != NULL)
    return is_keras_file(weights) ? load_keras_weights(invocation, spec, recognizer)
                                  : load_model_weights(recognizer, weights);
  // A plan takes the folder's if it can, since their values decide which are stored as f16.
  if (invocation->arguments.command == RUN_PLAN && !folder_holds_model(invocation, spec))
    return make_up_weights(recognizer);
  weights = own_weights(invocation, spec);
  return weights != NULL && load_model_weights(recognizer, weights);
}

static bool run_recipe(const Invocation *invocation, const Spec *spec, Recognizer *recognizer,
                       const FixedValues *values, const float **elements) {
  if (!load_weights(invocation, spec, recognizer)) return false;
  const StapesEntry *entry = recognizer_run(recognizer, FIXED_VALUES_ENTRY, (EntryInputs){0});
  bool read = entry != NULL;
  for (int index = 0; read && index < values->outputs.count; index++) {
    int64_t count = element_count(&values->types.items[index]);
    float *output = NEW_ARRAY(invocation->arena, float, count);
    read = recognizer_read_output(recognizer, entry, values->outputs.items[index], output, count);
    elements[index] = output;
  }
  return read;
}

bool check_constant_bytes(const Invocation *invocation, const Spec *spec, int64_t bytes) {
  return bytes <= INT32_MAX ||
         report_error(invocation->diagnostics, spec->model.location,
                      "the weights take %.1f GB, and --inference can build in 2.1 GB. A program compiled "
                      "without it has no such limit, and transcribes too",
                      (double)bytes / 1e9);
}

// Known before any are read, so none count as f16. Only a GPU stores them as bf16, and an embedding may be
// stored twice.
static int64_t least_weight_bytes(const Invocation *invocation, const Module *module) {
  const Arguments *arguments = &invocation->arguments;
  bool are_narrow = arguments->device.precision == PRECISION_BF16 && arguments->device.target->capability > 0;
  int64_t count = 0;
  for (const StateSlot *slot = module->state.items; slot < module->state.items + module->state.count; slot++)
    if (is_fixed_role(slot->role)) count += element_count(&slot->type);
  return count * (are_narrow ? 2 : 4);
}

bool embed_weights(const Invocation *invocation, const Spec *spec, Module *module) {
  if (!check_constant_bytes(invocation, spec, least_weight_bytes(invocation, module))) return false;
  Diagnostics *diagnostics = invocation->diagnostics;
  FixedValues values = find_fixed_values(module);
  const float **elements = NEW_ARRAY(invocation->arena, const float *, values.outputs.count);
  Recognizer recognizer = {arena_create(), diagnostics,
                           .tokenizer = open_vocabulary(invocation, spec, &(TokenizerSettings){0})};
  recognizer.settings.config = describe_config(invocation->arena, spec);
  const Program *program =
      recognizer.tokenizer != NULL ? compile_recipe(invocation, spec, recognizer.arena, values.recipe) : NULL;
  LoadedKernels *kernels = program != NULL ? load_kernels(recognizer.arena, diagnostics, program) : NULL;
  bool computed = false;
  if (kernels != NULL) {
    recognizer.image = program->image;
    StapesError error;
    computed = stapes_load(program->image, loaded_kernel_table(kernels), (StapesOptions){0},
                           &recognizer.program, &error) == STAPES_OK
                   ? run_recipe(invocation, spec, &recognizer, &values, elements)
                   : report_error(diagnostics, NOWHERE, "%s", error.message);
  }
  stapes_unload(recognizer.program);
  unload_kernels(kernels);
  tokenizer_destroy(recognizer.tokenizer);
  arena_destroy(recognizer.arena);
  if (computed) replace_fixed_values(&values, elements);
  if (computed && widens_f16(invocation->arguments.device.target)) narrow_weights(module);
  return computed && verify_module(module);
}
