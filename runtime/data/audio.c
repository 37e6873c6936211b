#include "runtime/data/audio.h"

#include <math.h>
#include <pthread.h>
#include <soxr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/data/audio_decoder.h"
#include "runtime/data/known_headers.h"

// Outside these, a header is damaged, and the resampler would take long to say so.
enum { LOWEST_RATE = 100, HIGHEST_RATE = 4000000 };

static struct {
  __typeof__(soxr_create) *create;
  __typeof__(soxr_process) *process;
  __typeof__(soxr_delete) *destroy;
} soxr;
static const LibraryFunction soxr_functions[] = {
    {"soxr_create", &soxr.create}, {"soxr_process", &soxr.process}, {"soxr_delete", &soxr.destroy}};
static OptionalLibrary soxr_library = {SOXR_LIBRARY, soxr_functions, COUNT_OF(soxr_functions), false};

int audio_libraries_at_hand(void) {
  OptionalLibrary *libraries[] = {sndfile_library(), mp3_library(), &soxr_library};
  int bits = 0;
  for (int index = 0; index < COUNT_OF(libraries); index++)
    bits |= open_optional_library(libraries[index], &(LibraryError){0}) << index;
  return bits;
}

static bool can_resample(const AudioDecoder *decoder, int sample_rate, AudioError *error) {
  if (decoder->sample_rate == sample_rate) return true;
  if (decoder->sample_rate < LOWEST_RATE || decoder->sample_rate > HIGHEST_RATE)
    return audio_fails(error, "is damaged: it says that it is at %d Hz", decoder->sample_rate);
  char reason[64];
  snprintf(reason, sizeof reason, "is at %d Hz and not %d Hz", decoder->sample_rate, sample_rate);
  return need_audio_library(&soxr_library, reason, error);
}

static int64_t resampled_length(const AudioDecoder *decoder, int64_t frames, int sample_rate) {
  return llround(fmin((double)frames * sample_rate / decoder->sample_rate, 0x1p53));
}

static bool decode_to_end(AudioDecoder *decoder, AudioError *error) {
  int64_t count = 1;
  while (count > 0) count = decode_block(decoder, error);
  return count == 0 && check_frames_read(decoder, error);
}

static bool header_suffices(const AudioDecoder *decoder, bool trust_header) {
  return decoder->frames > 0 && (trust_header || decoder->is_plain);
}

bool measure_audio(AudioSource source, int sample_rate, bool trust_header, int64_t *sample_count,
                   AudioError *error) {
  AudioDecoder decoder;
  bool is_known = recall_header(source, &decoder) && header_suffices(&decoder, trust_header);
  if (!is_known && !open_audio_decoder(&decoder, source, error)) return false;
  bool from_header = header_suffices(&decoder, trust_header);
  if (from_header && !is_known) note_header(source, &decoder);
  bool measured =
      (trust_header || (check_audio_size(&decoder, error) && can_resample(&decoder, sample_rate, error))) &&
      select_segment(&decoder, source.segment, !from_header, error) &&
      (from_header || decode_to_end(&decoder, error));
  if (!is_known && source.opener != NULL && decoder.codec == CODEC_WAV)
    release_file(source.opener, decoder.descriptor);
  else if (!is_known)
    close_audio_decoder(&decoder);
  *sample_count = resampled_length(&decoder, from_header ? decoder.frames : decoder.frames_read, sample_rate);
  return measured && (*sample_count > 0 || audio_fails(error, "has no samples"));
}

int64_t length_at_speed(int64_t sample_count, double speed) { return llround((double)sample_count / speed); }

bool can_change_speed(AudioError *error) {
  return need_audio_library(&soxr_library, "resamples audio", error);
}

// Leaves `*resampler` NULL if the rates agree.
static bool start_resampler(const AudioDecoder *decoder, int sample_rate, double speed, soxr_t *resampler,
                            AudioError *error) {
  if (!can_resample(decoder, sample_rate, error) || (speed != 1 && !can_change_speed(error))) return false;
  if (decoder->sample_rate == sample_rate && speed == 1) return true;
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;  // Making one touches global state.
  soxr_error_t cause = NULL;
  pthread_mutex_lock(&lock);
  *resampler = soxr.create(decoder->sample_rate * speed, sample_rate, 1, &cause, NULL, NULL, NULL);
  pthread_mutex_unlock(&lock);
  return cause == NULL || audio_fails(error, "cannot be resampled: %s", cause);
}

