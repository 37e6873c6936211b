// The models, stage by stage, against numbers recorded from TensorFlowASR.
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "models/audio/features.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/data/audio.h"
#include "runtime/data/manifest.h"
#include "runtime/text/tokenizer.h"
#include "tests/models/trial.h"

static const char *recorded(const char *folder, const char *file) {
  if (!path_exists("../shared")) {
    const char *in_ci = getenv("CI");
    if (in_ci != NULL && same_string(in_ci, "true")) fail_msg("../shared is required in CI");
    print_message("skipped: ../shared is not there\n");
    skip();
  }
  return format_string(arena, "../shared/conformance/%s/%s", folder, file);
}

static Values widened(const float *items, int64_t count) {
  Values values = {NEW_ARRAY(arena, double, count), count};
  for (int64_t index = 0; index < count; index++) values.items[index] = items[index];
  return values;
}

static Values tensor_in(const char *path, const char *name) {
  SafetensorsFile *file = safetensors_open(arena, path, &diagnostics);
  assert_non_null(file);
  const StoredTensor *tensor = safetensors_find(file, name);
  if (tensor == NULL) fail_msg("%s has no %s", path, name);
  float *items = arena_allocate(arena, (size_t)tensor->bytes);
  assert_true(safetensors_read(file, tensor, items, &diagnostics));
  safetensors_close(file);
  return widened(items, tensor->bytes / (int64_t)sizeof(float));
}

static Values audio_in(const char *path) {
  AudioError error;
  int64_t count = 0;
  assert_true(measure_audio((AudioSource){.path = path}, 16000, false, &count, &error));
  float *samples = NEW_ARRAY(arena, float, count);
  assert_true(decode_audio((AudioSource){.path = path}, 16000, 1, samples, count, &error));
  return widened(samples, count);
}

static Feed feed_of(const char *manifest_name) {
  TokenizerSettings settings = {.kind = "characters", .normalization_form = "NFKC"};
  settings.vocabulary = read_file(arena, recorded(".", "english.vocab"), &settings.vocabulary_bytes);
  Tokenizer *tokenizer = tokenizer_create(arena, &settings, NOWHERE, &diagnostics);
  Manifest manifest = {0};
  assert_true(read_manifest(arena, recorded(".", manifest_name), &manifest, &diagnostics));
  Utterance *rows = NEW_ARRAY(arena, Utterance, manifest.count);
  for (int row = 0; row < manifest.count; row++) {
    Labels labels;
    assert_null(tokenizer_encode(tokenizer, arena, manifest.items[row].transcript, &labels));
    rows[row] =
        (Utterance){audio_in(join_path(arena, manifest.items[row].place->folder, manifest.items[row].path)),
                    {NEW_ARRAY(arena, double, labels.count), labels.count}};
    for (int index = 0; index < labels.count; index++) rows[row].labels.items[index] = labels.items[index];
  }
  tokenizer_destroy(tokenizer);
  return (Feed){rows, manifest.count, .spare_samples = 700, .spare_tokens = 2};
}

static void features_match(void **state) {
  (void)state;
  json_t *cases = json_load_file(recorded("features", "cases.json"), 0, NULL);
  assert_true(json_array_size(cases) > 0);
  for (size_t index = 0; index < json_array_size(cases); index++) {
    json_t *entry = json_array_get(cases, index);
    char *speech = json_dumps(json_object_get(entry, "speech_config"), 0);
    const char *override = format_string(arena, MODEL "speech_config=%s", speech);
    free(speech);
    Spec *spec = load_spec_at(recorded("rnnt", "config.yml"), OVERRIDES(override));
    Network *network = begin_network(module_create(arena, &diagnostics), "features", &spec->model);
    op_output(&network->builder, "features", extract_features(network, audio_input(network)));
    Trial *trial = start_module(network->builder.module);

    Utterance row = {.audio =
                         audio_in(recorded("features", json_string_value(json_object_get(entry, "audio"))))};
    run_entry(trial, "features", (Feed){&row, 1, .spare_samples = 700});
    const char *name = json_string_value(json_object_get(entry, "name"));
    Values wanted = tensor_in(recorded("features", "expected.safetensors"), name);
    check_near(largest_difference(output_of(trial, "features"), wanted), 0, 5e-3, name, __FILE__, __LINE__);
  }
  json_decref(cases);
}

