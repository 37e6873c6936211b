// The defaults are transformers'.
#include "frontend/huggingface/wav2vec2.h"

#include "frontend/huggingface/span_masks.h"

#define ENCODER(member) FIELD(Wav2Vec2Spec, member)

static const Key convolution_keys[] = {
    {"conv_dim", &size_rule, "[512, 512, 512, 512, 512, 512, 512]", FIELD(WaveformConvolution, dim)},
    {"conv_kernel", &size_rule, "[10, 3, 3, 3, 3, 2, 2]", FIELD(WaveformConvolution, kernel)},
    {"conv_stride", &depth_rule, "[5, 2, 2, 2, 2, 2, 2]", FIELD(WaveformConvolution, stride)},
    {0},
};

static const Key encoder_keys[] = {
    {"conv_bias", &flag_rule, "false", ENCODER(conv_bias)},
    {"feat_extract_activation", &hf_activation_rule, "gelu", ENCODER(feat_extract_activation)},
    {"hidden_act", &hf_activation_rule, "gelu", ENCODER(hidden_act)},
    {"hidden_size", &size_rule, "768", ENCODER(hidden_size)},
    {"num_hidden_layers", &optional_depth_rule, "12", ENCODER(num_hidden_layers)},
    {"num_attention_heads", &size_rule, "12", ENCODER(num_attention_heads)},
    {"intermediate_size", &size_rule, "3072", ENCODER(intermediate_size)},
    {"num_conv_pos_embeddings", &size_rule, "128", ENCODER(num_conv_pos_embeddings)},
    {"num_conv_pos_embedding_groups", &depth_rule, "16", ENCODER(num_conv_pos_embedding_groups)},
    {"do_stable_layer_norm", &flag_rule, "false", ENCODER(do_stable_layer_norm)},
    {"adapter_attn_dim", &size_rule, "null", ENCODER(adapter_attn_dim)},
    {"layer_norm_eps", &positive_rule, "1e-5", ENCODER(layer_norm_eps)},
    {"initializer_range", &positive_rule, "0.02", ENCODER(initializer_range)},
    {"feat_proj_dropout", &fraction_rule, "0", ENCODER(feat_proj_dropout)},
    {"hidden_dropout", &fraction_rule, "0.1", ENCODER(hidden_dropout)},
    {"attention_dropout", &fraction_rule, "0.1", ENCODER(attention_dropout)},
    {"activation_dropout", &fraction_rule, "0.1", ENCODER(activation_dropout)},
    {"final_dropout", &fraction_rule, "0.1", ENCODER(final_dropout)},
    {"layerdrop", &fraction_rule, "0.1", ENCODER(layerdrop)},
    {"add_adapter", &flag_rule, "false",
     .refusal = "a convolutional adapter after the encoder is not supported"},
    // A row that is too short for its transcript is named before training starts, so no loss is infinite.
    {"ctc_zero_infinity", &flag_rule, "false", NO_EFFECT},
    {0},
};

static const Rule reduction_rule = CHOICES({"sum", REDUCTION_SUM}, {"mean", REDUCTION_MEAN_PER_LABEL});
static const Key loss_keys[] = {{"ctc_loss_reduction", &reduction_rule, "sum", FIELD(CtcSpec, reduction)},
                                {0}};

// Of pretraining, of other heads, and of the first versions, which transformers itself no longer reads.
static const char idle_keys[] =
    "codevector_dim contrastive_logits_temperature diversity_loss_weight feat_quantizer_dropout "
    "num_codevector_groups num_codevectors_per_group num_negatives proj_codevector_dim "
    "use_weighted_layer_sum classifier_proj_size tdnn_dim tdnn_kernel tdnn_dilation xvector_output_dim "
    "adapter_kernel_size adapter_stride num_adapter_layers output_hidden_size bos_token_id eos_token_id "
    "num_feat_extract_layers feat_extract_dropout hidden_dropout_prob freeze_feat_extract_train "
    "mask_channel_length mask_channel_min_space mask_channel_other mask_channel_prob mask_channel_selection "
    "mask_time_min_space mask_time_other mask_time_selection no_mask_channel_overlap no_mask_time_overlap";

static const Key preprocessor_keys[] = {
    {"sampling_rate", &(const Rule)INTEGER_RULE(1000, 1000000), "16000", FIELD(SpeechSpec, sample_rate)},
    {"do_normalize", &flag_rule, "true", FIELD(SpeechSpec, normalize_zscore)},
    {"feature_size", &size_rule, "1", .refusal = "the model takes samples, so this must be 1"},
    {0},
};

static void check_share(Section *config, const char *key, int count, int width) {
  if (width % count != 0)
    setting_error(section_get(config, key), "%d does not divide hidden_size, %d", count, width);
}

