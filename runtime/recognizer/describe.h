// Writes a model's description: the compiler does for an inference program, and a training program for
// itself.
#pragma once

#include "runtime/inference/description.h"
#include "runtime/recognizer/settings.h"

// Its bytes are a ModelDescription.
Text write_description(Arena *arena, const ProgramSettings *settings, const Tokenizer *tokenizer,
                       int64_t parameters);
