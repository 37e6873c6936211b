// Runs the entry point `decode` on the rows of audio that it has been given, in the shortest bucket that
// holds them.
#pragma once

#include "runtime/core/stapes.h"

typedef struct Encoder Encoder;

typedef struct {
  int64_t frame_width;
  int64_t samples;       // Of the longest bucket.
  int64_t rows, frames;  // The most that one run gives, in any bucket.
} EncoderSizes;

// Takes all the memory that it will need.
STAPES_MUST_USE StapesStatus encoder_open(const StapesHeader *image, StapesProgram *program,
                                          Encoder **encoder, StapesError *error);
void encoder_close(Encoder *encoder);

EncoderSizes encoder_sizes(const Encoder *encoder);

// Whether a bucket has this many rows of this length.
bool encoder_holds(const Encoder *encoder, int64_t rows, int64_t samples);
// Whether one holds the rows that wait, and another of this length.
bool encoder_has_room(const Encoder *encoder, int64_t samples);

// Copies a row, for which there must be room.
void encoder_add(Encoder *encoder, const float *samples, int64_t count);
void encoder_drop_rows(Encoder *encoder);

// No row waits afterwards, even if it fails.
STAPES_MUST_USE StapesStatus encoder_run(Encoder *encoder, StapesError *error);
// A row of the last run. Its frames are in the encoder's own memory, until the next run.
const float *encoder_frames(const Encoder *encoder, int64_t row, int64_t *count);
