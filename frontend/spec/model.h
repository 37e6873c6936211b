// The spec's network.
#pragma once

#include <stdbool.h>

#include "frontend/spec/pretrained.h"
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
  ACTIVATION_SELU,
  ACTIVATION_SOFTPLUS,
  ACTIVATION_SOFTSIGN,
  ACTIVATION_MISH,
  ACTIVATION_HARD_SIGMOID,
  ACTIVATION_HARD_SWISH,
  ACTIVATION_HARD_TANH,
} Activation;

typedef enum { PADDING_CAUSAL, PADDING_SAME, PADDING_VALID } ConvPadding;
typedef enum { NORM_NONE, NORM_BATCH, NORM_LAYER } NormType;
typedef enum { POSITION_PRE, POSITION_POST, POSITION_NONE } Position;
typedef enum { RNN_LSTM, RNN_GRU, RNN_SIMPLE } RnnType;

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

// Convolution, norm, activation, dropout.
typedef struct {
  int filters;
  Extent kernel, stride;
  ConvPadding padding;
  NormType norm;
  Activation activation;
  double dropout;
} ConvStageSpec;

typedef struct {
  int dimensions;  // 1 or 2.
  const ConvStageSpec *stages;
  int stage_count;  // At least 1.
} ConvStackSpec;

// Two stages of two convolutions and a max pooling, all along time and frequency.
typedef struct {
  int filters[2];
  Extent kernel, pool, pool_stride;
  ConvPadding padding;  // Of the convolutions. The pooling's is `same`.
  Activation activation;
} VggSpec;

typedef struct {
  bool is_vgg;
  VggSpec vgg;
  ConvStackSpec stack;  // Otherwise.
} SubsamplingSpec;

// What a residual branch is multiplied by.
typedef struct {
  bool rezero;  // A weight that starts at 0, in place of the factor.
  double factor;
} ResidualSpec;

// Transformer layers that normalize before each sublayer, and once more at the end.
typedef struct {
  int layers, width, heads, inner_width;
  int inner_taps;  // Beyond 1, the feed-forward's first layer is a convolution along time.
  Activation activation;
  double norm_epsilon;
  bool attention_biases;  // On queries, values and outputs. Keys never have one.
  double dropout, attention_dropout, activation_dropout, layer_drop;
  bool shares_dropout;      // One mask serves all of an utterance's positions, but for attention's.
  double weight_deviation;  // 0 for Glorot's initializer.
} StackSpec;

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

typedef struct {
  AttentionType mha_type;
  int num_heads, head_size;
  bool interleave_relpe;
  bool use_attention_bias;   // relmha: each layer has its own u and v.
  bool past_positions_only;  // relmha: future frames have no position term.
  bool unbiased_heads;       // Queries, keys, values and positions are projected without a bias.
  bool causal_mask;
  int chunk_size;    // 0 for no streaming mask.
  int history_size;  // Negative for unlimited.
} AttentionSpec;

typedef struct {
  SubsamplingSpec subsampling;
  int dmodel, num_blocks;
  AttentionSpec attention;
  int kernel_size;
  ConvPadding padding;  // Never PADDING_VALID.
  int ffm_scale_factor;
  int convm_scale_factor;  // The depthwise convolution has convm_scale_factor * dmodel / 2 channels.
  ResidualSpec ffm_residual_factor, mhsam_residual_factor, convm_residual_factor;
  bool convm_use_group_conv;    // It then has dmodel groups and outputs, and the scale factor is even.
  NormType convm_dw_norm_type;  // Never NORM_NONE.
  double dropout;
  Position module_norm_position, block_norm_position;
} ConformerSpec;

// A sequence norm is a batch norm that keeps no statistics: in inference it takes each utterance's own.
typedef enum { RNN_NORM_NONE, RNN_NORM_BATCH, RNN_NORM_SEQUENCE } RnnNorm;

typedef struct {
  ConvStackSpec conv;  // Every stage has a batch norm.
  InitializerType conv_initializer;
  int rnn_nlayers;
  RnnType rnn_type;
  int rnn_units;
  bool rnn_bidirectional;
  int rnn_rowconv;  // 0 for none, as always in a bidirectional model.
  Activation rnn_rowconv_activation;
  double rnn_dropout, rnn_input_dropout;
  RnnNorm rnn_norm;
  InitializerType rnn_initializer;  // Of the input kernels and row convolutions.
  int fc_nlayers, fc_units;
  Activation fc_activation;
  bool fc_batch_norm;
  double fc_dropout;
  InitializerType fc_initializer;
} DeepSpeech2Spec;

typedef struct {
  SubsamplingSpec subsampling;
  int dmodel, dff, num_blocks;
  AttentionSpec attention;
  Position norm_position;
  ResidualSpec residual_factor;
  Activation pwffn_activation;
  double dropout;
} TransformerSpec;

typedef struct {
  int nlayers, kernel_size, strides;
  int channels;  // The config's filters times alpha. At least 8.
  bool residual;
  bool activate_gate;  // The activation also comes before the gate's sigmoid.
  Activation activation;
  ConvPadding padding;  // With a residual, never a PADDING_VALID that shortens.
} ContextNetBlockSpec;

typedef struct {
  const ContextNetBlockSpec *blocks;
  int block_count;  // At least 1.
} ContextNetSpec;

// Convolution, batch norm, ReLU, dropout. The stride or the dilation is 1.
typedef struct {
  int channels, kernels, strides, dilation;
  double dropout;
} JasperUnitSpec;

typedef struct {
  bool dense;
  ConvPadding padding;
  JasperUnitSpec first, second, third;
  const JasperUnitSpec *blocks;  // Between the first and the second, each of `nsubblocks` such units.
  int block_count, nsubblocks;
} JasperSpec;

