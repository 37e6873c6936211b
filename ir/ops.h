// The ops, as functions that build them, with their meaning. Attributes are named in `backquotes`.
//
// Tensors are ragged: no op's real elements depend on padding (ir/type.h). An op that combines elements along
// a padded axis sees the real ones alone. An op that combines along axis 0 thereby ends all padding by row:
// it sees the real elements, and the axes that remain are dense. Functions marked "composed" are not ops.
#pragma once

#include "ir/builder.h"

// Inputs, outputs and variables. All have a `name`.

Node *op_parameter(Builder *builder, const char *name, Type type);  // At the top level of an entry point.
void op_output(Builder *builder, const char *name, Node *value);  // Likewise. Its padding may hold anything.

// Builds a variable's first value from an i32 scalar `key`, and from nothing else outside.
typedef Node *Initializer(Builder *builder, Node *key, Type type, const void *context);
// The variable's current value. It may be asked for anywhere, and often; its body is the initializer, and it
// has a `role`. The lift_variables pass turns variable and assign into state (the value on entry) and
// update_state.
Node *op_variable(Builder *builder, const char *name, Type type, Role role, Initializer *initializer,
                  const void *context);
void op_assign(Builder *builder, const char *name, Node *value);

// Constants.

Node *op_constant(Builder *builder, Type type, double value);  // Every element is `value`.
Node *op_table_of(Builder *builder, Type type,
                  const float *data);                  // A static f32 constant; `data` is copied.
Node *op_real(Builder *builder, double value);         // Composed: an f32 scalar.
Node *op_integer(Builder *builder, int64_t value);     // Composed: an i32 scalar.
Node *op_iota(Builder *builder, Type type, int axis);  // The i32 index along `axis`, in type's shape.
Node *op_extent(Builder *builder, Size size);          // `size` as an i32 scalar.

// Elementwise ops. These functions broadcast an operand of lower rank along the leading axes, so a scalar or
// a bias fits anything. An axis that is padded in one operand is padded in the result.
//
// i32 arithmetic wraps. Its divide and remainder truncate, and give 0 unless the divisor is positive.
// shift_right is logical, by the count modulo 32. hash mixes two i32 into one. maximum(a, b) is a < b ? b :
// a, and minimum b < a ? b : a. convert to i32 truncates, clamps to +-2^30, and gives 0 for NaN. sin and cos
// are accurate for |x| < 10^5.
// round gives the nearest bf16.
Node *op_unary(Builder *builder, Opcode op, Node *value);
Node *op_binary(Builder *builder, Opcode op, Node *left, Node *right);
Node *op_add(Builder *builder, Node *left, Node *right);
Node *op_subtract(Builder *builder, Node *left, Node *right);
Node *op_multiply(Builder *builder, Node *left, Node *right);
Node *op_divide(Builder *builder, Node *left, Node *right);
Node *op_select(Builder *builder, Node *condition, Node *if_true, Node *if_false);
Node *op_convert(Builder *builder, Node *value, Element element);
// Composed: the right operand is a constant of the left one's element type.
Node *op_with_number(Builder *builder, Opcode op, Node *left, double right);
Node *op_scale(Builder *builder, Node *value, double factor);
Node *op_offset(Builder *builder, Node *value, double offset);
Node *op_select_or(Builder *builder, Node *condition, Node *if_true, double otherwise);
Node *op_reciprocal(Builder *builder, Node *value);

// Padding.

// The same elements, with `type`'s padding in place of their own. The caller vouches for that.
Node *op_mark_padding(Builder *builder, Node *value, Type type);
Node *op_mark_axis(Builder *builder, Node *value, int axis, Node *lengths);  // Composed.
// Overwrites the padding of `axes` with `value`, which makes them dense.
Node *op_fill_padding(Builder *builder, Node *value, Integers axes, double filler);
Node *op_zero_padding(Builder *builder, Node *value);  // Composed: of all axes.
// Composed: zeros where `value` has padding that `type` lacks, then type's padding.
Node *op_match_padding(Builder *builder, Node *value, Type type);
// Composed: the axis of floor((factor * n + offset) / divisor) elements, or none, for each n of `axis`.
Axis derive_axis(Builder *builder, Axis axis, int64_t factor, int64_t offset, int64_t divisor);
// Composed: the axis's lengths or, if it is dense, its size.
Node *op_lengths(Builder *builder, Axis axis);
// Composed: a scalar, or one value for each index of axis 0, in `type`'s shape.
Node *op_broadcast_rows(Builder *builder, Node *value, Type type);
// Composed: in `type`'s shape and dense, whether the index along `axis` is below its length.
Node *op_sequence_mask(Builder *builder, Type type, int axis);
// Composed: i32[bound padded length] holding 0, 1, ... for a scalar `length` that is known only at run time.
Node *op_range(Builder *builder, Node *length, Size bound);

