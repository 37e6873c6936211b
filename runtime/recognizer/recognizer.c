#include "runtime/recognizer/recognizer.h"

#include "runtime/core/collectives.h"

static bool succeeded(Recognizer *recognizer, StapesStatus status, const StapesError *error) {
  return status == STAPES_OK || report_error(recognizer->diagnostics, NOWHERE, "%s", error->message);
}

static bool open_tokenizer(Recognizer *recognizer) {
  const ProgramSettings *settings = &recognizer->settings;
  size_t bytes = 0;
  const char *vocabulary = stapes_find_attachment(recognizer->image, "vocabulary", &bytes);
  if (vocabulary == NULL)
    return report_error(recognizer->diagnostics, NOWHERE, "the program has no vocabulary");
  TokenizerSettings wanted = {settings->tokenizer,       settings->normalization_form, vocabulary, bytes,
                              settings->vocabulary_size, settings->text_rules};
  recognizer->tokenizer = tokenizer_create(recognizer->arena, &wanted, NOWHERE, recognizer->diagnostics);
  return recognizer->tokenizer != NULL;
}

Recognizer *recognizer_open(const StapesHeader *image, const StapesKernel *kernels, StapesOptions options,
                            Diagnostics *diagnostics) {
  if (options.threads == 0) options.threads = stapes_default_threads();
  Arena *arena = arena_create();
  Recognizer *recognizer = NEW(arena, Recognizer);
  *recognizer = (Recognizer){arena, diagnostics, image, .threads = options.threads};
  StapesError error;
  if (read_program_settings(arena, image, &recognizer->settings, diagnostics) && open_tokenizer(recognizer) &&
      succeeded(recognizer, stapes_load(image, kernels, options, &recognizer->program, &error), &error))
    return recognizer;
  recognizer_close(recognizer);
  return NULL;
}

void recognizer_close(Recognizer *recognizer) {
  if (recognizer == NULL) return;
  stapes_unload(recognizer->program);
  tokenizer_destroy(recognizer->tokenizer);
  arena_destroy(recognizer->arena);
}

DatasetOptions dataset_options_for(const Recognizer *recognizer, bool skip_invalid) {
  return (DatasetOptions){&recognizer->settings, recognizer->tokenizer, recognizer->threads,
                          .skip_invalid = skip_invalid, .replicas = recognizer->replicas};
}

int recognizer_loader_threads(const Recognizer *recognizer) {
  return stapes_is_for_cuda(recognizer->image) ? recognizer->threads : 1;
}

static const StapesEntry *find_entry(Recognizer *recognizer, const char *name, int bucket) {
  const StapesEntry *entry = stapes_find_entry(recognizer->image, name, bucket);
  if (entry == NULL)
    report_error(recognizer->diagnostics, NOWHERE, "the program was compiled without the entry '%s'", name);
  return entry;
}

static bool uses_bucket(const Dataset *dataset, int bucket) {
  for (int index = 0; index < dataset->utterances.count; index++)
    if (dataset->utterances.items[index].bucket == bucket) return true;
  return false;
}

bool recognizer_prepare(Recognizer *recognizer, const char *name, const Dataset *dataset) {
  for (int bucket = 0; bucket < recognizer->settings.bucket_count; bucket++) {
    if (!uses_bucket(dataset, bucket)) continue;
    const StapesEntry *entry = find_entry(recognizer, name, bucket);
    StapesError error;
    if (entry == NULL || !succeeded(recognizer, stapes_prepare(recognizer->program, entry, &error), &error))
      return false;
  }
  return true;
}

bool recognizer_reserve_runs(Recognizer *recognizer, int64_t runs) {
  StapesError error;
  return succeeded(recognizer, stapes_reserve_runs(recognizer->program, runs, &error), &error);
}

