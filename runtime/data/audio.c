#include "runtime/data/audio.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <sndfile.h>
#include <soxr.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

enum { BLOCK_VALUES = 8192 };

// Opening a file or a resampler touches global state in both libraries.
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
  SNDFILE *file;
  SF_INFO info;
  int64_t frames_read;
  float block[BLOCK_VALUES];
} Decoder;

static PRINTF_LIKE(2) bool fail(AudioError *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->cause, sizeof error->cause, format, arguments);
  va_end(arguments);
  return false;
}

// A pipe will not do, since a file is read once to check it and again to use it.
static bool open_regular_file(const char *path, int *descriptor, AudioError *error) {
  struct stat status;
  if (stat(path, &status) != 0) return fail(error, "cannot be opened: %s", strerror(errno));
  if (!S_ISREG(status.st_mode)) return fail(error, "is not a regular file");
  if (status.st_size == 0) return fail(error, "is empty");
  *descriptor = open(path, O_RDONLY | O_CLOEXEC);
  return *descriptor >= 0 || fail(error, "cannot be opened: %s", strerror(errno));
}

static bool open_decoder(Decoder *decoder, const char *path, AudioError *error) {
  int descriptor = -1;
  if (!open_regular_file(path, &descriptor, error)) return false;
  *decoder = (Decoder){0};
  pthread_mutex_lock(&library_lock);
  decoder->file = sf_open_fd(descriptor, SFM_READ, &decoder->info, SF_TRUE);
  if (decoder->file == NULL) fail(error, "cannot be read as audio: %s", sf_strerror(NULL));
  pthread_mutex_unlock(&library_lock);
  return decoder->file != NULL;
}

// Leaves the next frames in the block, mixed to mono, and counts them: 0 at the end, -1 after an error.
static int64_t decode_block(Decoder *decoder, AudioError *error) {
  int channels = decoder->info.channels;
  int64_t count = sf_readf_float(decoder->file, decoder->block, BLOCK_VALUES / channels);
  if (sf_error(decoder->file) != SF_ERR_NO_ERROR) {
    fail(error, "is damaged or cut off: %s", sf_strerror(decoder->file));
    return -1;
  }
  for (int64_t frame = 0; channels > 1 && frame < count; frame++) {
    float sum = 0;
    for (int channel = 0; channel < channels; channel++) sum += decoder->block[frame * channels + channel];
    decoder->block[frame] = sum / (float)channels;
  }
  for (int64_t frame = 0; frame < count; frame++) {
    if (isfinite(decoder->block[frame])) continue;
    fail(error, "has a sample that is not finite, at %.3f s",
         (double)(decoder->frames_read + frame) / decoder->info.samplerate);
    return -1;
  }
  decoder->frames_read += count;
  return count;
}

static int64_t resampled_length(const Decoder *decoder, int64_t frames, int sample_rate) {
  return llround((double)frames * sample_rate / decoder->info.samplerate);
}

static bool declares_length(const Decoder *decoder) {
  return decoder->info.frames > 0 && decoder->info.frames != SF_COUNT_MAX;
}

static bool is_flac(const Decoder *decoder) {
  return (decoder->info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC;
}

// In these, any bytes are valid samples, and libsndfile takes the length from the file's size.
static bool is_plain_pcm(const Decoder *decoder) {
  int encoding = decoder->info.format & SF_FORMAT_SUBMASK;
  return !is_flac(decoder) && encoding >= SF_FORMAT_PCM_S8 && encoding <= SF_FORMAT_PCM_U8;
}

static bool decode_to_end(Decoder *decoder, AudioError *error) {
  int64_t count = 1;
  while (count > 0) count = decode_block(decoder, error);
  if (count < 0) return false;
  // The length in a lossy format's header may be an estimate.
  if (!is_flac(decoder) || !declares_length(decoder) || decoder->frames_read >= decoder->info.frames)
    return true;
  return fail(error, "is cut off after %.2f s of %.2f s",
              (double)decoder->frames_read / decoder->info.samplerate,
              (double)decoder->info.frames / decoder->info.samplerate);
}

static bool measure(const char *path, int sample_rate, bool trust_header, int64_t *sample_count,
                    AudioError *error) {
  Decoder decoder;
  if (!open_decoder(&decoder, path, error)) return false;
  bool from_header = declares_length(&decoder) && (trust_header || is_plain_pcm(&decoder));
  bool measured = from_header || decode_to_end(&decoder, error);
  sf_close(decoder.file);
  *sample_count =
      resampled_length(&decoder, from_header ? decoder.info.frames : decoder.frames_read, sample_rate);
  return measured && (*sample_count > 0 || fail(error, "has no samples"));
}

bool audio_length(const char *path, int sample_rate, int64_t *sample_count, AudioError *error) {
  return measure(path, sample_rate, true, sample_count, error);
}

bool check_audio(const char *path, int sample_rate, int64_t *sample_count, AudioError *error) {
  return measure(path, sample_rate, false, sample_count, error);
}

// `resampler` is NULL if the rates agree.
static bool fill(Decoder *decoder, soxr_t resampler, float *samples, size_t room, AudioError *error) {
  for (int64_t count = 1; count > 0;) {
    count = decode_block(decoder, error);
    if (count < 0) return false;
    size_t written = (size_t)count < room ? (size_t)count : room;
    if (resampler == NULL) {
      memcpy(samples, decoder->block, written * sizeof(float));
    } else {  // No input tells the resampler to flush.
      soxr_error_t cause = soxr_process(resampler, count > 0 ? decoder->block : NULL, (size_t)count, NULL,
                                        samples, room, &written);
      if (cause != NULL) return fail(error, "cannot be resampled: %s", cause);
    }
    samples += written;
    room -= written;
  }
  memset(samples, 0, room * sizeof(float));
  return true;
}

bool read_audio(const char *path, int sample_rate, float *samples, int64_t sample_count, AudioError *error) {
  Decoder decoder;
  if (!open_decoder(&decoder, path, error)) return false;
  soxr_t resampler = NULL;
  soxr_error_t cause = NULL;
  if (decoder.info.samplerate != sample_rate) {
    pthread_mutex_lock(&library_lock);
    resampler = soxr_create(decoder.info.samplerate, sample_rate, 1, &cause, NULL, NULL, NULL);
    pthread_mutex_unlock(&library_lock);
  }
  bool filled = cause == NULL ? fill(&decoder, resampler, samples, (size_t)sample_count, error)
                              : fail(error, "cannot be resampled: %s", cause);
  soxr_delete(resampler);
  sf_close(decoder.file);
  return filled && (resampled_length(&decoder, decoder.frames_read, sample_rate) == sample_count ||
                    fail(error, "has changed since it was checked"));
}
