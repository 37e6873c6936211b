// A checked config. Defaults are filled in, every value is in range and the options agree with each other.
// Fields are named after their config keys; everything lives in the loader's arena.
#pragma once

#include <stdbool.h>

#include "base/diagnostics.h"

// ---- Text ----

typedef enum { TOKENIZER_CHARACTERS, TOKENIZER_SENTENCEPIECE } TokenizerType;

// The blank is always token 0.
typedef struct {
  TokenizerType type;
  const char *vocabulary;  // A resolved path. The loader does not open it.
  Location vocabulary_location;
  const char *normalization_form;  // "NFC", "NFD", "NFKC" or "NFKD".
} TokenizerSpec;

// ---- Features ----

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
} AugmentationSpec;

// In the order in which they apply.
typedef struct {
  const AugmentationSpec *items;
  int count;
} AugmentationList;

typedef enum {
  FEATURE_LOG_MEL_SPECTROGRAM,
  FEATURE_SPECTROGRAM,
  FEATURE_MFCC,
  FEATURE_LOG_GAMMATONE_SPECTROGRAM,
} FeatureType;

typedef enum { LOG_BASE_E, LOG_BASE_10 } LogBase;

typedef struct {
  FeatureType feature_type;
  int sample_rate;
  double frame_ms, stride_ms;
  int frame_length, frame_step;  // The same in samples.
  int nfft;                      // Any positive size. At least frame_length with use_librosa_like_stft.
  int num_feature_bins;
  double preemphasis;  // 0 for none.
  bool pad_end, use_librosa_like_stft;
  double epsilon;
  double lower_edge_hertz, upper_edge_hertz;
  LogBase log_base;
  bool normalize_signal, normalize_zscore, normalize_min_max;  // Never both of the last two.
  int padding;                                                 // Zeros appended to the signal.
  AugmentationList signal_augment;                             // Never holds frequency masks.
  AugmentationList feature_augment;
  Location location;
} SpeechSpec;

// ---- Parts of layers ----

typedef enum {
  ACTIVATION_LINEAR,
  ACTIVATION_RELU,
  ACTIVATION_RELU6,
  ACTIVATION_LEAKY_RELU,  // Slope 0.2.
  ACTIVATION_ELU,
  ACTIVATION_GELU,  // The exact one, with erf.
  ACTIVATION_SWISH,
  ACTIVATION_SIGMOID,
  ACTIVATION_TANH,
} Activation;

typedef enum { PADDING_CAUSAL, PADDING_SAME, PADDING_VALID } ConvPadding;
typedef enum { NORM_NONE, NORM_BATCH, NORM_LAYER } NormType;
typedef enum { POSITION_PRE, POSITION_POST, POSITION_NONE } Position;
typedef enum { RNN_LSTM, RNN_GRU } RnnType;

// Keras's initializers of these names, with their default arguments.
typedef enum {
  INITIALIZER_GLOROT_UNIFORM,
  INITIALIZER_GLOROT_NORMAL,
  INITIALIZER_HE_UNIFORM,
  INITIALIZER_HE_NORMAL,
  INITIALIZER_LECUN_UNIFORM,
  INITIALIZER_LECUN_NORMAL,
} InitializerType;

// Adds l1 * sum(|w|) + l2 * sum(w^2). Both are 0 for no regularizer.
typedef struct {
  double l1, l2;
} RegularizerSpec;

// Sizes along time and frequency. `frequency` is 1 in a one-dimensional convolution.
typedef struct {
  int time, frequency;
} Extent;

// Convolution, norm, activation.
typedef struct {
  int filters;
  Extent kernel, stride;
  ConvPadding padding;
  NormType norm;
  Activation activation;
} ConvStageSpec;

typedef struct {
  int dimensions;  // 1 or 2.
  const ConvStageSpec *stages;
  int stage_count;  // At least 1.
} ConvStackSpec;

// ---- Encoders ----

typedef struct {
  Position position;  // Never POSITION_NONE.
  int factor;         // 0 for no reduction.
} ReductionSpec;

typedef struct {
  int nlayers;
  const ReductionSpec *reductions;  // One a layer.
  int dmodel;
  RnnType rnn_type;
  int rnn_units;
  bool layer_norm;
} RnnEncoderSpec;

typedef enum { ATTENTION_MHA, ATTENTION_RELMHA } AttentionType;

// The masks are those in force: `use_attention_auto_mask: false` has already turned them off.
typedef struct {
  AttentionType mha_type;
  int num_heads, head_size;
  bool interleave_relpe;
  bool use_attention_bias;  // relmha: each layer has its own u and v.
  bool causal_mask;
  int chunk_size;    // 0 for no streaming mask.
  int history_size;  // Negative for unlimited.
} AttentionSpec;

typedef struct {
  ConvStackSpec subsampling;
  int dmodel, num_blocks;
  AttentionSpec attention;
  int kernel_size;
  ConvPadding padding;  // Never PADDING_VALID.
  int ffm_scale_factor;
  int convm_scale_factor;  // The depthwise convolution has convm_scale_factor * dmodel / 2 channels.
  double ffm_residual_factor, mhsam_residual_factor, convm_residual_factor;
  bool convm_use_group_conv;    // The depthwise kernel is kept as [time, 1, channels]. The scale factor is 2.
  NormType convm_dw_norm_type;  // Never NORM_NONE.
  double dropout;
  Position module_norm_position, block_norm_position;
} ConformerSpec;

