// The rules of ir/tiled_attention.h. The gradient is that of Dao et al. 2022: the weights are computed again
// from the log-sum-exp, and the softmax's sum over the keys is the cotangent's product with the result.
#include "ir/tiled_attention.h"

#include <math.h>

#include "ir/ops/attention.h"
#include "ir/schedule.h"

// The smallest tiles of a gradient have this many lines of a head, each with a spare chunk.
enum { FEWEST_LINES = 4 * 16, FEWEST_LINES_WITH_POSITIONS = 8 * 16, MOST_HEAD_SIZE = 2 * MOST_WARP_WIDTH };
enum { FEWEST_OPERANDS = 4, GRADIENT_OPERANDS = 3 };

static bool has_role(const Node *node, TiledRole role) {
  bool is_gradient = node->op == OP_ATTENTION_GRADIENT;
  int optional = node->operands.count - FEWEST_OPERANDS - (is_gradient ? GRADIENT_OPERANDS : 0);
  if (role == TILED_POSITION_QUERY || role == TILED_POSITIONS) return optional >= 2;
  if (role == TILED_DROPOUT_BITS) return optional % 2 == 1;
  return is_gradient || role < TILED_COTANGENT || role > TILED_EXPECTATIONS;
}

int tiled_position(const Node *node, TiledRole role) {
  int position = 0;
  for (TiledRole earlier = 0; earlier < role; earlier++) position += has_role(node, earlier);
  return has_role(node, role) ? position : -1;
}

Node *tiled_operand(const Node *node, TiledRole role) {
  return has_role(node, role) ? operand(node, tiled_position(node, role)) : NULL;
}

AttentionIndex index_of_factor(TiledRole role) {
  if (role == TILED_POSITIONS) return BY_OFFSET;
  return role == TILED_KEY || role == TILED_VALUE ? BY_KEY : BY_QUERY;
}

static Size head_size(const Node *node) { return size_of(tiled_operand(node, TILED_QUERY), 3); }

// How many operands before `end` have their gradients in the result for `index`.
static int count_gradients(const Node *node, AttentionIndex index, TiledRole end) {
  int count = 0;
  for (TiledRole role = 0; role < end; role++)
    count += has_role(node, role) && (index == BY_ALL || index_of_factor(role) == index);
  return count;
}

int64_t tiled_attention_flops(const Node *node) {
  const Node *query = tiled_operand(node, TILED_QUERY);
  // The scores' terms, a product with the values, and one for each gradient.
  int64_t products = 2 + has_role(node, TILED_POSITIONS);
  if (node->op == OP_ATTENTION_GRADIENT)
    products += count_gradients(node, (AttentionIndex)node->attributes.axis, TILED_COTANGENT);
  return 2 * products * element_count(&query->type) * size_of(query, 1);
}

static Type type_by_query(Element element, const Type *heads) {
  return TENSOR(element, heads->axes[0].size, heads->axes[2].size, heads->axes[1].size);
}

static bool check_operands(Module *module, Node *node) {
  node->type = without_padding(operand(node, 0)->type);
  if (!expect_operand(module, node, 0, F32, 4) || !check_heads(module, node)) return false;
  for (TiledRole role = 0; role < TILED_ROLES; role++) {
    const Node *value = tiled_operand(node, role);
    if (value == NULL) continue;
    Type wanted = role <= TILED_COTANGENT ? node->type
                  : role == TILED_LENGTHS
                      ? TENSOR(I32, size_of(node, 0))
                      : type_by_query(role == TILED_DROPOUT_BITS ? I32 : F32, &node->type);
    if (role == TILED_POSITIONS) {
      if (!check_positions(module, node, value)) return false;
    } else if (!same_type(&value->type, &wanted)) {
      return node_error(module, node, "operand %d of %s must be %s, not %s", tiled_position(node, role),
                        op_name(node->op), describe_type(&module->sizes, &wanted), type_of(module, value));
    }
  }
  return true;
}

bool infer_tiled_attention(Module *module, Node *node) {
  if (!check_operands(module, node)) return false;
  // As many extra columns as keep the rows aligned for the vectors that a head allows.
  Size size = head_size(node);
  node->type.axes[3].size += size % 4 == 0 ? 4 : 2 - size % 2;
  return true;
}

