// Loops, conditions and the gradient op.
#include "ir/ops/rules.h"

static bool expect_same_type(Module *module, const Node *node, const char *what, int index, const Node *value,
                             Type wanted) {
  if (same_type(&value->type, &wanted)) return true;
  return node_error(module, node, "%s %d of %s is %s, but must be %s%s", what, index, op_name(node->op),
                    type_of(module, value), describe_type(&module->sizes, &wanted),
                    same_sizes(&value->type, &wanted) ? ", with the same lengths" : "");
}

// `whole` is `part` for each round.
static bool expect_sequence(Module *module, const Node *loop, const char *what, int index, const Node *whole,
                            const Node *part) {
  if (axes_padded_by_row(&whole->type).count + axes_padded_by_row(&part->type).count > 0)
    return node_error(module, loop, "%s %d of %s is padded by row: fill its padding first", what, index,
                      op_name(loop->op));
  Axis rounds = {loop->attributes.size, whole->type.axes[0].lengths};
  return expect_same_type(module, loop, what, index, whole, insert_axis(part->type, 0, rounds));
}

bool infer_loop(Module *module, Node *node) {
  const Region *body = node->bodies[0];
  int64_t carries = node->attributes.count;
  if (node->body_count != 1 || carries < 0 || carries >= node->operands.count ||
      body->arguments.count != node->operands.count || body->yields.count < carries ||
      body->yields.count != node->results.count)
    return node_error(module, node,
                      "%s needs a body with an argument for each operand and a yield for each result",
                      op_name(node->op));
  if (!expect_operand(module, node, 0, I32, 0) ||
      !expect_same_type(module, node, "argument", 0, loop_index(node), SCALAR(I32)))
    return false;
  for (int index = 0; index < carries; index++) {
    Type type = operand(node, 1 + index)->type;
    if (!expect_same_type(module, node, "carry", index, body->arguments.items[1 + index], type) ||
        !expect_same_type(module, node, "the next value of carry", index, body->yields.items[index], type) ||
        !expect_same_type(module, node, "result", index, node->results.items[index], type))
      return false;
  }
  for (int index = 1 + (int)carries; index < node->operands.count; index++)
    if (!expect_sequence(module, node, "operand", index, operand(node, index), body->arguments.items[index]))
      return false;
  for (int index = (int)carries; index < node->results.count; index++)
    if (!expect_sequence(module, node, "result", index, node->results.items[index],
                         body->yields.items[index]))
      return false;
  if (node->op == OP_SCAN) return true;
  if (node->operands.count != 1 + carries || node->results.count != carries)
    return node_error(module, node, "while has carries only");
  return expect_operand(module, node, 1, BOOL, 0);
}

static Node *begin_loop(Builder *builder, Opcode op, Size bound, Node *rounds) {
  Node *loop = begin_node(builder, op, INFERRED, ATTRIBUTES(.size = bound));
  APPEND(builder->module->arena, loop->operands, rounds != NULL ? rounds : op_extent(builder, bound));
  add_argument(builder->module, add_body(builder->module, loop), SCALAR(I32));
  return loop;
}

Node *begin_scan(Builder *builder, Size bound, Node *rounds) {
  return begin_loop(builder, OP_SCAN, bound, rounds);
}

Node *begin_while(Builder *builder, Size bound) { return begin_loop(builder, OP_WHILE, bound, NULL); }

Node *loop_index(const Node *loop) { return loop->bodies[0]->arguments.items[0]; }

static Node *move_last_to(Arena *arena, NodeList *list, int position) {
  Node *last = list->items[--list->count];
  insert_into_list(arena, list, position, last);
  return last;
}

