// Nothing here calls libm but for sqrt, which is exact, so the batch is the same on every machine.
#include "cli/check/fingerprint.h"

#include <math.h>
#include <string.h>

#include "cli/check/probes.h"
#include "cli/compile.h"
#include "cli/memory_fit.h"
#include "passes/schedule.h"
#include "runtime/core/stapes.h"

// The second row is shorter, so that masks count.
enum { ROWS = 2, ENCODER_FRAMES = 40, TOKENS = 6, SEED = 1, MOST_SAMPLES = 1 << 24 };

typedef struct {
  Arena *arena;
  const StapesHeader *image;
  StapesProgram *program;
  StapesError error;
  bool failed;
} Trial;

// In [-1, 1), by SplitMix64's finalizer.
static float noise_at(uint64_t stream, int64_t index) {
  uint64_t bits = (stream << 40) + (uint64_t)index + 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return (float)(bits >> 40) * 0x1p-23F - 1;
}

// A sawtooth whose pitch and loudness change twelve times, over enough noise that no band is near silence.
static float *made_up_audio(Arena *arena, StapesBucket bucket) {
  enum { AUDIO_STREAM = 1, NOTE_STREAM, NOTES = 12 };
  float *audio = NEW_ARRAY(arena, float, bucket.batch *bucket.samples);
  for (int64_t index = 0; index < bucket.batch * bucket.samples; index++) {
    int64_t note = index * NOTES / bucket.samples;
    int64_t period = 40 + (int64_t)(32 * noise_at(NOTE_STREAM, 2 * note));
    int64_t loudness = 9 + (int64_t)(8 * noise_at(NOTE_STREAM, 2 * note + 1));
    int64_t wave = 2048 * (index % period) / period - 1024 + (int64_t)(512 * noise_at(AUDIO_STREAM, index));
    audio[index] = (float)(loudness * wave) / 32768;
  }
  return audio;
}

static void note_status(Trial *trial, StapesStatus status) { trial->failed |= status != STAPES_OK; }

static void write_tensor(Trial *trial, const StapesTensor *tensor, const void *values) {
  size_t bytes = sizeof(float) * (size_t)stapes_element_count(tensor);
  if (!trial->failed) note_status(trial, stapes_write(trial->program, tensor, values, bytes, &trial->error));
}

static float *read_tensor(Trial *trial, Arena *arena, const StapesTensor *tensor) {
  size_t bytes = sizeof(float) * (size_t)stapes_element_count(tensor);
  float *values = arena_allocate(arena, bytes);
  if (!trial->failed) note_status(trial, stapes_read(trial->program, tensor, values, bytes, &trial->error));
  return values;
}

typedef struct {
  const char *name;
  const void *values;
} Input;

// Inputs that are not given are zeros.
static const StapesEntry *run_entry(Trial *trial, const char *name, const Input *inputs, int count) {
  const StapesEntry *entry = stapes_find_entry(trial->image, name, 0);
  for (int64_t index = 0; index < entry->tensor_count; index++) {
    const StapesTensor *tensor =
        &STAPES_TABLE(trial->image, StapesTensor, tensors)[entry->first_tensor + index];
    if (tensor->role != STAPES_INPUT) continue;
    const void *values = NULL;
    for (int input = 0; input < count; input++)
      if (same_string(inputs[input].name, stapes_name(trial->image, tensor->name)))
        values = inputs[input].values;
    write_tensor(trial, tensor,
                 values != NULL ? values : arena_allocate(trial->arena, (size_t)tensor->bytes));
  }
  if (!trial->failed) note_status(trial, stapes_run(trial->program, entry, &trial->error));
  return entry;
}

// Biases of 0 and scales of 1 would hide faults, and a ReZero factor of 0 a whole branch.
static void vary_constant_weights(Trial *trial) {
  enum { WEIGHT_STREAM = 3 };
  for (int64_t index = 0; index < trial->image->state_count; index++) {
    const StapesTensor *tensor = &STAPES_TABLE(trial->image, StapesTensor, tensors)[index];
    if (tensor->role != STAPES_WEIGHT) continue;
    Arena *scratch = arena_create();
    float *values = read_tensor(trial, scratch, tensor);
    int64_t count = stapes_element_count(tensor), equal = 0;
    while (equal < count && values[equal] == values[0]) equal++;
    for (int64_t place = 0; equal == count && place < count; place++)
      values[place] += count == 1 ? 0.5F : noise_at(WEIGHT_STREAM, place) / 8;
    if (equal == count) write_tensor(trial, tensor, values);
    arena_destroy(scratch);
  }
}

static const StapesEntry *run_step(Trial *trial, StapesBucket bucket, int vocabulary_size) {
  int32_t seed = SEED, rows = ROWS, labels[ROWS * TOKENS];
  int32_t sample_counts[ROWS] = {(int32_t)bucket.samples, (int32_t)(bucket.samples - bucket.samples / 4)};
  int32_t label_counts[ROWS] = {TOKENS, TOKENS - 2};
  for (int index = 0; index < COUNT_OF(labels); index++)
    labels[index] = 1 + index * index * 7 % (int32_t)larger(1, vocabulary_size - 1);
  Input inputs[] = {{"seed", &seed},
                    {"row_count", &rows},
                    {"labels", labels},
                    {"label_counts", label_counts},
                    {"audio", made_up_audio(trial->arena, bucket)},
                    {"sample_counts", sample_counts}};
  run_entry(trial, "init", inputs, COUNT_OF(inputs));
  vary_constant_weights(trial);
  return run_entry(trial, "train", inputs, COUNT_OF(inputs));
}

