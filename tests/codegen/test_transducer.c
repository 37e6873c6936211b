// The transducer's tiles: against the forward-backward algorithm over every cell, and how many rounds they
// take.
#include <math.h>

#include "ir/rewrite.h"
#include "tests/support/compiled.h"
#include "tests/support/op_cases.h"

enum { ROWS = 4, REAL_ROWS = 3, FRAMES = 23, TOKENS = 9, STEPS = TOKENS + 1, WIDTH = 4, CLASSES = 5 };

typedef struct {
  const char *name;
  double frames[ROWS], tokens[ROWS];  // The last row is a filler, whose lengths must not count.
  double largest_weight;
  int tile_frames, tile_steps, group, kept_rounds;  // The first bucket needs no smaller tiles or groups.
} Case;

enum { FULL, RAGGED, EMPTY, ONE_ROUND, PEAKED, PEAKED_AND_KEPT, PEAKED_IN_WIDE_TILES };

static const Case cases[] = {
    [FULL] = {"full", {23, 23, 23, 23}, {9, 9, 9, 9}, 1, 4, 2, 6, 4},
    [RAGGED] = {"ragged", {23, 5, 12, 23}, {3, 9, 6, 9}, 1, 4, 1, 8, 0},
    [EMPTY] = {"empty_transcripts", {1, 17, 23, 9}, {0, 0, 4, 2}, 1, 8, 5, 2, 6},
    [ONE_ROUND] = {"one_round", {20, 5, 12, 23}, {3, 9, 6, 9}, 1, 4, 2, 120, 4},
    [PEAKED] = {"peaked", {23, 19, 23, 23}, {9, 8, 7, 9}, 12, 2, 1, 4, 0},
    [PEAKED_AND_KEPT] = {"peaked_and_kept", {23, 19, 23, 23}, {9, 8, 7, 9}, 12, 2, 1, 4, 30},
    [PEAKED_IN_WIDE_TILES] = {"peaked_in_wide_tiles", {23, 23, 14, 23}, {9, 9, 9, 9}, 12, 3, 2, 2, 0},
};

typedef struct {
  Sketch *sketch;
  Node *encoded, *predicted, *weights, *labels;
} Problem;

static Problem pose(const Case *test) {
  Sketch *sketch = sketch_create(1);
  Builder *builder = &sketch->builder;
  double *steps = NEW_ARRAY(sketch->arena, double, ROWS);
  for (int row = 0; row < ROWS; row++) steps[row] = test->tokens[row] + 1;
  Axis rows = batch_axis(sketch), frames = {symbolic_size(sketch, FRAMES, FRAMES + 6), NULL};
  Axis tokens = {symbolic_size(sketch, TOKENS, TOKENS + 3), NULL};
  frames.lengths = given_input(sketch, TENSOR(I32, ROWS), test->frames);
  tokens.lengths = given_input(sketch, TENSOR(I32, ROWS), test->tokens);
  Axis longer = {size_formula(&sketch->module->sizes, tokens.size, 1, 1, 1),
                 given_input(sketch, TENSOR(I32, ROWS), steps)};
  Problem problem = {.sketch = sketch};
  problem.encoded = real_input(sketch, SHAPED(F32, rows, frames, DENSE(WIDTH)));
  problem.predicted = real_input(sketch, SHAPED(F32, rows, longer, DENSE(WIDTH)));
  problem.weights =
      input_between(sketch, TENSOR(F32, WIDTH, CLASSES), -test->largest_weight, test->largest_weight);
  problem.labels = input_between(sketch, SHAPED(I32, rows, tokens), 1, CLASSES - 1);
  Node *losses = op_transducer_loss(builder, problem.encoded, problem.predicted, problem.labels,
                                    additive_joint, problem.weights);
  losses->attributes.strides = INTEGERS(test->tile_frames, test->tile_steps);
  losses->attributes.count = test->group;
  losses->attributes.chunk = test->kept_rounds;
  output_gradients(sketch, op_reduce_sum(builder, losses, INTEGERS(0)));
  return problem;
}

// One row's lattice, in probabilities.
typedef struct {
  int frames, steps;
  const double *encoded, *predicted, *weights, *labels;
  double hidden[FRAMES][STEPS][WIDTH], softmax[FRAMES][STEPS][CLASSES];
  double before[FRAMES + 1][STEPS + 1], after[FRAMES + 1][STEPS + 1];
} Row;

