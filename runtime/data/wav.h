// Plain WAV files, integer, floating-point or G.711, read without libsndfile and to the same bits.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { WAV_MAX_CHANNELS = 1024, WAV_MAX_VALUES = 8192, WAV_HEAD_BYTES = 256 };

typedef enum { WAV_LINEAR, WAV_A_LAW, WAV_MU_LAW } WavLaw;

typedef struct {
  int descriptor, sample_rate, channels, sample_bytes;
  bool is_float;
  bool is_pipe;         // It is then read in order, and its frames are not counted.
  int64_t frames;       // Those that are there, if the header promises more.
  int64_t lost_frames;  // Of a file that was cut off.
  int64_t position, end;
  WavLaw law;
  char head[WAV_HEAD_BYTES];  // A file's first bytes, so that most headers take one read.
  int64_t head_bytes;
} WavFile;

// False for any other kind of file, and for a header with anything odd in it. Leaves the descriptor as it
// was.
bool wav_open(WavFile *wav, int descriptor, int64_t file_bytes);

// The same for a pipe, whose header it uses up. One that gives no length is followed until the pipe ends.
bool wav_open_pipe(WavFile *wav, int descriptor);

// Leaves only these of the frames that a file has. Call it before reading.
void wav_select(WavFile *wav, int64_t first_frame, int64_t frame_count);

// Reads up to WAV_MAX_VALUES interleaved values, scaled to [-1, 1) if they are integers. Returns the count of
// frames: 0 at the end, and -1 with the cause in errno. A pipe is waited on for one frame, and no more.
int64_t wav_read(WavFile *wav, float *values);
