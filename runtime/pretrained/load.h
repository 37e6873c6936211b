// The weights of a program that was compiled from a Hugging Face folder, or with LoRA.
#pragma once

#include "runtime/recognizer/recognizer.h"

bool has_fitting_rules(const StapesHeader *image);
bool has_built_in_weights(const StapesHeader *image);

// From a checkpoint, a folder or a safetensors file or, if `path` is NULL, from the program's own file. If
// training is to follow, what they may lack stays as it is.
bool load_pretrained_weights(Recognizer *recognizer, const char *path, bool will_train);