static int label_at(const Row *row, int step) { return step + 1 < row->steps ? (int)row->labels[step] : 0; }

static void run_joint(Row *row, int frame, int step) {
  double *hidden = row->hidden[frame][step], *softmax = row->softmax[frame][step], sum = 0;
  for (int unit = 0; unit < WIDTH; unit++)
    hidden[unit] = tanh(row->encoded[frame * WIDTH + unit] + row->predicted[step * WIDTH + unit]);
  for (int output = 0; output < CLASSES; output++) {
    double logit = 0;
    for (int unit = 0; unit < WIDTH; unit++) logit += hidden[unit] * row->weights[unit * CLASSES + output];
    sum += softmax[output] = exp(logit);
  }
  for (int output = 0; output < CLASSES; output++) softmax[output] /= sum;
}

static void sum_paths(Row *row) {
  row->before[0][0] = row->after[row->frames][row->steps - 1] = 1;
  for (int cell = 0; cell < row->frames * row->steps; cell++) {
    int frame = cell / row->steps, step = cell % row->steps;
    run_joint(row, frame, step);
    row->before[frame + 1][step] += row->before[frame][step] * row->softmax[frame][step][0];
    row->before[frame][step + 1] += row->before[frame][step] * row->softmax[frame][step][label_at(row, step)];
  }
  for (int cell = row->frames * row->steps - 1; cell >= 0; cell--) {
    int frame = cell / row->steps, step = cell % row->steps;
    row->after[frame][step] = row->softmax[frame][step][0] * row->after[frame + 1][step] +
                              row->softmax[frame][step][label_at(row, step)] * row->after[frame][step + 1];
  }
}

static double occupancy(const Row *row, int frame, int step) {
  return row->before[frame][step] * row->after[frame][step] / row->after[0][0];
}

typedef struct {
  double loss, encoded[ROWS][FRAMES][WIDTH], predicted[ROWS][STEPS][WIDTH], weights[WIDTH][CLASSES];
  int64_t real_tiles, tiles_that_matter;
} Answer;

static void add_gradients(Answer *answer, int number, const Row *row, int frame, int step) {
  const double *softmax = row->softmax[frame][step], *hidden = row->hidden[frame][step];
  for (int output = 0; output < CLASSES; output++) {
    double rest = output == 0                     ? row->after[frame + 1][step]
                  : output == label_at(row, step) ? row->after[frame][step + 1]
                                                  : 0;
    double slope =
        softmax[output] * (occupancy(row, frame, step) - row->before[frame][step] * rest / row->after[0][0]);
    for (int unit = 0; unit < WIDTH; unit++) {
      double inner = slope * row->weights[unit * CLASSES + output] * (1 - hidden[unit] * hidden[unit]);
      answer->weights[unit][output] += slope * hidden[unit];
      answer->encoded[number][frame][unit] += inner;
      answer->predicted[number][step][unit] += inner;
    }
  }
}

// From the first tile to the last that has a cell of such an occupancy, in each line.
static int64_t count_tiles_above(const Case *test, const Row *row, double least) {
  int64_t count = 0;
  for (int line = 0; line < row->steps; line += test->tile_steps) {
    int64_t first = FRAMES, end = 0;
    for (int frame = 0; frame < row->frames; frame++) {
      for (int step = line; step < smaller(line + test->tile_steps, row->steps); step++) {
        if (occupancy(row, frame, step) < least) continue;
        first = smaller(first, frame / test->tile_frames);
        end = frame / test->tile_frames + 1;
      }
    }
    count += larger(0, end - first);
  }
  return count;
}

static Answer solve(const Case *test, const Problem *problem, const Evaluation *run) {
  Answer answer = {0};
  for (int64_t number = 0; number < REAL_ROWS; number++) {
    Row row = {.frames = (int)test->frames[number],
               .steps = (int)test->tokens[number] + 1,
               .encoded = &input_values(run, problem->encoded)[number * FRAMES * WIDTH],
               .predicted = &input_values(run, problem->predicted)[number * STEPS * WIDTH],
               .weights = input_values(run, problem->weights),
               .labels = &input_values(run, problem->labels)[number * TOKENS]};
    sum_paths(&row);
    answer.loss -= log(row.after[0][0]);
    for (int cell = 0; cell < row.frames * row.steps; cell++)
      add_gradients(&answer, (int)number, &row, cell / row.steps, cell % row.steps);
    answer.real_tiles += count_tiles_above(test, &row, 0);
    answer.tiles_that_matter += count_tiles_above(test, &row, 0x1p-24);
  }
  return answer;
}

