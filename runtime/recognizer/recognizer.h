// A loaded program with its settings and vocabulary. Calls that fail have reported why.
#pragma once

#include "runtime/data/loader.h"
#include "runtime/search/search.h"

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  const StapesHeader *image;
  StapesProgram *program;
  ProgramSettings settings;
  Tokenizer *tokenizer;
  int threads;
  SearchOptions search;  // For data sets. At first it is greedy.
  Replicas *replicas;    // That it trains with, or NULL.
} Recognizer;

// NULL after an error.
Recognizer *recognizer_open(const StapesHeader *image, const StapesKernel *kernels, StapesOptions options,
                            Diagnostics *diagnostics);
void recognizer_close(Recognizer *recognizer);

DatasetOptions dataset_options_for(const Recognizer *recognizer, bool skip_invalid);

// How many threads a loader should have: on a CPU the kernels need all but one.
int recognizer_loader_threads(const Recognizer *recognizer);

// Readies the entry `name` of each bucket that the data set uses, so that its runs allocate nothing.
bool recognizer_prepare(Recognizer *recognizer, const char *name, const Dataset *dataset);

// Lets a GPU be given this many runs, with their inputs, before the host waits for it.
bool recognizer_reserve_runs(Recognizer *recognizer, int64_t runs);

// Between a run and the reading of its outputs: sends a GPU the audio of the loader's next batch, which the
// entry `name` is to have.
bool recognizer_prefetch(Recognizer *recognizer, const char *name, Loader *loader);

// Gives every replica the leader's state.
bool recognizer_follow_leader(Recognizer *recognizer);

// All that an entry point may ask for. It gets those that it has inputs for.
typedef struct {
  const LoadedBatch *batch;  // NULL for an entry that serves every bucket.
  int32_t seed, step, micro_batch;
} EntryInputs;

// Returns the entry that ran, or NULL.
const StapesEntry *recognizer_run(Recognizer *recognizer, const char *name, EntryInputs inputs);

// These fail unless the tensor has exactly `count` elements.
bool recognizer_read_output(Recognizer *recognizer, const StapesEntry *entry, const char *name, void *values,
                            int64_t count);
bool recognizer_read(Recognizer *recognizer, const StapesTensor *tensor, void *values, int64_t count);
bool recognizer_write(Recognizer *recognizer, const StapesTensor *tensor, const void *values, int64_t count);
