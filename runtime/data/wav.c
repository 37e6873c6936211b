#include "runtime/data/wav.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "runtime/data/container.h"

enum { INTEGERS = 1, FLOATS = 3, A_LAW = 6, MU_LAW = 7, EXTENSIBLE = 0xfffe };

// The body of a "fmt " chunk. Like the file, every machine that stapes runs on is little-endian.
typedef struct {
  uint16_t encoding, channels;
  uint32_t sample_rate, bytes_per_second;
  uint16_t frame_bytes, sample_bits;
  uint16_t extension_bytes, valid_bits;  // From here on, only if it is extensible.
  uint32_t speakers, true_encoding;
  char guid_tail[12];
} Format;

typedef struct {
  char name[4];
  uint32_t bytes;
} Chunk;

// Takes what has come, up to `room`, and waits for more until that is whole units. A signal ends the pipe.
static ssize_t read_pipe(int descriptor, char *bytes, size_t room, size_t unit) {
  size_t length = 0;
  do {
    ssize_t count = read(descriptor, bytes + length, room - length);
    if (count < 0 && errno != EINTR) return -1;
    if (count <= 0) break;
    length += (size_t)count;
  } while (length % unit != 0);
  return (ssize_t)length;
}

// A pipe skips to `position`, which never goes back.
static bool read_at(WavFile *wav, int64_t position, void *bytes, size_t length) {
  if (position + (int64_t)length <= wav->head_bytes && !wav->is_pipe) {
    memcpy(bytes, wav->head + position, length);
    return true;
  }
  if (!wav->is_pipe) return pread(wav->descriptor, bytes, length, position) == (ssize_t)length;
  for (char skipped[512]; wav->position < position;) {
    size_t left = (size_t)(position - wav->position);
    ssize_t count = read_pipe(wav->descriptor, skipped, left < sizeof skipped ? left : sizeof skipped, 1);
    if (count <= 0) return false;
    wav->position += count;
  }
  wav->position += (int64_t)length;
  return length == 0 || read_pipe(wav->descriptor, bytes, length, length) == (ssize_t)length;
}

static bool read_format(WavFile *wav, int64_t position, size_t bytes) {
  static const char usual_tail[] = "\x00\x00\x10\x00\x80\x00\x00\xaa\x00\x38\x9b\x71";
  Format format = {0};
  if (!read_at(wav, position, &format, bytes < sizeof format ? bytes : sizeof format)) return false;
  bool is_extended =
      format.encoding == EXTENSIBLE && memcmp(format.guid_tail, usual_tail, sizeof format.guid_tail) == 0;
  uint32_t encoding = is_extended ? format.true_encoding : format.encoding;
  int bits = format.sample_bits;
  wav->sample_rate = (int)format.sample_rate;
  wav->channels = format.channels;
  wav->sample_bytes = bits / 8;
  wav->is_float = encoding == FLOATS;
  wav->law = encoding == A_LAW ? WAV_A_LAW : encoding == MU_LAW ? WAV_MU_LAW : WAV_LINEAR;
  bool is_known = wav->law != WAV_LINEAR ? bits == 8
                  : wav->is_float
                      ? bits == 32 || bits == 64
                      : encoding == INTEGERS && (bits == 8 || bits == 16 || bits == 24 || bits == 32);
  return is_known && wav->sample_rate > 0 && wav->channels > 0 && wav->channels <= WAV_MAX_CHANNELS &&
         format.frame_bytes == wav->channels * wav->sample_bytes;
}

// Whether samples lie at `end`, where the header says that they stop, and not a chunk, a tag or padding.
static bool goes_on(WavFile *wav, int64_t end, int64_t file_bytes) {
  Chunk next;
  if (!read_at(wav, end + end % 2, &next, sizeof next)) return false;
  bool is_chunk = next.bytes <= file_bytes - end;
  for (size_t index = 0; index < sizeof next.name; index++)
    is_chunk &= next.name[index] >= ' ' && next.name[index] <= '~';
  static const char tags[][3] = {{'I', 'D', '3'}, {'T', 'A', 'G'}, {'A', 'P', 'E'}};
  for (size_t index = 0; index < sizeof tags / sizeof *tags; index++)
    is_chunk |= memcmp(next.name, tags[index], 3) == 0;
  return !is_chunk && memcmp(&next, &(Chunk){0}, sizeof next) != 0;
}

// A writer that was killed leaves the sizes that it began with, or those of its last update.
static bool is_unfinished(WavFile *wav, int64_t position, int64_t declared_bytes, int64_t file_bytes) {
  int64_t end = position + declared_bytes;
  uint32_t whole_bytes = 0;
  if (file_bytes - end <= (declared_bytes > 0 ? MOST_MISCOUNTED_BYTES : 0) ||
      !read_at(wav, 4, &whole_bytes, sizeof whole_bytes))
    return false;
  int64_t whole_end = whole_bytes + (int64_t)sizeof(Chunk);
  if (declared_bytes == 0 || declared_bytes >= LEAST_PLACEHOLDER)
    return whole_end != file_bytes || goes_on(wav, end, file_bytes);
  return whole_end <= end + 1 && goes_on(wav, end, file_bytes);
}

