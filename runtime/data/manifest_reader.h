// What the readers of each kind of manifest share. Only they and manifest.c include it.
#pragma once

#include "base/text_file.h"
#include "runtime/data/manifest.h"

// Strings laid end to end, since an arena's alignment would cost a million rows 16 MB.
typedef struct {
  Arena *arena;
  char *free_space;
  size_t free_bytes;
} StringStore;

const char *store_string(StringStore *store, const char *string);

// Rows that follow one another with the same path, and hashes of the last one's fields.
typedef struct {
  uint64_t path, start;
  bool has_segment;
  double offset;
  bool takes_the_rest;  // It has an offset, and no duration.
} PathRun;

typedef struct {
  Diagnostics *diagnostics;
  StringStore lasting;  // Outlasts all rows.
  AudioPlace *place;    // Of the rows that are whole files.
  bool has_relative_path;
  char *buffer;       // Of TEXT_WINDOW_BYTES, for the fields of the row in hand.
  Location location;  // Of that row.

  Manifest *rows;
  StringStore of_rows;  // With a sink, it is emptied when that has had the rows.
  RowSink sink;
  int row_count;
  PathRun run;
  bool has_warned_of_parts;
} ManifestReader;

// Each reports its errors and returns false.
bool read_table(ManifestReader *reader, TextFile *file);
void read_json_lines(ManifestReader *reader, TextFile *file);
bool read_kaldi_folder(ManifestReader *reader, const char *folder);
// `path` is a folder of any depth, or one file of transcripts.
bool read_librispeech(ManifestReader *reader, const char *path);

#define LIBRISPEECH_SUFFIX ".trans.txt"

// ---- Files

// The rows that follow are in this file.
void open_manifest_file(ManifestReader *reader, TextFile *file, const char *path);
// Reports the file's problem, if it had one.
bool close_manifest_file(ManifestReader *reader, TextFile *file);

// In any case.
bool has_extension(const char *path, const char *extension);

void set_audio_folder(ManifestReader *reader, const char *folder);

// For lines of an id and then anything, as Kaldi's and LibriSpeech's are. Skips blank lines, and leaves both
// parts in the buffer. False at the file's end.
bool read_keyed_line(ManifestReader *reader, TextFile *file, char **key, char **value);

// ---- Rows

// A start is not an offset: it may count samples, or lie in the recording that the file was cut from. Nor is
// an end, or a length under another name, a duration. They only show that a row may be meant as a segment.
typedef enum {
  FIELD_PATH,
  FIELD_TRANSCRIPT,
  FIELD_DURATION,
  FIELD_OFFSET,
  FIELD_START,
  FIELD_END,
  FIELD_COUNT
} FieldKind;

// What a column or a key is for: FIELD_COUNT if nothing. Of two for the same, the lower rank counts.
typedef struct {
  FieldKind kind;
  int rank;
} FieldName;

FieldName field_named(const char *name);

// With a point or a decimal comma, and perhaps grouped as in 1,234.5. NaN if it is no finite number.
double parse_decimal(const char *text);

// By FieldKind. All but the path and the transcript may be NULL.
void add_fields(ManifestReader *reader, const char *const *fields);

// It copies the strings, but for a path that `reader->lasting` holds.
typedef struct {
  const char *path, *transcript;
  double seconds;
  const Segment *segment;  // NULL for the whole file.
  bool path_is_stored;
} NewRow;

void add_manifest_row(ManifestReader *reader, NewRow row);
void add_bad_row(ManifestReader *reader, const char *format, ...) PRINTF_LIKE(2);
