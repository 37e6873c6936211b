// The ops that decompose, against their definitions, worked out for one unpadded row at a time.
#include <math.h>

#include "tests/support/op_cases.h"
#include "tests/support/runs.h"

enum { REAL_ROWS = 3 };

static int row_length(const Evaluation *run, Axis axis, int64_t row) {
  return (int)input_values(run, axis.lengths)[row];
}

static double softmax_at(const double *logits, int count, int chosen) {
  double sum = 0;
  for (int index = 0; index < count; index++) sum += exp(logits[index]);
  return exp(logits[chosen]) / sum;
}

// ---- CTC

enum { CLASSES = 4, FRAMES = 6, TOKENS = 3 };

// Tries every sequence of classes, and sums those that collapse to the labels.
static double ctc_probability(const double *logits, int frames, const double *labels, int tokens) {
  double total = 0;
  for (int path = 0; path < 1 << (2 * frames); path++) {
    double probability = 1;
    int matched = 0, previous = 0;
    for (int64_t frame = 0; frame < frames && matched >= 0; frame++) {
      int class = path >> (2 * frame) & 3;
      probability *= softmax_at(&logits[frame * CLASSES], CLASSES, class);
      if (class != 0 && class != previous)
        matched = matched < tokens && labels[matched] == class ? matched + 1 : -1;
      previous = class;
    }
    if (matched == tokens) total += probability;
  }
  return total;
}

static void ctc_sums_all_alignments(void **state) {
  Sketch *sketch = sketch_create(*(uint64_t *)*state);
  Axis rows = batch_axis(sketch), frames = ragged_axis(sketch, rows, FRAMES, 1),
       tokens = ragged_axis(sketch, rows, TOKENS, 0);
  Node *logits = input_between(sketch, SHAPED(F32, rows, frames, DENSE(CLASSES)), -3, 3);
  Node *labels = input_between(sketch, SHAPED(I32, rows, tokens), 1, CLASSES - 1);
  op_output(&sketch->builder, "losses", op_ctc_loss(&sketch->builder, logits, labels));
  Evaluation run = evaluate_sketch(sketch);
  for (int64_t row = 0; row < REAL_ROWS; row++) {
    double probability =
        ctc_probability(&input_values(&run, logits)[row * FRAMES * CLASSES], row_length(&run, frames, row),
                        &input_values(&run, labels)[row * TOKENS], row_length(&run, tokens, row));
    if (probability > 0)
      expect_element(&run, "losses", row, -log(probability), 1e-10);
    else
      assert_true(values_of(sketch, &run.outputs, "losses")[row] > 1e29);
  }
  expect_element(&run, "losses", REAL_ROWS, NAN, 0);
  sketch_destroy(sketch);
}

// ---- The transducer

enum { LONG_FRAMES = 11, WIDTH = 3 };

typedef struct {
  const double *encoded, *predicted, *weights, *labels;
  int frames, tokens;
} TransducerRow;

// Follows every path from the cell to the end.
static double transducer_probability(const TransducerRow *row, int frame, int token) {
  if (frame == row->frames) return 0;
  double logits[CLASSES] = {0};
  for (int unit = 0; unit < WIDTH; unit++)
    for (int class = 0; class < CLASSES; class ++)
      logits[class] += tanh(row->encoded[frame * WIDTH + unit] + row->predicted[token * WIDTH + unit]) *
                       row->weights[unit * CLASSES + class];
  bool is_last = frame == row->frames - 1 && token == row->tokens;
  double total =
      softmax_at(logits, CLASSES, 0) * (is_last ? 1 : transducer_probability(row, frame + 1, token));
  if (token < row->tokens)
    total +=
        softmax_at(logits, CLASSES, (int)row->labels[token]) * transducer_probability(row, frame, token + 1);
  return total;
}

