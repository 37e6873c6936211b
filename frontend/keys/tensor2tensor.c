// Tensor2Tensor's speech Transformer. The keys are its hyperparameters, and the defaults those of
// transformer_librispeech.
#include <math.h>

#include "frontend/keys/parts.h"

enum { BYTE_LABELS = 256, END_LABEL = 1, MOST_SAMPLES = 1 << 30 };

static const Rule milliseconds_rule = REAL_RULE("milliseconds from 0 to 1000", 0, 1000);

static const Key audio_keys[] = {
    {"audio_sample_rate", &size_rule, "16000", FIELD(SpeechSpec, sample_rate)},
    {"audio_preemphasis", &probability_rule, "0.97", FIELD(SpeechSpec, preemphasis)},
    {"audio_dither", &probability_rule, "3.0518509475997192e-05", FIELD(SpeechSpec, dither)},
    {"audio_frame_length", &milliseconds_rule, "25", FIELD(SpeechSpec, frame_ms)},
    {"audio_frame_step", &milliseconds_rule, "10", FIELD(SpeechSpec, stride_ms)},
    {"audio_lower_edge_hertz", &nonnegative_rule, "20", FIELD(SpeechSpec, lower_edge_hertz)},
    {"audio_upper_edge_hertz", &positive_rule, "8000", FIELD(SpeechSpec, upper_edge_hertz)},
    {"audio_num_mel_bins", &(const Rule)INTEGER_RULE(7, 4096), "80", FIELD(SpeechSpec, num_feature_bins)},
    {"audio_add_delta_deltas", &flag_rule, "true", FIELD(SpeechSpec, has_deltas)},
    {0},
};

typedef struct {
  Tensor2TensorSpec encoder;
  int decoder_layers, most_labels, is_convolutional;
} Options;

static const Rule length_rule = INTEGER_RULE(1, 100000);
static const Rule feed_forward_rule = CHOICES({"dense_relu_dense", false}, {"conv_relu_conv", true});

static const Key network_keys[] = {
    {"num_zeropad_frames", &(const Rule)INTEGER_RULE(0, 100000), "250", FIELD(Options, encoder.zero_frames)},
    {"max_input_seq_length", &length_rule, "1550", FIELD(Options, encoder.most_frames)},
    {"max_target_seq_length", &length_rule, "350", FIELD(Options, most_labels)},
    {"bottom_filters", &size_rule, "128", FIELD(Options, encoder.bottom_filters)},
    {"hidden_size", &size_rule, "384", FIELD(Options, encoder.stack.width)},
    {"filter_size", &size_rule, "1536", FIELD(Options, encoder.stack.inner_width)},
    {"num_heads", &size_rule, "2", FIELD(Options, encoder.stack.heads)},
    {"num_encoder_layers", &depth_rule, "6", FIELD(Options, encoder.stack.layers)},
    {"num_decoder_layers", &depth_rule, "4", FIELD(Options, decoder_layers)},
    {"ffn_layer", &feed_forward_rule, "conv_relu_conv", FIELD(Options, is_convolutional)},
    {"conv_first_kernel", &size_rule, "9", FIELD(Options, encoder.stack.inner_taps)},
    {"norm_epsilon", &positive_rule, "1e-6", FIELD(Options, encoder.stack.norm_epsilon)},
    {"layer_prepostprocess_dropout", &fraction_rule, "0.2", FIELD(Options, encoder.stack.dropout)},
    {"relu_dropout", &fraction_rule, "0.2", FIELD(Options, encoder.stack.activation_dropout)},
    {"attention_dropout", &fraction_rule, "0.1", FIELD(Options, encoder.stack.attention_dropout)},
    {"share_dropout_over_time", &flag_rule, "false", FIELD(Options, encoder.stack.shares_dropout)},
    {0},
};

// Tensor2Tensor rounds down.
static int count_samples(Section *section, const char *key, double milliseconds, int sample_rate, int least) {
  int samples = (int)(milliseconds * sample_rate / 1000);
  if (samples < least)
    setting_error(section_get(section, key), "%g ms is %d samples at %d Hz; the least is %d", milliseconds,
                  samples, sample_rate, least);
  return samples;
}