typedef struct {
  int dim, kernel, stride;
} WaveformConvolution;

// Named after the keys of transformers' config.
typedef struct {
  const WaveformConvolution *convolutions;
  int convolution_count;
  bool conv_bias;
  bool has_group_norm;  // After the first convolution. Otherwise each has a layer norm.
  Activation feat_extract_activation, hidden_act;
  int hidden_size, num_hidden_layers, num_attention_heads, intermediate_size;
  int num_conv_pos_embeddings, num_conv_pos_embedding_groups;
  bool do_stable_layer_norm;  // A norm comes before each branch, and not after it.
  int adapter_attn_dim;       // Of the adapter that ends each layer of an MMS model, or 0.
  double layer_norm_eps, initializer_range;
  double feat_proj_dropout, hidden_dropout, attention_dropout, activation_dropout, final_dropout, layerdrop;
  SpanMasksSpec masks;
} Wav2Vec2Spec;

typedef struct {
  int zero_frames;  // They follow the utterance's own, as far as `most_frames` in all.
  int most_frames;
  int bottom_filters;
  StackSpec stack;
} Tensor2TensorSpec;

// Its two convolutions of 3 taps and stride 2 leave this many of some frames or bins.
static inline int after_strided_convolutions(int count) { return ((count - 1) / 2 - 1) / 2; }
enum { TENSOR2TENSOR_BOTTOM_PADDING = 8 };  // Frames.

typedef struct {
  StackSpec stack;
  SpanMasksSpec masks;
} WhisperSpec;

typedef enum {
  ENCODER_RNN,
  ENCODER_CONFORMER,
  ENCODER_DEEPSPEECH2,
  ENCODER_TRANSFORMER,
  ENCODER_CONTEXTNET,
  ENCODER_JASPER,
  ENCODER_WAV2VEC2,
  ENCODER_TENSOR2TENSOR,
  ENCODER_WHISPER,
} EncoderType;

typedef struct {
  EncoderType type;
  bool trainable;
  union {
    RnnEncoderSpec rnn;
    ConformerSpec conformer;
    DeepSpeech2Spec deepspeech2;
    TransformerSpec transformer;
    ContextNetSpec contextnet;
    JasperSpec jasper;
    Wav2Vec2Spec wav2vec2;
    Tensor2TensorSpec tensor2tensor;
    WhisperSpec whisper;
  };
} EncoderSpec;

// ---- Heads ----

// What a batch's gradient is that of. The loss that is reported is always the mean over utterances.
typedef enum { REDUCTION_MEAN, REDUCTION_SUM, REDUCTION_MEAN_PER_LABEL } LossReduction;

// One dense layer, with the default initializer.
typedef struct {
  bool trainable;
  bool regularized;  // Only the Conformer's is.
  bool pointwise;    // Jasper's kernel is a convolution's: [1, width, classes].
  LossReduction reduction;
} CtcSpec;

typedef enum { LABELS_EMBEDDING, LABELS_ONE_HOT } LabelEncoding;

typedef struct {
  LabelEncoding label_encode_mode;
  int embed_dim;
  double embed_dropout;
  int num_rnns;
  RnnType rnn_type;
  int rnn_units;
  bool layer_norm;
  int projection_units;  // 0 for no projection.
  bool trainable;
  RegularizerSpec recurrent_regularizer;
} PredictionSpec;

typedef enum { JOINT_ADD, JOINT_MUL, JOINT_CONCAT } JointMode;

// The widths of the two sides are known to agree.
typedef struct {
  int dim;
  Activation activation;
  bool prejoint_encoder_linear, prejoint_prediction_linear, postjoint_linear;
  bool prejoint_prediction_bias;
  JointMode mode;
  bool trainable;
} JointSpec;

// It reads the start token and then the labels, whose last one is the end token.
typedef struct {
  const char *scope;  // Its variables' prefix, such as "model/decoder".
  StackSpec stack;
  int positions;  // The most labels.
  // The longest audio, and the most frames that the encoder makes of it.
  int most_samples, most_frames;
  bool learns_positions;    // Or else they are sinusoids.
  bool scales_embedding;    // By the root of the width.
  const char *output_name;  // Of the layer that gives the logits. NULL if the embedding does.
  int start_token;          // -1 for an embedding of zeros.
  int end_token, pad_token;
  // Tensor2Tensor's label smoothing: its share goes to the wrong labels alone, and a perfect loss is 0.
  bool smooths_other_labels;
} AttentionDecoderSpec;

typedef enum { HEAD_CTC, HEAD_TRANSDUCER, HEAD_ATTENTION } HeadType;

static inline const char *head_name(HeadType head) {
  return head == HEAD_CTC ? "ctc" : head == HEAD_TRANSDUCER ? "transducer" : "attention";
}

typedef struct {
  const char *key;
  Location location;
} KeyLocation;

typedef struct {
  const char *name;
  int vocab_size, blank;  // 0 and -1 leave them to the vocabulary: its size, and its last token.
  Location vocab_size_location;
  SpeechSpec speech;
  EncoderSpec encoder;
  HeadType head;
  CtcSpec ctc;                // For HEAD_CTC.
  PredictionSpec prediction;  // For HEAD_TRANSDUCER, like the joint.
  JointSpec joint;
  AttentionDecoderSpec decoder;  // For HEAD_ATTENTION.
  RegularizerSpec kernel_regularizer, bias_regularizer;
  PretrainedSpec pretrained;
  TuningSpec tuning;
  double label_smoothing;  // In training.
  Location location;
  LIST(KeyLocation)
  written_keys;  // The model's and its speech_config's, for messages that ask to change one.
} ModelSpec;