static void load_weights(Trial *trial, const char *path) {
  SafetensorsFile *file = safetensors_open(arena, path, &diagnostics);
  int unused = safetensors_table(file)->tensors.count;
  for (int index = 0; index < trial->module->state.count; index++) {
    const StateSlot *slot = &trial->module->state.items[index];
    if (slot->role == ROLE_SLOT) continue;
    Values values = tensor_in(path, slot->name);
    const StoredTensor *stored = safetensors_find(file, slot->name);
    assert_int_equal(stored->rank, slot->type.rank);
    for (int axis = 0; axis < stored->rank; axis++)
      assert_int_equal(stored->sizes[axis], slot->type.axes[axis].size);
    memcpy(interpreter_state(trial->interpreter, slot->name, NULL), values.items,
           sizeof(double) * (size_t)values.count);
    unused--;
  }
  safetensors_close(file);
  assert_int_equal(unused, 0);
}

static void check_tensor(const char *path, const char *name, Values got, double floor) {
  Values wanted = tensor_in(path, name);
  check_near(largest_difference(got, wanted), 0, 1e-3 * largest_magnitude(wanted) + floor, name, __FILE__,
             __LINE__);
}

static void check_evaluation(Trial *trial, Feed feed, json_t *wanted) {
  run_entry(trial, "evaluate", feed);
  Values losses = output_of(trial, "losses"), tokens = output_of(trial, "tokens");
  int64_t width = tokens.count / feed.count;
  for (int row = 0; row < feed.count; row++) {
    double loss = json_real_value(json_array_get(json_object_get(wanted, "loss"), (size_t)row));
    assert_near(losses.items[row], loss, 1e-4 * loss);
    json_t *wanted_tokens = json_array_get(json_object_get(wanted, "tokens"), (size_t)row);
    size_t found = 0;
    for (const double *token = tokens.items + row * width; token < tokens.items + (row + 1) * width; token++)
      if (*token != 0)
        assert_int_equal((int)*token, json_integer_value(json_array_get(wanted_tokens, found++)));
    assert_int_equal(found, json_array_size(wanted_tokens));
  }
}

// With a beta_1 of 0, Adam's first moment is the gradient.
static void check_first_step(Trial *trial, json_t *wanted, const char *tensors) {
  Feed feed = feed_of("train.tsv");
  feed.spare_rows = 1;
  run_entry(trial, "train", feed);
  double loss = json_real_value(json_array_get(json_object_get(wanted, "loss"), 0));
  double total = json_real_value(json_array_get(json_object_get(wanted, "total_loss"), 0));
  assert_near(output_of(trial, "loss").items[0], loss, 1e-4 * loss);
  assert_near(output_of(trial, "regularization").items[0], total - loss, 1e-4 * total);
  for (int index = 0; index < trial->module->state.count; index++) {
    const StateSlot *slot = &trial->module->state.items[index];
    if (slot->role != ROLE_WEIGHT) continue;
    Values gradient = state_of(trial, format_string(arena, "optimizer/first_moment/%s", slot->name));
    check_tensor(tensors, format_string(arena, "grad/%s", slot->name), gradient, 1e-4);
  }
}

static void model_matches(void **state) {
  const char *name = *state, *tensors = recorded(name, "expected.safetensors");
  Spec *spec = load_spec_at(recorded(name, "config.yml"), NULL);
  spec->learning.optimizer.beta_1 = 0;
  Trial *trial = start_model(spec);
  load_weights(trial, recorded(name, "weights.safetensors"));

  Feed feed = feed_of("eval.tsv"), first = feed;
  first.count = 1;
  run_entry(trial, "stages", first);
  assert_same_values(output_of(trial, "features"), tensor_in(tensors, "features"), 5e-3);
  check_tensor(tensors, "encoder", output_of(trial, "encoded"), 0);
  check_tensor(tensors, "logits", output_of(trial, "logits"), 0);

  json_t *wanted = json_load_file(recorded(name, "expected.json"), 0, NULL);
  assert_int_equal(all_state(trial, ROLE_WEIGHT, "").count,
                   json_integer_value(json_object_get(wanted, "parameters")));
  check_evaluation(trial, feed, json_object_get(wanted, "eval"));
  check_first_step(trial, json_object_get(wanted, "train"), tensors);
  json_decref(wanted);
}

#define MODEL_CASE(name) \
  { name, model_matches, begin_trials, end_trials, name }

int main(void) {
  const struct CMUnitTest tests[] = {
      TRIAL_TEST(features_match),
      MODEL_CASE("rnnt"),
      MODEL_CASE("conformer_transducer"),
      MODEL_CASE("conformer_transducer_streaming"),
      MODEL_CASE("conformer_ctc"),
      MODEL_CASE("deepspeech2"),
      MODEL_CASE("deepspeech2_uni"),
      MODEL_CASE("transformer_ctc"),
      MODEL_CASE("transformer_transducer"),
      MODEL_CASE("contextnet"),
      MODEL_CASE("jasper"),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
