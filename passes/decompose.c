// Replaces whole ops by the plain ones that they stand for or, on a GPU, by those that it has kernels for.
#include "ir/joint_tiles.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"
#include "ir/tiled_attention.h"
#include "passes/passes.h"

static bool has_gradient_rule(const Node *node) {
  return op_table[node->op].gradient != NULL || node->op == OP_JOINT_SCORES;
}
static bool is_tiled(const Node *node) { return has_trait(node, TILED); }

static Node *tile_node(Builder *builder, Node *node, void *precision) {
  return node->op == OP_ATTENTION ? tile_attention(builder, node, *(Precision *)precision) : NULL;
}

static bool has_room_for_tiles(const PassOptions *options) {
  return options->is_for_gpu && !options->has_small_blocks;
}

// Ops without a gradient rule are differentiated through their decomposition.
void decompose(Module *module, const PassOptions *options) {
  if (has_room_for_tiles(options)) rewrite_module(module, tile_node, &(Precision){options->precision});
  decompose_ops(module, has_gradient_rule);
  if (options->is_for_gpu) choose_gpu_joint_tiles(module);
}

// A convolution stays whole until here because its own gradient beats that of its windows, a scatter.
void lower_convolutions(Module *module, const PassOptions *options) {
  decompose_ops(module, has_room_for_tiles(options) ? is_tiled : NULL);
}
