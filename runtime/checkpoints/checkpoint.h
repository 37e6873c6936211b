// A program's state in a safetensors file. docs/checkpoints.md gives the format.
#pragma once

#include "runtime/recognizer/recognizer.h"

// What must stay the same for a run to go on as if it had never stopped, beside the program.
typedef struct {
  int32_t seed;
  uint64_t data_fingerprint;
  int bucket_count;  // Up to the last that the training data uses.
} RunIdentity;

// These refuse weights that are not finite, which leaves the file before. `progress` is the trainer's own
// text.
bool save_checkpoint(Recognizer *recognizer, const char *path, RunIdentity run, int64_t step,
                     const char *progress);
bool save_model_weights(Recognizer *recognizer, const char *path, int64_t step);

// The `weights_checksum` that a checkpoint would have now.
bool checksum_weights(Recognizer *recognizer, uint64_t *checksum);

// Restores all the state, if the checkpoint is of this model and run. Its buckets may have been others.
bool resume_checkpoint(Recognizer *recognizer, const char *path, RunIdentity run, int64_t *step,
                       const char **progress);

// What a run's checkpoint has as `graph`. Unlike its `model`, this is known before the program is compiled.
uint64_t hash_graph(Arena *arena, const ProgramSettings *settings);

// Reports that the run had this `difference`, and returns false.
bool refuse_to_resume(Diagnostics *diagnostics, Location checkpoint, const char *difference);

// Reads weights and statistics from a checkpoint or a plain safetensors file, and leaves slots as they are.
bool load_model_weights(Recognizer *recognizer, const char *path);

// The same for the tensors that the file has in the model's shapes, with a warning for each other. Fails if
// there is none.
bool load_fitting_weights(Recognizer *recognizer, const char *path, int *loaded_count, int *wanted_count);
