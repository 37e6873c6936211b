#include "models/encoders/encoders.h"

Node *encode_features(Network *network, Node *features) {
  const EncoderSpec *spec = &network->spec->encoder;
  Layer encoder = top_layer(network, "encoder", spec->trainable, network->weight_noise.encoder);
  switch (spec->type) {
    case ENCODER_CONFORMER: return conformer_encoder(&encoder, features, &spec->conformer);
    case ENCODER_DEEPSPEECH2: return deepspeech2_encoder(&encoder, features, &spec->deepspeech2);
    case ENCODER_TRANSFORMER: return transformer_encoder(&encoder, features, &spec->transformer);
    case ENCODER_CONTEXTNET: return contextnet_encoder(&encoder, features, &spec->contextnet);
    case ENCODER_JASPER: return jasper_encoder(&encoder, features, &spec->jasper);
    case ENCODER_WAV2VEC2: return wav2vec2_encoder(network, features, &spec->wav2vec2);
    case ENCODER_TENSOR2TENSOR: return tensor2tensor_encoder(&encoder, features, &spec->tensor2tensor);
    case ENCODER_WHISPER: return whisper_encoder(network, features, &spec->whisper);
    case ENCODER_RNN: break;
  }
  return rnn_encoder(&encoder, features, &spec->rnn);
}
