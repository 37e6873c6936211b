// The keys of self-attention, in the Conformer and the Transformer.
#include "frontend/keys/parts.h"

static const Rule attention_rule = CHOICES({"relmha", ATTENTION_RELMHA}, {"mha", ATTENTION_MHA});

static const Key attention_keys[] = {
    {"encoder_mha_type", &attention_rule, "relmha", FIELD(AttentionSpec, mha_type)},
    {"encoder_num_heads", &depth_rule, "4", FIELD(AttentionSpec, num_heads)},
    {"encoder_head_size", &size_rule, "36", FIELD(AttentionSpec, head_size)},
    {"encoder_interleave_relpe", &flag_rule, "true", FIELD(AttentionSpec, interleave_relpe)},
    {"encoder_use_attention_causal_mask", &flag_rule, "false", FIELD(AttentionSpec, causal_mask)},
    {"encoder_unbiased_heads", &flag_rule, "false", FIELD(AttentionSpec, unbiased_heads)},
    {"encoder_chunk_size", &size_rule, "null", FIELD(AttentionSpec, chunk_size)},
    {"encoder_history_size", &integer_rule, "null", FIELD(AttentionSpec, history_size)},
    {"encoder_memory_length", &optional_size_rule, "null",
     .warning = "has no effect: an utterance is encoded whole, so there is no earlier piece to remember"},
    {0},
};

// A mask that is asked for applies. TensorFlowASR drops some, so weights that it trained may never have met
// them: hence the warnings.
static void settle_masks(Section *section, AttentionSpec *spec, bool auto_mask) {
  Setting history = section_get(section, "encoder_history_size");
  bool has_history = history.item->kind != ITEM_NULL;
  if (spec->chunk_size > 0 && !has_history)
    setting_warning(
        section_get(section, "encoder_chunk_size"),
        "without encoder_history_size the history is unlimited; TensorFlowASR would not mask at all");
  else if (spec->chunk_size == 0 && has_history)
    setting_warning(history, "has no effect without encoder_chunk_size");
  if (spec->chunk_size == 0 || !has_history) spec->history_size = -1;
  if (!auto_mask && (spec->causal_mask || spec->chunk_size > 0))
    setting_warning(section_get(section, "encoder_use_attention_auto_mask"),
                    "the causal and streaming masks stay on; TensorFlowASR would turn them off");
}

void config_read_attention(Section *section, const char *causal_key, const char *flash_key, int dmodel,
                           AttentionSpec *attention) {
  typedef struct {
    bool auto_mask, causal;
  } Flags;
  const Key flag_keys[] = {
      {"encoder_use_attention_auto_mask", &flag_rule, "true", FIELD(Flags, auto_mask)},
      {causal_key, &flag_rule, "false", FIELD(Flags, causal)},
      {flash_key, &flag_rule, "false", NO_EFFECT},
      {0},
  };
  Flags flags = {0};
  section_read(section, attention_keys, attention);
  section_read(section, flag_keys, &flags);
  if (!section_is_sound(section)) return;
  settle_masks(section, attention, flags.auto_mask);
  attention->past_positions_only =
      flags.causal && attention->mha_type == ATTENTION_RELMHA && !attention->causal_mask;
  if (attention->past_positions_only)
    setting_warning(section_get(section, causal_key),
                    "is no mask: future frames lose their position term, but are attended to unless "
                    "encoder_use_attention_causal_mask is true");
  if (dmodel % 2 != 0 && !attention->interleave_relpe)
    setting_error(section_get(section, "encoder_dmodel"),
                  "must be even unless encoder_interleave_relpe is true");
}
