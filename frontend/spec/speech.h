// The spec's features and augmentations.
#pragma once

#include <stdbool.h>

#include "base/diagnostics.h"

typedef enum { AUGMENT_FREQ_MASKING, AUGMENT_GAUSS_NOISE, AUGMENT_TIME_MASKING } AugmentationType;

// A mean, minimum or maximum is that of the utterance, before the first of this augmentation's masks.
typedef enum { MASK_NUMBER, MASK_MEAN, MASK_MIN, MASK_MAX } MaskFill;

typedef struct {
  MaskFill fill;
  double number;  // For MASK_NUMBER.
} MaskValue;

typedef struct {
  AugmentationType type;
  double prob;  // Drawn per utterance, and for each mask anew.
  int num_masks;
  MaskValue mask_value;
  int mask_factor;      // Frequency masks: widths are drawn from [0, mask_factor).
  double p_upperbound;  // Time masks: widths are drawn from [0, floor(length * p_upperbound)).
  double mean, stddev;  // Noise.
  int width_limit;      // Time masks: if not 0, widths are drawn below it instead, and cut to that bound.
  double skip_prob;     // Masks: the chance that an utterance gets none of them.
} AugmentationSpec;

// In the order in which they apply.
typedef struct {
  const AugmentationSpec *items;
  int count;
} AugmentationList;

// transformers' masks along one axis. There are none if the share is 0.
typedef struct {
  double share;  // That the spans would cover if none overlapped.
  int length, least_count;
} SpanSpec;

typedef struct {
  SpanSpec time, features;
} SpanMasksSpec;

typedef enum {
  FEATURE_LOG_MEL_SPECTROGRAM,
  FEATURE_SPECTROGRAM,
  FEATURE_MFCC,
  FEATURE_LOG_GAMMATONE_SPECTROGRAM,
  FEATURE_WHISPER,
  FEATURE_WAVEFORM,  // The samples themselves, as one bin.
  FEATURE_TENSOR2TENSOR,
} FeatureType;

typedef enum { LOG_BASE_E, LOG_BASE_10, LOG_DECIBELS } LogBase;

// What each mean and variance of a z-score is taken over.
typedef enum { ZSCORE_TIME, ZSCORE_FREQUENCY, ZSCORE_UTTERANCE } ZScoreAxes;

typedef struct {
  FeatureType feature_type;
  int sample_rate;
  double frame_ms, stride_ms;
  int frame_length, frame_step;  // The same in samples.
  int nfft;                      // Any positive size. At least frame_length with use_librosa_like_stft.
  int num_feature_bins;
  int window_samples;  // Whisper's: every utterance is filled out to it with silence. Otherwise 0.
  double preemphasis;  // 0 for none.
  double dither;       // Tensor2Tensor's, like the deltas: the deviation of the noise that training adds.
  bool has_deltas;
  bool pad_end, use_librosa_like_stft;
  bool center;  // The signal is mirrored by nfft / 2 samples at both ends.
  double epsilon;
  double output_floor;  // If not 0, logarithms are of max(power, output_floor), not of power + epsilon.
  double top_db;        // None is further than this below the utterance's largest. INFINITY for no limit.
  double lower_edge_hertz, upper_edge_hertz;
  LogBase log_base;
  bool normalize_signal, normalize_zscore, normalize_min_max;  // Never both of the last two.
  ZScoreAxes zscore_over;
  int padding;                      // Zeros appended to the signal.
  AugmentationList signal_augment;  // Never holds frequency masks.
  AugmentationList feature_augment;
  Location location;
} SpeechSpec;
