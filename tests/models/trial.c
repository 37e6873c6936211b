#include "tests/models/trial.h"

#include <math.h>

#include "frontend/config.h"
#include "ir/verify.h"
#include "models/audio/features.h"
#include "models/encoders/encoders.h"
#include "models/heads/heads.h"
#include "passes/passes.h"

Arena *arena;
Diagnostics diagnostics;
static LIST(Trial *) trials;

int begin_trials(void **state) {
  (void)state;
  arena = arena_create();
  diagnostics = (Diagnostics){.stream = stderr};
  trials = (__typeof__(trials)){0};
  return 0;
}

int end_trials(void **state) {
  (void)state;
  for (int index = 0; index < trials.count; index++) interpreter_destroy(trials.items[index]->interpreter);
  arena_destroy(arena);
  return 0;
}

Spec *load_spec_at(const char *path, const char *const *overrides) {
  ConfigSource source = {.path = path, .overrides = overrides};
  while (overrides != NULL && overrides[source.override_count] != NULL) source.override_count++;
  Spec *spec = load_config(arena, &source, &diagnostics);
  assert_non_null(spec);
  return spec;
}

Spec *tiny_spec(const char *name, const char *const *overrides) {
  return load_spec_at(format_string(arena, "tests/models/configs/%s.yml", name), overrides);
}

double next_random(uint64_t *state) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (double)(*state >> 40) * 0x1p-23 - 1;
}

static Values filled(int64_t count, double value) {
  Values values = {NEW_ARRAY(arena, double, count), count};
  for (int64_t index = 0; index < count; index++) values.items[index] = value;
  return values;
}

Utterance random_utterance(int seed, int samples, int tokens) {
  Utterance utterance = {filled(samples, 0), filled(tokens, 0)};
  uint64_t state = (uint64_t)seed;
  for (int index = 0; index < samples; index++) utterance.audio.items[index] = next_random(&state);
  for (int index = 0; index < tokens; index++) utterance.labels.items[index] = 1 + (seed + index * 3) % 4;
  return utterance;
}

static Trial *start_interpreter(Module *module) {
  assert_true(verify_module(module));
  Trial *trial = NEW(arena, Trial);
  *trial = (Trial){.module = module, .interpreter = interpreter_create(module)};
  assert_non_null(trial->interpreter);
  APPEND(arena, trials, trial);
  if (module->state.count > 0) run_entry(trial, "init", (Feed){0});
  return trial;
}

Trial *start_module(Module *module) {
  Pass *const passes[] = {lift_variables, decompose, differentiate};
  for (int index = 0; index < COUNT_OF(passes); index++) {
    assert_true(verify_module(module));
    passes[index](module, &(PassOptions){0});
  }
  return start_interpreter(module);
}

Trial *start_lowered_model(const Spec *spec, const Trial *like) {
  Model *model = build_model(arena, &diagnostics, spec);
  assert_non_null(model);
  BucketSizes bucket = {like->sizes, COUNT_OF(like->sizes)};
  assert_true(
      run_passes(model->module, &(PassOptions){.buckets = &bucket, .bucket_count = 1, .panel_width = 4}));
  return start_interpreter(model->module);
}

static void add_stages(Module *module, const Spec *spec, bool is_training) {
  Network *network = begin_network(module, is_training ? "training_stages" : "stages", &spec->model);
  Node *audio = audio_input(network);
  Node *labels = labels_input(network, audio);
  if (is_training) start_training(network, &spec->learning);
  Node *features = extract_features(network, audio);
  Node *encoded = encode_features(network, features);
  op_output(&network->builder, "features", features);
  op_output(&network->builder, "encoded", encoded);
  op_output(&network->builder, "logits", head_of(&spec->model)->logits(network, encoded, labels));
}

Trial *start_model(const Spec *spec) {
  Model *model = build_model(arena, &diagnostics, spec);
  assert_non_null(model);
  add_stages(model->module, spec, false);
  add_stages(model->module, spec, true);
  return start_module(model->module);
}

static NamedValues named(const char *name, Values values) {
  return (NamedValues){name, values.items, values.count};
}

static void place_row(Values batch, Values counts, int row, Values values) {
  counts.items[row] = (double)values.count;
  for (int64_t index = 0; index < values.count; index++)
    batch.items[row * (batch.count / counts.count) + index] = values.items[index];
}

