// Gives a run the positions that it reads of a value: from the chunk in hand and the tail that earlier runs
// left, or, if the value does not follow from the audio, by computing them.
#include "ir/rewrite.h"
#include "passes/streaming/run.h"

Node *position_in_utterance(Run *run, const Flow *flow, int64_t position) {
  int64_t per_run = run->chunk / flow->step;
  return op_offset(&run->builder, op_scale(&run->builder, run->origin, (double)per_run), (double)position);
}

Node *length_of(Run *run, Size time) {
  SizeFormula formula = *formula_of(&run->trace->module->sizes, time);
  if (formula.name != NULL) return run->length;
  Axis base = {0, length_of(run, formula.base)};
  return derive_axis(&run->builder, base, formula.factor, formula.offset, formula.divisor).lengths;
}

// Time axes get `count` positions or, if that is 0, as many as `samples` give.
typedef struct {
  const StreamTrace *trace;
  int64_t count, samples;
} Resizing;

static Size resize(const Resizing *resizing, Size size) {
  const StreamTrace *trace = resizing->trace;
  const SizeTable *sizes = &trace->module->sizes;
  if (!is_symbolic(size)) return size;
  if (resizing->count > 0 && is_time(trace, size)) return resizing->count;
  SizeBinding bindings[] = {{formula_of(sizes, trace->audio->time)->name, resizing->samples},
                            {formula_of(sizes, size_of(trace->audio->node, 0))->name, 1}};
  return evaluate_size(sizes, size, bindings, COUNT_OF(bindings));
}

static void resize_values(const Resizing *resizing, Node *const *values, int count) {
  for (int index = 0; index < count; index++) {
    Type *type = &values[index]->type;
    for (int axis = 0; axis < type->rank; axis++)
      type->axes[axis] = (Axis){resize(resizing, type->axes[axis].size), NULL};
  }
}

static void resize_node(const Resizing *resizing, Node *node) {
  node->attributes.size = resize(resizing, node->attributes.size);
  resize_values(resizing, &node, 1);
  resize_values(resizing, node->results.items, node->results.count);
  for (int body = 0; body < node->body_count; body++) {
    resize_values(resizing, node->bodies[body]->arguments.items, node->bodies[body]->arguments.count);
    FOR_EACH_NODE (inner, node->bodies[body]) resize_node(resizing, inner);
  }
}

Node *copy_for_span(Run *run, const Flow *flow, Node *const *operands, int64_t count) {
  const Node *node = flow->node;
  if (run->builder.module->failed) return placeholder(&run->builder);
  if (node->op == OP_MARK_PADDING || node->op == OP_FILL_PADDING) return operands[0];
  if (node->op == OP_RESULT) return operands[0]->results.items[position_in_list(&node->owner->results, node)];
  for (int index = 0; index < flow->inputs.count; index++)
    map_node(&run->operands, flow->inputs.items[index]->node, operands[index]);
  Node *copy = copy_node(&run->builder, node, &run->operands);
  if (copy->op == OP_GATHER) copy->operands.count = 2;
  resize_node(&(Resizing){run->trace, .count = count}, copy);
  return copy;
}

static Node *copy_resized(Builder *builder, const Resizing *resizing, Node *node, NodeMap *copies) {
  if (lookup_node(copies, node) != NULL) return lookup_node(copies, node);
  if (node->op == OP_PARAMETER || node->op == OP_RESULT)
    return builder_error(builder,
                         "a stream needs attention's positions to follow from weights and distances");
  for (int index = 0; index < node->operands.count; index++)
    copy_resized(builder, resizing, operand(node, index), copies);
  Node *copy = copy_node(builder, node, copies);
  resize_node(resizing, copy);
  return copy;
}

Node *copy_for_length(Run *run, Node *node, int64_t samples) {
  NodeMap copies = {.arena = arena_create()};
  Node *copy = copy_resized(&run->builder, &(Resizing){run->trace, .samples = samples}, node, &copies);
  arena_destroy(copies.arena);
  return copy;
}

