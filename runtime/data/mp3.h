// MP3, through libmpg123. libsndfile uses that too, but stops reading where its estimate of the length ends,
// which for a variable bit rate may be seconds early; and lets it print warnings that name no file.
#pragma once

#include <stdint.h>

#include "runtime/libraries/optional_library.h"

typedef struct {
  struct Mpg123 *handle;
  int sample_rate, channels;
  int64_t frames;
} Mp3File;

OptionalLibrary *mp3_library(void);

// These return NULL, or what is wrong. Close the file even if it does not open; the descriptor stays open.
// Unless its header `is_counted`, the file is read through for its length, without being decoded.
const char *mp3_open(Mp3File *mp3, int descriptor, bool is_counted);
const char *mp3_read(Mp3File *mp3, float *values, int64_t most_frames, int64_t *frames);
bool mp3_seek(Mp3File *mp3, int64_t frame);
void mp3_close(const Mp3File *mp3);
