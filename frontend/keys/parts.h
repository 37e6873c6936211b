// The readers of a config's parts.
#pragma once

#include "frontend/keys/rules.h"
#include "frontend/spec.h"

// Each of these takes a whole section. Those that look at the model check their section against it.
void config_read_model(Setting setting, ModelSpec *model);
void config_read_speech(Setting setting, SpeechSpec *speech);
void config_read_augmentation(Setting setting, SpeechSpec *speech);
void config_read_decoder(Setting setting, Spec *spec);  // The tokenizer, the blank and the search.
void config_read_learning(Setting setting, ModelSpec *model, LearningSpec *learning);
// For a Hugging Face folder's model, the classes are PyTorch's and not Keras's.
void config_read_optimizer(Setting setting, bool is_pytorchs, OptimizerSpec *optimizer);
void config_read_data(Setting setting, const ModelSpec *model, DataSpec *data);
void config_read_callbacks(Setting setting, CallbacksSpec *callbacks);

// These read their own keys among decoder_config's and learning_config's.
void config_read_tokenizer(Section *section, Spec *spec);
void config_read_search(Section *section, const ModelSpec *model, SearchSpec *search);
void config_read_tuning(Section *learning, TuningSpec *tuning);
extern const Rule patterns_rule;  // NamePatterns, from one or a list.

// A path that may be absent, or need a variable that only some commands do.
PathSpec config_read_path(Setting setting);

// Each of these reads its own keys among the model's, and returns the width of the encoder's output.
long config_read_rnn_encoder(Section *section, ModelSpec *model);
long config_read_conformer(Section *section, ModelSpec *model);
long config_read_deepspeech2(Section *section, ModelSpec *model);
long config_read_transformer(Section *section, ModelSpec *model);
long config_read_contextnet(Section *section, ModelSpec *model);
long config_read_jasper(Section *section, ModelSpec *model);

#define TENSOR2TENSOR_CLASS "tensor2tensor>Transformer"
// Tensor2Tensor's model_config.config and decoder_config, which have nothing in common with the others'.
void config_read_tensor2tensor(Setting config, ModelSpec *model);
void config_read_byte_decoder(Setting setting, Spec *spec);

// What the Conformer and the Transformer share. They have their own names for two of attention's keys.
void config_read_subsampling(Setting setting, const SpeechSpec *speech, SubsamplingSpec *subsampling);
void config_read_attention(Section *section, const char *causal_key, const char *flash_key, int dmodel,
                           AttentionSpec *attention);

extern const Key encoder_trainable_keys[];  // For an EncoderSpec.
extern const Rule position_rule, residual_rule;
extern const Rule full_padding_rule;  // The paddings that keep a length.
extern const Rule activation_rule, conv_padding_rule, rnn_type_rule, initializer_rule, regularizer_rule;

// The Extent of a convolution of one or two dimensions.
const Rule *extent_rule(int dimensions);

// The bins that a convolution leaves of `bins`: 0 if it is wider than they are.
int bins_after(int bins, Extent kernel, Extent stride, ConvPadding padding);
// Reports a stack whose valid convolutions leave none of the features' bins.
void config_check_frequencies(Setting kernels, const ConvStackSpec *stack, int bins);
