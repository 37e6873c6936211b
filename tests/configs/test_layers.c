// The layers and options that older models need.
#include <math.h>

#include "models/audio/augmentation.h"
#include "models/layers/layers.h"
#include "models/layers/recurrent.h"
#include "tests/models/trial.h"

enum { CLASSES = 5, BLANK = 3 };

// In a variable of `count` runs of CLASSES blocks of `width` elements, blocks 0 and BLANK trade places.
static void exchange_classes(Trial *trial, const char *name, int64_t width) {
  int64_t count = 0;
  double *items = interpreter_state(trial->interpreter, name, &count);
  assert_non_null(items);
  for (int64_t index = 0; index < count; index++) {
    if (index / width % CLASSES != 0) continue;
    double kept = items[index];
    items[index] = items[index + BLANK * width];
    items[index + BLANK * width] = kept;
  }
}

// A model whose weights have the blank in another place is the same model.
static void weights_keep_the_blank_where_the_vocabulary_has_it(void **state) {
  (void)state;
  static const struct {
    const char *family, *option, *kernel, *bias, *rows;
    int row_width;
  } cases[] = {
      {"deepspeech2", MODEL "name=ctc", "decoder/vocab/vars/0", "decoder/vocab/vars/1", NULL, 0},
      {"rnnt", MODEL "name=embedding", "joint_net/ffn_out/vars/0", "joint_net/ffn_out/vars/1",
       "layers/transducer_prediction/label_encoder/vars/0", 3},
      {"rnnt", MODEL "prediction_label_encode_mode=one_hot", "joint_net/ffn_out/vars/0",
       "joint_net/ffn_out/vars/1", "layers/transducer_prediction/rnns/lstm/cell/vars/0", 16},
  };
  Utterance row = random_utterance(1, 200, 4);
  for (int index = 0; index < COUNT_OF(cases); index++) {
    Trial *usual = start_model(tiny_spec(cases[index].family, OVERRIDES(cases[index].option)));
    Trial *moved = start_model(
        tiny_spec(cases[index].family, OVERRIDES(cases[index].option, "decoder_config.blank_index=3")));
    shake_weights(usual, 0.7);
    shake_weights(moved, 0.7);
    exchange_classes(moved, cases[index].kernel, 1);
    exchange_classes(moved, cases[index].bias, 1);
    if (cases[index].rows != NULL) exchange_classes(moved, cases[index].rows, cases[index].row_width);
    for (int step = 0; step < 2; step++) {
      Trial *both[] = {usual, moved};
      for (int which = 0; which < 2; which++) {
        if (step > 0) run_entry(both[which], "train", (Feed){.rows = &row, .count = 1});
        run_entry(both[which], "evaluate", (Feed){.rows = &row, .count = 1});
      }
      assert_same_values(output_of(moved, "losses"), output_of(usual, "losses"), 1e-7);
      assert_same_values(output_of(moved, "tokens"), output_of(usual, "tokens"), 0);
    }
  }
}

typedef Node *Stage(const Layer *layer, Node *frames);

// Runs a stage on [rows, samples, 1].
static Values run_stage(Stage *stage, bool is_training, Feed feed) {
  Spec *spec = tiny_spec("rnnt", NULL);
  Network *network = begin_network(module_create(arena, &diagnostics), "main", &spec->model);
  Node *frames = op_reshape(&network->builder, audio_input(network), 2, 0, INTEGERS(1));
  if (is_training) start_training(network, &spec->learning);
  Layer layer = top_layer(network, "stage", true, (NoiseSpec){0});
  op_output(&network->builder, "result", stage(&layer, frames));
  Trial *trial = start_module(network->builder.module);
  run_entry(trial, "main", feed);
  return output_of(trial, "result");
}

static Node *norm_stage(const Layer *layer, Node *frames) { return sequence_norm(layer, "norm", frames); }

static void a_sequence_norm_takes_the_batch_only_in_training(void **state) {
  (void)state;
  Utterance rows[] = {{.audio = {(double[]){0, 2}, 2}}, {.audio = {(double[]){4, 6}, 2}}};
  Feed feed = {rows, 2, .spare_rows = 1, .spare_samples = 3};
  double unit = 1 / sqrt(5);
  assert_same_values(run_stage(norm_stage, false, feed), ((Values){(double[]){-1, 1, -1, 1}, 4}), 1e-6);
  assert_same_values(run_stage(norm_stage, true, feed),
                     ((Values){(double[]){-3 * unit, -unit, unit, 3 * unit}, 4}), 1e-6);
}

enum { ROWS = 400, FRAMES = 20 };

// How many rows have each number of zeros.
static const int *count_zeros(Stage *stage, bool is_training) {
  Utterance *rows = NEW_ARRAY(arena, Utterance, ROWS);
  for (int row = 0; row < ROWS; row++) rows[row] = random_utterance(row + 1, FRAMES, 0);
  Values result = run_stage(stage, is_training, (Feed){rows, ROWS, .spare_samples = 2});
  int *counts = NEW_ARRAY(arena, int, FRAMES + 1);
  for (int row = 0; row < ROWS; row++) {
    int zeros = 0;
    for (int frame = 0; frame < FRAMES; frame++) zeros += result.items[row * FRAMES + frame] == 0;
    counts[zeros]++;
  }
  return counts;
}

static Node *rnn_stage(const Layer *layer, Node *frames) {
  return rnn(layer, "rnn", frames, (RnnOptions){RNN_GRU, 1, .input_dropout = 0.25});
}

// A GRU without biases stays at 0 while its input does.
static void an_rnn_drops_the_same_inputs_in_every_frame(void **state) {
  (void)state;
  const int *counts = count_zeros(rnn_stage, true);
  assert_int_equal(counts[0] + counts[FRAMES], ROWS);
  assert_near(counts[FRAMES], 0.25 * ROWS, 30);
  assert_int_equal(count_zeros(rnn_stage, false)[0], ROWS);
}

static Node *mask_stage(const Layer *layer, Node *frames) {
  AugmentationSpec mask = {AUGMENT_TIME_MASKING,  .prob = 1,         .num_masks = 1,
                           .p_upperbound = 0.125, .width_limit = 10, .skip_prob = 0.25};
  return augment(&layer->network->builder, layer->network->key, frames, (AugmentationList){&mask, 1});
}

// Widths are drawn from 0 to 9, and cut to 2.
static void an_old_time_mask_is_drawn_and_then_cut(void **state) {
  (void)state;
  const int *counts = count_zeros(mask_stage, true);
  assert_int_equal(counts[0] + counts[1] + counts[2], ROWS);
  assert_near(counts[1], 0.75 * 0.1 * ROWS, 18);
  assert_near(counts[2], 0.75 * 0.8 * ROWS, 30);
}

int main(void) {
  const struct CMUnitTest tests[] = {TRIAL_TEST(weights_keep_the_blank_where_the_vocabulary_has_it),
                                     TRIAL_TEST(a_sequence_norm_takes_the_batch_only_in_training),
                                     TRIAL_TEST(an_rnn_drops_the_same_inputs_in_every_frame),
                                     TRIAL_TEST(an_old_time_mask_is_drawn_and_then_cut)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
