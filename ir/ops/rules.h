// The rules that ir/ops.def names, and what they share.
#pragma once

#include "ir/op_table.h"
#include "ir/ops.h"

ShapeRule infer_named, infer_effect, infer_variable, infer_constant, infer_iota, infer_extent,
    infer_arithmetic, infer_real, infer_integral, infer_comparison, infer_logical, infer_select,
    infer_convert, infer_identity, infer_mark_padding, infer_fill_padding, infer_broadcast, infer_transpose,
    infer_reshape, infer_slice_or_pad, infer_concatenate, infer_gather, infer_scatter, infer_add_rows,
    infer_reduction, infer_dot, infer_pack, infer_stage, infer_convolution, infer_random,
    infer_power_spectrum, infer_attention, infer_tiled_attention, infer_attention_gradient, infer_ctc_loss,
    infer_transducer_loss, infer_joint_scores, infer_loop, infer_cond, infer_gradient, infer_all_reduce;

GradientRule gradient_of_identity, gradient_of_flat, gradient_of_subtract, gradient_of_multiply,
    gradient_of_divide, gradient_of_extremum, gradient_of_negate, gradient_of_abs, gradient_of_exp,
    gradient_of_log, gradient_of_sqrt, gradient_of_rsqrt, gradient_of_tanh, gradient_of_sigmoid,
    gradient_of_sin, gradient_of_cos, gradient_of_select, gradient_of_broadcast, gradient_of_transpose,
    gradient_of_reshape, gradient_of_slice, gradient_of_pad, gradient_of_concatenate, gradient_of_gather,
    gradient_of_scatter, gradient_of_add_rows, gradient_of_reduce_sum, gradient_of_reduce_max,
    gradient_of_dot, gradient_of_convolution, gradient_of_tiled_attention, gradient_of_all_reduce;

Decomposition decompose_convolution, decompose_random, decompose_power_spectrum, decompose_attention,
    decompose_tiled_attention, decompose_attention_gradient, decompose_ctc_loss, decompose_transducer_loss,
    decompose_joint_scores;

bool expect_key(Module *module, const Node *node, int index);
// The steps of op_random: a hash for each index of `type`, and dense numbers from those of their leading
// axes.
Node *random_bits(Builder *builder, Node *key, int64_t stream, Type type);
Node *random_from_bits(Builder *builder, Node *bits, Type type);
// The steps of op_dropout, given the random numbers, and both together.
Node *survives_dropout(Builder *builder, Node *numbers, double rate);
double dropout_gain(double rate);
Node *drop_by_numbers(Builder *builder, Node *numbers, Node *value, double rate);

// Checks that `other` has the axis's size and no other lengths, and takes on its lengths.
bool merge_axis(Module *module, const Node *node, Axis *axis, Axis other);
// `rank` may be -1 for any.
bool expect_operand(Module *module, const Node *node, int index, Element element, int rank);
bool expect_type(Module *module, const Node *node, int index, Type wanted);
// Axes below `rank`, ascending.
bool expect_axes(Module *module, const Node *node, Integers axes, int rank);
bool expect_axis(Module *module, const Node *node, int64_t axis, int rank);
// For the composed functions, which read an axis before any shape rule has seen it. False after any error.
bool has_axis(Builder *builder, const Node *value, int axis);
