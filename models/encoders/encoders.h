// Encoders turn features [batch, frames, bins] into [batch, fewer frames, width].
#pragma once

#include "models/network.h"

Node *encode_features(Network *network, Node *features);

Node *rnn_encoder(const Layer *encoder, Node *features, const RnnEncoderSpec *spec);
Node *conformer_encoder(const Layer *encoder, Node *features, const ConformerSpec *spec);
Node *deepspeech2_encoder(const Layer *encoder, Node *features, const DeepSpeech2Spec *spec);
Node *transformer_encoder(const Layer *encoder, Node *features, const TransformerSpec *spec);
Node *contextnet_encoder(const Layer *encoder, Node *features, const ContextNetSpec *spec);
Node *whisper_encoder(Network *network, Node *features, const WhisperSpec *spec);
Node *jasper_encoder(const Layer *encoder, Node *features, const JasperSpec *spec);
Node *wav2vec2_encoder(Network *network, Node *samples, const Wav2Vec2Spec *spec);
// Its features are [batch, frames, bins, channels].
Node *tensor2tensor_encoder(const Layer *encoder, Node *features, const Tensor2TensorSpec *spec);
