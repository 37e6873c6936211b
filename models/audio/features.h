// From audio [batch, samples] to features [batch, frames, bins], with augmentation while training.
#pragma once

#include "models/network.h"

Node *extract_features(Network *network, Node *audio);

Node *whisper_features(Builder *builder, Node *audio, const SpeechSpec *spec);
