// What the runtime needs beside the graph: the vocabulary and the settings.
#pragma once

#include "cli/commands.h"
#include "codegen/codegen.h"
#include "models/model.h"
#include "runtime/text/tokenizer.h"

// Reads the vocabulary, and checks that the model has an output for each token. NULL after an error.
Tokenizer *load_vocabulary(const Invocation *invocation, const Spec *spec, Attachment *vocabulary);

// Call it before any pass has changed the model. `padding` is NaN if no data was seen.
bool describe_settings(const Invocation *invocation, const Spec *spec, const Model *model, double padding,
                       Attachment *settings);

// Differs between configs that compute different things, so that a run is never resumed as another.
const char *fingerprint_of(Arena *arena, const Spec *spec, const Module *module);

// The config's values as JSON, as checkpoints carry them.
const char *describe_config(Arena *arena, const Spec *spec);
