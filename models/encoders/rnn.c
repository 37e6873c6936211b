// The RNN transducer's encoder (He et al. 2019): projected recurrent layers, with time reductions between.
#include "models/encoders/encoders.h"
#include "models/layers/layers.h"
#include "models/layers/recurrent.h"

// Joins each run of `factor` frames into one. Zero frames complete a row's last run.
static Node *reduce_time(Builder *builder, Node *input, int64_t factor) {
  if (factor <= 1) return input;
  Axis runs = derive_axis(builder, input->type.axes[1], 1, factor - 1, factor);
  Size whole_runs = size_formula(&builder->module->sizes, runs.size, factor, 0, 1);
  Node *grouped = op_pad(builder, op_fill_padding(builder, input, INTEGERS(1), 0), 1, 0, whole_runs);
  grouped = op_reshape(builder, grouped, 1, 1, INTEGERS(runs.size, factor));
  return op_mark_axis(builder, op_reshape(builder, grouped, 2, 2, INTEGERS(factor * width_of(input))), 1,
                      runs.lengths);
}

Node *rnn_encoder(const Layer *encoder, Node *features, const RnnEncoderSpec *spec) {
  RnnOptions options = {.type = spec->rnn_type, .units = spec->rnn_units};
  Node *hidden = features;
  for (int index = 0; index < spec->nlayers; index++) {
    Layer block = sublayer(encoder, numbered(encoder, "blocks/rnn_transducer_block", index));
    Layer layers = sublayer(&block, "layers");
    ReductionSpec reduction = spec->reductions[index];
    if (reduction.position == POSITION_PRE) hidden = reduce_time(&block.builder, hidden, reduction.factor);
    hidden = rnn(&layers, rnn_name(spec->rnn_type), hidden, options);
    if (spec->layer_norm) hidden = layer_norm(&layers, "layer_normalization", hidden);
    hidden = dense(&layers, "dense", hidden, spec->dmodel);
    if (reduction.position == POSITION_POST) hidden = reduce_time(&block.builder, hidden, reduction.factor);
  }
  return hidden;
}
