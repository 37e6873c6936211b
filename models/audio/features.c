#include "models/audio/features.h"

#include <math.h>

#include "models/audio/augmentation.h"
#include "models/audio/tables.h"
#include "models/layers/layers.h"

static Node *over_time(Builder *builder, Node *value, const Node *like) {
  return op_broadcast_along(builder, value, like->type, INTEGERS(1));
}

// Each row gains `margin` samples at both ends: its mirror images about its first and its last sample.
static Node *mirror_ends(Builder *builder, Node *signal, int64_t margin) {
  Type type = without_padding(signal->type);
  type.axes[1] = derive_axis(builder, signal->type.axes[1], 1, 2 * margin, 1);
  Node *place = op_offset(builder, op_iota(builder, type, 1), (double)-margin);
  place = op_binary(builder, OP_MAXIMUM, place, op_unary(builder, OP_NEGATE, place));
  Node *last = op_offset(builder, op_lengths(builder, signal->type.axes[1]), -1);
  Node *mirrored = op_subtract(builder, op_broadcast_rows(builder, op_scale(builder, last, 2), type), place);
  return op_gather(builder, signal, 1, op_binary(builder, OP_MINIMUM, place, mirrored));
}

static Node *condition_signal(Builder *builder, Node *signal, const SpeechSpec *spec) {
  if (spec->padding > 0) {
    Axis longer = derive_axis(builder, signal->type.axes[1], 1, spec->padding, 1);
    signal = op_shift(builder, signal, 1, 0, longer);
  }
  if (spec->normalize_signal) {
    Node *peak = op_reduce_max(builder, op_unary(builder, OP_ABS, signal), INTEGERS(1));
    Node *gain = op_reciprocal(builder, op_offset(builder, peak, spec->epsilon));
    signal = op_multiply(builder, signal, over_time(builder, gain, signal));
  }
  if (spec->preemphasis > 0) {
    Node *previous = op_shift(builder, signal, 1, 1, signal->type.axes[1]);
    signal = op_subtract(builder, signal, op_scale(builder, previous, spec->preemphasis));
  }
  return spec->center ? mirror_ends(builder, signal, spec->nfft / 2) : signal;
}

// The lowest `bins` bins of each windowed frame's power spectrum.
static Node *short_time_power(Builder *builder, Node *signal, int64_t bins, const SpeechSpec *spec) {
  // librosa's frame is nfft samples with the window in its middle. Where the window lies within the transform
  // changes phases only, so it is enough to read later samples.
  int64_t span = spec->use_librosa_like_stft ? spec->nfft : spec->frame_length;
  int64_t lead = (span - spec->frame_length) / 2, step = spec->frame_step;
  int64_t taps = smaller(spec->frame_length, spec->nfft);
  Axis starts = derive_axis(builder, signal->type.axes[1], 1, step - (spec->pad_end ? 1 : span), step);
  Node *frames = op_windows(builder, signal, 1, starts, taps, step, 1, op_integer(builder, -lead));
  const float *window = hann_window(builder->module->arena, spec->frame_length);
  frames = op_multiply(builder, frames, op_table_of(builder, TENSOR(F32, taps), window));
  return op_power_spectrum(builder, frames, spec->nfft, bins);
}

static double log_factor(LogBase base) {
  return base == LOG_BASE_E ? 1 : base == LOG_BASE_10 ? M_LOG10E : 10 * M_LOG10E;
}

static Node *logarithm(Builder *builder, Node *power, const SpeechSpec *spec) {
  power = spec->output_floor > 0 ? op_with_number(builder, OP_MAXIMUM, power, spec->output_floor)
                                 : op_offset(builder, power, spec->epsilon);
  Node *natural = op_unary(builder, OP_LOG, power);
  if (isfinite(spec->top_db)) {
    Node *peak = op_reduce_max(builder, natural, INTEGERS(1, 2));
    Node *least = op_offset(builder, peak, -spec->top_db / log_factor(LOG_DECIBELS));
    natural = op_binary(builder, OP_MAXIMUM, natural,
                        op_broadcast_along(builder, least, natural->type, INTEGERS(1, 2)));
  }
  return spec->log_base == LOG_BASE_E ? natural : op_scale(builder, natural, log_factor(spec->log_base));
}

static Node *log_spectrogram(Builder *builder, Node *signal, const SpeechSpec *spec) {
  int bins = spec->num_feature_bins;
  if (!isfinite(spec->top_db)) return logarithm(builder, short_time_power(builder, signal, bins, spec), spec);
  // The peak may lie in a bin that is not kept.
  Node *all = logarithm(builder, short_time_power(builder, signal, spectrum_bins(spec), spec), spec);
  return op_slice(builder, all, 2, 0, bins);
}

static Node *transform(Builder *builder, Node *input, int64_t outputs, const float *matrix) {
  if (builder->module->failed) return input;
  return op_matmul(builder, input, op_table_of(builder, TENSOR(F32, width_of(input), outputs), matrix));
}

static Node *spectral_features(Builder *builder, Node *signal, const SpeechSpec *spec) {
  Arena *arena = builder->module->arena;
  int bins = spec->num_feature_bins;
  if (spec->feature_type == FEATURE_SPECTROGRAM) return log_spectrogram(builder, signal, spec);
  Node *power = short_time_power(builder, signal, spectrum_bins(spec), spec);
  bool is_gammatone = spec->feature_type == FEATURE_LOG_GAMMATONE_SPECTROGRAM;
  const float *filters = is_gammatone ? gammatone_filters(arena, spec) : mel_filters(arena, spec);
  Node *bands = logarithm(builder, transform(builder, power, bins, filters), spec);
  if (spec->feature_type != FEATURE_MFCC) return bands;
  return transform(builder, bands, bins, cosine_transform(arena, bins));
}