static void read_encoder(Section *config, Wav2Vec2Spec *encoder) {
  section_read(config, encoder_keys, encoder);
  encoder->convolutions = section_read_columns(config, convolution_keys, sizeof(WaveformConvolution),
                                               &encoder->convolution_count, "conv_dim");
  int is_group = true;
  const Key norm_keys[] = {{"feat_extract_norm", &(const Rule)CHOICES({"group", true}, {"layer", false}),
                            "group", .size = sizeof is_group},
                           {0}};
  section_read(config, norm_keys, &is_group);
  encoder->has_group_norm = is_group;
  read_span_masks(config, true, encoder->hidden_size, &encoder->masks);
  ignore_keys(config, idle_keys);
  if (!section_is_sound(config)) return;
  check_share(config, "num_attention_heads", encoder->num_attention_heads, encoder->hidden_size);
  check_share(config, "num_conv_pos_embedding_groups", encoder->num_conv_pos_embedding_groups,
              encoder->hidden_size);
}

static void read_waveform(Folder *folder, const Wav2Vec2Spec *encoder, SpeechSpec *speech) {
  enum { MOST_FRAME_SAMPLES = 1 << 20 };
  *speech = (SpeechSpec){.feature_type = FEATURE_WAVEFORM,
                         .num_feature_bins = 1,
                         .frame_step = 1,
                         .frame_length = 1,
                         .epsilon = 1e-7,
                         .location = folder->preprocessor.setting.item->location};
  section_read(&folder->preprocessor, preprocessor_keys, speech);
  // An export must have this file, even if the folder has none.
  if (!section_has(&folder->preprocessor, "feature_extractor_type"))
    change_key(&folder->preprocessor, "feature_extractor_type", "Wav2Vec2FeatureExtractor");
  // Padding never changes a result, so it is all one how transformers would pad.
  ignore_keys(&folder->preprocessor, "padding_side padding_value return_attention_mask");
  for (int index = 0; index < encoder->convolution_count; index++) {
    WaveformConvolution convolution = encoder->convolutions[index];
    int64_t length = speech->frame_length + (convolution.kernel - 1) * (int64_t)speech->frame_step;
    int64_t step = speech->frame_step * (int64_t)convolution.stride;
    if (length > MOST_FRAME_SAMPLES || step > MOST_FRAME_SAMPLES) {
      setting_error(section_get(&folder->config, "conv_stride"), "a frame would span more than %d samples",
                    MOST_FRAME_SAMPLES);
      return;
    }
    speech->frame_length = (int)length;
    speech->frame_step = (int)step;
  }
}

// The same weights also come with heads for other tasks, which do not transcribe.
static void settle_architecture(Section *config) {
  Setting architectures = section_get(config, "architectures");
  const Item *first = architectures.item->children.count > 0 ? &architectures.item->children.items[0] : NULL;
  if (first == NULL || first->text == NULL || !same_string(first->text, "Wav2Vec2ForCTC"))
    change_key(config, "architectures", "[Wav2Vec2ForCTC]");
}

// A processor of that class would look for a language model in an exported folder.
static void leave_language_model(Folder *folder) {
  const char *path = folder_file(folder, "language_model");
  if (path != NULL && !section_has(&folder->decoder, "lm_config"))
    report_warning(folder->reader->diagnostics, (Location){path, 0},
                   "this language model is not used; decoder_config.lm_config.model_path takes an ARPA file");
  Section *files[] = {&folder->preprocessor, &folder->tokenizer};
  for (int index = 0; index < COUNT_OF(files); index++) {
    const char *name = section_get(files[index], "processor_class").item->text;
    if (name != NULL && ends_with(name, "WithLM"))
      change_key(files[index], "processor_class", "Wav2Vec2Processor");
  }
}

void read_wav2vec2(Folder *folder, Spec *spec) {
  // At most 25 characters a second, which leaves a blank between any two.
  static const UsualBucket buckets[] = {{2, 50, 8}, {4, 100, 8}, {8, 200, 4}, {16, 400, 2}, {36, 900, 1}};
  Arena *arena = folder->reader->arena;
  ModelSpec *model = &spec->model;
  model->encoder.type = ENCODER_WAV2VEC2;
  model->head = HEAD_CTC;
  model->ctc.trainable = true;
  read_encoder(&folder->config, &model->encoder.wav2vec2);
  section_read(&folder->config, loss_keys, &model->ctc);
  settle_architecture(&folder->config);
  if (section_is_sound(&folder->config)) read_waveform(folder, &model->encoder.wav2vec2, &model->speech);
  read_ctc_vocabulary(folder, spec);
  leave_language_model(folder);

  PretrainedSpec *pretrained = &model->pretrained;
  pretrained->base_prefix = "wav2vec2.";
  pretrained->optional_tensors = name_patterns(arena, "masked_spec_embed");
  pretrained->unused_tensors = name_patterns(arena, "masked_spec_embed quantizer project_q project_hid");
  for (int index = 0; index < COUNT_OF(buckets); index++) APPEND(arena, pretrained->buckets, buckets[index]);
}
