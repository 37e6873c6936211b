// The keys of the Conformer's encoder.
#include "frontend/keys/parts.h"

static const Rule norm_rule = CHOICES({"none", NORM_NONE}, {"batch", NORM_BATCH}, {"layer", NORM_LAYER});
static const Rule depthwise_norm_rule = CHOICES({"batch", NORM_BATCH}, {"layer", NORM_LAYER});
static const Rule padding_rule = CHOICES({"causal", PADDING_CAUSAL}, {"same", PADDING_SAME});
static const Rule position_rule =
    CHOICES({"pre", POSITION_PRE}, {"post", POSITION_POST}, {"none", POSITION_NONE});
static const Rule attention_rule = CHOICES({"relmha", ATTENTION_RELMHA}, {"mha", ATTENTION_MHA});

static const Key conformer_keys[] = {
    {"encoder_dmodel", &size_rule, "144", FIELD(ConformerSpec, dmodel)},
    {"encoder_num_blocks", &depth_rule, "16", FIELD(ConformerSpec, num_blocks)},
    {"encoder_kernel_size", &size_rule, "31", FIELD(ConformerSpec, kernel_size)},
    {"encoder_padding", &padding_rule, "causal", FIELD(ConformerSpec, padding)},
    {"encoder_ffm_scale_factor", &depth_rule, "4", FIELD(ConformerSpec, ffm_scale_factor)},
    {"encoder_ffm_residual_factor", &real_rule, "0.5", FIELD(ConformerSpec, ffm_residual_factor)},
    {"encoder_mhsam_residual_factor", &real_rule, "1", FIELD(ConformerSpec, mhsam_residual_factor)},
    {"encoder_convm_scale_factor", &depth_rule, "2", FIELD(ConformerSpec, convm_scale_factor)},
    {"encoder_convm_residual_factor", &real_rule, "1", FIELD(ConformerSpec, convm_residual_factor)},
    {"encoder_convm_use_group_conv", &flag_rule, "false", FIELD(ConformerSpec, convm_use_group_conv)},
    {"encoder_convm_dw_norm_type", &depthwise_norm_rule, "batch", FIELD(ConformerSpec, convm_dw_norm_type)},
    {"encoder_dropout", &fraction_rule, "0.1", FIELD(ConformerSpec, dropout)},
    {"encoder_module_norm_position", &position_rule, "pre", FIELD(ConformerSpec, module_norm_position)},
    {"encoder_block_norm_position", &position_rule, "post", FIELD(ConformerSpec, block_norm_position)},
    {"activity_regularizer", &any_rule, "null", .refusal = "regularizers of activations are not supported"},
    {0},
};

static const Key encoder_keys[] = {{"encoder_trainable", &flag_rule, "true", FIELD(EncoderSpec, trainable)},
                                   {0}};

typedef struct {
  AttentionSpec spec;
  bool auto_mask, causal_positions;
} AttentionOptions;

static const Key attention_keys[] = {
    {"encoder_mha_type", &attention_rule, "relmha", FIELD(AttentionOptions, spec.mha_type)},
    {"encoder_num_heads", &depth_rule, "4", FIELD(AttentionOptions, spec.num_heads)},
    {"encoder_head_size", &size_rule, "36", FIELD(AttentionOptions, spec.head_size)},
    {"encoder_interleave_relpe", &flag_rule, "true", FIELD(AttentionOptions, spec.interleave_relpe)},
    {"encoder_mhsam_use_attention_bias", &flag_rule, "false",
     FIELD(AttentionOptions, spec.use_attention_bias)},
    {"encoder_use_attention_causal_mask", &flag_rule, "false", FIELD(AttentionOptions, spec.causal_mask)},
    {"encoder_use_attention_auto_mask", &flag_rule, "true", FIELD(AttentionOptions, auto_mask)},
    {"encoder_mhsam_causal", &flag_rule, "false", FIELD(AttentionOptions, causal_positions)},
    {"encoder_chunk_size", &size_rule, "null", FIELD(AttentionOptions, spec.chunk_size)},
    {"encoder_history_size", &integer_rule, "null", FIELD(AttentionOptions, spec.history_size)},
    {"encoder_mhsam_flash_attention", &flag_rule, "false", NO_EFFECT},
    {"encoder_memory_length", &any_rule, "null",
     .refusal = "attention memory is not supported; encoder_chunk_size and encoder_history_size make a "
                "streaming model"},
    {0},
};

