// Whisper's encoder (Radford et al. 2022): two convolutions, fixed positions and a pre-norm Transformer.
#include "models/audio/span_masks.h"
#include "models/encoders/encoders.h"
#include "models/layers/modules.h"
#include "models/layers/stack.h"

Node *whisper_encoder(Network *network, Node *features, const WhisperSpec *spec) {
  Layer encoder = top_layer(network, "model/encoder", true, network->weight_noise.encoder);
  encoder.weight_deviation = spec->stack.weight_deviation;
  Builder *builder = &encoder.builder;
  int width = spec->stack.width;
  Node *hidden = mask_time_and_features(&encoder, features, NULL, &spec->masks);
  hidden = conv1d(&encoder, "conv1", hidden,
                  (Conv1d){width, .taps = 3, .stride = 1, .padding = 1, .has_bias = true});
  hidden = apply_activation(builder, hidden, ACTIVATION_GELU);
  hidden = conv1d(&encoder, "conv2", hidden,
                  (Conv1d){width, .taps = 3, .stride = 2, .padding = 1, .has_bias = true});
  hidden = apply_activation(builder, hidden, ACTIVATION_GELU);
  Layer positions = sublayer(&encoder, "embed_positions");
  positions.trainable = false;
  Node *table = module_parameter(&positions, "weight", INTEGERS(network->spec->decoder.most_frames, width),
                                 (FirstValue){FIRST_SINUSOIDS, 1});
  hidden = dropout(&encoder, op_add(builder, hidden, table), spec->stack.dropout);
  return encoder_stack(&encoder, hidden, &spec->stack);
}
