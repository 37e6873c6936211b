// An attention decoder's loss and its gradient, in the interpreter.
#include <math.h>

#include "models/layers/stack.h"
#include "tests/models/trial.h"

enum { CLASSES = 5 };

static Spec *decoder_spec(const char *const *overrides) {
  Spec *spec = tiny_spec("tensor2tensor", overrides);
  spec->model.vocab_size = CLASSES;
  return spec;
}

// With what Whisper's decoder has and Tensor2Tensor's lacks.
static Spec *like_whispers(Spec *spec) {
  AttentionDecoderSpec *decoder = &spec->model.decoder;
  decoder->stack.inner_taps = 1;
  decoder->stack.attention_biases = decoder->learns_positions = true;
  decoder->scales_embedding = decoder->smooths_other_labels = false;
  decoder->start_token = 2;
  decoder->pad_token = 3;
  return spec;
}

static Trial *start_shaken(const Spec *spec) {
  Trial *trial = start_model(spec);
  shake_weights(trial, 0.3);
  return trial;
}

static double scalar_of(const Trial *trial, const char *name) { return output_of(trial, name).items[0]; }
static Values weights_of(const Trial *trial) { return all_state(trial, ROLE_WEIGHT, ""); }

// The sum over the labels of the cross-entropy with a target that gives `each` to the wrong ones.
static double cross_entropy(Values logits, Values labels, double each) {
  double loss = 0;
  for (int token = 0; token < labels.count; token++) {
    const double *own = logits.items + (int64_t)token * CLASSES;
    double total = 0;
    for (int label = 0; label < CLASSES; label++) total += exp(own[label]);
    for (int label = 0; labels.items[token] >= 0 && label < CLASSES; label++)
      loss -= (label == labels.items[token] ? 1 - (CLASSES - 1) * each : each) * (own[label] - log(total));
  }
  return loss;
}

static void only_training_smooths_labels(void **state) {
  (void)state;
  Utterance row = random_utterance(1, 90, 4);
  row.labels.items[2] = 0;  // No blank.
  for (int is_pytorchs = 0; is_pytorchs < 2; is_pytorchs++) {
    Spec *spec = decoder_spec(OVERRIDES("learning_config.label_smoothing=0.2"));
    Trial *trial = start_shaken(is_pytorchs ? like_whispers(spec) : spec);
    run_entry(trial, "stages", (Feed){&row, .count = 1});
    Values logits = output_of(trial, "logits");
    run_entry(trial, "evaluate", (Feed){&row, .count = 1});
    assert_near(scalar_of(trial, "losses"), cross_entropy(logits, row.labels, 0), 1e-9);
    run_entry(trial, "train", (Feed){&row, .count = 1});
    double entropy = -0.8 * log(0.8) - 0.2 * log(0.05);
    assert_near(scalar_of(trial, "loss"),
                is_pytorchs ? cross_entropy(logits, row.labels, 0.04)
                            : cross_entropy(logits, row.labels, 0.05) - 4 * entropy,
                1e-6);
  }
}

static void negative_labels_carry_no_loss(void **state) {
  (void)state;
  const Spec *spec = like_whispers(decoder_spec(NULL));
  Utterance plain = random_utterance(1, 90, 3), padded = random_utterance(1, 90, 5);
  padded.labels.items[3] = -100;
  padded.labels.items[4] = -1;
  Trial *trials[] = {start_shaken(spec), start_shaken(spec)};
  run_entry(trials[0], "train", (Feed){&plain, .count = 1});
  run_entry(trials[1], "train", (Feed){&padded, .count = 1});
  assert_near(scalar_of(trials[1], "loss"), scalar_of(trials[0], "loss"), 1e-9);
  assert_same_values(weights_of(trials[1]), weights_of(trials[0]), 1e-9);

  // Among real labels, one is read as the padding token.
  plain.labels.items[0] = spec->model.decoder.pad_token;
  run_entry(trials[0], "stages", (Feed){&plain, .count = 1});
  Values logits = output_of(trials[0], "logits");
  plain.labels.items[0] = -100;
  run_entry(trials[0], "evaluate", (Feed){&plain, .count = 1});
  assert_near(scalar_of(trials[0], "losses"), cross_entropy(logits, plain.labels, 0), 1e-9);
}

