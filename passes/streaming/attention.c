// Attention from a chunk's queries to the keys of their windows, most of which earlier runs projected.
#include <math.h>

#include "passes/streaming/run.h"

// In the scores, [1, heads, queries, keys]. Both are counted from the first key.
typedef struct {
  Node *query, *key;
} Places;

// The position term needs only the distances within one window, which an utterance of that length has.
static Node *position_scores(Run *run, const Flow *flow, Places places) {
  Builder *builder = &run->builder;
  const Attributes *window = &flow->node->attributes;
  int64_t width = window->history + window->chunk;
  int64_t samples = larger(0, samples_for(&builder->module->sizes, flow->time, width));
  Node *positions = copy_for_length(run, operand(flow->node, POSITIONS_OPERAND), samples);
  int64_t row_of_no_distance = size_of(positions, 0) / 2;
  positions = op_slice(builder, positions, 0, row_of_no_distance - (width - 1),
                       width + (window->causal ? 0 : window->chunk - 1));
  Node *queries = window_of(run, flow->inputs.items[POSITION_QUERY_OPERAND], flow->span);
  Node *by_distance = op_dot(builder, "bihs,rhs->bhir", queries, positions);
  Node *rows = op_offset(builder, op_subtract(builder, places.key, places.query), (double)(width - 1));
  return op_gather(builder, by_distance, 3, rows);
}

static Node *is_in_window(Builder *builder, const Attributes *window, Places places) {
  // The first key is the start of the first query's window, and each chunk's window starts a chunk later.
  Node *past_history = op_offset(builder, places.query, (double)-window->history);
  Node *start = op_subtract(builder, past_history,
                            op_with_number(builder, OP_REMAINDER, past_history, (double)window->chunk));
  Node *last = window->causal ? places.query
                              : op_offset(builder, start, (double)(window->history + window->chunk - 1));
  Node *is_recent = op_binary(builder, OP_LESS_EQUAL, start, places.key);
  return op_binary(builder, OP_AND, is_recent, op_binary(builder, OP_LESS_EQUAL, places.key, last));
}

Node *stream_attention(Run *run, const Flow *flow) {
  Builder *builder = &run->builder;
  const Node *node = flow->node;
  Span keys = span_read(run->trace, flow, KEY_OPERAND);
  Type type = TENSOR(I32, 1, size_of(node, 2), flow->span.count, keys.count);
  Places places = {.key = op_iota(builder, type, 3)};
  places.query = op_offset(builder, op_iota(builder, type, 2), (double)(flow->span.first - keys.first));

  Node *by_position = node->operands.count > POSITIONS_OPERAND ? position_scores(run, flow, places) : NULL;
  Node *queries = window_of(run, flow->inputs.items[QUERY_OPERAND], flow->span);
  Node *scores =
      op_dot(builder, "bihs,bjhs->bhij", queries, window_of(run, flow->inputs.items[KEY_OPERAND], keys));
  if (by_position != NULL) scores = op_add(builder, scores, by_position);
  scores = op_scale(builder, scores, 1 / sqrt((double)size_of(node, 3)));
  Node *is_real = window_mask(run, flow, keys, type, 3);
  Node *is_seen = op_binary(builder, OP_AND, is_real, is_in_window(builder, &node->attributes, places));
  Node *weights = op_softmax(builder, op_select_or(builder, is_seen, scores, -INFINITY), 3);
  return op_dot(builder, "bhij,bjhs->bihs", weights, masked_operand(run, flow, VALUE_OPERAND));
}