bool infer_attention_gradient(Module *module, Node *node) {
  if (!check_operands(module, node)) return false;
  int64_t index = node->attributes.axis;
  bool has_positions = has_role(node, TILED_POSITIONS);
  if (index < BY_QUERY || index > BY_ALL || (index == BY_OFFSET && !has_positions))
    return node_error(module, node, "attention_gradient has no operand along that axis");
  if (index == BY_OFFSET) node->type.axes[1].size = size_of(tiled_operand(node, TILED_POSITIONS), 0);
  node->type.axes[3].size *=
      count_gradients(node, (AttentionIndex)index, TILED_COTANGENT) + (index == BY_ALL && has_positions);
  return true;
}

static Node *build_tiled(Builder *builder, Opcode op, Attributes attributes, Node *const *by_role) {
  Node *operands[TILED_ROLES];
  int count = 0;
  for (TiledRole role = 0; role < TILED_ROLES; role++)
    if (by_role[role] != NULL) operands[count++] = by_role[role];
  return build_node(builder, op, INFERRED, attributes, count, operands);
}

int64_t tiled_width(Size head_size, Precision precision) {
  return round_up(head_size, (head_size > MOST_WARP_WIDTH ? 4L : 2L) * chunk_elements(precision));
}

bool fits_a_block(const Node *attention, Precision precision, int64_t block_bytes) {
  int64_t width = tiled_width(size_of(attention, 3), precision);
  int64_t lines = attention_of(attention).positions != NULL ? FEWEST_LINES_WITH_POSITIONS : FEWEST_LINES;
  return width <= MOST_HEAD_SIZE && lines * 16 * (width / chunk_elements(precision) + 1) <= block_bytes;
}

Node *tile_attention(Builder *builder, Node *attention, Precision precision) {
  Type type = attention->type;
  Attention parts = attention_of(attention);
  Node *by_role[TILED_ROLES] = {parts.query, parts.key, parts.value, parts.position_query, parts.positions};
  for (TiledRole role = 0; role < TILED_POSITIONS; role++)
    if (by_role[role] != NULL) by_role[role] = op_mark_padding(builder, by_role[role], without_padding(type));
  if (parts.dropout_key != NULL)
    by_role[TILED_DROPOUT_BITS] =
        random_bits(builder, parts.dropout_key, attention->attributes.stream, type_by_query(I32, &type));
  Node *lengths = op_lengths(builder, type.axes[1]);
  if (lengths->type.rank == 0) lengths = op_broadcast_rows(builder, lengths, TENSOR(I32, type.axes[0].size));
  by_role[TILED_LENGTHS] = op_zero_padding(builder, op_mark_axis(builder, lengths, 0, type.axes[0].lengths));

  Attributes attributes = attention->attributes;
  attributes.stream = 0;
  attributes.mantissa = precision;
  Node *tiled = build_tiled(builder, OP_TILED_ATTENTION, attributes, by_role);
  return op_mark_padding(builder, op_slice(builder, tiled, 3, 0, size_of(attention, 3)), type);
}

static Node *swap_frames_and_heads(Builder *builder, Node *value) {
  return op_transpose(builder, value, value->type.rank == 3 ? INTEGERS(0, 2, 1) : INTEGERS(0, 2, 1, 3));
}

// The operands along one index each build the same node, which simplify then shares.
Node *gradient_of_tiled_attention(Builder *builder, Node *node, Node *cotangent, int index) {
  Size size = head_size(node);
  Node *by_role[TILED_ROLES];
  for (TiledRole role = 0; role < TILED_ROLES; role++) by_role[role] = tiled_operand(node, role);
  by_role[TILED_COTANGENT] = op_slice(builder, cotangent, 3, 0, size);
  Node *log_sums = op_reshape(builder, op_slice(builder, node, 3, size, 1), 3, 1, NO_INTEGERS);
  by_role[TILED_LOG_SUMS] = swap_frames_and_heads(builder, log_sums);
  Node *terms = op_multiply(builder, by_role[TILED_COTANGENT], op_slice(builder, node, 3, 0, size));
  by_role[TILED_EXPECTATIONS] = op_reduce_sum(builder, swap_frames_and_heads(builder, terms), INTEGERS(3));

  TiledRole role = (TiledRole)index;
  Attributes attributes = node->attributes;
  attributes.axis = index_of_factor(role);
  Node *gradients = build_tiled(builder, OP_ATTENTION_GRADIENT, attributes, by_role);
  if (role == TILED_POSITIONS) return op_reduce_sum(builder, gradients, INTEGERS(0));
  return op_slice(builder, gradients, 3, size * count_gradients(node, index_of_factor(role), role), size);
}