typedef struct {
  ConvStackSpec conv;  // Every stage has a batch norm.
  InitializerType conv_initializer;
  int rnn_nlayers;
  RnnType rnn_type;
  int rnn_units;
  bool rnn_bidirectional;
  int rnn_rowconv;  // 0 for none, as always in a bidirectional model.
  Activation rnn_rowconv_activation;
  double rnn_dropout;
  InitializerType rnn_initializer;  // Of the input kernels and row convolutions.
  int fc_nlayers, fc_units;
  Activation fc_activation;
  double fc_dropout;
  InitializerType fc_initializer;
} DeepSpeech2Spec;

typedef enum { ENCODER_RNN, ENCODER_CONFORMER, ENCODER_DEEPSPEECH2 } EncoderType;

typedef struct {
  EncoderType type;
  bool trainable;
  union {
    RnnEncoderSpec rnn;
    ConformerSpec conformer;
    DeepSpeech2Spec deepspeech2;
  };
} EncoderSpec;

// ---- Heads ----

// One dense layer, with the default initializer.
typedef struct {
  bool trainable;
  bool regularized;  // DeepSpeech2's is not.
} CtcSpec;

typedef enum { LABELS_EMBEDDING, LABELS_ONE_HOT } LabelEncoding;

typedef struct {
  LabelEncoding label_encode_mode;
  int embed_dim;
  int num_rnns;
  RnnType rnn_type;
  int rnn_units;
  bool layer_norm;
  int projection_units;  // 0 for no projection.
  bool trainable;
  RegularizerSpec recurrent_regularizer;
} PredictionSpec;

typedef enum { JOINT_ADD, JOINT_MUL } JointMode;

// The widths of the two sides are known to agree.
typedef struct {
  int dim;
  Activation activation;
  bool prejoint_encoder_linear, prejoint_prediction_linear, postjoint_linear;
  JointMode mode;
  bool trainable;
} JointSpec;

typedef enum { HEAD_CTC, HEAD_TRANSDUCER } HeadType;

typedef struct {
  const char *name;
  int vocab_size;
  Location vocab_size_location;
  SpeechSpec speech;
  EncoderSpec encoder;
  HeadType head;
  CtcSpec ctc;                // For HEAD_CTC.
  PredictionSpec prediction;  // For HEAD_TRANSDUCER, like the joint.
  JointSpec joint;
  RegularizerSpec kernel_regularizer, bias_regularizer;
  Location location;
} ModelSpec;

// ---- Learning ----

// With s the number of updates done so far:
//   constant     initial_learning_rate
//   transformer  max(min_lr, min(max_lr, scale * dmodel^-0.5 * min(s^-0.5, s * warmup_steps^-1.5)))
//   exponential  initial_learning_rate * decay_rate^(s / decay_steps), the exponent floored if staircase
//   cosine       a line from initial_learning_rate to warmup_target while s < warmup_steps, and then
//                warmup_target * (alpha + (1 - alpha) * (1 + cos(pi * min(1, (s - warmup_steps) /
//                decay_steps))) / 2)
typedef enum { SCHEDULE_CONSTANT, SCHEDULE_TRANSFORMER, SCHEDULE_EXPONENTIAL, SCHEDULE_COSINE } ScheduleType;

typedef struct {
  ScheduleType type;
  double initial_learning_rate;
  double dmodel, scale;
  double max_lr, min_lr;  // INFINITY and 0 when not set.
  double warmup_steps;    // May be 0 in a cosine schedule, whose warmup_target is then the initial rate.
  double decay_steps, decay_rate;
  bool staircase;
  double warmup_target, alpha;
} ScheduleSpec;

// Adam. A decay or limit of 0 is off, and at most one of the three limits is on.
typedef struct {
  ScheduleSpec learning_rate;
  double beta_1, beta_2, epsilon;
  bool amsgrad;
  double weight_decay;
  double clipnorm;  // Limits each variable's gradient on its own.
  double global_clipnorm, clipvalue;
} OptimizerSpec;

// Gaussian noise, once `step` updates are done. A stddev of 0 is off.
typedef struct {
  int step;
  double stddev;
} NoiseSpec;

// Only the parts that the model has can be on.
typedef struct {
  NoiseSpec encoder, decoder, predict_net, joint_net;
} WeightNoiseSpec;

typedef struct {
  OptimizerSpec optimizer;
  WeightNoiseSpec weight_noise;          // gwn_config
  NoiseSpec gradient_noise;              // gradn_config
  int batch_size, ga_steps, num_epochs;  // Each at least 1.
} LearningSpec;

// ---- Data ----

typedef struct {
  const char *path;                // Resolved, but not opened. NULL if it needs an undefined variable.
  const char *undefined_variable;  // That variable's name, or NULL.
  Location location;
} ManifestSpec;

// A data set that is absent or not enabled has no manifests.
typedef struct {
  const ManifestSpec *manifests;
  int manifest_count;
  bool shuffle;
} DatasetSpec;

typedef struct {
  DatasetSpec train, eval;
  const DatasetSpec *tests;
  int test_count;
} DataSpec;

typedef struct {
  TokenizerSpec tokenizer;
  ModelSpec model;
  LearningSpec learning;
  DataSpec data;
} Spec;