// Views. Only dense axes can be reshaped, sliced, padded or joined, and while any axis is padded by row, axis
// 0 stays first and whole.

// Axis i of `value` becomes axis `axes`[i] (ascending) of a result with `type`'s axes.
Node *op_broadcast(Builder *builder, Node *value, Type type, Integers axes);
Node *op_broadcast_along(Builder *builder, Node *value, Type type, Integers new_axes);  // Composed.
Node *op_transpose(Builder *builder, Node *value, Integers axes);  // Result axis i is axis `axes`[i].
// Replaces the `count` axes from `axis` on by axes of the given sizes. Either run may be empty.
Node *op_reshape(Builder *builder, Node *value, int axis, int count, Integers sizes);
Node *op_flatten(Builder *builder, Node *value);  // Composed: to one axis.
Node *op_slice(Builder *builder, Node *value, int axis, int64_t start,
               Size size);  // Has `starts`, one an axis.
Node *op_pad(Builder *builder, Node *value, int axis, int64_t start, Size size);   // Its inverse, with zeros.
Node *op_concatenate(Builder *builder, Node *const *values, int count, int axis);  // Static along `axis`.

// Indexing. An index outside the real elements reads 0 and writes nothing, so none can stray.

// `indices` has the result's shape: value's, with `axis` replaced by any number of axes, or by none.
// result[a, i, b] = value[a, indices[a, i, b], b].
Node *op_gather(Builder *builder, Node *value, int axis, Node *indices);
// A gather of equal rank that reads no element twice. `inverse`, in value's shape, tells where along the axis
// each element goes (outside, if nowhere), which makes the gradient a gather as well.
Node *op_permute(Builder *builder, Node *value, int axis, Node *indices, Node *inverse);
// The transpose of gather: sums `updates` into zeros with `size` elements along `axis`, which stands for
// `count` axes of updates and indices.
Node *op_scatter(Builder *builder, Node *updates, int axis, int count, Node *indices, Size size);
// `table` with each row of `updates` added, in order, to the row that its item of `indices` names. All are
// dense. A loop's carry or a cache is updated in place, so the cost follows the updates and not the table.
Node *op_add_rows(Builder *builder, Node *table, Node *indices, Node *updates);
// An add_rows that first `clears` the rows that are named.
Node *op_set_rows(Builder *builder, Node *table, Node *indices, Node *updates);
// Composed, from here to the reductions. table[indices, ...], as for an embedding.
Node *op_take(Builder *builder, Node *table, Node *indices);
// Reverses each row's real elements.
Node *op_reverse(Builder *builder, Node *value, int axis);
// result[i] = value[i - distance] along `axis`, which becomes `result_axis`.
Node *op_shift(Builder *builder, Node *value, int axis, int64_t distance, Axis result_axis);
// `start` is a scalar or one for each row.
Node *op_dynamic_slice(Builder *builder, Node *value, int axis, Node *start, Size size);
Node *op_dynamic_update(Builder *builder, Node *value, int axis, Node *start, Node *update);
// `axis` becomes [positions, taps], holding value[position * stride + tap * dilation - before]. `before` is a
// scalar or one for each row.
Node *op_windows(Builder *builder, Node *value, int axis, Axis positions, int64_t taps, int64_t stride,
                 int64_t dilation, Node *before);

// Reductions and products.

Node *op_reduce_sum(Builder *builder, Node *value, Integers axes);  // `axes` ascend. f32 or i32.
Node *op_reduce_max(Builder *builder, Node *value, Integers axes);  // Of nothing: lowest_value.
double lowest_value(Element element);
Node *op_reduce_min(Builder *builder, Node *value, Integers axes);   // Composed.
Node *op_reduce_mean(Builder *builder, Node *value, Integers axes);  // Composed: over the real elements.
// Composed: how many real elements each element of a sum along `axes` adds up; a scalar where all agree.
Node *op_count_terms(Builder *builder, const Node *sum, Type summed, Integers axes);
Node *op_log_sum_exp(Builder *builder, Node *value, int axis);  // Composed.
Node *op_softmax(Builder *builder, Node *value, int axis);      // Composed.
Node *op_argmax(Builder *builder, Node *value, int axis);       // Composed: the first of equals.
// Composed: the indices of the `count` largest along the last axis, largest first.
Node *op_top_k(Builder *builder, Node *value, int count);

// An `equation` such as "btd,df->btf". Each letter is in at least two of the three, and once in each.
// Its `mantissa` is a Precision, to which a target may round the operands.
Node *op_dot(Builder *builder, const char *equation, Node *left, Node *right);
Node *op_matmul(Builder *builder, Node *value, Node *matrix);  // Composed: [..., k] by [k, n].