static Node *zero_past_lengths(Builder *builder, const Node *node, TiledRole role, int axis) {
  Node *value = tiled_operand(node, role);
  if (value == NULL) return NULL;
  return op_zero_padding(builder, op_mark_axis(builder, value, axis, tiled_operand(node, TILED_LENGTHS)));
}

static Attention plain_attention(Builder *builder, const Node *node) {
  const Attributes *window = &node->attributes;
  Attention attention = {.causal = window->causal, .chunk = window->chunk, .history = window->history};
  attention.query = zero_past_lengths(builder, node, TILED_QUERY, 1);
  attention.key = zero_past_lengths(builder, node, TILED_KEY, 1);
  attention.value = zero_past_lengths(builder, node, TILED_VALUE, 1);
  attention.position_query = zero_past_lengths(builder, node, TILED_POSITION_QUERY, 1);
  attention.positions = tiled_operand(node, TILED_POSITIONS);
  return attention;
}

static Node *ragged_scores(Builder *builder, const Node *node, const Attention *attention) {
  Node *lengths = tiled_operand(node, TILED_LENGTHS);
  Node *scores =
      op_mark_axis(builder, attention_scores(builder, attention, (Precision)node->attributes.mantissa),
                   QUERY_AXIS, lengths);
  return op_mark_axis(builder, scores, KEY_AXIS, lengths);
}

static Node *subtract_by_query(Builder *builder, Node *value, Node *by_query) {
  return op_subtract(builder, value, op_broadcast_along(builder, by_query, value->type, INTEGERS(KEY_AXIS)));
}

static Node *weights_of(Builder *builder, Node *scores, Node *offsets) {
  return op_zero_padding(builder, op_unary(builder, OP_EXP, subtract_by_query(builder, scores, offsets)));
}

// Without the gain, which the kernels apply to sums.
static Node *drop_out(Builder *builder, const Node *node, Node *value) {
  Node *bits = tiled_operand(node, TILED_DROPOUT_BITS);
  if (bits == NULL) return value;
  Node *numbers = random_from_bits(builder, bits, value->type);
  return op_select_or(builder, survives_dropout(builder, numbers, node->attributes.value), value, 0);
}

double tiled_dropout_gain(const Node *node) {
  return has_role(node, TILED_DROPOUT_BITS) ? dropout_gain(node->attributes.value) : 1;
}

// The factor comes after the sum, so that what is rounded is what the kernels round.
static Node *scaled_dot(Builder *builder, const Node *node, const char *equation, Node *left, Node *right,
                        double factor) {
  return op_scale(builder, rounding_dot(builder, (Precision)node->attributes.mantissa, equation, left, right),
                  factor);
}

Node *decompose_tiled_attention(Builder *builder, Node *node) {
  Attention attention = plain_attention(builder, node);
  Node *scores = ragged_scores(builder, node, &attention);
  Node *peaks = op_reduce_max(builder, scores, INTEGERS(KEY_AXIS));
  Node *weights = weights_of(builder, scores, peaks);
  Node *totals = op_mark_padding(builder, op_reduce_sum(builder, weights, INTEGERS(KEY_AXIS)), peaks->type);
  Node *sums = scaled_dot(builder, node, "bhij,bjhs->bhis", drop_out(builder, node, weights), attention.value,
                          tiled_dropout_gain(node));
  Type type = sums->type;
  type.axes[QUERY_AXIS] = peaks->type.axes[QUERY_AXIS];
  Node *pieces[2] = {op_divide(builder, sums, op_broadcast_along(builder, totals, type, INTEGERS(3)))};
  type.axes[3].size = size_of(node, 3) - head_size(node);
  pieces[1] = op_broadcast_along(builder, op_add(builder, peaks, op_unary(builder, OP_LOG, totals)), type,
                                 INTEGERS(3));
  return swap_frames_and_heads(builder, op_zero_padding(builder, op_concatenate(builder, pieces, 2, 3)));
}