static void padding_changes_nothing(void **state) {
  (void)state;
  // The second row leaves room for only some of the zero frames.
  Utterance rows[] = {random_utterance(1, 50, 2), random_utterance(2, 150, 5), random_utterance(3, 2, 1)};
  Trial *trial = start_shaken(decoder_spec(NULL));
  run_entry(trial, "evaluate", (Feed){rows, 3, .spare_rows = 1, .spare_samples = 30, .spare_tokens = 2});
  Values losses = output_of(trial, "losses"), counts = output_of(trial, "frame_counts");
  const double frames[] = {4, 6, 2};
  for (int row = 0; row < COUNT_OF(rows); row++) {
    run_entry(trial, "evaluate", (Feed){&rows[row], .count = 1});
    assert_near(losses.items[row], scalar_of(trial, "losses"), 1e-9);
    assert_near(counts.items[row], frames[row], 0);
  }
}

// The rate is 1, so a step takes the gradient itself from the weights.
static void the_gradient_is_the_mean_over_all_tokens(void **state) {
  (void)state;
  Utterance rows[] = {random_utterance(1, 60, 4), random_utterance(2, 40, 1), random_utterance(3, 50, 2)};
  Spec *spec = decoder_spec(OVERRIDES("learning_config.label_smoothing=0"));
  Trial *whole = start_shaken(spec), *nudged = start_shaken(spec);
  const char *name = "decoder.layers.0.encoder_attn.k_proj.weight";
  double before = state_of(whole, name).items[3], losses[2];
  run_entry(whole, "train", (Feed){rows, 3, .spare_rows = 1, .spare_tokens = 1});
  double mean_loss = scalar_of(whole, "loss");
  for (int side = 0; side < 2; side++) {
    interpreter_state(nudged->interpreter, name, NULL)[3] = before + (side == 0 ? -1e-5 : 1e-5);
    run_entry(nudged, "evaluate", (Feed){rows, .count = 3});
    losses[side] = mean_of(output_of(nudged, "losses"));
  }
  assert_near(mean_loss, (losses[0] + losses[1]) / 2, 1e-8);
  assert_true(fabs(losses[1] - losses[0]) > 1e-9);
  assert_near(before - state_of(whole, name).items[3], (losses[1] - losses[0]) / 2e-5 * 3 / 7, 1e-8);

  spec->learning.ga_steps = 2;
  Trial *split = start_shaken(spec);
  run_entry(split, "train", (Feed){rows, .count = 1});
  run_entry(split, "train", (Feed){rows + 1, 2, .micro_batch = 1});
  run_entry(split, "update", (Feed){0});
  assert_near(scalar_of(split, "loss"), mean_loss, 1e-9);
  assert_same_values(weights_of(split), weights_of(whole), 1e-9);
}

static void one_dropout_mask_can_serve_all_positions(void **state) {
  (void)state;
  Spec *spec =
      decoder_spec(OVERRIDES(MODEL "layer_prepostprocess_dropout=0.5", MODEL "share_dropout_over_time=true"));
  Module *module = module_create(arena, &diagnostics);
  Network *network = begin_network(module, "main", &spec->model);
  start_training(network, &spec->learning);
  Layer layer = top_layer(network, "layer", true, (NoiseSpec){0});
  Node *ones = op_constant(&layer.builder, TENSOR(F32, 2, 3, 100), 1);
  op_output(&layer.builder, "masks", stack_dropout(&layer, ones, &spec->model.decoder.stack));
  Trial *trial = start_module(module);
  run_entry(trial, "main", (Feed){0});
  Values masks = output_of(trial, "masks"), first = {masks.items, 100};
  assert_same_values(first, ((Values){masks.items + 200, 100}), 0);
  assert_near(largest_difference(first, (Values){masks.items + 300, 100}), 2, 0);
  assert_near(mean_of(masks), 1, 0.3);
}

static void adafactors_rate_is_relative_by_default(void **state) {
  (void)state;
  Trial *trial = start_model(decoder_spec(
      OVERRIDES("learning_config.optimizer_config={class_name: Adafactor, config: {learning_rate: 0.25}}")));
  Utterance row = random_utterance(1, 40, 2);
  run_entry(trial, "train", (Feed){&row, 1, .step = 3});
  assert_near(scalar_of(trial, "learning_rate"), 0.25, 1e-9);
  run_entry(trial, "train", (Feed){&row, 1, .step = 24});
  assert_near(scalar_of(trial, "learning_rate"), 0.2, 1e-9);
}

int main(void) {
  const struct CMUnitTest tests[] = {TRIAL_TEST(only_training_smooths_labels),
                                     TRIAL_TEST(negative_labels_carry_no_loss),
                                     TRIAL_TEST(padding_changes_nothing),
                                     TRIAL_TEST(the_gradient_is_the_mean_over_all_tokens),
                                     TRIAL_TEST(one_dropout_mask_can_serve_all_positions),
                                     TRIAL_TEST(adafactors_rate_is_relative_by_default)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
