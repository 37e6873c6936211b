// Prints transcripts as they come, in the formats of docs/shipping.md, and in constant memory.
#pragma once

#include "runtime/transcripts/subtitles.h"

typedef enum { FORMAT_TEXT, FORMAT_JSON, FORMAT_SRT, FORMAT_VTT } TranscriptFormat;

// Start with the first three, and zeros.
typedef struct {
  FILE *stream;
  TranscriptFormat format;
  bool lists_hypotheses;

  // What must be printed after the words, or more than once, waits in files.
  FILE *text, *tokens, *segments;
  long shared_bytes;  // Of `text`, before the last piece.
  int failure;        // Of those files, as an errno.
  int64_t file_count, word_count, hypothesis_count;
  double score;
  Subtitles subtitles;
} TranscriptWriter;

// These two leave the cause of a failure in errno.
bool open_transcript_writer(TranscriptWriter *writer);
bool close_transcript_writer(TranscriptWriter *writer);

// For each recording: begin, its pieces, end, and if hypotheses are listed, those.
void begin_transcript(TranscriptWriter *writer, const char *path);
void write_transcript(TranscriptWriter *writer, const StapesTranscript *piece, Segments segments);
// `language` is NULL for a model that knows none.
void end_transcript(TranscriptWriter *writer, double seconds, const char *language);
// It stands in place of the last piece.
void write_hypothesis(TranscriptWriter *writer, const StapesTranscript *piece);
