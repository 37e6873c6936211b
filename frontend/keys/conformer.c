// The keys of the Conformer's encoder.
#include "frontend/keys/parts.h"

static const Rule depthwise_norm_rule = CHOICES({"batch", NORM_BATCH}, {"layer", NORM_LAYER});

static const Key conformer_keys[] = {
    {"encoder_dmodel", &size_rule, "144", FIELD(ConformerSpec, dmodel)},
    {"encoder_num_blocks", &depth_rule, "16", FIELD(ConformerSpec, num_blocks)},
    {"encoder_kernel_size", &size_rule, "31", FIELD(ConformerSpec, kernel_size)},
    {"encoder_padding", &full_padding_rule, "causal", FIELD(ConformerSpec, padding)},
    {"encoder_ffm_scale_factor", &depth_rule, "4", FIELD(ConformerSpec, ffm_scale_factor)},
    {"encoder_ffm_residual_factor", &residual_rule, "0.5", FIELD(ConformerSpec, ffm_residual_factor)},
    {"encoder_mhsam_residual_factor", &residual_rule, "1", FIELD(ConformerSpec, mhsam_residual_factor)},
    {"encoder_convm_scale_factor", &depth_rule, "2", FIELD(ConformerSpec, convm_scale_factor)},
    {"encoder_convm_residual_factor", &residual_rule, "1", FIELD(ConformerSpec, convm_residual_factor)},
    {"encoder_convm_use_group_conv", &flag_rule, "false", FIELD(ConformerSpec, convm_use_group_conv)},
    {"encoder_convm_dw_norm_type", &depthwise_norm_rule, "batch", FIELD(ConformerSpec, convm_dw_norm_type)},
    {"encoder_dropout", &fraction_rule, "0.1", FIELD(ConformerSpec, dropout)},
    {"encoder_module_norm_position", &position_rule, "pre", FIELD(ConformerSpec, module_norm_position)},
    {"encoder_block_norm_position", &position_rule, "post", FIELD(ConformerSpec, block_norm_position)},
    {"encoder_mhsam_use_attention_bias", &flag_rule, "false",
     FIELD(ConformerSpec, attention.use_attention_bias)},
    {"activity_regularizer", &any_rule, "null", .refusal = "regularizers of activations are not supported"},
    {0},
};

static void check_widths(Section *section, const ConformerSpec *conformer) {
  if (conformer->convm_scale_factor % 2 == 0) return;
  Setting scale = section_get(section, "encoder_convm_scale_factor");
  if (conformer->dmodel % 2 != 0)
    setting_error(scale, "must be even when encoder_dmodel is odd, as the gate halves their product");
  else if (conformer->convm_use_group_conv)
    setting_error(scale, "must be even with encoder_convm_use_group_conv");
}

long config_read_conformer(Section *section, ModelSpec *model) {
  ConformerSpec *conformer = &model->encoder.conformer;
  config_read_subsampling(section_get(section, "encoder_subsampling"), &model->speech,
                          &conformer->subsampling);
  section_read(section, encoder_trainable_keys, &model->encoder);
  section_read(section, conformer_keys, conformer);
  config_read_attention(section, "encoder_mhsam_causal", "encoder_mhsam_flash_attention", conformer->dmodel,
                        &conformer->attention);
  if (section_is_sound(section)) check_widths(section, conformer);
  return conformer->dmodel;
}
