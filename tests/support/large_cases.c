// Shapes that cross the edges of the kernels' blocks.
#include "ir/schedule.h"
#include "tests/support/op_cases.h"

// Rows, depth and columns. The two gradients turn each of these around. The last takes shorter tiles.
static const int products[][3] = {{1, 1100, 1},  {1, 257, 1030}, {7, 1100, 33},  {1027, 5, 65},
                                  {97, 513, 49}, {6, 256, 512},  {13, 385, 530}, {260, 130, 145},
                                  {3, 1, 1100},  {4, 600, 520},  {85, 50, 170}};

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

// Enough padding for a CPU to leave out whole tiles of rows and, in the kernel's gradient, of terms.
// Utterances are a block of terms each, or several blocks, or several to a block.
static Node *ragged_product(Sketch *sketch, Builder *builder, int variant) {
  static const int frames[] = {101, 250, 45}, widths[] = {48, 27, 70};
  Node *input = large_ragged_input(sketch, frames[variant], widths[variant]);
  if (variant != 1) input = op_multiply(builder, input, op_unary(builder, OP_SIGMOID, input));
  return op_matmul(builder, input, input_between(sketch, TENSOR(F32, widths[variant], 70), -0.1, 0.1));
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

// Too much to stay in cache, so a CPU takes it in memory's order: in whole lines, and in pieces of long ones.
static Node *streamed_reduction(Sketch *sketch, Builder *builder, int variant) {
  Node *input = variant == 0 ? large_ragged_input(sketch, 400, 77) : large_ragged_input(sketch, 17, 2100);
  return (variant == 0 ? op_reduce_sum : op_reduce_max)(builder, input, INTEGERS(1));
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

// A product that is worth prefetching for, whose result picks from a table.
static Node *product_as_indices(Sketch *sketch, Builder *builder, int variant) {
  (void)variant;
  Node *left = op_convert(builder, input_between(sketch, TENSOR(I32, 48, 256), 0, 1), F32);
  Node *right = op_convert(builder, input_between(sketch, TENSOR(I32, 256, 64), 0, 1), F32);
  Node *counts = op_convert(builder, op_matmul(builder, left, right), I32);
  return op_gather(builder, real_input(sketch, TENSOR(F32, 257)), 0, counts);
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

// A long kernel and a subsampling one, which a CPU does with fewer multiplications.
static Node *frequency_convolution(Sketch *sketch, Builder *builder, int variant) {
  Type kernel = variant == 0 ? TENSOR(F32, 5, 21, 12, 16) : TENSOR(F32, 3, 3, 64, 64);
  int64_t inputs = variant == 0 ? 41 : 21, channels = kernel.axes[2].size;
  Node *input = op_reshape(builder, large_ragged_input(sketch, 5, (int)(inputs * channels)), 2, 1,
                           INTEGERS(inputs, channels));
  return op_convolution(builder, input, input_between(sketch, kernel, -0.1, 0.1), INTEGERS(1 + variant, 2),
                        INTEGERS(1, 1), ALIGN_SAME);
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

static const OpCase cases[] = {
    {"product", large_product, COUNT_OF(products)},
    {"ragged_product", ragged_product, 3},
    {"contraction", long_contraction, 3},
    {"reduction", large_reduction, 16},
    {"streamed_reduction", streamed_reduction, 2},
    {"softmax", large_softmax, 2},
    {"view", large_view, 3},
    {"product_as_indices", product_as_indices, 1},
    {"convolution", large_convolution, 3},
    {"frequency_convolution", frequency_convolution, 2},
    {"many_operands", many_operands, 3},
};

const OpCases large_op_cases = {cases, COUNT_OF(cases)};
