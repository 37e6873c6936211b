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

// The config's values as JSON, as checkpoints carry them.
const char *describe_config(Arena *arena, const Spec *spec);