// input [batch, time, (frequency,) channels] by kernel [taps, (taps,) channels, filters], unflipped; or
// depthwise, if the kernel has no filters axis; or [batch, time, groups, channels] by [taps, groups,
// channels, filters]. `strides` and `dilations` have an item for each spatial axis, and one of each pair
// is 1. `alignment` is TensorFlow's, and follows each row's own length.
Node *op_convolution(Builder *builder, Node *input, Node *kernel, Integers strides, Integers dilations,
                     Alignment alignment);

// The sum of a dense f32 value over all replicas, at the top level of an entry point. Those with one
// `bundle`, other than 0, travel together, so none is used before the last of them.
Node *op_all_reduce(Builder *builder, Node *value);

// Ops that stay whole until the decompose pass.

// Uniform in [0, 1): a function of the i32 scalar `key`, the op's own `stream` and the element's indices.
// A replica's key for its rows is i32[2]: that scalar, and the index that axis 0 starts at.
Node *op_random(Builder *builder, Node *key, Type type);
Node *op_random_normal(Builder *builder, Node *key, Type type);           // Composed.
Node *op_dropout(Builder *builder, Node *key, Node *value, double rate);  // Composed.

// |DFT|^2 of the last axis, padded with zeros or cut to `count` points: its lowest `bins` bins.
Node *op_power_spectrum(Builder *builder, Node *frames, int64_t points, int64_t bins);

// softmax((query . key + position_query . positions[i - j]) / sqrt(head size)) . value.
// The operands are query, key, value, then the two position operands if any, then the dropout key if any.
// On a GPU it becomes the ops of ir/tiled_attention.h.
typedef struct {
  Node *query, *key, *value;  // [batch, frames, heads, head size]
  Node *position_query;       // Like query, or NULL.
  Node *positions;            // [2 frames - 1, heads, head size]: row r is for i - j = frames - 1 - r.
  bool causal;                // Keeps j <= i.
  int64_t chunk, history;  // If chunk > 0, keeps c - history <= j < c + chunk, where i's chunk starts at c.
  Node *dropout_key;       // Or NULL. A negative history is unlimited.
  double dropout_rate;     // In `value`.
} Attention;
Node *op_attention(Builder *builder, const Attention *attention);

// Each row's negative log-likelihood, from logits [batch, frames, classes] and labels [batch, tokens]. Blank
// is 0.
Node *op_ctc_loss(Builder *builder, Node *logits, Node *labels);

// Builds logits [..., classes] from two dense values [..., width]. Each cell along the leading axes must
// follow from its own two vectors alone.
typedef Node *Joint(Builder *builder, Node *encoded, Node *predicted, const void *context);
// Each row's RNN-T loss, from encoded [batch, frames, width], predicted [batch, tokens + 1, width] and labels
// [batch, tokens]. The joint is its body, and runs on a few real cells at a time: see ir/joint_tiles.h.
Node *op_transducer_loss(Builder *builder, Node *encoded, Node *predicted, Node *labels, Joint *joint,
                         const void *context);

// Control flow. Begin the node, fill its body through builder_in_body, then call finish_node. Until then the
// outer builder still places nodes before it. Passes use the same functions to extend a finished loop.
//
// A loop has `count` carries. Its operands are [rounds, first carries..., sequences...], its body's arguments
// [index, carries..., slices...], its yields [next carries..., items...], and its results [last carries...,
// stacks...]. It runs `rounds` times, at most `size`.

// Runs index upwards, or downwards if `reverse`. `rounds` may be NULL for all `bound` of them; otherwise the
// stacks are padded by it. With `recompute`, the gradient redoes the body's products and keeps none.
Node *begin_scan(Builder *builder, Size bound, Node *rounds);
// Runs while its first carry, a bool scalar, holds. It has no sequences or stacks, and no gradient.
Node *begin_while(Builder *builder, Size bound);
Node *loop_index(const Node *loop);
Node *add_carry(Builder *builder, Node *loop, Node *first);  // Returns the body's argument.
Node *set_next(Node *loop, Node *carry, Node *next);         // Returns the loop's result.
// Sequences and stacks run along axis 0, so nothing in them is padded by row. Past a sequence's length, its
// slices are zeros.
Node *add_slice(Builder *builder, Node *loop, Node *sequence);  // Returns the body's argument.
Node *add_stack(Builder *builder, Node *loop, Node *item);      // Returns the loop's result.

// Body 0 runs if the bool scalar holds, else body 1.
Node *begin_cond(Builder *builder, Node *condition);
// Ends the cond, in place of finish_node, and gives `count` results. Where a pair's axes differ and at least
// one is padded or empty, both are padded to the larger bound, and the result has the chosen one's lengths.
void finish_cond(Builder *builder, Node *cond, int count, Node *const *if_true, Node *const *if_false,
                 Node **results);

// The gradients of an f32 scalar. Its operands are [loss, values...].
void op_gradient(Builder *builder, Node *loss, int count, Node *const *values, Node **gradients);
