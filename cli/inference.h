// What --inference adds to compiling.
#pragma once

#include "cli/compile.h"

// Before the passes: attaches the model's description, adds what --streaming asks for, and folds the norms.
bool prepare_inference(const Invocation *invocation, const Model *model, const Tokenizer *tokenizer,
                       Source *source);

// After the passes: reads --weights, and makes a constant of all that follows from them alone.
bool embed_weights(const Invocation *invocation, const Spec *spec, Module *module);

// The weights become an executable's constants, which its code reaches by signed offsets of 32 bits.
bool check_constant_bytes(const Invocation *invocation, const Spec *spec, int64_t bytes);
