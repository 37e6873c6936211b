// The keys of the RNN transducer's encoder.
#include "frontend/keys/parts.h"

static const Rule reduction_position_rule = CHOICES({"pre", POSITION_PRE}, {"post", POSITION_POST});

static const Key encoder_keys[] = {
    {"encoder_nlayers", &depth_rule, "8", FIELD(EncoderSpec, rnn.nlayers)},
    {"encoder_dmodel", &size_rule, "640", FIELD(EncoderSpec, rnn.dmodel)},
    {"encoder_rnn_type", &rnn_type_rule, "lstm", FIELD(EncoderSpec, rnn.rnn_type)},
    {"encoder_rnn_units", &size_rule, "2048", FIELD(EncoderSpec, rnn.rnn_units)},
    {"encoder_rnn_unroll", &flag_rule, "false", NO_EFFECT},
    {"encoder_layer_norm", &flag_rule, "false", FIELD(EncoderSpec, rnn.layer_norm)},
    {0},
};

static const Key reduction_keys[] = {
    {"encoder_reduction_positions", &reduction_position_rule, "[pre, pre, pre, pre, pre, pre, pre, pre]",
     FIELD(ReductionSpec, position)},
    {"encoder_reduction_factors", &optional_depth_rule, "[6, 0, 0, 0, 0, 0, 0, 0]",
     FIELD(ReductionSpec, factor)},
    {0},
};

long config_read_rnn_encoder(Section *section, ModelSpec *model) {
  RnnEncoderSpec *rnn = &model->encoder.rnn;
  section_read(section, encoder_trainable_keys, &model->encoder);
  section_read(section, encoder_keys, &model->encoder);
  rnn->reductions =
      section_read_columns(section, reduction_keys, sizeof(ReductionSpec), &rnn->nlayers, "encoder_nlayers");
  if (!section_is_sound(section)) return 0;
  ReductionSpec last = rnn->reductions[rnn->nlayers - 1];
  return (long)rnn->dmodel * (last.position == POSITION_POST && last.factor > 0 ? last.factor : 1);
}
