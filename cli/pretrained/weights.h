// The weights of a Hugging Face folder, on their way into a program or a file.
#pragma once

#include "cli/commands.h"
#include "codegen/codegen.h"
#include "runtime/checkpoints/safetensors.h"

// Tells a program how other weights may differ from its own.
bool needs_fitting_rules(const Spec *spec);
Attachment fitting_attachment(Arena *arena, const Spec *spec);

// The folder, if its weights make the whole model. NULL after an error.
const char *own_weights(const Invocation *invocation, const Spec *spec);
bool folder_holds_model(const Invocation *invocation, const Spec *spec);

// Whether a program that trains is to carry the folder's weights.
bool carries_weights(const Invocation *invocation, const Spec *spec);

// Finds what is wrong with the folder's weights before time is spent on compiling.
bool check_folder_weights(const Invocation *invocation, const Spec *spec);

// Links an executable with `link`, and adds the weights that it is to carry before it takes its place.
typedef bool LinkFunction(Arena *arena, Diagnostics *diagnostics, const Program *program,
                          const char *runtime_folder, const char *path);
bool link_with_weights(const Invocation *invocation, const Spec *spec, const Program *program,
                       const char *runtime, const char *path, LinkFunction *link);

// `stapes import`: one file in f32, under the model's names. Gives the tensors that it has written.
bool import_folder_weights(const Invocation *invocation, const Spec *spec, const char *input,
                           SafetensorsTable *written);

// `stapes export`: a folder that transformers loads.
bool export_folder(const Invocation *invocation, const Spec *spec, const char *weights,
                   SafetensorsTable *written);

// The module of a model that only decodes, with its variables lifted. NULL after an error.
Module *module_with_state(const Invocation *invocation, const Spec *spec);
