// Self-attention, with relative positions (Dai et al. 2019), causal and chunked windows, and dropout.
#include "ir/ops/attention.h"

#include <math.h>

enum { QUERY, KEY, VALUE, POSITION_QUERY, POSITIONS };

static bool has_positions(const Node *node) { return node->operands.count >= 5; }
static bool has_dropout(const Node *node) { return node->operands.count % 2 == 0; }

bool check_positions(Module *module, const Node *node, const Node *positions) {
  const Axis *axes = node->type.axes;
  Type wanted = TENSOR(F32, size_formula(&module->sizes, axes[1].size, 2, -1, 1), axes[2].size, axes[3].size);
  if (same_type(&positions->type, &wanted)) return true;
  return node_error(module, node, "attention needs the positions %s, not %s",
                    describe_type(&module->sizes, &wanted), type_of(module, positions));
}

bool check_heads(Module *module, const Node *node) {
  if (!is_symbolic(size_of(node, 3)) && node->type.axes[2].lengths == NULL &&
      node->type.axes[3].lengths == NULL)
    return true;
  return node_error(module, node, "attention needs dense heads of a constant size, not %s",
                    type_of(module, node));
}

bool infer_attention(Module *module, Node *node) {
  node->type = operand(node, QUERY)->type;
  for (int index = QUERY; index <= (has_positions(node) ? POSITION_QUERY : VALUE); index++) {
    if (!expect_operand(module, node, index, F32, 4)) return false;
    for (int axis = 0; axis < 4; axis++)
      if (!merge_axis(module, node, &node->type.axes[axis], operand(node, index)->type.axes[axis]))
        return false;
  }
  if (!check_heads(module, node)) return false;
  if (has_dropout(node) && !expect_key(module, node, node->operands.count - 1)) return false;
  return !has_positions(node) || check_positions(module, node, operand(node, POSITIONS));
}

Node *op_attention(Builder *builder, const Attention *attention) {
  Node *operands[6] = {attention->query, attention->key, attention->value, attention->position_query,
                       attention->positions};
  int count = attention->position_query != NULL ? 5 : 3;
  Attributes attributes = {
      .causal = attention->causal, .chunk = attention->chunk, .history = attention->history};
  if (attention->dropout_key != NULL && attention->dropout_rate > 0) {
    operands[count++] = attention->dropout_key;
    attributes.value = attention->dropout_rate;
    attributes.stream = ++builder->module->stream_count;
  }
  return build_node(builder, OP_ATTENTION, INFERRED, attributes, count, operands);
}

Attention attention_of(const Node *node) {
  const Attributes *attributes = &node->attributes;
  return (Attention){.query = operand(node, QUERY),
                     .key = operand(node, KEY),
                     .value = operand(node, VALUE),
                     .position_query = has_positions(node) ? operand(node, POSITION_QUERY) : NULL,
                     .positions = has_positions(node) ? operand(node, POSITIONS) : NULL,
                     .causal = attributes->causal,
                     .chunk = attributes->chunk,
                     .history = attributes->history,
                     .dropout_key = has_dropout(node) ? operand(node, node->operands.count - 1) : NULL,
                     .dropout_rate = attributes->value};
}

Node *shear_scores(Builder *builder, Node *value, bool to_keys) {
  Size frames = size_of(value, QUERY_AXIS);
  Node *last = op_offset(builder, op_extent(builder, frames), -1);
  Type types[2] = {without_padding(value->type), without_padding(value->type)};
  types[0].axes[KEY_AXIS].size = frames;
  types[1].axes[KEY_AXIS].size = size_formula(&builder->module->sizes, frames, 2, -1, 1);
  Node *maps[2];
  for (int way = 0; way < 2; way++) {
    Node *start = op_subtract(builder, last, op_iota(builder, types[way], QUERY_AXIS));
    maps[way] =
        op_binary(builder, way == 0 ? OP_ADD : OP_SUBTRACT, op_iota(builder, types[way], KEY_AXIS), start);
  }
  return op_permute(builder, value, KEY_AXIS, maps[!to_keys], maps[to_keys]);
}

static Node *hide_outside_window(Builder *builder, const Attention *window, Node *scores) {
  Node *query = op_iota(builder, without_padding(scores->type), QUERY_AXIS);
  Node *key = op_iota(builder, without_padding(scores->type), KEY_AXIS);
  if (window->causal)
    scores = op_select_or(builder, op_binary(builder, OP_LESS_EQUAL, key, query), scores, -INFINITY);
  if (window->chunk <= 0) return scores;
  Node *start =
      op_subtract(builder, query, op_with_number(builder, OP_REMAINDER, query, (double)window->chunk));
  Node *is_seen = op_binary(builder, OP_LESS, key, op_offset(builder, start, (double)window->chunk));
  if (window->history >= 0) {
    Node *is_recent =
        op_binary(builder, OP_LESS_EQUAL, op_offset(builder, start, (double)-window->history), key);
    is_seen = op_binary(builder, OP_AND, is_seen, is_recent);
  }
  return op_select_or(builder, is_seen, scores, -INFINITY);
}

Node *rounding_dot(Builder *builder, Precision precision, const char *equation, Node *left, Node *right) {
  if (precision == PRECISION_BF16) {
    left = op_unary(builder, OP_ROUND, left);
    right = op_unary(builder, OP_ROUND, right);
  }
  return BUILD(builder, OP_DOT, INFERRED, ATTRIBUTES(.equation = equation, .mantissa = precision), left,
               right);
}

Node *attention_scores(Builder *builder, const Attention *attention, Precision precision) {
  // The position term comes first, so that adding it can ride in the second product.
  Node *by_position = NULL;
  if (attention->positions != NULL) {
    Node *by_offset =
        rounding_dot(builder, precision, "bihs,rhs->bhir", attention->position_query, attention->positions);
    by_position = shear_scores(builder, by_offset, true);
  }
  Node *scores = rounding_dot(builder, precision, "bihs,bjhs->bhij", attention->query, attention->key);
  if (by_position != NULL) scores = op_add(builder, scores, by_position);
  scores = op_scale(builder, scores, 1 / sqrt((double)size_of(attention->query, 3)));
  return hide_outside_window(builder, attention, scores);
}

Node *decompose_attention(Builder *builder, Node *node) {
  Attention attention = attention_of(node);
  Node **inputs[] = {&attention.query, &attention.key, &attention.value, &attention.position_query};
  for (int index = 0; index < COUNT_OF(inputs); index++)
    if (*inputs[index] != NULL) *inputs[index] = op_mark_padding(builder, *inputs[index], node->type);
  Node *weights = op_softmax(builder, attention_scores(builder, &attention, PRECISION_F32), KEY_AXIS);
  if (attention.dropout_key != NULL) {
    // The mask comes from the op's own stream, wherever and however often the op is decomposed.
    Node *numbers = BUILD(builder, OP_RANDOM, without_padding(weights->type),
                          ATTRIBUTES(.stream = node->attributes.stream), attention.dropout_key);
    weights = drop_by_numbers(builder, numbers, weights, attention.dropout_rate);
  }
  return op_dot(builder, "bhij,bjhs->bihs", weights, attention.value);
}
