// The keys of Jasper's encoder.
#include "frontend/keys/parts.h"

static const Key jasper_keys[] = {
    {"dense", &flag_rule, "false", FIELD(JasperSpec, dense)},
    {"padding", &conv_padding_rule, "causal", FIELD(JasperSpec, padding)},
    {"nsubblocks", &depth_rule, "5", FIELD(JasperSpec, nsubblocks)},
    {"first_additional_block_channels", &size_rule, "256", FIELD(JasperSpec, first.channels)},
    {"first_additional_block_kernels", &size_rule, "11", FIELD(JasperSpec, first.kernels)},
    {"first_additional_block_strides", &depth_rule, "2", FIELD(JasperSpec, first.strides)},
    {"first_additional_block_dilation", &depth_rule, "1", FIELD(JasperSpec, first.dilation)},
    {"first_additional_block_dropout", &fraction_rule, "0.2", FIELD(JasperSpec, first.dropout)},
    {"second_additional_block_channels", &size_rule, "896", FIELD(JasperSpec, second.channels)},
    {"second_additional_block_kernels", &size_rule, "1", FIELD(JasperSpec, second.kernels)},
    {"second_additional_block_strides", &depth_rule, "1", FIELD(JasperSpec, second.strides)},
    {"second_additional_block_dilation", &depth_rule, "2", FIELD(JasperSpec, second.dilation)},
    {"second_additional_block_dropout", &fraction_rule, "0.4", FIELD(JasperSpec, second.dropout)},
    {"third_additional_block_channels", &size_rule, "1024", FIELD(JasperSpec, third.channels)},
    {"third_additional_block_kernels", &size_rule, "1", FIELD(JasperSpec, third.kernels)},
    {"third_additional_block_strides", &depth_rule, "1", FIELD(JasperSpec, third.strides)},
    {"third_additional_block_dilation", &depth_rule, "1", FIELD(JasperSpec, third.dilation)},
    {"third_additional_block_dropout", &fraction_rule, "0.4", FIELD(JasperSpec, third.dropout)},
    {0},
};

static const Key block_keys[] = {
    {"block_channels", &size_rule, "[256, 384, 512, 640, 768]", FIELD(JasperUnitSpec, channels)},
    {"block_kernels", &size_rule, "[11, 13, 17, 21, 25]", FIELD(JasperUnitSpec, kernels)},
    {"block_dropout", &fraction_rule, "[0.2, 0.2, 0.2, 0.3, 0.3]", FIELD(JasperUnitSpec, dropout)},
    {0},
};

static void check_spacing(Section *section, const char *strides_key, const JasperUnitSpec *unit) {
  if (unit->strides > 1 && unit->dilation > 1)
    setting_error(section_get(section, strides_key), "must be 1, as this block's dilation is %d",
                  unit->dilation);
}

long config_read_jasper(Section *section, ModelSpec *model) {
  JasperSpec *jasper = &model->encoder.jasper;
  section_read(section, jasper_keys, jasper);
  JasperUnitSpec *blocks =
      section_read_columns(section, block_keys, sizeof *blocks, &jasper->block_count, "block_channels");
  for (int index = 0; index < jasper->block_count; index++)
    blocks[index].strides = blocks[index].dilation = 1;
  jasper->blocks = blocks;
  check_spacing(section, "first_additional_block_strides", &jasper->first);
  check_spacing(section, "second_additional_block_strides", &jasper->second);
  check_spacing(section, "third_additional_block_strides", &jasper->third);
  if (jasper->padding == PADDING_SAME)
    setting_warning(section_get(section, "padding"),
                    "applies to every block; TensorFlowASR would keep the main blocks causal");
  if (jasper->padding == PADDING_VALID)
    setting_warning(
        section_get(section, "padding"),
        "applies to the three additional blocks; the main ones stay causal, to fit their residuals");
  return jasper->third.channels;
}
