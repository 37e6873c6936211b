// Layers that TensorFlowASR's recorded cases do not reach, against their formulas.
#include <math.h>

#include "models/layers/attention.h"
#include "models/layers/convolutions.h"
#include "models/layers/layers.h"
#include "models/layers/recurrent.h"
#include "tests/models/trial.h"

// A layer, and an input for it that repeats each sample `width` times.
static Layer begin_layer(int64_t width, bool training, Node **input) {
  Spec *spec = tiny_spec("rnnt", NULL);
  Network *network = begin_network(module_create(arena, &diagnostics), "main", &spec->model);
  Node *audio = audio_input(network);
  if (training) start_training(network, &spec->learning);
  Type type = insert_axis(audio->type, 2, (Axis){.size = width});
  *input = op_broadcast_along(&network->builder, audio, type, INTEGERS(2));
  return top_layer(network, "layer", true, (NoiseSpec){0});
}

static double sigmoid(double value) { return 1 / (1 + exp(-value)); }

static double softplus(double value) { return fmax(value, 0) + log1p(exp(-fabs(value))); }
static double hard_sigmoid(double value) { return fmin(fmax(value / 6 + 0.5, 0), 1); }

static double activation_formula(Activation activation, double x) {
  switch (activation) {
    case ACTIVATION_RELU: return fmax(x, 0);
    case ACTIVATION_RELU6: return fmin(fmax(x, 0), 6);
    case ACTIVATION_LEAKY_RELU: return fmax(x, 0.2 * x);
    case ACTIVATION_ELU: return x > 0 ? x : expm1(x);
    case ACTIVATION_GELU: return x * (1 + erf(x / sqrt(2))) / 2;
    case ACTIVATION_SWISH: return x * sigmoid(x);
    case ACTIVATION_SIGMOID: return sigmoid(x);
    case ACTIVATION_TANH: return tanh(x);
    case ACTIVATION_SELU: return 1.05070098735548 * (x > 0 ? x : 1.67326324235438 * expm1(x));
    case ACTIVATION_SOFTPLUS: return softplus(x);
    case ACTIVATION_SOFTSIGN: return x / (1 + fabs(x));
    case ACTIVATION_MISH: return x * tanh(softplus(x));
    case ACTIVATION_HARD_SIGMOID: return hard_sigmoid(x);
    case ACTIVATION_HARD_SWISH: return x * hard_sigmoid(x);
    case ACTIVATION_HARD_TANH: return fmin(fmax(x, -1), 1);
    case ACTIVATION_LINEAR: break;
  }
  return x;
}

// Where a function has a corner, at 0, the slope is the one on its left.
static void activations_and_their_slopes(void **state) {
  (void)state;
  double points[] = {-1000, -7, -2.5, -0.3, 0, 0.01, 0.8, 3.2, 6.5, 1000};
  Utterance row = {.audio = {points, COUNT_OF(points)}};
  for (Activation activation = ACTIVATION_LINEAR; activation <= ACTIVATION_HARD_TANH; activation++) {
    Node *input, *slope;
    Layer layer = begin_layer(1, false, &input);
    Node *output = apply_activation(&layer.builder, input, activation);
    op_gradient(&layer.builder, op_reduce_sum(&layer.builder, output, INTEGERS(0, 1, 2)), 1, &input, &slope);
    op_output(&layer.builder, "output", output);
    op_output(&layer.builder, "slope", slope);
    Trial *trial = start_module(layer.builder.module);
    run_entry(trial, "main", (Feed){.rows = &row, .count = 1});
    for (int index = 0; index < COUNT_OF(points); index++) {
      double x = points[index], wanted = activation_formula(activation, x);
      assert_near(output_of(trial, "output").items[index], wanted, 3e-7 * fmax(1, fabs(x)));
      assert_near(output_of(trial, "slope").items[index],
                  (wanted - activation_formula(activation, x - 1e-6)) / 1e-6, 1e-5);
    }
  }
}

static void gru_follows_keras(void **state) {
  (void)state;
  enum { UNITS = 3, GATES = 3 * UNITS, FRAMES = 5 };
  Node *input;
  Layer layer = begin_layer(1, false, &input);
  op_output(&layer.builder, "output",
            rnn(&layer, "gru", input, (RnnOptions){.type = RNN_GRU, .units = UNITS}));
  Trial *trial = start_module(layer.builder.module);
  shake_weights(trial, 0.5);
  Utterance row = random_utterance(3, FRAMES, 0);
  run_entry(trial, "main", (Feed){&row, 1, .spare_rows = 1, .spare_samples = 2});

  const double *kernel = state_of(trial, "layer/gru/cell/vars/0").items;
  const double *recurrent = state_of(trial, "layer/gru/cell/vars/1").items;
  const double *bias = state_of(trial, "layer/gru/cell/vars/2").items;
  double hidden[UNITS] = {0};
  for (int frame = 0; frame < FRAMES; frame++) {
    double x[GATES], h[GATES];
    for (int gate = 0; gate < GATES; gate++) {
      x[gate] = row.audio.items[frame] * kernel[gate] + bias[gate];
      h[gate] = bias[GATES + gate];
      for (int unit = 0; unit < UNITS; unit++) h[gate] += hidden[unit] * recurrent[unit * GATES + gate];
    }
    for (int unit = 0; unit < UNITS; unit++) {
      double z = sigmoid(x[unit] + h[unit]), r = sigmoid(x[UNITS + unit] + h[UNITS + unit]);
      hidden[unit] = z * hidden[unit] + (1 - z) * tanh(x[2 * UNITS + unit] + r * h[2 * UNITS + unit]);
      assert_near(output_of(trial, "output").items[frame * UNITS + unit], hidden[unit], 1e-9);
    }
  }
}