static void transducer_sums_all_alignments(void **state) {
  Sketch *sketch = sketch_create(*(uint64_t *)*state);
  Builder *builder = &sketch->builder;
  Axis rows = batch_axis(sketch), frames = ragged_axis(sketch, rows, LONG_FRAMES, 1),
       tokens = ragged_axis(sketch, rows, TOKENS, 0);
  Node *encoded = real_input(sketch, SHAPED(F32, rows, frames, DENSE(WIDTH)));
  Node *predicted = real_input(sketch, SHAPED(F32, rows, DENSE(TOKENS + 1), DENSE(WIDTH)));
  Node *weights = input_between(sketch, TENSOR(F32, WIDTH, CLASSES), -2, 2);
  Node *labels = input_between(sketch, SHAPED(I32, rows, tokens), 1, CLASSES - 1);
  Node *ragged = op_mark_axis(builder, predicted, 1, derive_axis(builder, tokens, 1, 1, 1).lengths);
  op_output(builder, "losses", op_transducer_loss(builder, encoded, ragged, labels, additive_joint, weights));
  Evaluation run = evaluate_sketch(sketch);
  for (int64_t row = 0; row < REAL_ROWS; row++) {
    TransducerRow own = {&input_values(&run, encoded)[row * LONG_FRAMES * WIDTH],
                         &input_values(&run, predicted)[row * (TOKENS + 1) * WIDTH],
                         input_values(&run, weights),
                         &input_values(&run, labels)[row * TOKENS],
                         row_length(&run, frames, row),
                         row_length(&run, tokens, row)};
    expect_element(&run, "losses", row, -log(transducer_probability(&own, 0, 0)), 1e-10);
  }
  sketch_destroy(sketch);
}

// ---- Attention

enum { HEADS = 2 };

static const double *head_of(const Evaluation *run, const Node *input, int64_t row, int frame, int head) {
  return &input_values(run, input)[((row * LONG_FRAMES + frame) * HEADS + head) * WIDTH];
}

static double inner_product(const double *left, const double *right) {
  double sum = 0;
  for (int unit = 0; unit < WIDTH; unit++) sum += left[unit] * right[unit];
  return sum;
}

static double attention_weight(const Evaluation *run, const Attention *attention, int64_t row, int head,
                               int query, int key) {
  int64_t start = attention->chunk > 0 ? query / attention->chunk * attention->chunk : 0;
  if (attention->causal && key > query) return 0;
  if (attention->chunk > 0 &&
      (key >= start + attention->chunk || (attention->history >= 0 && key < start - attention->history)))
    return 0;
  double score = inner_product(head_of(run, attention->query, row, query, head),
                               head_of(run, attention->key, row, key, head));
  if (attention->positions != NULL)
    score += inner_product(head_of(run, attention->position_query, row, query, head),
                           head_of(run, attention->positions, 0, LONG_FRAMES - 1 - (query - key), head));
  return exp(score / sqrt(WIDTH));
}

static void check_attended(const Evaluation *run, const Attention *attention, int64_t row, int head,
                           int query) {
  int length = row_length(run, attention->query->type.axes[1], row);
  for (int unit = 0; unit < WIDTH; unit++) {
    double sum = 0, total = 0;
    for (int key = 0; key < length; key++) {
      double weight = attention_weight(run, attention, row, head, query, key);
      sum += weight * head_of(run, attention->value, row, key, head)[unit];
      total += weight;
    }
    expect_element(run, "attended", ((row * LONG_FRAMES + query) * HEADS + head) * WIDTH + unit,
                   query < length ? sum / total : NAN, 1e-12);
  }
}

static void attention_follows_its_formula(void **state) {
  uint64_t seed = *(uint64_t *)*state;
  Sketch *sketch = sketch_create(seed);
  Axis rows = batch_axis(sketch);
  Type type = SHAPED(F32, rows, ragged_axis(sketch, rows, LONG_FRAMES, 1), DENSE(HEADS), DENSE(WIDTH));
  Attention attention = {
      .causal = seed & 1, .chunk = seed & 2 ? 3 : 0, .history = (int64_t)(seed / 8 % 4) - 1};
  attention.query = real_input(sketch, type);
  attention.key = real_input(sketch, type);
  attention.value = real_input(sketch, type);
  if (seed & 4) {
    attention.position_query = real_input(sketch, type);
    attention.positions = real_input(sketch, TENSOR(F32, 2 * LONG_FRAMES - 1, HEADS, WIDTH));
  }
  op_output(&sketch->builder, "attended", op_attention(&sketch->builder, &attention));
  Evaluation run = evaluate_sketch(sketch);
  for (int64_t row = 0; row < REAL_ROWS; row++)
    for (int head = 0; head < HEADS; head++)
      for (int query = 0; query < LONG_FRAMES; query++) check_attended(&run, &attention, row, head, query);
  sketch_destroy(sketch);
}

