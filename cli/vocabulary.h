// The vocabulary that a spec names.
#pragma once

#include "cli/commands.h"
#include "runtime/text/tokenizer.h"

// All but the vocabulary's bytes.
TokenizerSettings tokenizer_settings_of(const Spec *spec);

// Reads those bytes into `settings`, which it fills. NULL after an error.
Tokenizer *open_vocabulary(const Invocation *invocation, const Spec *spec, TokenizerSettings *settings);

// Gives the model its number of outputs and its blank, if the config leaves them to the vocabulary.
bool settle_outputs(const Invocation *invocation, Spec *spec);
