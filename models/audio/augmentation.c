#include "models/audio/augmentation.h"

enum { TIME_AXIS = 1, FREQUENCY_AXIS = 2 };

static Node *happens(Builder *builder, Node *key, Type type, double probability) {
  return op_with_number(builder, OP_LESS, op_random(builder, key, type), probability);
}

// Whole numbers in [0, limit), or 0 if there are none.
static Node *random_below(Builder *builder, Node *key, Node *limit) {
  return op_unary(builder, OP_FLOOR, op_multiply(builder, op_random(builder, key, limit->type), limit));
}

static Node *mask_value(Builder *builder, Node *input, MaskValue value) {
  if (value.fill == MASK_NUMBER) return op_real(builder, value.number);
  Integers utterance = integer_range(1, input->type.rank);
  Node *of_rows = value.fill == MASK_MEAN  ? op_reduce_mean(builder, input, utterance)
                  : value.fill == MASK_MIN ? op_reduce_min(builder, input, utterance)
                                           : op_reduce_max(builder, input, utterance);
  return op_broadcast_along(builder, of_rows, input->type, utterance);
}

Node *covered_by_spans(Builder *builder, Size size, Node *starts, Node *widths) {
  Type grid = TENSOR(F32, size_of(starts, 0), size_of(starts, 1), size);
  Node *index = op_convert(builder, op_iota(builder, with_element(grid, I32), 2), F32);
  Node *place = op_subtract(builder, index, op_broadcast_along(builder, starts, grid, INTEGERS(2)));
  Node *has_begun = op_binary(builder, OP_LESS_EQUAL, op_real(builder, 0), place);
  Node *goes_on = op_binary(builder, OP_LESS, place, op_broadcast_along(builder, widths, grid, INTEGERS(2)));
  Node *inside = op_convert(builder, op_binary(builder, OP_AND, has_begun, goes_on), F32);
  return op_with_number(builder, OP_EQUAL, op_reduce_max(builder, inside, INTEGERS(1)), 1);
}

static Node *mask_spans(Builder *builder, Node *key, Node *input, int axis, const AugmentationSpec *spec) {
  if (spec->num_masks == 0) return input;
  Type masks = TENSOR(F32, size_of(input, 0), spec->num_masks);
  Node *length = op_convert(builder, op_lengths(builder, input->type.axes[axis]), F32);
  length = op_broadcast_rows(builder, length, masks);
  Node *most = axis == FREQUENCY_AXIS
                   ? length
                   : op_unary(builder, OP_FLOOR, op_scale(builder, length, spec->p_upperbound));
  int fixed_limit = axis == FREQUENCY_AXIS ? spec->mask_factor : spec->width_limit;
  Node *limit = fixed_limit > 0 ? op_constant(builder, masks, fixed_limit) : most;
  Node *widths = op_binary(builder, OP_MINIMUM, random_below(builder, key, limit), most);
  if (spec->skip_prob > 0) {
    Node *is_masked = happens(builder, key, TENSOR(F32, size_of(input, 0)), 1 - spec->skip_prob);
    widths =
        op_select_or(builder, op_broadcast_rows(builder, is_masked, with_element(masks, BOOL)), widths, 0);
  }
  widths = op_select_or(builder, happens(builder, key, masks, spec->prob), widths, 0);
  Node *starts = random_below(builder, key, op_subtract(builder, length, widths));

  Node *masked = covered_by_spans(builder, size_of(input, axis), starts, widths);
  masked = op_broadcast(builder, masked, with_element(without_padding(input->type), BOOL), INTEGERS(0, axis));
  return op_select(builder, masked, mask_value(builder, input, spec->mask_value), input);
}

static Node *add_gaussian_noise(Builder *builder, Node *key, Node *input, const AugmentationSpec *spec) {
  Type type = without_padding(input->type);
  Node *is_noisy = happens(builder, key, TENSOR(F32, size_of(input, 0)), spec->prob);
  is_noisy = op_broadcast_rows(builder, is_noisy, with_element(type, BOOL));
  Node *noise =
      op_offset(builder, op_scale(builder, op_random_normal(builder, key, type), spec->stddev), spec->mean);
  return op_select(builder, is_noisy, op_add(builder, input, noise), input);
}

Node *augment(Builder *builder, Node *key, Node *input, AugmentationList augmentations) {
  for (int index = 0; index < augmentations.count; index++) {
    const AugmentationSpec *spec = &augmentations.items[index];
    if (spec->type == AUGMENT_GAUSS_NOISE)
      input = add_gaussian_noise(builder, key, input, spec);
    else
      input = mask_spans(builder, key, input, spec->type == AUGMENT_FREQ_MASKING ? FREQUENCY_AXIS : TIME_AXIS,
                         spec);
  }
  return input;
}