// ---- The spectrum

static void power_spectrum_is_the_squared_dft(void **state) {
  Sketch *sketch = sketch_create(*(uint64_t *)*state);
  int samples = random_integer(sketch, 1, 40), points = RANDOM_ITEM(sketch, 7, 16, 20, 32),
      bins = random_integer(sketch, 1, points / 2 + 1);
  Node *frames = real_input(sketch, TENSOR(F32, 2, samples));
  op_output(&sketch->builder, "power", op_power_spectrum(&sketch->builder, frames, points, bins));
  Evaluation run = evaluate_sketch(sketch);
  for (int at = 0; at < 2 * bins; at++) {
    double real = 0, imaginary = 0;
    for (int sample = 0; sample < samples && sample < points; sample++) {
      double element = input_values(&run, frames)[at / bins * samples + sample],
             angle = 2 * M_PI * sample * (at % bins) / points;
      real += element * cos(angle);
      imaginary -= element * sin(angle);
    }
    expect_element(&run, "power", at, real * real + imaginary * imaginary, 1e-5);  // The op's tables are f32.
  }
  sketch_destroy(sketch);
}

// ---- Convolution

// Pads the row as TensorFlow does, then slides the kernel over it. Returns how many outputs there are.
static int convolve_row(const double *row, int length, const double *kernel, const Node *node,
                        double *outputs) {
  int taps = (int)size_of(operand(node, 1), 0), stride = (int)node->attributes.strides.items[0];
  int dilation = (int)node->attributes.dilations.items[0], width = (taps - 1) * dilation + 1, before = 0,
      after = 0;
  if (node->attributes.alignment == ALIGN_CAUSAL) before = width - 1;
  if (node->attributes.alignment == ALIGN_SAME) {
    int total = (int)larger(0, width - (length % stride == 0 ? stride : length % stride));
    before = total / 2;
    after = total - before;
  }
  double padded[64] = {0};
  memcpy(&padded[before], row, sizeof(double) * (size_t)length);
  int count = 0;
  for (int start = 0; start + width <= before + length + after; start += stride, count++) {
    outputs[count] = 0;
    for (int tap = 0; tap < taps; tap++) outputs[count] += padded[start + tap * dilation] * kernel[tap];
  }
  return count;
}

static void convolution_aligns_on_each_rows_length(void **state) {
  uint64_t seed = *(uint64_t *)*state;
  Sketch *sketch = sketch_create(seed);
  Axis rows = batch_axis(sketch), frames = ragged_axis(sketch, rows, LONG_FRAMES, 1);
  Node *input = real_input(sketch, SHAPED(F32, rows, frames, DENSE(1)));
  Node *kernel = real_input(sketch, TENSOR(F32, random_integer(sketch, 1, 5), 1, 1));
  int stride = random_integer(sketch, 1, 3), dilation = stride == 1 ? random_integer(sketch, 1, 2) : 1;
  Node *output = op_convolution(&sketch->builder, input, kernel, INTEGERS(stride), INTEGERS(dilation),
                                (Alignment)(seed % 3));
  op_output(&sketch->builder, "output", output);
  Evaluation run = evaluate_sketch(sketch);
  for (int64_t row = 0; row < REAL_ROWS; row++) {
    double expected[LONG_FRAMES];
    int count = convolve_row(&input_values(&run, input)[row * LONG_FRAMES], row_length(&run, frames, row),
                             input_values(&run, kernel), output, expected);
    assert_in_range(count, 0, size_of(output, 1));
    for (int at = 0; at < size_of(output, 1); at++)
      expect_element(&run, "output", row * size_of(output, 1) + at, at < count ? expected[at] : NAN, 1e-12);
  }
  sketch_destroy(sketch);
}