static void a_simple_rnn_is_a_tanh(void **state) {
  (void)state;
  Node *input;
  Layer layer = begin_layer(1, false, &input);
  op_output(&layer.builder, "output",
            rnn(&layer, "rnn", input, (RnnOptions){.type = RNN_SIMPLE, .units = 1}));
  Trial *trial = start_module(layer.builder.module);
  shake_weights(trial, 0.5);
  Utterance row = random_utterance(3, 5, 0);
  run_entry(trial, "main", (Feed){&row, 1, .spare_samples = 2});
  double hidden = 0;
  for (int frame = 0; frame < row.audio.count; frame++) {
    hidden = tanh(row.audio.items[frame] * state_of(trial, "layer/rnn/cell/vars/0").items[0] +
                  hidden * state_of(trial, "layer/rnn/cell/vars/1").items[0] +
                  state_of(trial, "layer/rnn/cell/vars/2").items[0]);
    assert_near(output_of(trial, "output").items[frame], hidden, 1e-9);
  }
}

// All values are negative, so a zero from beyond a row's ends would win. Of equals, the first has the
// gradient.
static void pooling_follows_each_rows_length(void **state) {
  (void)state;
  Node *input, *slope;
  Layer layer = begin_layer(1, false, &input);
  Builder *builder = &layer.builder;
  Node *output =
      max_pool(builder, op_reshape(builder, input, 3, 0, INTEGERS(1)), (Extent){3, 2}, (Extent){2, 2});
  op_gradient(builder, op_reduce_sum(builder, output, INTEGERS(0, 1, 2, 3)), 1, &input, &slope);
  op_output(builder, "output", output);
  op_output(builder, "slope", slope);
  Trial *trial = start_module(builder->module);
  // The windows of an odd row start one frame before it, and those of an even row with it.
  Utterance rows[] = {{.audio = {(double[]){-5, -4, -1, -3, -2}, 5}},
                      {.audio = {(double[]){-5, -4, -2, -2}, 4}}};
  run_entry(trial, "main", (Feed){rows, 2, .spare_rows = 1, .spare_samples = 3});
  assert_same_values(output_of(trial, "output"), ((Values){(double[]){-4, -1, -2, -2, -2}, 5}), 0);
  assert_same_values(output_of(trial, "slope"), ((Values){(double[]){0, 1, 1, 0, 1, 0, 0, 2, 0}, 9}), 0);
}

static void absolute_positions_in_both_orders(void **state) {
  (void)state;
  enum { WIDTH = 6, FRAMES = 9 };
  for (int interleave = 0; interleave < 2; interleave++) {
    Node *input;
    Layer layer = begin_layer(WIDTH, false, &input);
    encode_positions(&layer, &input,
                     &(AttentionSpec){.mha_type = ATTENTION_MHA, .interleave_relpe = interleave});
    op_output(&layer.builder, "output", input);
    Trial *trial = start_module(layer.builder.module);
    Utterance row = random_utterance(1, FRAMES, 0);
    run_entry(trial, "main", (Feed){&row, 1, .spare_samples = 3});
    const double *output = output_of(trial, "output").items;
    for (int frame = 0; frame < FRAMES; frame++, output += WIDTH) {
      for (int pair = 0; pair < WIDTH / 2; pair++) {
        double angle = frame * pow(10000, -2.0 * pair / WIDTH), sample = row.audio.items[frame];
        assert_near(output[interleave ? 2 * pair : pair], sample + sin(angle), 1e-6);
        assert_near(output[interleave ? 2 * pair + 1 : WIDTH / 2 + pair], sample + cos(angle), 1e-6);
      }
    }
  }
}

static void batch_norm_counts_real_frames_only(void **state) {
  (void)state;
  Node *input;
  Layer layer = begin_layer(1, true, &input);
  op_output(&layer.builder, "output", batch_norm(&layer, "norm", input));
  op_output(&layer.builder, "mean", layer.network->statistics.items[0].next);
  op_output(&layer.builder, "variance", layer.network->statistics.items[1].next);
  Trial *trial = start_module(layer.builder.module);
  Utterance rows[] = {{.audio = {(double[]){1, 2, 3}, 3}}, {.audio = {(double[]){10}, 1}}};
  run_entry(trial, "main", (Feed){rows, 2, .spare_rows = 1, .spare_samples = 2});
  assert_near(output_of(trial, "output").items[3], (10 - 4) / sqrt(12.5 + 1e-3), 1e-6);
  assert_near(output_of(trial, "mean").items[0], 0.01 * 4, 1e-6);
  assert_near(output_of(trial, "variance").items[0], 0.99 + 0.01 * 12.5, 1e-6);
}

static void a_flat_bin_normalizes_to_zero(void **state) {
  (void)state;
  Trial *trial = start_model(tiny_spec("rnnt", OVERRIDES(MODEL "speech_config.feature_type=mfcc",
                                                         MODEL "speech_config.normalize_min_max=true")));
  Utterance silence = {.audio = {(double[40]){0}, 40}};
  run_entry(trial, "stages", (Feed){.rows = &silence, .count = 1});
  assert_near(largest_magnitude(output_of(trial, "features")), 0, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TRIAL_TEST(activations_and_their_slopes),
      TRIAL_TEST(gru_follows_keras),
      TRIAL_TEST(absolute_positions_in_both_orders),
      TRIAL_TEST(batch_norm_counts_real_frames_only),
      TRIAL_TEST(a_simple_rnn_is_a_tanh),
      TRIAL_TEST(pooling_follows_each_rows_length),
      TRIAL_TEST(a_flat_bin_normalizes_to_zero),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
