// Whisper's log-mel features. Audio is filled out to the window with zeros, which the model is meant to hear,
// so all rows have the same frames.
#include <math.h>

#include "models/audio/features.h"
#include "models/audio/tables.h"

// [batch, window + 2 margin]: the window, between its mirror images about its first and its last sample.
static Node *mirrored_window(Builder *builder, Node *audio, int64_t window, int64_t margin) {
  Type type = without_padding(audio->type);
  type.axes[1] = (Axis){window + 2 * margin, NULL};
  Node *place = op_offset(builder, op_iota(builder, type, 1), (double)-margin);
  place = op_binary(builder, OP_MAXIMUM, place, op_unary(builder, OP_NEGATE, place));
  Node *mirrored = op_subtract(builder, op_integer(builder, 2 * (window - 1)), place);
  return op_gather(builder, audio, 1, op_binary(builder, OP_MINIMUM, place, mirrored));
}

Node *whisper_features(Builder *builder, Node *audio, const SpeechSpec *spec) {
  const double least_power = 1e-10, decades_kept = 8;
  Arena *arena = builder->module->arena;
  int bins = spectrum_bins(spec);
  Node *signal = mirrored_window(builder, audio, spec->window_samples, spec->nfft / 2);
  Axis starts = {spec->window_samples / spec->frame_step, NULL};
  Node *frames =
      op_windows(builder, signal, 1, starts, spec->nfft, spec->frame_step, 1, op_integer(builder, 0));
  frames = op_multiply(builder, frames,
                       op_table_of(builder, TENSOR(F32, spec->nfft), hann_window(arena, spec->nfft)));
  Node *power = op_power_spectrum(builder, frames, spec->nfft, bins);
  Node *filters =
      op_table_of(builder, TENSOR(F32, bins, spec->num_feature_bins), slaney_filters(arena, spec));
  Node *bands = op_with_number(builder, OP_MAXIMUM, op_matmul(builder, power, filters), least_power);
  Node *decades = op_scale(builder, op_unary(builder, OP_LOG, bands), M_LOG10E);
  Node *least = op_offset(builder, op_reduce_max(builder, decades, INTEGERS(1, 2)), -decades_kept);
  decades = op_binary(builder, OP_MAXIMUM, decades,
                      op_broadcast_along(builder, least, decades->type, INTEGERS(1, 2)));
  return op_offset(builder, op_scale(builder, decades, 0.25), 1);
}
