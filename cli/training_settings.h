// What a program is told of the config's callbacks and pretrained weights.
#pragma once

#include <jansson.h>

#include "cli/commands.h"

// Adds them to the program's settings.
bool describe_training(const Invocation *invocation, const Spec *spec, json_t *settings);

// A program cannot read Keras files, so one that `pretrained` names is converted and left beside it.
bool convert_pretrained(const Invocation *invocation, const Spec *spec, const char *program);

// `path`, or if that does not exist, the checkpoint that a run wrote when its config asked for that name.
const char *find_weights(const Invocation *invocation, const char *path);
bool is_keras_file(const char *path);

// Moves what was converted for `waiting` beside `program`. If that is NULL, removes it and fails.
bool settle_pretrained(const Invocation *invocation, const char *waiting, const char *program);
