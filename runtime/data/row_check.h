// The check that every row gets before it is used, and that `stapes data` reports.
#pragma once

#include "runtime/data/row_fit.h"
#include "runtime/replicas/replicas.h"

typedef struct {
  const ProgramSettings *settings;
  const Tokenizer *tokenizer;
  int threads;         // 0 is all that the process may use.
  bool skip_invalid;   // Makes a bad row a warning.
  bool only_audio;     // The rows are only to be decoded, so their transcripts need not fit the model.
  Replicas *replicas;  // Which load the data set together, and divide the checking of its audio.
  const char *folder;  // A run's, where the check of much audio is remembered. May be NULL.
} DatasetOptions;

typedef struct {
  MeasuredRow measured;  // With a problem, only its row.
  int bucket;
  const char *problem;  // NULL if the row can be used.
} RowVerdict;

// Such a row is usable, but may as well be one that nobody has transcribed.
bool has_empty_transcript(const RowVerdict *verdict);

// Gets each row's verdict in order. That, and what it takes from `scratch`, do not outlast the call.
typedef struct {
  void (*take)(void *context, const RowVerdict *verdict, Arena *scratch);
  void *context;
} VerdictSink;

typedef struct RowCheck RowCheck;

RowCheck *start_row_check(DatasetOptions options, VerdictSink sink, Diagnostics *diagnostics);
void check_more_rows(RowCheck *check, Manifest rows);

// False if a library was missing. That is no fault of the rows, so it is reported once, and ends the
// verdicts.
bool finish_row_check(RowCheck *check);
