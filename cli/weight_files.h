// Conversions between Keras's .weights.h5 and safetensors. Each checks its input against the config's model.
#pragma once

#include "cli/commands.h"

// What `stapes import` does, without its report. It writes `output` whole or not at all.
bool import_keras_weights(const Invocation *invocation, const Spec *spec, const char *input,
                          const char *output);

// Refuses now what a program would, but only after the wait for its compilation.
bool check_weight_file(const Invocation *invocation, const char *path);
