// Finds the files of a config's data sets, and reads the lengths that buckets are planned from.
#pragma once

#include "cli/commands.h"
#include "runtime/data/lengths.h"

// Appends the data set's shards, by TensorFlowASR's pattern: in tfrecords_dir, whatever starts with the
// stage. Returns how many there are.
int find_shards(Arena *arena, const DatasetSpec *dataset, Words *paths);

// NULL if the manifest is there, or else what is wrong.
const char *missing_manifest(Arena *arena, const PathSpec *manifest);

typedef struct {
  const char *name;
  Words paths;
  bool is_for_testing;  // It is only to be decoded.
} NamedSet;

typedef LIST(NamedSet) NamedSets;

// One for each --data, or else the config's that are at hand. Fails if there is none.
bool list_data_sets(const Invocation *invocation, const DataSpec *data, NamedSets *sets);

// Of --data, or else of the config's data sets, with speed perturbation's copies. Warns of a metadata file
// that disagrees with them. The first `*training_count` may be trained on.
bool read_planning_lengths(const Invocation *invocation, const Spec *spec, const Tokenizer *tokenizer,
                           RowLengths *rows, int *training_count);