Node *add_carry(Builder *builder, Node *loop, Node *first) {
  Module *module = builder->module;
  Region *body = loop->bodies[0];
  int index = (int)loop->attributes.count++;
  insert_into_list(module->arena, &loop->operands, 1 + index, first);
  add_result(module, loop, first->type);
  move_last_to(module->arena, &loop->results, index);
  add_argument(module, body, first->type);
  Node *carry = move_last_to(module->arena, &body->arguments, 1 + index);
  insert_into_list(module->arena, &body->yields, index, carry);
  return carry;
}

Node *set_next(Node *loop, Node *carry, Node *next) {
  int index = position_in_list(&loop->bodies[0]->arguments, carry) - 1;
  loop->bodies[0]->yields.items[index] = next;
  return loop->results.items[index];
}

Node *add_slice(Builder *builder, Node *loop, Node *sequence) {
  APPEND(builder->module->arena, loop->operands, sequence);
  return add_argument(builder->module, loop->bodies[0], remove_axis(sequence->type, 0));
}

Node *add_stack(Builder *builder, Node *loop, Node *item) {
  Node *rounds = operand(loop, 0);
  Size bound = loop->attributes.size;
  bool runs_to_bound = rounds->op == OP_EXTENT ? rounds->attributes.size == bound
                                               : !is_symbolic(bound) && is_splat_of(rounds, (double)bound);
  Type type = insert_axis(item->type, 0, (Axis){bound, runs_to_bound ? NULL : rounds});
  if (type.rank > MAX_RANK) return builder_error(builder, "a stack would have more than %d axes", MAX_RANK);
  APPEND(builder->module->arena, loop->bodies[0]->yields, item);
  return add_result(builder->module, loop, type);
}

static bool branches_disagree(Module *module, const Node *cond, int index, const Node *if_true,
                              const Node *if_false) {
  const Node *values[] = {if_true, if_false};
  const char *places[2];
  for (int branch = 0; branch < 2; branch++) {
    const Node *value = values[branch];
    if (value->location.line > 0 && value->location.line != cond->location.line)
      places[branch] = format_string(module->arena, " (line %d)", value->location.line);
    else
      places[branch] = *value->scope != '\0' ? format_string(module->arena, " (in %s)", value->scope) : "";
  }
  return node_error(
      module, cond,
      "the branches of cond cannot agree on result %d: the true branch gives %s%s, the false branch %s%s",
      index, type_of(module, if_true), places[0], type_of(module, if_false), places[1]);
}

bool infer_cond(Module *module, Node *node) {
  if (!expect_operand(module, node, 0, BOOL, 0)) return false;
  for (int branch = 0; branch < 2; branch++)
    if (node->body_count != 2 || node->bodies[branch]->arguments.count != 0 ||
        node->bodies[branch]->yields.count != node->results.count)
      return node_error(module, node,
                        "cond needs two bodies without arguments, with a yield for each result");
  for (int index = 0; index < node->results.count; index++) {
    const Node *if_true = node->bodies[0]->yields.items[index],
               *if_false = node->bodies[1]->yields.items[index];
    if (!same_type(&if_true->type, &if_false->type))
      return branches_disagree(module, node, index, if_true, if_false);
    if (!expect_same_type(module, node, "result", index, node->results.items[index], if_true->type))
      return false;
  }
  return true;
}

Node *begin_cond(Builder *builder, Node *condition) {
  Node *cond = begin_node(builder, OP_COND, INFERRED, NO_ATTRIBUTES);
  APPEND(builder->module->arena, cond->operands, condition);
  add_body(builder->module, cond);
  add_body(builder->module, cond);
  return cond;
}

static Node *add_cond_result(Module *module, Node *cond, Node *const pair[2]) {
  for (int branch = 0; branch < 2; branch++)
    APPEND(module->arena, cond->bodies[branch]->yields, pair[branch]);
  return add_result(module, cond, pair[0]->type);
}

static bool axes_agree(const Node *cond, const Axis axes[2]) {
  for (int branch = 0; branch < 2; branch++)
    if (axes[branch].lengths != NULL && is_inside(axes[branch].lengths, cond->bodies[branch])) return false;
  return axes[0].size == axes[1].size && same_lengths(axes[0].lengths, axes[1].lengths);
}

