// One audio file or pipe, or a segment of a file, in blocks of mono samples at its own rate.
#pragma once

#include "base/text.h"
#include "runtime/data/audio.h"
#include "runtime/data/container.h"
#include "runtime/data/mp3.h"
#include "runtime/data/wav.h"

enum { BLOCK_VALUES = WAV_MAX_VALUES };

typedef struct {
  int sample_rate, channels;
  int64_t frames;  // As the header has it, of the segment if there is one. 0 if it is not known.
  bool is_plain;   // Any bytes are valid samples, so the header and the file's size tell all.
  int64_t frames_read;

  enum { CODEC_WAV, CODEC_MP3, CODEC_SNDFILE } codec;
  int descriptor;
  WavFile wav;
  Mp3File mp3;
  void *sndfile;
  Container container;
  bool needs_lead;       // A frame draws on those before it.
  bool is_part;          // A segment that is less than the file.
  bool stops_at_length;  // Nothing is read beyond `frames`.
  double slack_seconds;  // How much less than `frames` there may be.
  int channel;           // As a segment's.

  float block[BLOCK_VALUES];  // Last, so that opening a file need not clear it.
} AudioDecoder;

// These return false after filling in the error.
bool audio_fails(AudioError *error, const char *format, ...) PRINTF_LIKE(2);
bool need_audio_library(OptionalLibrary *library, const char *reason, AudioError *error);

OptionalLibrary *sndfile_library(void);

// Of the whole file, whatever the source's segment.
bool open_audio_decoder(AudioDecoder *decoder, AudioSource source, AudioError *error);
// As open_audio_stream has them, for what can be read only once.
bool open_audio_in_order(AudioDecoder *decoder, const char *path, const RawFormat *raw, AudioError *error);
void close_audio_decoder(const AudioDecoder *decoder);

// Fails if the file's size shows that it is cut off.
bool check_audio_size(const AudioDecoder *decoder, AudioError *error);

// Makes the file look as if it held no more than the segment. Only a decoder that `seeks` can then be read.
bool select_segment(AudioDecoder *decoder, Segment segment, bool seeks, AudioError *error);

// Leaves the next frames in the block, and counts them: 0 at the end, -1 after an error.
int64_t decode_block(AudioDecoder *decoder, AudioError *error);

// At the end: fails if there were fewer frames than there should be, or some were skipped.
bool check_frames_read(const AudioDecoder *decoder, AudioError *error);
