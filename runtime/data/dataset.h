// Rows that have been checked against a program, each in its bucket.
#pragma once

#include "runtime/data/row_check.h"

// A million rows' labels would take several times the memory of their transcripts, so the loader makes them
// anew.
typedef struct {
  const ManifestRow *row;
  int32_t sample_count, label_count;
  int bucket;
  int speed_number;  // Of the settings' speeds, from 1: the one that gives `sample_count`. 0 is as recorded.
} Utterance;

// How the rows are dealt in training. All zeros is one replica, and whole epochs.
typedef struct {
  int replica, replica_count;  // A batch has a bucket's rows for each replica.
  int64_t partial_epoch;       // Lacks the rows that...
  const bool *is_spent;        // ...are true here, unless this is NULL.
} Dealing;

typedef struct {
  const ProgramSettings *settings;
  const Tokenizer *tokenizer;  // NULL if the rows have no labels.
  LIST(Utterance) utterances;  // In the manifests' order.
  int skipped_count;
  uint64_t fingerprint;
  Dealing dealing;
} Dataset;

// `manifests` may be shards too. Names every bad row, and fails if there is one that may not be skipped, or
// if no row is left.
bool load_dataset(Arena *arena, const char *const *manifests, int manifest_count, DatasetOptions options,
                  Dataset *dataset, Diagnostics *diagnostics);

// Replaces each utterance by a copy at each of the settings' speeds, if there are any. A copy that is too
// long for the buckets or too short for its labels is left out, with a warning.
bool perturb_speeds(Arena *arena, Dataset *dataset, Diagnostics *diagnostics);

// Of each row's path as written, segment, length and labels. It survives moving the corpus with its manifest.
static inline uint64_t dataset_fingerprint(const Dataset *dataset) { return dataset->fingerprint; }

double speed_of(const Dataset *dataset, const Utterance *utterance);
Labels labels_of(Arena *arena, const Dataset *dataset, const Utterance *utterance);
