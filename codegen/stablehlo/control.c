// Loops and conditions. As ours do, StableHLO's bodies use the values around them.
#include "codegen/stablehlo/writer.h"

static void write_return(Writer *writer, HloValues values) {
  write_line(writer, "stablehlo.return %s%s%s", list_names(writer, values), values.count > 0 ? " : " : "",
             list_types(writer, values));
}

// Where the part of a sequence or stack begins that belongs to a round.
static void append_start(Writer *writer, HloValues *operands, HloValue round) {
  int rank = operands->items[0].type.rank;
  APPEND(writer->arena, *operands, round);
  HloValue zero = rank > 1 ? write_splat(writer, SCALAR(I32), 0) : round;
  for (int axis = 1; axis < rank; axis++) APPEND(writer->arena, *operands, zero);
}

static Type one_round_of(Type whole) {
  whole.axes[0].size = 1;
  return whole;
}

static HloValue read_slice(Writer *writer, HloValue sequence, HloValue round) {
  Type part = one_round_of(sequence.type);
  HloValues operands = {0};
  APPEND(writer->arena, operands, sequence);
  append_start(writer, &operands, round);
  const char *sizes = format_string(writer->arena, ", sizes = %s", integer_list(writer, sizes_of(&part)));
  return write_reshape(writer, write_op(writer, part, "dynamic_slice", operands, sizes),
                       remove_axis(part, 0));
}

static HloValue store_item(Writer *writer, HloValue stack, HloValue item, HloValue round) {
  HloValues operands = {0};
  APPEND(writer->arena, operands, stack);
  APPEND(writer->arena, operands, write_reshape(writer, item, one_round_of(stack.type)));
  append_start(writer, &operands, round);
  return write_op(writer, stack.type, "dynamic_update_slice", operands, "");
}

// `state` is the rounds done, the carries and the stacks.
static void write_round(Writer *writer, const Node *loop, HloValues state, HloValue rounds) {
  const Region *body = loop->bodies[0];
  int carry_count = (int)loop->attributes.count;
  HloValues next = {0};
  APPEND(writer->arena, next, write_with_number(writer, "add", state.items[0], 1));
  HloValue round =
      loop->attributes.reverse ? write_binary(writer, "subtract", rounds, next.items[0]) : state.items[0];
  bind_node(writer, body->arguments.items[0], round);
  for (int index = 1; index < body->arguments.count; index++)
    bind_node(writer, body->arguments.items[index],
              index <= carry_count ? state.items[index]
                                   : read_slice(writer, hlo_operand(writer, loop, index), round));
  write_nodes(writer, body);
  for (int index = 0; index < body->yields.count; index++) {
    HloValue item = hlo_value(writer, body->yields.items[index]);
    APPEND(writer->arena, next,
           index < carry_count ? item : store_item(writer, state.items[1 + index], item, round));
  }
  write_return(writer, next);
}

static HloValues new_values_like(Writer *writer, HloValues models) {
  HloValues values = {0};
  for (int index = 0; index < models.count; index++)
    APPEND(writer->arena, values, new_value(writer, models.items[index].type));
  return values;
}

static HloValues write_while(Writer *writer, const Node *loop, HloValues first) {
  HloValue rounds =
      write_with_number(writer, "minimum", hlo_operand(writer, loop, 0), (double)loop->attributes.size);
  HloValues state = new_values_like(writer, first), last = new_values_like(writer, first);
  Text pairs = text_create(writer->arena);
  for (int index = 0; index < first.count; index++)
    text_print(&pairs, "%s%s = %s", index > 0 ? ", " : "", state.items[index].name, first.items[index].name);
  write_line(writer, "%s = stablehlo.while(%s) : %s", list_names(writer, last), pairs.bytes,
             list_types(writer, first));
  write_line(writer, "cond {");
  writer->depth++;
  HloValue goes_on = write_compare(writer, "LT", state.items[0], rounds);
  if (loop->op == OP_WHILE) goes_on = write_binary(writer, "and", goes_on, state.items[1]);
  write_return(writer, VALUES(goes_on));
  writer->depth--;
  write_line(writer, "} do {");
  writer->depth++;
  write_round(writer, loop, state, rounds);
  writer->depth--;
  write_line(writer, "}%s", writer->location);
  return last;
}

void write_loop(Writer *writer, const Node *loop) {
  HloValues state = {0};
  APPEND(writer->arena, state, write_splat(writer, SCALAR(I32), 0));
  for (int index = 0; index < loop->results.count; index++)
    APPEND(writer->arena, state,
           index < loop->attributes.count ? hlo_operand(writer, loop, 1 + index)
                                          : write_splat(writer, loop->results.items[index]->type, 0));
  // Without rounds, there would be no slice to take.
  if (loop->attributes.size > 0) state = write_while(writer, loop, state);
  for (int index = 0; index < loop->results.count; index++)
    bind_node(writer, loop->results.items[index], state.items[1 + index]);
}

void write_cond(Writer *writer, const Node *cond) {
  HloValues results = new_values_like(writer, hlo_values(writer, cond->results.items, cond->results.count));
  write_line(writer, "%s%s\"stablehlo.if\"(%s) ({", list_names(writer, results),
             results.count > 0 ? " = " : "", hlo_operand(writer, cond, 0).name);
  for (int branch = 0; branch < 2; branch++) {
    const Region *body = cond->bodies[branch];
    if (branch > 0) write_line(writer, "}, {");
    writer->depth++;
    write_nodes(writer, body);
    write_return(writer, hlo_values(writer, body->yields.items, body->yields.count));
    writer->depth--;
  }
  write_line(writer, "}) : (tensor<i1>) -> (%s)%s", list_types(writer, results), writer->location);
  for (int index = 0; index < results.count; index++)
    bind_node(writer, cond->results.items[index], results.items[index]);
}
