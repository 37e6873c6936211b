// Sums over the replicas that train together.
#include "ir/ops/rules.h"

// Replicas may differ in their rounds and branches, so one that is under either could wait for ever.
bool infer_all_reduce(Module *module, Node *node) {
  node->type = without_padding(operand(node, 0)->type);
  if (node->region != NULL && node->region->owner != NULL)
    return node_error(module, node, "all_reduce cannot be inside a body");
  return expect_type(module, node, 0, with_element(node->type, F32));
}

Node *op_all_reduce(Builder *builder, Node *value) {
  return BUILD(builder, OP_ALL_REDUCE, INFERRED, NO_ATTRIBUTES, value);
}

// The loss is the sum of the replicas' losses, and each of those depends on every replica's operand.
Node *gradient_of_all_reduce(Builder *builder, Node *node, Node *cotangent, int index) {
  (void)node, (void)index;
  return op_all_reduce(builder, cotangent);
}
