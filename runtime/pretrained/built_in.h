// The weights that a program compiled from a Hugging Face folder carries. They follow the executable in its
// file, as safetensors and then a trailer, so they take no memory, pass through no linker, and outlive the
// folder.
#pragma once

#include "runtime/pretrained/tensor_set.h"

#define BUILT_IN_ATTACHMENT "built_in_weights"  // Says that the file should have them.

bool append_built_in_weights(const char *program, const SafetensorsTable *table, TensorSource source,
                             void *context, Diagnostics *diagnostics);

// Of this process. The set needs its arena and diagnostics.
bool open_built_in_weights(TensorSet *set);