typedef struct {
  double count, sum, squares;
  double projection;  // On random signs. Unlike a norm, it shows a change that a normalization has followed.
} Sums;

static Sums sum_output(Trial *trial, const StapesEntry *entry, const char *name) {
  enum { SIGN_STREAM = 4 };
  Arena *scratch = arena_create();
  const StapesTensor *tensor = stapes_find_tensor(trial->image, entry, name);
  const float *values = read_tensor(trial, scratch, tensor);
  int64_t count = stapes_element_count(tensor);
  Sums sums = {.count = (double)larger(1, count)};
  for (int64_t index = 0; index < count; index++) {
    sums.sum += values[index];
    sums.squares += (double)values[index] * values[index];
    sums.projection += noise_at(SIGN_STREAM, index) < 0 ? -values[index] : values[index];
  }
  arena_destroy(scratch);
  return sums;
}

static LockRow *row_of_layer(LockSection *section, const char *layer) {
  Arena *arena = section->by_name.arena;
  LockRow *row = add_row(section, copy_string(arena, layer, strlen(layer)));
  if (row->numbers.count == 0) APPEND(arena, row->numbers, 0);
  return row;
}

static void read_probes(Trial *trial, const StapesEntry *entry, const Probes *probes,
                        Fingerprint *fingerprint) {
  LockSection *section = fingerprint->section;
  Arena *arena = section->by_name.arena;
  row_of_layer(section, LOSS_ROW)->numbers.items[0] = sum_output(trial, entry, LOSS_PROBE).sum;
  for (int index = 0; index < probes->outputs.count; index++) {
    Sums sums = sum_output(trial, entry, probes->outputs.items[index].name);
    LockRow *row = row_of_layer(section, probes->outputs.items[index].layer);
    APPEND(arena, fingerprint->outputs, (OutputPlace){row, row->numbers.count});
    APPEND(arena, row->numbers, sqrt(sums.squares / sums.count));
    APPEND(arena, row->numbers, sums.projection / sqrt(sums.count));
  }
  for (int index = 0; index < probes->gradients.count; index++) {
    double *norm = &row_of_layer(section, probes->gradients.items[index].layer)->numbers.items[0];
    *norm = sqrt(*norm * *norm + sum_output(trial, entry, probes->gradients.items[index].name).squares);
  }
}

static StapesBucket bucket_for(const Model *model, const Spec *spec) {
  SizeBinding samples = {SAMPLES_SYMBOL, 0};
  do samples.value += spec->model.speech.frame_step;
  while (evaluate_size(&model->module->sizes, model->frames, &samples, 1) < ENCODER_FRAMES &&
         samples.value < MOST_SAMPLES);
  return (StapesBucket){.samples = samples.value, .tokens = TOKENS, .batch = ROWS};
}

const Target *fingerprint_target(void) {
  const Target *native = find_target(NULL);
  return same_string(native->name, "x86-64-v4") ? find_target("x86-64-v3") : native;
}

static Program *compile_trial(const Invocation *invocation, Module *module, const Target *target,
                              StapesBucket bucket) {
  Arguments arguments = {.device.target = target, .disabled = invocation->arguments.disabled};
  PassOptions passes = lowering_options(module->arena, &arguments, (BucketList){&bucket, 1, 1}, 0);
  Schedule *schedule = run_passes(module, &passes) ? fuse(module, &passes) : NULL;
  if (schedule == NULL) return NULL;
  plan_memory(schedule);
  ProgramOptions options = {.target = target, .buckets = &bucket, .bucket_count = 1};
  Program *program = generate_program(module->arena, schedule, &options);
  return compile_kernels(module->arena, invocation->diagnostics, program, cache_folder(invocation)) ? program
                                                                                                    : NULL;
}

static bool run_trial(const Invocation *invocation, Arena *arena, const Spec *spec, const Target *target,
                      Fingerprint *fingerprint) {
  const Model *model = build_model(arena, invocation->diagnostics, spec);
  if (model == NULL) return false;
  StapesBucket bucket = bucket_for(model, spec);
  Probes probes = insert_probes(model->module);
  const Program *program = compile_trial(invocation, model->module, target, bucket);
  LoadedKernels *kernels = program == NULL ? NULL : load_kernels(arena, invocation->diagnostics, program);
  if (kernels == NULL) return false;
  Trial trial = {.arena = arena, .image = program->image};
  // The step is small, and threads that spin would take more than they save.
  note_status(&trial, stapes_load(trial.image, loaded_kernel_table(kernels), (StapesOptions){.threads = 1},
                                  &trial.program, &trial.error));
  const StapesEntry *entry = run_step(&trial, bucket, spec->model.vocab_size);
  read_probes(&trial, entry, &probes, fingerprint);
  stapes_unload(trial.program);
  unload_kernels(kernels);
  return !trial.failed || report_error(invocation->diagnostics, NOWHERE, "cannot take the fingerprint: %s",
                                       trial.error.message);
}

bool take_fingerprint(const Invocation *invocation, const Spec *spec, const Target *target,
                      Fingerprint *fingerprint) {
  Spec one_batch = *spec;
  one_batch.learning.ga_steps = 1;
  one_batch.learning.replication = (ReplicationSpec){0};
  Arena *arena = arena_create();
  bool taken = run_trial(invocation, arena, &one_batch, target, fingerprint);
  arena_destroy(arena);
  return taken;
}
