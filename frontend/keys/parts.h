// The readers of a config's parts.
#pragma once

#include "frontend/keys/rules.h"
#include "frontend/spec.h"

// Each of these takes a whole section. Those that look at the model check their section against it.
void config_read_model(Setting setting, ModelSpec *model);
void config_read_speech(Setting setting, SpeechSpec *speech);
void config_read_tokenizer(Setting setting, const ModelSpec *model, TokenizerSpec *tokenizer);
void config_read_learning(Setting setting, const ModelSpec *model, LearningSpec *learning);
void config_read_data(Setting setting, const ModelSpec *model, DataSpec *data);

// Each of these reads its own keys among the model's, and returns the width of the encoder's output.
long config_read_rnn_encoder(Section *section, ModelSpec *model);
long config_read_conformer(Section *section, ModelSpec *model);
long config_read_deepspeech2(Section *section, ModelSpec *model);

extern const Rule activation_rule, conv_padding_rule, rnn_type_rule, initializer_rule, regularizer_rule;

// The Extent of a convolution of one or two dimensions.
const Rule *extent_rule(int dimensions);

// Reports a stack whose valid convolutions leave none of the features' bins.
void config_check_frequencies(Setting kernels, const ConvStackSpec *stack, int bins);
