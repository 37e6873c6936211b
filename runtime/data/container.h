// What an audio file's container says of itself, and libsndfile does not pass on. That reads a file that was
// cut off as if it were only short.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Writers to a pipe declare about 2 or 4 GiB, and some others count their header among the samples.
enum { LEAST_PLACEHOLDER = 0x7f000000, MOST_MISCOUNTED_BYTES = 256 };

typedef struct {
  bool is_cut_off;  // Of WAV, RF64, W64, AIFF, AU, SPHERE, Ogg, and MP3 with a Xing or Info frame.
  bool is_mp3;
  bool is_counted_mp3;    // It has such a frame, which speaks for the whole file.
  bool is_packed_sphere;  // With Shorten, for which libsndfile has no decoder.
  bool is_ogg;
  bool is_chained_ogg;  // Several streams, of which libsndfile reads only the first.
} Container;

Container inspect_container(int descriptor, int64_t file_bytes);

// Where the first page starts that is damaged or out of order, or -1. libsndfile skips such a page without a
// word.
int64_t find_broken_ogg_page(int descriptor);