static void settle_audio(Section *section, SpeechSpec *speech) {
  speech->frame_length =
      count_samples(section, "audio_frame_length", speech->frame_ms, speech->sample_rate, 2);
  speech->frame_step = count_samples(section, "audio_frame_step", speech->stride_ms, speech->sample_rate, 1);
  for (speech->nfft = 2; speech->nfft < speech->frame_length;) speech->nfft *= 2;
  if (speech->upper_edge_hertz > speech->sample_rate / 2.0)
    setting_error(section_get(section, "audio_upper_edge_hertz"),
                  "%g is above half the sample rate; set it to %g at most", speech->upper_edge_hertz,
                  speech->sample_rate / 2.0);
  if (speech->lower_edge_hertz >= speech->upper_edge_hertz)
    setting_error(section_get(section, "audio_lower_edge_hertz"),
                  "%g must be below audio_upper_edge_hertz, %g", speech->lower_edge_hertz,
                  speech->upper_edge_hertz);
}

static void check_network(Section *section, const Options *options, const SpeechSpec *speech) {
  const StackSpec *stack = &options->encoder.stack;
  if (stack->width % stack->heads != 0)
    setting_error(section_get(section, "num_heads"), "%d does not divide hidden_size, %d", stack->heads,
                  stack->width);
  if (stack->width < 2)
    setting_error(section_get(section, "hidden_size"), "the positions' sinusoids need 2 at least");
  if (!options->is_convolutional && section_has(section, "conv_first_kernel"))
    setting_warning(section_get(section, "conv_first_kernel"),
                    "has no effect unless ffn_layer is conv_relu_conv");
  if ((double)options->encoder.most_frames * speech->frame_step > MOST_SAMPLES)
    setting_error(section_get(section, "max_input_seq_length"), "that is more than %d samples", MOST_SAMPLES);
}

static AttentionDecoderSpec decoder_for(const Options *options, const SpeechSpec *speech) {
  AttentionDecoderSpec decoder = {
      .scope = "decoder",
      .stack = options->encoder.stack,
      .positions = options->most_labels,
      .most_samples = options->encoder.most_frames * speech->frame_step,
      .most_frames = after_strided_convolutions(options->encoder.most_frames + TENSOR2TENSOR_BOTTOM_PADDING),
      .scales_embedding = true,
      .start_token = -1,
      .end_token = END_LABEL,
      .pad_token = -1,
      .smooths_other_labels = true};
  decoder.stack.layers = options->decoder_layers;
  return decoder;
}

void config_read_tensor2tensor(Setting config, ModelSpec *model) {
  static const Key name_keys[] = {{"name", &text_rule, "speech_transformer", FIELD(ModelSpec, name)}, {0}};
  SpeechSpec *speech = &model->speech;
  *speech = (SpeechSpec){.feature_type = FEATURE_TENSOR2TENSOR,
                         .pad_end = true,
                         .output_floor = 1e-3,
                         .epsilon = 1e-9,
                         .top_db = INFINITY,
                         .location = config.item->location};
  Options options = {.encoder.stack.activation = ACTIVATION_RELU};
  Section section = section_open(config);
  section_read(&section, name_keys, model);
  section_read(&section, audio_keys, speech);
  config_read_augmentation(section_get(&section, "augmentation_config"), speech);
  section_read(&section, network_keys, &options);
  section_close(&section);
  model->head = HEAD_ATTENTION;
  model->vocab_size = BYTE_LABELS;
  model->label_smoothing = 0.1;
  if (section_is_sound(&section)) settle_audio(&section, speech);
  if (section_is_sound(&section)) check_network(&section, &options, speech);
  if (!section_is_sound(&section)) return;
  if (!options.is_convolutional) options.encoder.stack.inner_taps = 1;
  model->encoder = (EncoderSpec){ENCODER_TENSOR2TENSOR, true, .tensor2tensor = options.encoder};
  model->decoder = decoder_for(&options, speech);
}

static const Rule type_rule = CHOICES({"bytes", TOKENIZER_BYTES});

void config_read_byte_decoder(Setting setting, Spec *spec) {
  static const Key keys[] = {{"type", &type_rule, "bytes", NO_EFFECT}, {0}};
  spec->tokenizer = (TokenizerSpec){TOKENIZER_BYTES, .contents = "", .normalization_form = "NFC"};
  spec->search.length_penalty = 1;
  Section section = section_open(setting);
  section_read(&section, keys, NULL);
  config_read_search(&section, &spec->model, &spec->search);
  section_close(&section);
}
