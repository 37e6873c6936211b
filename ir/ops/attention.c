// Self-attention, with relative positions (Dai et al. 2019), causal and chunked windows, and dropout.
#include <math.h>

#include "ir/ops/rules.h"

enum { QUERY, KEY, VALUE, POSITION_QUERY, POSITIONS };
enum { QUERY_AXIS = 2, KEY_AXIS = 3 };  // Of the scores, [batch, heads, queries, keys].

static bool has_positions(const Node *node) { return node->operands.count >= 5; }
static bool has_dropout(const Node *node) { return node->operands.count % 2 == 0; }

static bool check_positions(Module *module, const Node *node) {
  const Node *positions = operand(node, POSITIONS);
  Type wanted = TENSOR(F32, size_formula(&module->sizes, size_of(node, 1), 2, -1, 1), size_of(node, 2),
                       size_of(node, 3));
  if (same_type(&positions->type, &wanted)) return true;
  return node_error(module, node, "attention needs the positions %s, not %s",
                    describe_type(&module->sizes, &wanted), type_of(module, positions));
}

bool infer_attention(Module *module, Node *node) {
  node->type = operand(node, QUERY)->type;
  for (int index = QUERY; index <= (has_positions(node) ? POSITION_QUERY : VALUE); index++) {
    if (!expect_operand(module, node, index, F32, 4)) return false;
    for (int axis = 0; axis < 4; axis++)
      if (!merge_axis(module, node, &node->type.axes[axis], operand(node, index)->type.axes[axis]))
        return false;
  }
  if (is_symbolic(size_of(node, 3)) || node->type.axes[2].lengths != NULL ||
      node->type.axes[3].lengths != NULL)
    return node_error(module, node, "attention needs dense heads of a constant size, not %s",
                      type_of(module, node));
  if (has_dropout(node) && !expect_operand(module, node, node->operands.count - 1, I32, 0)) return false;
  return !has_positions(node) || check_positions(module, node);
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

// Scores each query against every offset, then shears the rows so that columns are keys.
static Node *position_scores(Builder *builder, Node *position_query, Node *positions) {
  Node *by_offset = op_dot(builder, "bihs,rhs->bhir", position_query, positions);
  Size frames = size_of(position_query, 1);
  Node *last = op_offset(builder, op_extent(builder, frames), -1);
  Type types[2] = {without_padding(by_offset->type), without_padding(by_offset->type)};
  types[0].axes[KEY_AXIS].size = frames;
  Node *maps[2];
  for (int way = 0; way < 2; way++) {
    Node *start = op_subtract(builder, last, op_iota(builder, types[way], QUERY_AXIS));
    maps[way] =
        op_binary(builder, way == 0 ? OP_ADD : OP_SUBTRACT, op_iota(builder, types[way], KEY_AXIS), start);
  }
  return op_permute(builder, by_offset, KEY_AXIS, maps[0], maps[1]);
}

static Node *hide_outside_window(Builder *builder, const Attributes *window, Node *scores) {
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

Node *decompose_attention(Builder *builder, Node *node) {
  Node *inputs[POSITION_QUERY + 1] = {0};
  for (int index = QUERY; index <= (has_positions(node) ? POSITION_QUERY : VALUE); index++)
    inputs[index] = op_mark_padding(builder, operand(node, index), node->type);
  // The position term comes first, so that adding it can ride in the second product.
  Node *by_position =
      has_positions(node) ? position_scores(builder, inputs[POSITION_QUERY], operand(node, POSITIONS)) : NULL;
  Node *scores = op_dot(builder, "bihs,bjhs->bhij", inputs[QUERY], inputs[KEY]);
  if (by_position != NULL) scores = op_add(builder, scores, by_position);
  scores = op_scale(builder, scores, 1 / sqrt((double)size_of(node, 3)));
  Node *weights = op_softmax(builder, hide_outside_window(builder, &node->attributes, scores), KEY_AXIS);
  if (has_dropout(node)) {
    // The mask comes from the op's own stream, wherever and however often the op is decomposed.
    int64_t streams = builder->module->stream_count;
    builder->module->stream_count = node->attributes.stream - 1;
    weights = op_dropout(builder, operand(node, node->operands.count - 1), weights, node->attributes.value);
    builder->module->stream_count = streams;
  }
  return op_dot(builder, "bhij,bjhs->bihs", weights, inputs[VALUE]);
}
