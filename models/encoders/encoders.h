// Encoders turn features [batch, frames, bins] into [batch, fewer frames, width].
#pragma once

#include "models/network.h"

Node *encode_features(Network *network, Node *features);

Node *rnn_encoder(const Layer *encoder, Node *features, const RnnEncoderSpec *spec);
Node *conformer_encoder(const Layer *encoder, Node *features, const ConformerSpec *spec);
Node *deepspeech2_encoder(const Layer *encoder, Node *features, const DeepSpeech2Spec *spec);
