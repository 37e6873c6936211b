#include "cli/checkpoint_fit.h"

#include "cli/attachments.h"
#include "cli/vocabulary.h"
#include "runtime/checkpoints/checkpoint.h"
#include "runtime/checkpoints/provenance.h"

typedef bool Check(const Invocation *invocation, const Spec *spec, const Transfer *transfer);

static bool check_checkpoint(const Invocation *invocation, const Spec *spec, const char *path, Check *check) {
  Arena *arena = invocation->arena;
  Invocation silent = *invocation;
  silent.diagnostics = &(Diagnostics){0};
  Recognizer recognizer = {arena, .diagnostics = silent.diagnostics};
  Transfer transfer = {arena, &recognizer, .location = {path, 0},
                       .file = safetensors_open(arena, path, silent.diagnostics)};
  if (transfer.file == NULL) return true;
  bool fits = !is_checkpoint(&transfer);
  if (!fits) {
    recognizer.settings.config = describe_config(arena, spec);
    recognizer.settings.compiler_version = STAPES_VERSION;
    // Its warnings come elsewhere.
    recognizer.tokenizer = open_vocabulary(&silent, spec, &(TokenizerSettings){0});
    if (recognizer.tokenizer == NULL)
      recognizer.tokenizer = open_vocabulary(invocation, spec, &(TokenizerSettings){0});
    fits = recognizer.tokenizer != NULL && check(invocation, spec, &transfer);
  }
  tokenizer_destroy(recognizer.tokenizer);
  safetensors_close(transfer.file);
  return fits;
}

// A config that cannot be built is left for the compiler to report.
static bool has_another_graph(Arena *arena, const Spec *spec, const Transfer *transfer) {
  const Model *model = build_model(arena, &(Diagnostics){0}, spec);
  if (model == NULL) return false;
  ProgramSettings settings = {spec->model.name, head_name(spec->model.head),
                              .fingerprint = fingerprint_of(arena, spec, model->module),
                              .sample_rate = spec->model.speech.sample_rate};
  return !same_string(transferred_metadata(transfer, "graph"),
                      hexadecimal(arena, hash_graph(arena, &settings)));
}

static bool fits_run(const Invocation *invocation, const Spec *spec, const Transfer *transfer) {
  Arena *arena = invocation->arena;
  const char *vocabulary = vocabulary_difference(transfer), *values = run_config_difference(transfer);
  if (vocabulary == NULL && (values == NULL || !has_another_graph(arena, spec, transfer))) return true;
  return refuse_to_resume(invocation->diagnostics, transfer->location,
                          vocabulary != NULL ? format_string(arena, "another vocabulary (%s)", vocabulary)
                                             : format_string(arena, "another model or config (%s)", values));
}

bool check_resumable(const Invocation *invocation, const Spec *spec, const char *path) {
  return check_checkpoint(invocation, spec, path, fits_run);
}

static bool fits_export(const Invocation *invocation, const Spec *spec, const Transfer *transfer) {
  (void)spec;
  const char *vocabulary = vocabulary_difference(transfer),
             *features = config_difference(transfer, "features", false),
             *model = config_difference(transfer, "model", false);
  if (vocabulary != NULL || features != NULL)
    return report_error(invocation->diagnostics, transfer->location,
                        "the checkpoint was trained with %s than the config's: %s",
                        vocabulary != NULL ? "another vocabulary" : "other features",
                        vocabulary != NULL ? vocabulary : features);
  if (model != NULL)
    report_warning(invocation->diagnostics, transfer->location,
                   "the checkpoint was trained with other options of the model: %s", model);
  return true;
}

bool check_exportable(const Invocation *invocation, const Spec *spec, const char *path) {
  return check_checkpoint(invocation, spec, path, fits_export);
}