// ---- Random numbers

enum { DRAWS = 20000 };

static double mean_product(const double *left, const double *right, int count) {
  double sum = 0;
  for (int at = 0; at < count; at++) sum += left[at] * (right != NULL ? right[at] : 1);
  return sum / count;
}

// The bounds are five standard errors.
static void random_numbers_have_their_distributions(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *key = GIVEN(sketch, SCALAR(I32), 1);
  Type type = TENSOR(F32, 100, DRAWS / 100);
  op_output(builder, "uniform", op_random(builder, key, type));
  op_output(builder, "other", op_random(builder, key, type));
  op_output(builder, "normal", op_random_normal(builder, key, type));
  op_output(builder, "kept", op_dropout(builder, key, op_constant(builder, type, 1), 0.2));
  Evaluation run = evaluate_sketch(sketch);
  const double *uniform = values_of(sketch, &run.outputs, "uniform"),
               *normal = values_of(sketch, &run.outputs, "normal");
  const double *kept = values_of(sketch, &run.outputs, "kept");
  for (int at = 0; at < DRAWS; at++)
    assert_true(uniform[at] >= 0 && uniform[at] < 1 && (kept[at] == 0 || kept[at] == 1.25));
  assert_float_equal(mean_product(uniform, NULL, DRAWS), 0.5, 0.01);
  assert_float_equal(mean_product(uniform, uniform, DRAWS), 1.0 / 3, 0.011);
  assert_float_equal(mean_product(uniform, uniform + 1, DRAWS - 1), 0.25, 0.011);
  assert_float_equal(mean_product(uniform, uniform + DRAWS / 100, DRAWS - DRAWS / 100), 0.25, 0.011);
  assert_float_equal(mean_product(uniform, values_of(sketch, &run.outputs, "other"), DRAWS), 0.25, 0.008);
  assert_float_equal(mean_product(normal, NULL, DRAWS), 0, 0.035);
  assert_float_equal(mean_product(normal, normal, DRAWS), 1, 0.05);
  assert_float_equal(mean_product(kept, NULL, DRAWS), 1, 0.018);
  sketch_destroy(sketch);
}

static void random_numbers_follow_the_key_and_not_the_bucket(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Node *key = GIVEN(sketch, SCALAR(I32), 1);
  op_output(&sketch->builder, "drawn",
            op_random(&sketch->builder, key, TENSOR(F32, 2, symbolic_size(sketch, 3, 5))));
  Tensors inputs = draw_inputs(sketch, 0);
  const double *drawn[3];
  for (int round = 0; round < 3; round++) {
    inputs.items[0].values[0] = round == 2;
    Tensors outputs = run_interpreter(sketch, sketch->module, SKETCH_ENTRY, round == 1, &inputs);
    drawn[round] = values_of(sketch, &outputs, "drawn");
  }
  for (int at = 0; at < 6; at++)
    assert_true(drawn[0][at] == drawn[1][at / 3 * 5 + at % 3] && drawn[0][at] != drawn[2][at]);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  add_seeded_tests(&suite, "ctc", ctc_sums_all_alignments, 12);
  add_seeded_tests(&suite, "transducer", transducer_sums_all_alignments, 8);
  add_seeded_tests(&suite, "attention", attention_follows_its_formula, 32);
  add_seeded_tests(&suite, "power_spectrum", power_spectrum_is_the_squared_dft, 8);
  add_seeded_tests(&suite, "convolution", convolution_aligns_on_each_rows_length, 48);
  ADD_TEST(&suite, random_numbers_have_their_distributions);
  ADD_TEST(&suite, random_numbers_follow_the_key_and_not_the_bucket);
  return run_suite(&suite, argument_count, arguments);
}
