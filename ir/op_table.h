// What each op's row in ir/ops.def says.
#pragma once

#include "ir/builder.h"

// Checks the node and completes its type. What the op's maker chooses (sizes, say) is there beforehand.
typedef bool ShapeRule(Module *module, Node *node);
// The share of `cotangent` that flows to one f32 operand, or NULL for none. Its padding may differ from the
// operand's: differentiation settles that.
typedef Node *GradientRule(Builder *builder, Node *node, Node *cotangent, int index);
// The same value from plainer ops.
typedef Node *Decomposition(Builder *builder, Node *node);

typedef struct {
  const char *name;
  int fewest_operands, most_operands, traits;
  ShapeRule *infer;
  GradientRule *gradient;
  Decomposition *decompose;
} OpInfo;

extern const OpInfo op_table[OP_COUNT];

// The operand count, the shape rule and the type's own soundness. Reports what is wrong.
bool check_node(Module *module, Node *node);

// One element of an elementwise node, from its operands'. Every element type is exact in a double.
double evaluate_elementwise(const Node *node, const double *operands);

// The constants of OP_HASH: x = a + b * step, then three xor-shifts with two multiplications between them.
#define HASH_STEP 0x9e3779b9U
#define HASH_FIRST_FACTOR 0x21f0aaadU
#define HASH_SECOND_FACTOR 0x735a2d97U

// A random number is the highest bits of a hash, as a fraction. Dropout keeps those below 1 - rate.
enum { RANDOM_BITS = 24 };

// About how many vector instructions an elementwise node takes on a CPU. Index arithmetic counts for nothing.
int instruction_count(const Node *node);