int part_of_all_gradients(const Node *node, TiledRole factor) {
  int part = count_gradients(node, index_of_factor(factor), factor);
  for (AttentionIndex index = 0; index < index_of_factor(factor); index++)
    part += count_gradients(node, index, TILED_COTANGENT);
  return part;
}

static Node *gradient_by(Builder *builder, const Node *node, AttentionIndex index) {
  Attributes attributes = node->attributes;
  attributes.axis = index;
  return build_node(builder, node->op, INFERRED, attributes, node->operands.count, node->operands.items);
}

Node *take_from_all_gradients(Builder *builder, Node *gradient) {
  static const TiledRole first_factors[] = {TILED_QUERY, TILED_KEY, TILED_POSITIONS};
  Size size = head_size(gradient);
  int64_t start = size * part_of_all_gradients(gradient, first_factors[gradient->attributes.axis]);
  Node *all = gradient_by(builder, gradient, BY_ALL);
  Node *first = op_slice(builder, all, 3, start, size_of(gradient, 3));
  if (gradient->attributes.axis != BY_OFFSET) return first;
  Size frames = size_of(all, 1), offsets = size_of(gradient, 1);
  Node *rest = op_slice(builder, op_slice(builder, all, 3, start + size, size), 1, 0, frames - 1);
  rest = op_pad(builder, rest, 1, frames, offsets);
  return op_add(builder, op_pad(builder, first, 1, 0, offsets), rest);
}

static Node *gather_all_gradients(Builder *builder, const Node *node) {
  Node *pieces[4] = {gradient_by(builder, node, BY_QUERY)};
  pieces[1] = gradient_by(builder, node, BY_KEY);
  if (!has_role(node, TILED_POSITIONS)) return op_concatenate(builder, pieces, 2, 3);
  Size frames = size_of(node, 1);
  Node *by_offset = op_pad(builder, gradient_by(builder, node, BY_OFFSET), 1, 0, 2 * frames);
  for (int half = 0; half < 2; half++)
    pieces[2 + half] = op_slice(builder, by_offset, 1, half * frames, frames);
  return op_concatenate(builder, pieces, 4, 3);
}

Node *decompose_attention_gradient(Builder *builder, Node *node) {
  if (node->attributes.axis == BY_ALL) return gather_all_gradients(builder, node);
  double gain = tiled_dropout_gain(node), scale = 1 / sqrt((double)head_size(node));
  Attention attention = plain_attention(builder, node);
  Node *cotangent = zero_past_lengths(builder, node, TILED_COTANGENT, 1);
  Node *weights =
      weights_of(builder, ragged_scores(builder, node, &attention), tiled_operand(node, TILED_LOG_SUMS));
  Node *slopes =
      drop_out(builder, node, scaled_dot(builder, node, "bihs,bjhs->bhij", cotangent, attention.value, gain));
  slopes = subtract_by_query(builder, slopes, zero_past_lengths(builder, node, TILED_EXPECTATIONS, 2));
  slopes = op_multiply(builder, weights, slopes);
  if (node->attributes.axis == BY_OFFSET)
    return scaled_dot(builder, node, "bhir,bihs->brhs", shear_scores(builder, slopes, false),
                      attention.position_query, scale);
  Node *pieces[2];
  if (node->attributes.axis == BY_KEY) {
    pieces[0] = scaled_dot(builder, node, "bhij,bihs->bjhs", slopes, attention.query, scale);
    pieces[1] =
        scaled_dot(builder, node, "bhij,bihs->bjhs", drop_out(builder, node, weights), cotangent, gain);
  } else {
    pieces[0] = scaled_dot(builder, node, "bhij,bjhs->bihs", slopes, attention.key, scale);
    if (attention.positions == NULL) return pieces[0];
    pieces[1] = scaled_dot(builder, node, "bhir,rhs->bihs", shear_scores(builder, slopes, false),
                           attention.positions, scale);
  }
  return op_concatenate(builder, pieces, 2, 3);
}