// Masks that TensorFlowASR leaves off stay off, so that its weights keep their meaning.
static void settle_masks(Section *section, AttentionOptions *options) {
  AttentionSpec *spec = &options->spec;
  Setting history = section_get(section, "encoder_history_size");
  bool has_history = history.item->kind != ITEM_NULL;
  if (spec->chunk_size > 0 && !has_history) {
    setting_warning(section_get(section, "encoder_chunk_size"),
                    "has no effect without encoder_history_size (-1 is unlimited)");
    spec->chunk_size = 0;
  } else if (spec->chunk_size == 0 && has_history) {
    setting_warning(history, "has no effect without encoder_chunk_size");
  }
  if (!options->auto_mask && (spec->causal_mask || spec->chunk_size > 0)) {
    setting_warning(section_get(section, "encoder_use_attention_auto_mask"),
                    "false also turns off the causal and streaming masks");
    spec->causal_mask = false;
    spec->chunk_size = 0;
  }
  if (spec->chunk_size == 0) spec->history_size = -1;
  if (options->causal_positions && spec->mha_type == ATTENTION_RELMHA && !spec->causal_mask)
    setting_error(section_get(section, "encoder_mhsam_causal"),
                  "leaves future frames without a position, so it needs encoder_use_attention_causal_mask");
}

static void read_subsampling(Setting setting, const SpeechSpec *speech, ConvStackSpec *stack) {
  static const Choice classes[] = {
      {"tensorflow_asr.models.layers.subsampling>Conv1dSubsampling", 1},
      {"tensorflow_asr.models.layers.subsampling>Conv2dSubsampling", 2},
      {"tensorflow_asr.models.layers.subsampling>VggSubsampling", NOT_SUPPORTED},
      {0},
  };
  Setting config;
  stack->dimensions = setting_class(setting, classes, &config);
  if (stack->dimensions == NOT_SUPPORTED) return;
  const Rule *extent = extent_rule(stack->dimensions);
  const Key stage_keys[] = {
      {"filters", &size_rule, NULL, FIELD(ConvStageSpec, filters)},
      {"kernels", extent, "[3, 3]", FIELD(ConvStageSpec, kernel)},
      {"strides", extent, stack->dimensions == 1 ? "[2, 2]" : "[[2, 1], [2, 1]]",
       FIELD(ConvStageSpec, stride)},
      {"paddings", &conv_padding_rule, "[causal, causal]", FIELD(ConvStageSpec, padding)},
      {"norms", &norm_rule, "[none, none]", FIELD(ConvStageSpec, norm)},
      {"activations", &activation_rule, "[relu, relu]", FIELD(ConvStageSpec, activation)},
      {0},
  };
  Section section = section_open(config);
  stack->stages =
      section_read_columns(&section, stage_keys, sizeof(ConvStageSpec), &stack->stage_count, "filters");
  if (section_is_sound(&section) && speech->num_feature_bins > 0)
    config_check_frequencies(section_get(&section, "kernels"), stack, speech->num_feature_bins);
  section_close(&section);
}

static void check_widths(Section *section, const ConformerSpec *conformer) {
  Setting scale = section_get(section, "encoder_convm_scale_factor");
  if (conformer->dmodel % 2 != 0 && !conformer->attention.interleave_relpe)
    setting_error(section_get(section, "encoder_dmodel"),
                  "must be even unless encoder_interleave_relpe is true");
  if (conformer->dmodel % 2 != 0 && conformer->convm_scale_factor % 2 != 0)
    setting_error(scale, "must be even when encoder_dmodel is odd, as the gate halves their product");
  if (conformer->convm_use_group_conv && conformer->convm_scale_factor != 2)
    setting_error(scale, "must be 2 with encoder_convm_use_group_conv");
}

long config_read_conformer(Section *section, ModelSpec *model) {
  ConformerSpec *conformer = &model->encoder.conformer;
  AttentionOptions attention = {0};
  read_subsampling(section_get(section, "encoder_subsampling"), &model->speech, &conformer->subsampling);
  section_read(section, encoder_keys, &model->encoder);
  section_read(section, conformer_keys, conformer);
  section_read(section, attention_keys, &attention);
  if (!section_is_sound(section)) return 0;
  settle_masks(section, &attention);
  conformer->attention = attention.spec;
  check_widths(section, conformer);
  return conformer->dmodel;
}
