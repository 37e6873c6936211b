// The spec's network.
#pragma once

#include <stdbool.h>

#include "frontend/spec/speech.h"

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
