// Makes the padding of a product's rows cost next to nothing on a CPU.
//
// Those rows of the result may hold anything, so the left operand's may as well be zeros. The product's
// schedule sees the mask, and leaves out the tiles that it hides, as it does with masked terms.
//
// Expects: convolutions lowered, and padding not yet masked.
#include "ir/equation.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

enum { FEWEST_LINES_IN_A_WINDOW = 256 };

// A model with a fixed window, such as Whisper, has no padding by row. But its filler rows cost as much as
// real ones.
static bool may_have_long_filler_rows(const Module *module, const PassOptions *options, const Node *left,
                                      Integers rows) {
  if (!contains(rows, 0) || !contains(rows, 1) || left->type.axes[0].lengths == NULL ||
      size_of(left, 1) < FEWEST_LINES_IN_A_WINDOW)
    return false;
  for (int index = 0; index < options->bucket_count; index++) {
    BucketSizes bucket = options->buckets[index];
    if (evaluate_size(&module->sizes, size_of(left, 0), bucket.bindings, bucket.binding_count) > 1)
      return true;
  }
  return false;
}

static Node *mask_rows(Builder *builder, Node *dot, void *options) {
  if (dot->op != OP_DOT || !is_matrix_product(dot)) return NULL;
  Equation equation = equation_of(dot);
  int side = 1 - side_with_columns(&equation);
  Node *left = operand(dot, side);
  Integers rows = {0};
  bool is_ragged = false;
  for (int axis = 0; axis < left->type.rank; axis++) {
    if (axis_of_letter(equation.result, equation.operands[side][axis]) < 0) continue;
    append_integer(&rows, axis);
    is_ragged |= is_padded_by_row(left->type.axes[axis]);
  }
  if (is_ragged || may_have_long_filler_rows(builder->module, options, left, rows))
    dot->operands.items[side] = op_mark_padding(builder, op_fill_padding(builder, left, rows, 0), left->type);
  return NULL;
}

void skip_padded_rows(Module *module, const PassOptions *options) {
  PassOptions context = *options;
  if (!options->is_for_gpu) rewrite_module(module, mask_rows, &context);
}