// Also outputs the rounds of the loops over tiles, of which the last is the backward one.
static Evaluation evaluate_with_rounds(Sketch *sketch) {
  Module *module = reference_module(sketch);
  decompose_ops(module, NULL);
  Builder builder = builder_at_end(module, module->entries.items[0].body);
  Node *forward = op_integer(&builder, 0), *backward = forward;
  FOR_EACH_NODE (node, builder.region) {
    if (node->op != OP_SCAN || !node->attributes.recompute) continue;
    forward = op_add(&builder, forward, backward);
    backward = operand(node, 0);
  }
  op_output(&builder, "forward_rounds", forward);
  op_output(&builder, "backward_rounds", backward);
  Evaluation run = {.sketch = sketch, .inputs = draw_inputs(sketch, 0)};
  run.outputs = run_interpreter(sketch, module, SKETCH_ENTRY, 0, &run.inputs);
  return run;
}

static void expect_gradient(const Evaluation *run, const Node *input, const void *expected,
                            double tolerance) {
  const char *name = format_string(run->sketch->arena, "d_%s", input->attributes.name);
  const Tensor *gradient = tensor_named(&run->outputs, name);
  for (int64_t at = 0; at < gradient->count; at++)
    if (gradient->is_real == NULL || gradient->is_real[at])
      expect_element(run, name, at, ((const double *)expected)[at], tolerance);
}

static void tiles_give_what_all_cells_do(void **state) {
  const Case *test = *state;
  Problem problem = pose(test);
  Evaluation run = evaluate_with_rounds(problem.sketch);
  Answer answer = solve(test, &problem, &run);
  expect_element(&run, "loss", 0, answer.loss, 1e-10);
  double tolerance = 0x1p-22 * test->largest_weight;
  expect_gradient(&run, problem.encoded, answer.encoded, tolerance);
  expect_gradient(&run, problem.predicted, answer.predicted, tolerance);
  expect_gradient(&run, problem.weights, answer.weights, tolerance);
  expect_element(&run, "forward_rounds", 0, (double)ceil_divide(answer.real_tiles, test->group), 0);
  expect_element(&run, "backward_rounds", 0, (double)ceil_divide(answer.tiles_that_matter, test->group), 0);
  if (test->largest_weight > 1) assert_true(4 * answer.tiles_that_matter < 3 * answer.real_tiles);
  sketch_destroy(problem.sketch);
}

static void check_target(const Case *test, const char *target) {
  Sketch *sketch = pose(test).sketch;
  check_generated_code(sketch, find_target(target));
  sketch_destroy(sketch);
}

static void a_processor_agrees(void **state) { check_target(*state, NULL); }
static void a_gpu_agrees(void **state) { check_target(*state, "sm_80"); }

// Training skips a step whose gradient is not finite, so skipping cells must not hide one.
static void a_real_nan_reaches_the_gradient(void **state) {
  (void)state;
  Problem problem = pose(&cases[PEAKED_AND_KEPT]);
  Sketch *sketch = problem.sketch;
  Tensors inputs = draw_inputs(sketch, 0);
  tensor_named(&inputs, problem.encoded->attributes.name)->values[WIDTH] = NAN;
  Compiled compiled = compile_sketch(sketch, find_target(NULL));
  Tensors expected = expected_results(sketch, find_target(NULL), 0, &inputs);
  Tensors outputs = run_compiled(&compiled, SKETCH_ENTRY, 0, &inputs, &expected);
  assert_true(isnan(values_of(sketch, &outputs,
                              format_string(sketch->arena, "d_%s", problem.weights->attributes.name))[0]));
  unload_sketch(&compiled);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  for (const Case *test = cases; test < cases + COUNT_OF(cases); test++)
    add_test(&suite, format_string(suite.arena, "all_cells/%s", test->name), tiles_give_what_all_cells_do,
             test);
  add_test(&suite, "generated/cpu", a_processor_agrees, &cases[PEAKED_AND_KEPT]);
  add_test(&suite, "generated/cpu_with_nothing_to_keep", a_processor_agrees, &cases[ONE_ROUND]);
  add_test(&suite, "generated/cuda", a_gpu_agrees, &cases[PEAKED_IN_WIDE_TILES]);
  ADD_TEST(&suite, a_real_nan_reaches_the_gradient);
  return run_suite(&suite, argument_count, arguments);
}
