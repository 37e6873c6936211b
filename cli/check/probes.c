// When one layer changes, so do all gradients and the loss. Only the forward pass can tell where it began.
#include "cli/check/probes.h"

#include <assert.h>

#include "base/layer_names.h"
#include "ir/ops.h"
#include "ir/rewrite.h"

// Drops the optimizer and the outputs, and returns the gradient op, which is then the last.
static Node *end_at_gradient(const Region *entry) {
  Node *gradient = NULL;
  FOR_EACH_NODE (node, entry) {
    if (gradient != NULL || has_trait(node, EFFECT))
      unlink_node(node);
    else if (node->op == OP_GRADIENT)
      gradient = node;
  }
  assert(gradient != NULL);
  return gradient;
}

// The joint runs inside its loss, where no probe reaches. So a copy of it runs outside, on the first cell.
static void copy_joint_outside(Module *module, Node *loss) {
  Builder builder = builder_before(module, loss);
  builder.scope = "";
  NodeMap copies = {.arena = module->arena};
  const NodeList *arguments = &loss->bodies[0]->arguments;
  for (int side = 0; side < arguments->count; side++) {
    Node *cell = op_zero_padding(&builder, operand(loss, side));
    for (int axis = 0; axis < 2; axis++) cell = op_slice(&builder, cell, axis, 0, 1);
    map_node(&copies, arguments->items[side], op_reshape(&builder, cell, 0, 0, INTEGERS(1)));
  }
  FOR_EACH_NODE (node, loss->bodies[0]) {
    Type *type = &copy_node(&builder, node, &copies)->type;
    for (int axis = 0; axis < type->rank; axis++)
      if (is_symbolic(type->axes[axis].size)) type->axes[axis].size = 1;
  }
}

static bool is_of_the_network(const Node *node) {
  return *node->scope != '\0' && !same_string(node->scope, "regularization") &&
         !same_string(node->scope, "optimizer");
}

static bool is_computed_tensor(const Node *node) {
  return node->operands.count > 0 && !has_trait(node, EFFECT | MANY_RESULTS) && node->type.element == F32 &&
         node->type.rank > 0;
}

static void add_probe(Builder builder, ProbeList *probes, const char *kind, const char *layer, Node *value) {
  Arena *arena = builder.module->arena;
  Probe probe = {format_string(arena, "%s_%d", kind, probes->count), layer};
  op_output(&builder, probe.name, op_zero_padding(&builder, value));
  APPEND(arena, *probes, probe);
}

// A layer's output is the last tensor that it computes before another layer takes over.
static void probe_outputs(Module *module, const Region *entry, ProbeList *probes) {
  Node *output = NULL;
  const char *layer = "";
  FOR_EACH_NODE (node, entry) {
    if (!is_computed_tensor(node) && node->op != OP_GRADIENT) continue;
    const char *own = layer_of(module->arena, node->scope, NULL);
    if (output != NULL && (node->op == OP_GRADIENT || !same_string(own, layer)))
      add_probe(builder_before(module, output->next), probes, "output", layer, output);
    output = is_of_the_network(node) ? node : NULL;
    layer = own;
  }
}

Probes insert_probes(Module *module) {
  module->entries.items[0] = *find_entry(module, "train", -1);
  module->entries.count = 1;
  Region *entry = module->entries.items[0].body;
  const Node *gradient = end_at_gradient(entry);
  FOR_EACH_NODE (node, entry) {
    if (node->op == OP_TRANSDUCER_LOSS) copy_joint_outside(module, node);
  }
  Probes probes = {0};
  probe_outputs(module, entry, &probes.outputs);
  Builder builder = builder_at_end(module, entry);
  op_output(&builder, LOSS_PROBE, operand(gradient, 0));
  for (int index = 0; index < gradient->results.count; index++)
    add_probe(builder, &probes.gradients, "gradient",
              layer_of(module->arena, operand(gradient, 1 + index)->scope, NULL),
              gradient->results.items[index]);
  return probes;
}
