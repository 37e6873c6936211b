// The keys of the Transformer's encoder.
#include "frontend/keys/parts.h"

static const Key transformer_keys[] = {
    {"encoder_dmodel", &size_rule, "512", FIELD(TransformerSpec, dmodel)},
    {"encoder_dff", &size_rule, "1024", FIELD(TransformerSpec, dff)},
    {"encoder_num_blocks", &depth_rule, "6", FIELD(TransformerSpec, num_blocks)},
    {"encoder_norm_position", &position_rule, "post", FIELD(TransformerSpec, norm_position)},
    {"encoder_residual_factor", &residual_rule, "1", FIELD(TransformerSpec, residual_factor)},
    {"encoder_pwffn_activation", &activation_rule, "relu", FIELD(TransformerSpec, pwffn_activation)},
    {"encoder_dropout", &fraction_rule, "0.1", FIELD(TransformerSpec, dropout)},
    {0},
};

long config_read_transformer(Section *section, ModelSpec *model) {
  TransformerSpec *transformer = &model->encoder.transformer;
  config_read_subsampling(section_get(section, "encoder_subsampling"), &model->speech,
                          &transformer->subsampling);
  section_read(section, encoder_trainable_keys, &model->encoder);
  section_read(section, transformer_keys, transformer);
  config_read_attention(section, "encoder_mha_causal", "encoder_flash_attention", transformer->dmodel,
                        &transformer->attention);
  return transformer->dmodel;
}
