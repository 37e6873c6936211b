// Generated code against the interpreter: each op's cases, random graphs, and shapes that cross the edges of
// the kernels' blocks. The native target runs them all, and the others a share: in their own instructions
// where this machine runs or emulates those, and in any case with their vector widths and tile shapes.
#include <stdlib.h>

#include "tests/support/compiled.h"
#include "tests/support/emulator.h"
#include "tests/support/op_cases.h"
#include "tests/support/random_graph.h"

// $STAPES_ALL_TARGETS gives every target every test.
enum { SHARE_OF_OTHER_TARGETS = 4 };

static void check_on_targets(Sketch *sketch, bool crosses_blocks) {
  int count = 0;
  const Target *targets = all_targets(&count), *native = find_target(NULL);
  bool tries_all = one_in(sketch, SHARE_OF_OTHER_TARGETS) || getenv("STAPES_ALL_TARGETS") != NULL;
  check_generated_code(sketch, native);
  for (const Target *target = targets; target < targets + count; target++) {
    if (target == native) continue;
    if (tries_all || crosses_blocks) check_generated_code(sketch, runnable_form(sketch->arena, target));
    if (tries_all && can_emulate(target)) check_generated_code(sketch, target);
  }
  sketch_destroy(sketch);
}

static void check_case(void **state) { check_on_targets(sketch_of_case(*state), false); }
static void check_large_case(void **state) { check_on_targets(sketch_of_case(*state), true); }

static void check_random_graph(void **state) {
  uint64_t seed = *(uint64_t *)*state;
  check_on_targets(random_sketch(seed, seed % 2 == 1), false);
}

// Rows, depth and columns. The two gradients turn each of these around.
static const int products[][3] = {{1, 1100, 1},   {1, 257, 1030},  {7, 1100, 33},
                                  {1027, 5, 65},  {97, 513, 49},   {6, 256, 512},
                                  {13, 385, 530}, {260, 130, 145}, {3, 1, 1100}};

static Node *large_product(Sketch *sketch, Builder *builder, int variant) {
  const int *sizes = products[variant];
  Node *left = real_input(sketch, SHAPED(F32, padded_axis(sketch, sizes[0], sizes[0] - 1), DENSE(sizes[1])));
  Node *product = op_matmul(builder, left, input_between(sketch, TENSOR(F32, sizes[1], sizes[2]), -0.1, 0.1));
  Node *biased = op_add(builder, product, real_input(sketch, TENSOR(F32, sizes[2])));
  return variant % 2 == 0 ? biased : op_multiply(builder, biased, op_unary(builder, OP_SIGMOID, biased));
}

static Node *large_ragged_input(Sketch *sketch, int frames, int width) {
  Axis rows = batch_axis(sketch);
  return real_input(sketch, SHAPED(F32, rows, ragged_axis(sketch, rows, frames, frames / 2), DENSE(width)));
}

// Over rows and frames at once, or over frames for each row.
static Node *long_contraction(Sketch *sketch, Builder *builder, int variant) {
  Node *left = large_ragged_input(sketch, variant == 0 ? 67 : 1050, 19);
  Type type = left->type;
  type.axes[2].size = 35;
  return op_dot(builder, variant < 2 ? "btd,btf->df" : "btd,btf->bdf", left, real_input(sketch, type));
}

static Node *large_reduction(Sketch *sketch, Builder *builder, int variant) {
  static const Integers axes[] = {{1, {2}}, {1, {1}}, {2, {0, 1}}, {3, {0, 1, 2}}};
  Node *input =
      variant / 4 % 2 == 0 ? large_ragged_input(sketch, 9, 1093) : large_ragged_input(sketch, 1061, 11);
  return (variant < 8 ? op_reduce_sum : op_reduce_max)(builder, input, axes[variant % 4]);
}

static Node *large_softmax(Sketch *sketch, Builder *builder, int variant) {
  Node *input = variant == 0 ? large_ragged_input(sketch, 13, 1025) : large_ragged_input(sketch, 530, 37);
  return op_scale(builder, op_softmax(builder, op_scale(builder, input, 4), 2 - variant), 100);
}

static Node *large_view(Sketch *sketch, Builder *builder, int variant) {
  Node *input = large_ragged_input(sketch, 131, 77);
  if (variant == 0) return op_transpose(builder, input, INTEGERS(0, 2, 1));
  if (variant == 1) return op_reverse(builder, input, 1);
  Type labels = with_element(remove_axis(input->type, 2), I32);
  Node *embedded =
      op_take(builder, real_input(sketch, TENSOR(F32, 300, 77)), input_between(sketch, labels, -1, 300));
  return op_multiply(builder, input, embedded);
}

// A subsampling layer, a wide one, and a depthwise one.
static Node *large_convolution(Sketch *sketch, Builder *builder, int variant) {
  Node *input = large_ragged_input(sketch, 45, variant == 0 ? 21 * 17 : 70);
  if (variant == 0)
    return op_convolution(builder, op_reshape(builder, input, 2, 1, INTEGERS(21, 17)),
                          real_input(sketch, TENSOR(F32, 3, 3, 17, 20)), INTEGERS(2, 2), INTEGERS(1, 1),
                          ALIGN_SAME);
  Node *kernel = real_input(sketch, variant == 1 ? TENSOR(F32, 11, 70, 40) : TENSOR(F32, 31, 70));
  return op_convolution(builder, input, kernel, INTEGERS(1), INTEGERS(1),
                        variant == 1 ? ALIGN_SAME : ALIGN_CAUSAL);
}

// More tensors than one kernel can take as arguments.
static Node *many_operands(Sketch *sketch, Builder *builder, int variant) {
  Node *pieces[MAX_KERNEL_ARGUMENTS + 6], *sum = op_real(builder, 0);
  for (int index = 0; index < COUNT_OF(pieces); index++) pieces[index] = real_input(sketch, TENSOR(F32, 3));
  if (variant == 0) return op_concatenate(builder, pieces, COUNT_OF(pieces), 0);
  for (int index = 0; index < COUNT_OF(pieces); index++)
    sum = op_add(builder, sum,
                 variant == 1 ? pieces[index] : op_dot(builder, "i,i->", pieces[index], pieces[index]));
  return sum;
}

static const OpCase large_cases[] = {
    {"product", large_product, COUNT_OF(products)},
    {"contraction", long_contraction, 3},
    {"reduction", large_reduction, 16},
    {"softmax", large_softmax, 2},
    {"view", large_view, 3},
    {"convolution", large_convolution, 3},
    {"many_operands", many_operands, 3},
};

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  add_op_case_tests(&suite, "case", check_case);
  add_case_tests(&suite, "large", check_large_case, (OpCases){large_cases, COUNT_OF(large_cases)});
  add_seeded_tests(&suite, "random", check_random_graph, 60);
  return run_suite(&suite, argument_count, arguments);
}