void run_entry(Trial *trial, const char *entry, Feed feed) {
  int64_t batch = feed.count + feed.spare_rows, samples = 1, tokens = 1;
  for (int row = 0; row < feed.count; row++) {
    samples = larger(samples, feed.rows[row].audio.count + feed.spare_samples);
    tokens = larger(tokens, feed.rows[row].labels.count + feed.spare_tokens);
  }
  Values audio = filled(batch * samples, NAN), labels = filled(batch * tokens, -1);
  Values sample_counts = filled(batch, 0), label_counts = filled(batch, 0);
  for (int row = 0; row < feed.count; row++) {
    place_row(audio, sample_counts, row, feed.rows[row].audio);
    place_row(labels, label_counts, row, feed.rows[row].labels);
  }
  trial->sizes[0] = (SizeBinding){BATCH_SYMBOL, batch};
  trial->sizes[1] = (SizeBinding){SAMPLES_SYMBOL, samples};
  trial->sizes[2] = (SizeBinding){TOKENS_SYMBOL, tokens};
  bind_sizes(trial->interpreter, trial->sizes, COUNT_OF(trial->sizes));
  NamedValues inputs[] = {named("audio", audio),
                          named("sample_counts", sample_counts),
                          named("labels", labels),
                          named("label_counts", label_counts),
                          named("row_count", filled(1, feed.count)),
                          named("seed", filled(1, feed.seed)),
                          named("step", filled(1, feed.step)),
                          named("micro_batch", filled(1, feed.micro_batch))};
  assert_true(interpret(trial->interpreter, entry, 0, inputs, COUNT_OF(inputs)));
}

Values output_of(const Trial *trial, const char *name) {
  int64_t count = 0;
  const double *items = interpreter_output(trial->interpreter, name, &count);
  assert_non_null(items);
  const bool *is_real = interpreter_output_mask(trial->interpreter, name);
  Values values = {NEW_ARRAY(arena, double, count), 0};
  for (int64_t index = 0; index < count; index++)
    if (is_real[index]) values.items[values.count++] = items[index];
  return values;
}

Values state_of(const Trial *trial, const char *name) {
  int64_t count = 0;
  const double *items = interpreter_state(trial->interpreter, name, &count);
  if (items == NULL) fail_msg("there is no variable %s", name);
  return (Values){arena_copy(arena, items, sizeof(double) * (size_t)count), count};
}

Values all_state(const Trial *trial, Role role, const char *prefix) {
  LIST(double) all = {0};
  for (int index = 0; index < trial->module->state.count; index++) {
    const StateSlot *slot = &trial->module->state.items[index];
    if (slot->role != role || !starts_with(slot->name, prefix)) continue;
    Values values = state_of(trial, slot->name);
    for (int64_t item = 0; item < values.count; item++) APPEND(arena, all, values.items[item]);
  }
  return (Values){all.items, all.count};
}

void shake_weights(Trial *trial, double amount) {
  uint64_t state = 1;
  for (int index = 0; index < trial->module->state.count; index++) {
    const StateSlot *slot = &trial->module->state.items[index];
    if (slot->role != ROLE_WEIGHT) continue;
    int64_t count = 0;
    double *items = interpreter_state(trial->interpreter, slot->name, &count);
    for (int64_t item = 0; item < count; item++) items[item] += amount * next_random(&state);
  }
}

double mean_of(Values values) {
  double sum = 0;
  for (int64_t index = 0; index < values.count; index++) sum += values.items[index];
  return sum / (double)values.count;
}

double deviation_of(Values values) {
  double mean = mean_of(values), sum = 0;
  for (int64_t index = 0; index < values.count; index++) sum += pow(values.items[index] - mean, 2);
  return sqrt(sum / (double)values.count);
}

double largest_magnitude(Values values) { return largest_difference(values, filled(values.count, 0)); }

double largest_difference(Values left, Values right) {
  assert_int_equal(left.count, right.count);
  assert_true(left.count > 0);
  double largest = 0;
  for (int64_t index = 0; index < left.count; index++) {
    double difference = fabs(left.items[index] - right.items[index]);
    if (isnan(difference)) return NAN;
    largest = fmax(largest, difference);
  }
  return largest;
}

void check_near(double got, double wanted, double tolerance, const char *what, const char *file, int line) {
  if (fabs(got - wanted) <= tolerance) return;
  print_error("%s is %.9g, not %.9g within %g\n", what, got, wanted, tolerance);
  _fail(file, line);
}
