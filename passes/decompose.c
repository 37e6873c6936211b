// Replaces whole ops by the plain ones that they stand for, or by those that the target has kernels for.
#include "ir/joint_tiles.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "ir/tiled_attention.h"
#include "passes/passes.h"

static bool has_gradient_rule(const Node *node) {
  return op_table[node->op].gradient != NULL || node->op == OP_JOINT_SCORES;
}
static bool is_tiled(const Node *node) { return has_trait(node, TILED); }

static Node *tile_node(Builder *builder, Node *node, void *context) {
  const PassOptions *options = context;
  if (node->op != OP_ATTENTION) return NULL;
  int64_t block_bytes = options->has_small_blocks ? SMALL_BLOCK_BYTES : LARGE_BLOCK_BYTES;
  if (options->is_for_gpu && !fits_a_block(node, options->precision, block_bytes)) return NULL;
  return tile_attention(builder, node, options->precision);
}

// Without one, as for the interpreter, nothing is tiled.
static bool has_target(const PassOptions *options) { return options->is_for_gpu || options->panel_width > 0; }

// Ops without a gradient rule are differentiated through their decomposition.
void decompose(Module *module, const PassOptions *options) {
  PassOptions context = *options;
  if (has_target(options)) rewrite_module(module, tile_node, &context);
  decompose_ops(module, has_gradient_rule);
  choose_joint_tiles(module, options->is_for_gpu || options->is_for_export, options->memory_budget == 0);
}

// A convolution stays whole until here because its own gradient beats that of its windows, a scatter.
void lower_convolutions(Module *module, const PassOptions *options) {
  decompose_ops(module, has_target(options) ? is_tiled : NULL);
}