static Node *scale_to_unit_range(Builder *builder, Node *features, const SpeechSpec *spec) {
  double least_power = spec->output_floor > 0 ? spec->output_floor : 2 * spec->epsilon;
  Node *low = spec->feature_type == FEATURE_MFCC
                  ? over_time(builder, op_reduce_min(builder, features, INTEGERS(1)), features)
                  : op_real(builder, log(least_power) * log_factor(spec->log_base));
  Node *above = op_subtract(builder, features, low);
  Node *range = op_reduce_max(builder, above, INTEGERS(1));
  Node *is_flat = op_with_number(builder, OP_EQUAL, range, 0);  // One frame, or silence, would give 0 / 0.
  range = op_select(builder, is_flat, op_real(builder, 1), range);
  return op_divide(builder, above, over_time(builder, range, features));
}

static Node *waveform(Builder *builder, Node *audio, const SpeechSpec *spec) {
  if (spec->normalize_zscore) audio = standardize(builder, audio, INTEGERS(1), spec->epsilon);
  return op_reshape(builder, audio, 2, 0, INTEGERS(1));
}

// ---- Tensor2Tensor's

// [batch, frames, 3, bins]: the input, its slope over 5 frames, and that slope's.
static Node *with_deltas(Builder *builder, Node *input) {
  enum { TAPS = 9, CHANNELS = 3 };
  static const float filters[CHANNELS][TAPS] = {
      {0, 0, 0, 0, 1, 0, 0, 0, 0}, {0, 0, 2, 1, 0, -1, -2, 0, 0}, {4, 4, 1, -4, -10, -4, 1, 4, 4}};
  static const double squared_norms[CHANNELS] = {1, 10, 198};
  float table[CHANNELS * TAPS];
  for (int index = 0; index < CHANNELS * TAPS; index++)
    table[index] = (float)(filters[index / TAPS][index % TAPS] / sqrt(squared_norms[index / TAPS]));
  Node *windows =
      op_windows(builder, input, 1, input->type.axes[1], TAPS, 1, 1, op_integer(builder, TAPS / 2));
  return op_dot(builder, "ck,btkf->btcf", op_table_of(builder, TENSOR(F32, CHANNELS, TAPS), table), windows);
}

// [batch, frames, bins, channels]
static Node *tensor2tensor_features(Builder *builder, Node *key, Node *signal, const SpeechSpec *spec) {
  if (key != NULL && spec->dither > 0)
    signal = op_add(
        builder, signal,
        op_scale(builder, op_random_normal(builder, key, without_padding(signal->type)), spec->dither));
  if (spec->preemphasis > 0) {
    Axis shorter = derive_axis(builder, signal->type.axes[1], 1, -1, 1);
    Node *previous = op_scale(builder, op_shift(builder, signal, 1, 0, shorter), spec->preemphasis);
    signal = op_subtract(builder, op_shift(builder, signal, 1, -1, shorter), previous);
  }
  Node *magnitudes = op_unary(builder, OP_SQRT, short_time_power(builder, signal, spectrum_bins(spec), spec));
  Node *bands =
      transform(builder, magnitudes, spec->num_feature_bins, mel_filters(builder->module->arena, spec));
  bands = logarithm(builder, bands, spec);
  if (key != NULL) bands = augment(builder, key, bands, spec->feature_augment);
  if (builder->module->failed) return bands;
  bands = spec->has_deltas ? with_deltas(builder, bands) : op_reshape(builder, bands, 2, 0, INTEGERS(1));
  // A bin that never leaves the floor becomes exact zeros. So small an epsilon would magnify its mean's
  // rounding.
  bands = op_subtract(builder, bands, over_time(builder, op_reduce_max(builder, bands, INTEGERS(1)), bands));
  return op_transpose(builder, standardize(builder, bands, INTEGERS(1), spec->epsilon), INTEGERS(0, 1, 3, 2));
}

Node *extract_features(Network *network, Node *audio) {
  const SpeechSpec *spec = &network->spec->speech;
  Builder builder = builder_in_scope(&network->builder, "features");
  builder.location = spec->location;
  if (spec->feature_type == FEATURE_WHISPER) return whisper_features(&builder, audio, spec);
  if (spec->feature_type == FEATURE_WAVEFORM) return waveform(&builder, audio, spec);
  if (network->key != NULL) audio = augment(&builder, network->row_key, audio, spec->signal_augment);
  if (spec->feature_type == FEATURE_TENSOR2TENSOR)
    return tensor2tensor_features(&builder, network->row_key, audio, spec);
  Node *features = spectral_features(&builder, condition_signal(&builder, audio, spec), spec);
  Integers zscore_axes =
      integer_range(spec->zscore_over == ZSCORE_FREQUENCY ? 2 : 1, spec->zscore_over == ZSCORE_TIME ? 2 : 3);
  if (spec->normalize_zscore) features = standardize(&builder, features, zscore_axes, spec->epsilon);
  if (spec->normalize_min_max) features = scale_to_unit_range(&builder, features, spec);
  if (network->key != NULL) features = augment(&builder, network->row_key, features, spec->feature_augment);
  return features;
}