static Node *compute_window(Run *run, const Flow *flow, Span span) {
  Builder *builder = &run->builder;
  const Node *node = flow->node;
  if (flow->rates != NULL) return stream_wave(run, flow, span);
  if (node->op == OP_PARAMETER)
    return node->type.rank == 0 ? op_integer(builder, 1)
                                : op_broadcast_rows(builder, run->length, TENSOR(I32, 1));
  if (node->op == OP_EXTENT && is_time(run->trace, node->attributes.size))
    return length_of(run, node->attributes.size);
  Node **operands = NEW_ARRAY(builder->module->arena, Node *, flow->inputs.count);
  for (int index = 0; index < flow->inputs.count; index++)
    operands[index] = window_of(run, flow->inputs.items[index], span);
  Node *copy = copy_for_span(run, flow, operands, span.count);
  if (node->op != OP_IOTA || node->attributes.axis != time_axis(run->trace, node)) return copy;
  return op_add(builder, copy, position_in_utterance(run, flow, span.first));
}

static Node *zeros(Builder *builder, Node *key, Type type, const void *context) {
  (void)key, (void)context;
  return op_constant(builder, type, 0);
}

Node *carried_state(Run *run, Type type) {
  Builder *builder = &run->builder;
  const char *name =
      format_string(builder->module->arena, "stream/%d/%s", run->state_count++, builder->scope);
  return op_variable(builder, name, type, ROLE_SLOT, zeros, NULL);
}

static Node *with_tail(Run *run, const Flow *flow, int axis) {
  if (lookup_node(&run->with_tail, flow->node) != NULL) return lookup_node(&run->with_tail, flow->node);
  Builder *builder = &run->builder;
  Node *current = lookup_node(&run->current, flow->node);
  Type type = current->type;
  type.axes[axis].size = flow->span.first - flow->earliest;
  Node *tail = carried_state(run, type);
  Node *joined = op_concatenate(builder, (Node *[]){tail, current}, 2, axis);
  op_assign(builder, tail->attributes.name,
            op_slice(builder, joined, axis, flow->span.count, type.axes[axis].size));
  map_node(&run->with_tail, flow->node, joined);
  return joined;
}

Node *window_of(Run *run, const Flow *flow, Span span) {
  if (!flow->is_streamed) {
    if (flow->time == 0) span = (Span){0};
    int64_t key[] = {flow->node->id, span.first, span.count};
    Node *copy = map_find(&run->copies, key, sizeof key);
    if (copy == NULL) copy = compute_window(run, flow, span);
    *map_slot(&run->copies, key, sizeof key) = copy;
    return copy;
  }
  int axis = time_axis(run->trace, flow->node);
  bool needs_tail = span.first < flow->span.first;
  Node *held = needs_tail ? with_tail(run, flow, axis) : lookup_node(&run->current, flow->node);
  return op_slice(&run->builder, held, axis, span.first - (needs_tail ? flow->earliest : flow->span.first),
                  span.count);
}

Node *window_mask(Run *run, const Flow *flow, Span span, Type type, int axis) {
  Builder *builder = &run->builder;
  Node *positions = op_iota(builder, type, axis);
  positions = op_add(builder, positions, position_in_utterance(run, flow, span.first));
  Node *has_started = op_binary(builder, OP_LESS_EQUAL, op_integer(builder, 0), positions);
  return op_binary(builder, OP_AND, has_started,
                   op_binary(builder, OP_LESS, positions, length_of(run, flow->time)));
}

Node *masked_operand(Run *run, const Flow *reader, int index) {
  const Flow *source = reader->inputs.items[index];
  Span span = span_read(run->trace, reader, index);
  Node *window = window_of(run, source, span);
  Node *is_real = window_mask(run, source, span, window->type, time_axis(run->trace, source->node));
  return op_select_or(&run->builder, is_real, window, 0);
}
