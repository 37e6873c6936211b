// The folder that `stapes export` writes. Its files are made aside, and move in only once all are whole. They
// take the place of an earlier export's, and of no others.
#pragma once

#include "cli/commands.h"
#include "runtime/checkpoints/safetensors.h"

typedef struct {
  const Invocation *invocation;
  const char *path, *aside;
  bool existed;
  Words names, earlier_names;
} OutputFolder;

// For the invocation's output. `source` is the model's own folder.
bool begin_output_folder(OutputFolder *folder, const Invocation *invocation, const char *source);

bool add_text_file(OutputFolder *folder, const char *name, const char *text);
// This one comes last, since it lists them all for the next export.
bool add_weights_file(OutputFolder *folder, SafetensorsTable *table, TensorSource source, void *context);

// Moves the files in if all has gone well, and removes them if not. Returns whether they are in.
bool end_output_folder(OutputFolder *folder, bool succeeded);
