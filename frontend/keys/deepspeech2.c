// The keys of DeepSpeech2's encoder.
#include "frontend/keys/parts.h"

static const Rule conv_type_rule = CHOICES({"conv1d", 1}, {"conv2d", 2});
static const Rule rnn_norm_rule =
    CHOICES({"none", RNN_NORM_NONE}, {"batch", RNN_NORM_BATCH}, {"sequence", RNN_NORM_SEQUENCE});

// What all convolutions, or all layers, have in common.
typedef struct {
  ConvPadding padding;
  Activation activation;
  double dropout;
  InitializerType initializer;
} SharedOptions;

static const Key shared_keys[] = {
    {"conv_padding", &conv_padding_rule, "same", FIELD(SharedOptions, padding)},
    {"conv_activation", &activation_rule, "relu", FIELD(SharedOptions, activation)},
    {"conv_dropout", &fraction_rule, "0", FIELD(SharedOptions, dropout)},
    {"initializer", &initializer_rule, "glorot_uniform", FIELD(SharedOptions, initializer), .nullable = true},
    {0},
};

static const Key encoder_keys[] = {
    {"conv_type", &conv_type_rule, "conv2d", FIELD(DeepSpeech2Spec, conv.dimensions)},
    {"conv_initializer", &initializer_rule, "null", FIELD(DeepSpeech2Spec, conv_initializer)},
    {"rnn_nlayers", &depth_rule, "5", FIELD(DeepSpeech2Spec, rnn_nlayers)},
    {"rnn_type", &rnn_type_rule, "lstm", FIELD(DeepSpeech2Spec, rnn_type)},
    {"rnn_units", &size_rule, "1024", FIELD(DeepSpeech2Spec, rnn_units)},
    {"rnn_bidirectional", &flag_rule, "true", FIELD(DeepSpeech2Spec, rnn_bidirectional)},
    {"rnn_unroll", &flag_rule, "false", NO_EFFECT},
    {"rnn_rowconv", &optional_size_rule, "0", FIELD(DeepSpeech2Spec, rnn_rowconv)},
    {"rnn_rowconv_activation", &activation_rule, "relu", FIELD(DeepSpeech2Spec, rnn_rowconv_activation)},
    {"rnn_dropout", &fraction_rule, "0.1", FIELD(DeepSpeech2Spec, rnn_dropout)},
    {"rnn_input_dropout", &fraction_rule, "0", FIELD(DeepSpeech2Spec, rnn_input_dropout)},
    {"rnn_norm", &rnn_norm_rule, "none", FIELD(DeepSpeech2Spec, rnn_norm)},
    {"rnn_initializer", &initializer_rule, "null", FIELD(DeepSpeech2Spec, rnn_initializer)},
    {"fc_nlayers", &optional_depth_rule, "0", FIELD(DeepSpeech2Spec, fc_nlayers)},
    {"fc_units", &size_rule, "1024", FIELD(DeepSpeech2Spec, fc_units)},
    {"fc_batch_norm", &flag_rule, "false", FIELD(DeepSpeech2Spec, fc_batch_norm)},
    {"fc_activation", &activation_rule, "relu", FIELD(DeepSpeech2Spec, fc_activation)},
    {"fc_dropout", &fraction_rule, "0.1", FIELD(DeepSpeech2Spec, fc_dropout)},
    {"fc_initializer", &initializer_rule, "null", FIELD(DeepSpeech2Spec, fc_initializer)},
    {0},
};

static void read_convolutions(Section *section, const SharedOptions *shared, ConvStackSpec *stack) {
  const Rule *extent = extent_rule(stack->dimensions);
  const Key stage_keys[] = {
      {"conv_filters", &size_rule, "[32, 32, 96]", FIELD(ConvStageSpec, filters)},
      {"conv_kernels", extent, "[[11, 41], [11, 21], [11, 21]]", FIELD(ConvStageSpec, kernel)},
      {"conv_strides", extent, "[[3, 2], [1, 2], [1, 2]]", FIELD(ConvStageSpec, stride)},
      {0},
  };
  ConvStageSpec *stages =
      section_read_columns(section, stage_keys, sizeof *stages, &stack->stage_count, "conv_filters");
  for (int index = 0; index < stack->stage_count; index++) {
    stages[index].padding = shared->padding;
    stages[index].norm = NORM_BATCH;
    stages[index].activation = shared->activation;
    stages[index].dropout = shared->dropout;
  }
  stack->stages = stages;
}

long config_read_deepspeech2(Section *section, ModelSpec *model) {
  DeepSpeech2Spec *encoder = &model->encoder.deepspeech2;
  SharedOptions shared = {.initializer = INITIALIZER_GLOROT_UNIFORM};
  section_read(section, shared_keys, &shared);
  encoder->conv_initializer = encoder->rnn_initializer = encoder->fc_initializer = shared.initializer;
  section_read(section, encoder_keys, encoder);
  read_convolutions(section, &shared, &encoder->conv);
  if (!section_is_sound(section)) return 0;
  config_check_frequencies(section_get(section, "conv_kernels"), &encoder->conv,
                           model->speech.num_feature_bins);
  if (encoder->rnn_bidirectional && encoder->rnn_rowconv > 0) {
    setting_warning(section_get(section, "rnn_rowconv"), "has no effect in a bidirectional model");
    encoder->rnn_rowconv = 0;
  }
  return encoder->fc_nlayers > 0 ? encoder->fc_units
                                 : encoder->rnn_units * (encoder->rnn_bidirectional ? 2 : 1);
}