bool recognizer_prefetch(Recognizer *recognizer, const char *name, Loader *loader) {
  const LoadedBatch *batch = stapes_is_for_cuda(recognizer->image) ? loader_peek(loader) : NULL;
  if (batch == NULL) return true;
  const StapesEntry *entry = find_entry(recognizer, name, batch->bucket);
  if (entry == NULL) return false;
  const StapesTensor *audio = stapes_find_tensor(recognizer->image, entry, "audio");
  StapesBucket bucket = recognizer->settings.buckets[batch->bucket];
  size_t bytes = (size_t)(bucket.batch * bucket.samples) * sizeof(float);
  StapesError error;
  return audio == NULL ||
         succeeded(recognizer, stapes_prefetch(recognizer->program, audio, batch->audio, bytes, &error),
                   &error);
}

bool recognizer_follow_leader(Recognizer *recognizer) {
  if (recognizer->replicas == NULL) return true;
  StapesError error;
  begin_wait(&recognizer->replicas->watchdog, "to share the weights");
  StapesStatus status = stapes_broadcast_state(recognizer->program, &error);
  end_wait(&recognizer->replicas->watchdog);
  return succeeded(recognizer, status, &error);
}

bool recognizer_read(Recognizer *recognizer, const StapesTensor *tensor, void *values, int64_t count) {
  StapesError error;
  return succeeded(recognizer, stapes_read(recognizer->program, tensor, values, 4 * (size_t)count, &error),
                   &error);
}

bool recognizer_write(Recognizer *recognizer, const StapesTensor *tensor, const void *values, int64_t count) {
  StapesError error;
  return succeeded(recognizer, stapes_write(recognizer->program, tensor, values, 4 * (size_t)count, &error),
                   &error);
}

bool recognizer_read_output(Recognizer *recognizer, const StapesEntry *entry, const char *name, void *values,
                            int64_t count) {
  const StapesTensor *tensor = stapes_find_tensor(recognizer->image, entry, name);
  if (tensor != NULL) return recognizer_read(recognizer, tensor, values, count);
  return report_error(recognizer->diagnostics, NOWHERE, "the program's entry '%s' has no output '%s'",
                      stapes_name(recognizer->image, entry->name), name);
}

static bool write_input(Recognizer *recognizer, const StapesTensor *tensor, const EntryInputs *inputs) {
  LoadedBatch batch = inputs->batch != NULL ? *inputs->batch : (LoadedBatch){0};
  StapesBucket bucket = recognizer->settings.buckets[batch.bucket];
  const struct {
    const char *name;
    const void *values;
    int64_t count;
  } sources[] = {{"audio", batch.audio, bucket.batch * bucket.samples},
                 {"sample_counts", batch.sample_counts, bucket.batch},
                 {"labels", batch.labels, bucket.batch * bucket.tokens},
                 {"label_counts", batch.label_counts, bucket.batch},
                 {"row_count", &batch.row_count, 1},
                 {"first_row", &batch.first_row, 1},
                 {"seed", &inputs->seed, 1},
                 {"step", &inputs->step, 1},
                 {"micro_batch", &inputs->micro_batch, 1}};
  const char *name = stapes_name(recognizer->image, tensor->name);
  for (int index = 0; index < COUNT_OF(sources); index++)
    if (sources[index].values != NULL && same_string(sources[index].name, name))
      return recognizer_write(recognizer, tensor, sources[index].values, sources[index].count);
  return report_error(recognizer->diagnostics, NOWHERE,
                      "the runtime has no value for the program's input '%s'", name);
}

const StapesEntry *recognizer_run(Recognizer *recognizer, const char *name, EntryInputs inputs) {
  const StapesEntry *entry = find_entry(recognizer, name, inputs.batch ? inputs.batch->bucket : -1);
  if (entry == NULL) return NULL;
  const StapesTensor *tensors = STAPES_TABLE(recognizer->image, StapesTensor, tensors) + entry->first_tensor;
  for (int64_t index = 0; index < entry->tensor_count; index++)
    if (tensors[index].role == STAPES_INPUT && !write_input(recognizer, &tensors[index], &inputs))
      return NULL;
  StapesError error;
  return succeeded(recognizer, stapes_run(recognizer->program, entry, &error), &error) ? entry : NULL;
}
