// The options of shipping a model: --inference and those that go with it.
#pragma once

#include "cli/option_values.h"

ReadOption take_inference, take_weights, take_streaming, take_chunk, take_name;

// Also settles what follows from them: a library is for inference, and has a name.
bool check_inference_options(const OptionReader *reader);

// Whether the config's model is a Hugging Face folder's, so that no weights need be named.
bool has_own_weights(Arena *arena, const Arguments *arguments, const char *config);