// A file that was cut off, or written to a pipe, has less than it says.
static bool find_samples(WavFile *wav, int64_t position, int64_t declared_bytes, int64_t file_bytes) {
  if (wav->is_pipe) {
    wav->end =
        declared_bytes > 0 && declared_bytes < LEAST_PLACEHOLDER ? position + declared_bytes : INT64_MAX;
    return true;
  }
  int64_t present_bytes = file_bytes - position, frame_bytes = (int64_t)wav->channels * wav->sample_bytes;
  if (is_unfinished(wav, position, declared_bytes, file_bytes)) declared_bytes = present_bytes;
  wav->frames = (declared_bytes < present_bytes ? declared_bytes : present_bytes) / frame_bytes;
  if (declared_bytes < LEAST_PLACEHOLDER && declared_bytes - present_bytes > MOST_MISCOUNTED_BYTES)
    wav->lost_frames = declared_bytes / frame_bytes - wav->frames;
  wav->position = position;
  wav->end = position + wav->frames * frame_bytes;
  return declared_bytes > 0 || present_bytes == 0;
}

static bool read_header(WavFile *wav, int64_t file_bytes) {
  char start[12];
  if (!read_at(wav, 0, start, sizeof start) || memcmp(start, "RIFF", 4) != 0 ||
      memcmp(start + 8, "WAVE", 4) != 0)
    return false;
  Chunk chunk;
  for (int64_t position = sizeof start; read_at(wav, position, &chunk, sizeof chunk);) {
    position += sizeof chunk;
    if (memcmp(chunk.name, "data", 4) == 0)
      return wav->channels > 0 && find_samples(wav, position, chunk.bytes, file_bytes);
    if (chunk.name[0] == '\0') return false;
    if (memcmp(chunk.name, "fmt ", 4) == 0 && (wav->channels > 0 || !read_format(wav, position, chunk.bytes)))
      return false;
    position += chunk.bytes;
    // A chunk of odd length should have a zero after it, but some writers leave that out.
    char pad = 0;
    bool lacks_pad = chunk.bytes % 2 == 1 && !wav->is_pipe && read_at(wav, position, &pad, 1) &&
                     isalpha((unsigned char)pad);
    position += lacks_pad ? 0 : chunk.bytes % 2;
  }
  return false;
}

bool wav_open(WavFile *wav, int descriptor, int64_t file_bytes) {
  *wav = (WavFile){.descriptor = descriptor};
  wav->head_bytes = pread(descriptor, wav->head, sizeof wav->head, 0);
  return read_header(wav, file_bytes);
}

bool wav_open_pipe(WavFile *wav, int descriptor) {
  *wav = (WavFile){.descriptor = descriptor, .is_pipe = true};
  return read_header(wav, 0);
}

void wav_select(WavFile *wav, int64_t first_frame, int64_t frame_count) {
  int64_t frame_bytes = (int64_t)wav->channels * wav->sample_bytes;
  wav->position += first_frame * frame_bytes;
  wav->end = wav->position + frame_count * frame_bytes;
  wav->frames = frame_count;
}

// ITU-T G.711: a sign, three bits of exponent and four of mantissa, some of them inverted.
static int expand(WavLaw law, uint8_t byte) {
  int code = byte ^ (law == WAV_A_LAW ? 0xd5 : 0xff), exponent = code >> 4 & 7, mantissa = code & 15;
  int size = law == WAV_MU_LAW ? ((8 * mantissa + 132) << exponent) - 132
             : exponent == 0   ? 16 * mantissa + 8
                               : (16 * mantissa + 264) << (exponent - 1);
  return code >= 128 ? -size : size;
}

static void convert(const WavFile *wav, const void *stored, int64_t count, float *values) {
  const uint8_t *bytes = stored;
  if (wav->is_float && wav->sample_bytes == sizeof(float)) {
    memcpy(values, stored, (size_t)count * sizeof(float));
    return;
  }
  switch (wav->sample_bytes) {
    case 1:
      for (int64_t index = 0; index < count; index++)
        values[index] = wav->law == WAV_LINEAR ? (float)(bytes[index] - 128) * 0x1p-7f
                                               : (float)expand(wav->law, bytes[index]) * 0x1p-15f;
      break;
    case 2:
      for (int64_t index = 0; index < count; index++)
        values[index] = (float)((const int16_t *)stored)[index] * 0x1p-15f;
      break;
    case 3:
      for (int64_t index = 0; index < count; index++, bytes += 3)
        values[index] = (float)((int8_t)bytes[2] * 65536 + bytes[1] * 256 + bytes[0]) * 0x1p-23f;
      break;
    case 4:
      for (int64_t index = 0; index < count; index++)
        values[index] = (float)((const int32_t *)stored)[index] * 0x1p-31f;
      break;
    default:
      for (int64_t index = 0; index < count; index++) values[index] = (float)((const double *)stored)[index];
  }
}

int64_t wav_read(WavFile *wav, float *values) {
  union {
    double doubles[WAV_MAX_VALUES];
    int32_t words[WAV_MAX_VALUES];
    int16_t halves[WAV_MAX_VALUES];
  } stored;
  int64_t frame_bytes = (int64_t)wav->channels * wav->sample_bytes;
  int64_t room = WAV_MAX_VALUES / wav->channels * frame_bytes, left = wav->end - wav->position;
  size_t wanted = (size_t)(left < room ? left : room);
  ssize_t bytes = wav->is_pipe ? read_pipe(wav->descriptor, (char *)&stored, wanted, (size_t)frame_bytes)
                               : pread(wav->descriptor, &stored, wanted, wav->position);
  if (bytes < 0) return -1;
  if (wav->is_pipe && bytes < frame_bytes && wav->end != INT64_MAX && left > MOST_MISCOUNTED_BYTES)
    wav->lost_frames = left / frame_bytes;
  int64_t frames = bytes / frame_bytes;
  wav->position += frames * frame_bytes;
  convert(wav, &stored, frames * wav->channels, values);
  return frames;
}
