// The keys of ContextNet's encoder.
#include "frontend/keys/parts.h"

// The gate's narrow layer has an eighth of a block's channels.
enum { FEWEST_CHANNELS = 8 };

static const Key alpha_keys[] = {{"encoder_alpha", &positive_rule, "0.5", .size = sizeof(double)}, {0}};

static const Key block_keys[] = {
    {"nlayers", &depth_rule, "3", FIELD(ContextNetBlockSpec, nlayers)},
    {"kernel_size", &size_rule, "3", FIELD(ContextNetBlockSpec, kernel_size)},
    {"filters", &size_rule, "256", FIELD(ContextNetBlockSpec, channels)},
    {"strides", &depth_rule, "1", FIELD(ContextNetBlockSpec, strides)},
    {"residual", &flag_rule, "true", FIELD(ContextNetBlockSpec, residual)},
    {"activate_gate", &flag_rule, "false", FIELD(ContextNetBlockSpec, activate_gate)},
    {"activation", &activation_rule, "silu", FIELD(ContextNetBlockSpec, activation)},
    {"padding", &conv_padding_rule, "causal", FIELD(ContextNetBlockSpec, padding)},
    {0},
};

static void read_block(Setting setting, double alpha, ContextNetBlockSpec *block) {
  Section section = section_open(setting);
  section_read(&section, block_keys, block);
  section_close(&section);
  if (!section_is_sound(&section)) return;
  double channels = block->channels * alpha;
  if (channels < FEWEST_CHANNELS || channels > size_rule.most)
    setting_error(section_get(&section, "filters"),
                  "times encoder_alpha makes %g channels; a block needs from %d to %.0f", channels,
                  FEWEST_CHANNELS, size_rule.most);
  else
    block->channels = (int)channels;
  if (block->residual && block->padding == PADDING_VALID && block->kernel_size > 1)
    setting_error(section_get(&section, "padding"),
                  "valid makes the block shorter than its residual; use causal or same, or residual: false");
}

long config_read_contextnet(Section *section, ModelSpec *model) {
  double alpha = 1;
  section_read(section, encoder_trainable_keys, &model->encoder);
  section_read(section, alpha_keys, &alpha);
  Setting list = section_get(section, "encoder_blocks");
  int count = list.item->children.count;
  if (list.item->kind != ITEM_LIST || count == 0) {
    setting_mismatch(list, "a list of at least one block");
    return 0;
  }
  ContextNetBlockSpec *blocks = NEW_ARRAY(list.reader->arena, ContextNetBlockSpec, count);
  for (int index = 0; index < count; index++) read_block(setting_element(list, index), alpha, &blocks[index]);
  model->encoder.contextnet = (ContextNetSpec){blocks, count};
  return blocks[count - 1].channels;
}