static bool fill(AudioDecoder *decoder, soxr_t resampler, float *samples, size_t room, AudioError *error) {
  for (int64_t count = 1; count > 0;) {
    count = decode_block(decoder, error);
    if (count < 0) return false;
    size_t written = (size_t)count < room ? (size_t)count : room;
    if (resampler == NULL) {
      memcpy(samples, decoder->block, written * sizeof(float));
    } else {  // No input tells the resampler to flush.
      soxr_error_t cause = soxr.process(resampler, count > 0 ? decoder->block : NULL, (size_t)count, NULL,
                                        samples, room, &written);
      if (cause != NULL) return audio_fails(error, "cannot be resampled: %s", cause);
    }
    samples += written;
    room -= written;
  }
  memset(samples, 0, room * sizeof(float));
  return true;
}

bool decode_audio(AudioSource source, int sample_rate, double speed, float *samples, int64_t sample_count,
                  AudioError *error) {
  AudioDecoder decoder;
  if (!open_audio_decoder(&decoder, source, error)) return false;
  soxr_t resampler = NULL;
  bool filled = select_segment(&decoder, source.segment, true, error) &&
                start_resampler(&decoder, sample_rate, speed, &resampler, error) &&
                fill(&decoder, resampler, samples, (size_t)sample_count, error);
  if (resampler != NULL) soxr.destroy(resampler);
  close_audio_decoder(&decoder);
  int64_t length = length_at_speed(resampled_length(&decoder, decoder.frames_read, sample_rate), speed);
  return filled && (length == sample_count || audio_fails(error, "has changed since it was checked"));
}

struct AudioStream {
  AudioDecoder decoder;
  soxr_t resampler;
  size_t decoded, taken;  // Of the decoder's block.
  bool has_ended;
  float resampled[BLOCK_VALUES];
};

bool is_audio_pipe(const char *path) {
  struct stat status;
  return same_string(path, "-") ||
         (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

AudioStream *open_audio_stream(const char *path, const RawFormat *raw, int sample_rate, AudioError *error) {
  AudioStream *stream = calloc(1, sizeof *stream);
  if (stream == NULL) exit_out_of_memory(sizeof *stream);
  bool opened = raw != NULL || is_audio_pipe(path)
                    ? open_audio_in_order(&stream->decoder, path, raw, error)
                    : open_audio_decoder(&stream->decoder, (AudioSource){.path = path}, error);
  if (opened && start_resampler(&stream->decoder, sample_rate, 1, &stream->resampler, error)) return stream;
  if (opened) close_audio_decoder(&stream->decoder);
  free(stream);
  return NULL;
}

void close_audio_stream(AudioStream *stream) {
  if (stream->resampler != NULL) soxr.destroy(stream->resampler);
  close_audio_decoder(&stream->decoder);
  free(stream);
}

static int64_t read_resampled(AudioStream *stream, const float **samples, AudioError *error) {
  AudioDecoder *decoder = &stream->decoder;
  *samples = stream->resampler != NULL ? stream->resampled : decoder->block;
  if (stream->resampler == NULL) return decode_block(decoder, error);
  for (;;) {
    size_t taken = 0, written = 0;
    soxr_error_t cause =
        soxr.process(stream->resampler, stream->has_ended ? NULL : decoder->block + stream->taken,
                     stream->decoded - stream->taken, &taken, stream->resampled, BLOCK_VALUES, &written);
    if (cause != NULL) {
      audio_fails(error, "cannot be resampled: %s", cause);
      return -1;
    }
    stream->taken += taken;
    if (written > 0 || stream->has_ended) return (int64_t)written;
    if (stream->taken < stream->decoded) continue;
    int64_t count = decode_block(decoder, error);
    if (count < 0) return -1;
    stream->decoded = (size_t)count;
    stream->taken = 0;
    stream->has_ended = count == 0;
  }
}

int64_t read_audio_stream(AudioStream *stream, const float **samples, AudioError *error) {
  const AudioDecoder *decoder = &stream->decoder;
  int64_t count = read_resampled(stream, samples, error);
  return count != 0 || (check_audio_size(decoder, error) && check_frames_read(decoder, error)) ? count : -1;
}