// The size that both axes fit in, if they are bounded lengths and not simply different shapes.
static bool common_bound(const Axis axes[2], Size *bound) {
  *bound = axes[0].size == 0 ? axes[1].size : axes[0].size;
  if (axes[0].size == axes[1].size || axes[0].size == 0 || axes[1].size == 0) return true;
  *bound = larger(axes[0].size, axes[1].size);
  return !is_symbolic(axes[0].size) && !is_symbolic(axes[1].size) &&
         (axes[0].lengths != NULL || axes[1].lengths != NULL);
}

// Pads both values to one type, yields them, and yields the lengths that differ. Returns the padded type.
static Type reconcile(Builder *builder, Node *cond, int index, Node *const given[2], Node **result) {
  Module *module = builder->module;
  Builder branches[2] = {builder_in_body(builder, cond, 0), builder_in_body(builder, cond, 1)};
  Node *pair[2] = {given[0], given[1]};
  Type type = given[0]->type;
  bool can_agree = type.rank == given[1]->type.rank && type.element == given[1]->type.element;
  for (int axis = 0; can_agree && axis < type.rank; axis++) {
    Axis axes[2] = {given[0]->type.axes[axis], given[1]->type.axes[axis]};
    if (axes_agree(cond, axes)) continue;
    can_agree = common_bound(axes, &type.axes[axis].size);
    if (!can_agree) break;
    Node *lengths[2];
    for (int branch = 0; branch < 2; branch++) {
      Builder *inside = &branches[branch];
      pair[branch] = op_pad(inside, op_zero_padding(inside, pair[branch]), axis, 0, type.axes[axis].size);
      lengths[branch] = op_lengths(inside, axes[branch]);
      if (!is_padded_by_row(axes[0]) && !is_padded_by_row(axes[1])) continue;
      if (lengths[branch]->type.rank == 0)
        lengths[branch] = op_broadcast_rows(inside, lengths[branch], TENSOR(I32, size_of(given[branch], 0)));
      lengths[branch] = op_pad(inside, lengths[branch], 0, 0, type.axes[0].size);
    }
    type.axes[axis].lengths = add_cond_result(module, cond, lengths);
  }
  if (!can_agree) branches_disagree(module, cond, index, given[0], given[1]);
  *result = add_cond_result(module, cond, pair);
  return type;
}

void finish_cond(Builder *builder, Node *cond, int count, Node *const *if_true, Node *const *if_false,
                 Node **results) {
  Type *types = NEW_ARRAY(builder->module->arena, Type, count);
  for (int index = 0; index < count; index++)
    types[index] =
        reconcile(builder, cond, index, (Node *[]){if_true[index], if_false[index]}, &results[index]);
  finish_node(builder, cond);
  for (int index = 0; index < count; index++)
    results[index] = op_mark_padding(builder, results[index], types[index]);
}

bool infer_gradient(Module *module, Node *node) {
  if (!expect_operand(module, node, 0, F32, 0)) return false;
  if (node->results.count != node->operands.count - 1)
    return node_error(module, node, "gradient has a result for each value");
  for (int index = 0; index < node->results.count; index++)
    if (!expect_operand(module, node, 1 + index, F32, -1) ||
        !expect_same_type(module, node, "result", index, node->results.items[index],
                          operand(node, 1 + index)->type))
      return false;
  return true;
}

void op_gradient(Builder *builder, Node *loss, int count, Node *const *values, Node **gradients) {
  Node *node = begin_node(builder, OP_GRADIENT, INFERRED, NO_ATTRIBUTES);
  APPEND(builder->module->arena, node->operands, loss);
  for (int index = 0; index < count; index++) {
    APPEND(builder->module->arena, node->operands, values[index]);
    gradients[index] = add_result(builder->module, node, values[index]->type);
  }
  finish_node(builder, node);
}
