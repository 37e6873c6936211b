// Gathers words into the cues of a SubRip or WebVTT file.
#pragma once

#include <stdio.h>

#include "runtime/inference/speller.h"

enum { LINE_CHARACTERS = 42, CUE_LINES = 2 };

// Start with the stream and `is_vtt`, and zeros.
typedef struct {
  FILE *stream;
  bool is_vtt;
  int64_t cue_count;
  double start, end;  // Of the cue in hand, or else of the last.
  char text[CUE_LINES * (LINE_CHARACTERS * LONGEST_CHARACTER_BYTES + LONGEST_WORD_BYTES)];
  int length, lines, line_characters;
} Subtitles;

void begin_subtitles(Subtitles *subtitles);
void add_subtitle_word(Subtitles *subtitles, const StapesWord *word);
// Prints the cue in hand, which lasts until `seconds` at most.
void end_subtitles(Subtitles *subtitles, double seconds);
