// Convolutions that a CPU does with fewer multiplications give the plain sums and their gradients.
#include "ir/equation.h"
#include "tests/support/runs.h"
#include "tests/support/suite.h"

static double planned_flops(Sketch *sketch, const PassOptions *options) {
  int64_t flops = 0;
  FOR_EACH_NODE (node, lowered_module(sketch, options)->entries.items[0].body)
    if (node->op == OP_DOT) flops += dot_flops(node);
  return (double)flops;
}

// The alignment and the stride along time go by the seed.
static Sketch *sketch_convolution(uint64_t seed, int frames, int64_t inputs, Type kernel, int64_t stride) {
  Sketch *sketch = sketch_create(seed);
  Builder *builder = &sketch->builder;
  Axis rows = padded_axis(sketch, 2, 1);
  Type type = SHAPED(F32, rows, ragged_axis(sketch, rows, frames, frames - 1), DENSE(inputs), kernel.axes[2]);
  Node *operands[2] = {real_input(sketch, type)}, *gradients[2];
  operands[1] = real_input(sketch, kernel);
  Node *output = op_convolution(builder, operands[0], operands[1], INTEGERS(1 + (int64_t)(seed % 2), stride),
                                INTEGERS(1, 1), (Alignment)(seed % 3));
  op_gradient(builder, weighted_sum(sketch, output), 2, operands, gradients);
  op_output(builder, "output", output);
  op_output(builder, "input_gradient", gradients[0]);
  op_output(builder, "kernel_gradient", gradients[1]);
  return sketch;
}

// Of the plain FLOPs, on a long utterance.
static double remaining_share(uint64_t seed, int64_t inputs, Type kernel, int64_t stride, const char *pass) {
  Sketch *sketch = sketch_convolution(seed, 400, inputs, kernel, stride);
  PassOptions options = pass_options(sketch, 16), plain = options;
  APPEND(sketch->arena, plain.disabled, (Disabled){pass, NULL});
  double share = planned_flops(sketch, &options) / planned_flops(sketch, &plain);
  sketch_destroy(sketch);
  return share;
}

// Returns the remaining share.
static double check_convolution(uint64_t seed, int64_t inputs, Type kernel, int64_t stride,
                                const char *pass) {
  Sketch *sketch = sketch_convolution(seed, 5, inputs, kernel, stride);
  check_passes(sketch);
  sketch_destroy(sketch);
  return remaining_share(seed, inputs, kernel, stride, pass);
}

static void a_long_kernel_takes_fourier_coefficients(void **state) {
  uint64_t seed = *(uint64_t *)*state;
  int64_t stride = 1 + (int64_t)(seed / 3 % 3);
  Type kernel = TENSOR(F32, 4, 20 * stride + (int64_t)(seed % 5), 12, 16);
  int64_t inputs = 56 * stride + (int64_t)(seed % 7);
  assert_true(check_convolution(seed, inputs, kernel, stride, "transform_convolutions") < 0.6);
}

// As a stream has them.
static void written_out_zeros_cost_nothing(void **state) {
  (void)state;
  double flops[2];
  for (int is_padded = 0; is_padded < 2; is_padded++) {
    Sketch *sketch = sketch_create(0);
    Builder *builder = &sketch->builder;
    Node *input = real_input(sketch, TENSOR(F32, 1, 2, 40, 32));
    if (is_padded) input = op_pad(builder, input, 2, 10, 60);
    Node *kernel = real_input(sketch, TENSOR(F32, 1, 21, 32, 32));
    op_output(builder, "output",
              op_convolution(builder, input, kernel, INTEGERS(1, 1), INTEGERS(1, 1),
                             is_padded ? ALIGN_VALID : ALIGN_SAME));
    check_passes(sketch);
    PassOptions options = pass_options(sketch, 16);
    flops[is_padded] = planned_flops(sketch, &options);
    sketch_destroy(sketch);
  }
  assert_true(flops[0] == flops[1]);
}

// Each would save over half its arithmetic.
static void coefficients_and_tables_stay_small(void **state) {
  (void)state;
  const struct {
    int64_t inputs;
    Type kernel;
  } cases[] = {{160, TENSOR(F32, 5, 9, 512, 512)},
               {160, TENSOR(F32, 1, 5000, 8, 8)},
               {4096, TENSOR(F32, 1, 800, 29, 29)}};
  for (int index = 0; index < COUNT_OF(cases); index++)
    assert_true(remaining_share(2, cases[index].inputs, cases[index].kernel, 1, "transform_convolutions") ==
                1);
}

static void a_subsampling_kernel_shares_its_taps(void **state) {
  uint64_t seed = *(uint64_t *)*state;
  assert_true(check_convolution(seed, 21 + (int64_t)(seed % 4), TENSOR(F32, 2, 3, 64, 65), 2, "share_taps") <
              0.92);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  add_seeded_tests(&suite, "long", a_long_kernel_takes_fourier_coefficients, 9);
  add_seeded_tests(&suite, "subsampling", a_subsampling_kernel_shares_its_taps, 12);
  ADD_TEST(&suite, written_out_zeros_cost_nothing);
  ADD_TEST(&suite, coefficients_and_tables_stay_small);
  return run_suite(&suite, argument_count, arguments);
}
