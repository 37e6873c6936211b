// Audio files as mono samples at the model's rate. Any thread may call these.
// Plain WAV at that rate needs no library. MP3 needs libmpg123, other formats libsndfile, and other rates
// libsoxr.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "runtime/data/file_opener.h"

typedef struct {
  char cause[400];
  bool lacks_library;  // The fault is then the machine's and not the file's.
  bool is_unopened;    // The path led to no file that could be opened.
} AudioError;

// A part of a file, in seconds. All zeros is the whole.
typedef struct {
  double start, end;      // An end of 0 is the file's.
  int channel;            // From 1. With 0, they are averaged.
  bool may_outlast_file;  // By any time, and not only by the half second that rounding may explain.
} Segment;

// A file, or without a path its bytes.
typedef struct {
  const char *path;
  const void *bytes;
  size_t length;
  Segment segment;     // It is found by seeking.
  FileOpener *opener;  // May be NULL.
} AudioSource;

// With `trust_header`, the length that the header declares. Otherwise the true length: whatever could turn
// out damaged or non-finite is decoded, so that decode_audio will succeed.
bool measure_audio(AudioSource source, int sample_rate, bool trust_header, int64_t *sample_count,
                   AudioError *error);

// A bit for each of those libraries that this machine has.
int audio_libraries_at_hand(void);

// Audio that is played faster gets shorter and higher.
int64_t length_at_speed(int64_t sample_count, double speed);
bool can_change_speed(AudioError *error);

// `sample_count` is the true length at this speed. Integer samples are scaled to [-1, 1), and channels
// averaged.
bool decode_audio(AudioSource source, int sample_rate, double speed, float *samples, int64_t sample_count,
                  AudioError *error);

// ---- In pieces, and so at any length

// Little-endian samples without a header. One byte is unsigned.
typedef struct {
  int sample_bytes, sample_rate, channels;
  bool is_float;
} RawFormat;

typedef struct AudioStream AudioStream;

// Whether it can be read only once. "-" is standard input.
bool is_audio_pipe(const char *path);

// `raw` is NULL if the audio has a header, which for a pipe must be WAV's. NULL after an error.
AudioStream *open_audio_stream(const char *path, const RawFormat *raw, int sample_rate, AudioError *error);
void close_audio_stream(AudioStream *stream);

// Points to the next samples and counts them: 0 at the end, -1 after an error. A pipe gives what has come.
int64_t read_audio_stream(AudioStream *stream, const float **samples, AudioError *error);
