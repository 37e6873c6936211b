#include "models/encoders/encoders.h"

Node *encode_features(Network *network, Node *features) {
  const EncoderSpec *spec = &network->spec->encoder;
  Layer encoder = top_layer(network, "encoder", spec->trainable, network->weight_noise.encoder);
  switch (spec->type) {
    case ENCODER_CONFORMER: return conformer_encoder(&encoder, features, &spec->conformer);
    case ENCODER_DEEPSPEECH2: return deepspeech2_encoder(&encoder, features, &spec->deepspeech2);
    case ENCODER_RNN: break;
  }
  return rnn_encoder(&encoder, features, &spec->rnn);
}
