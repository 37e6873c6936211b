// Rows that have been checked against a program, each in its bucket.
#pragma once

#include "runtime/data/manifest.h"
#include "runtime/recognizer/settings.h"
#include "runtime/replicas/replicas.h"
#include "runtime/text/tokenizer.h"

typedef struct {
  const ManifestRow *row;
  int64_t sample_count;
  Labels labels;
  int bucket;
  double speed;  // At which the audio is played, to give `sample_count`.
} Utterance;

// How the rows are dealt in training. All zeros is one replica, and whole epochs.
typedef struct {
  int replica, replica_count;  // A batch has a bucket's rows for each replica.
  int64_t partial_epoch;       // Lacks the rows that...
  const bool *is_spent;        // ...are true here, unless this is NULL.
} Dealing;

typedef struct {
  const ProgramSettings *settings;
  LIST(Utterance) utterances;  // In the manifests' order.
  int skipped_count;
  Dealing dealing;
} Dataset;

typedef struct {
  const ProgramSettings *settings;
  const Tokenizer *tokenizer;
  int threads;         // 0 is all that the process may use.
  bool skip_invalid;   // Makes a bad row a warning.
  bool only_audio;     // The rows are only to be decoded, so their transcripts need not fit the model.
  Replicas *replicas;  // Which load the data set together, and divide the checking of its audio.
} DatasetOptions;

// `manifests` may be shards too. Names every bad row, and fails if there is one that may not be skipped, or
// if no row is left.
bool load_dataset(Arena *arena, const char *const *manifests, int manifest_count, DatasetOptions options,
                  Dataset *dataset, Diagnostics *diagnostics);

// Replaces each utterance by a copy at each of the settings' speeds, if there are any. A copy that is too
// long for the buckets or too short for its labels is left out, with a warning.
bool perturb_speeds(Arena *arena, Dataset *dataset, Diagnostics *diagnostics);

// Of each row's path as written, length and labels. It survives moving the corpus with its manifest.
uint64_t dataset_fingerprint(const Dataset *dataset);
