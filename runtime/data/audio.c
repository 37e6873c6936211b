#include "runtime/data/audio.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <sndfile.h>
#include <soxr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/data/wav.h"
#include "runtime/libraries/optional_library.h"

enum { BLOCK_VALUES = WAV_MAX_VALUES };

static struct {
  __typeof__(sf_open_fd) *open;
  __typeof__(sf_readf_float) *read;
  __typeof__(sf_error) *error;
  __typeof__(sf_strerror) *describe_error;
  __typeof__(sf_close) *close;
} sndfile;
static const LibraryFunction sndfile_functions[] = {{"sf_open_fd", &sndfile.open},
                                                    {"sf_readf_float", &sndfile.read},
                                                    {"sf_error", &sndfile.error},
                                                    {"sf_strerror", &sndfile.describe_error},
                                                    {"sf_close", &sndfile.close}};
static OptionalLibrary sndfile_library = {"libsndfile.so.1", "libsndfile1", sndfile_functions,
                                          COUNT_OF(sndfile_functions), false};

static struct {
  __typeof__(soxr_create) *create;
  __typeof__(soxr_process) *process;
  __typeof__(soxr_delete) *destroy;
} soxr;
static const LibraryFunction soxr_functions[] = {
    {"soxr_create", &soxr.create}, {"soxr_process", &soxr.process}, {"soxr_delete", &soxr.destroy}};
static OptionalLibrary soxr_library = {"libsoxr.so.0", "libsoxr0", soxr_functions, COUNT_OF(soxr_functions),
                                       false};

// Opening a file or a resampler touches global state in both libraries.
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
  SNDFILE *file;  // NULL if `wav` reads it.
  WavFile wav;
  SF_INFO info;
  int64_t frames_read;
  float block[BLOCK_VALUES];
} Decoder;

static PRINTF_LIKE(2) bool fail(AudioError *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->cause, sizeof error->cause, format, arguments);
  va_end(arguments);
  error->lacks_library = false;
  return false;
}

static bool need_library(OptionalLibrary *library, const char *reason, AudioError *error) {
  LibraryError missing;
  if (open_optional_library(library, &missing)) return true;
  fail(error, "%s, so it needs %s", reason, missing.text);
  error->lacks_library = true;
  return false;
}

// A pipe will not do, since a file is read once to check it and again to use it.
static bool open_regular_file(const char *path, int *descriptor, int64_t *bytes, AudioError *error) {
  struct stat status;
  if (stat(path, &status) != 0) return fail(error, "cannot be opened: %s", strerror(errno));
  if (!S_ISREG(status.st_mode)) return fail(error, "is not a regular file");
  if (status.st_size == 0) return fail(error, "is empty");
  *bytes = status.st_size;
  *descriptor = open(path, O_RDONLY | O_CLOEXEC);
  return *descriptor >= 0 || fail(error, "cannot be opened: %s", strerror(errno));
}

// As a file in memory, bytes take the same way through both decoders.
static bool open_source(AudioSource source, int *descriptor, int64_t *bytes, AudioError *error) {
  if (source.path != NULL) return open_regular_file(source.path, descriptor, bytes, error);
  if (source.length == 0) return fail(error, "is empty");
  *bytes = (int64_t)source.length;
  *descriptor = memfd_create("audio", MFD_CLOEXEC);
  if (*descriptor >= 0 && pwrite(*descriptor, source.bytes, source.length, 0) == *bytes) return true;
  fail(error, "cannot be held in memory: %s", strerror(errno));
  if (*descriptor >= 0) close(*descriptor);
  return false;
}

static bool open_decoder(Decoder *decoder, AudioSource source, AudioError *error) {
  int descriptor = -1;
  int64_t bytes = 0;
  if (!open_source(source, &descriptor, &bytes, error)) return false;
  *decoder = (Decoder){0};
  const WavFile *wav = &decoder->wav;
  if (wav_open(&decoder->wav, descriptor, bytes)) {
    decoder->info = (SF_INFO){
        .frames = wav->frames + wav->lost_frames, .samplerate = wav->sample_rate, .channels = wav->channels};
    return true;
  }
  if (!need_library(&sndfile_library, "is not a plain WAV file", error)) {
    close(descriptor);
    return false;
  }
  pthread_mutex_lock(&library_lock);
  decoder->file = sndfile.open(descriptor, SFM_READ, &decoder->info, SF_TRUE);
  if (decoder->file == NULL) fail(error, "cannot be read as audio: %s", sndfile.describe_error(NULL));
  pthread_mutex_unlock(&library_lock);
  return decoder->file != NULL;
}

static void close_decoder(const Decoder *decoder) {
  if (decoder->file != NULL)
    sndfile.close(decoder->file);
  else
    close(decoder->wav.descriptor);
}

static bool can_resample(const Decoder *decoder, int sample_rate, AudioError *error) {
  if (decoder->info.samplerate == sample_rate) return true;
  char reason[64];
  snprintf(reason, sizeof reason, "is at %d Hz and not %d Hz", decoder->info.samplerate, sample_rate);
  return need_library(&soxr_library, reason, error);
}

static bool read_frames(Decoder *decoder, int64_t *count, AudioError *error) {
  if (decoder->file == NULL) {
    *count = wav_read(&decoder->wav, decoder->block);
    return *count >= 0 || fail(error, "cannot be read: %s", strerror(errno));
  }
  *count = sndfile.read(decoder->file, decoder->block, BLOCK_VALUES / decoder->info.channels);
  return sndfile.error(decoder->file) == SF_ERR_NO_ERROR ||
         fail(error, "is damaged or cut off: %s", sndfile.describe_error(decoder->file));
}

// Leaves the next frames in the block, mixed to mono, and counts them: 0 at the end, -1 after an error.
static int64_t decode_block(Decoder *decoder, AudioError *error) {
  int channels = decoder->info.channels;
  int64_t count = 0;
  if (!read_frames(decoder, &count, error)) return -1;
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

// In these, any bytes are valid samples, and the length is checked against the file's size.
static bool is_plain_pcm(const Decoder *decoder) {
  if (decoder->file == NULL) return !decoder->wav.is_float && decoder->wav.lost_frames == 0;
  int encoding = decoder->info.format & SF_FORMAT_SUBMASK;
  return !is_flac(decoder) && encoding >= SF_FORMAT_PCM_S8 && encoding <= SF_FORMAT_PCM_U8;
}

static bool cut_off(const Decoder *decoder, int64_t declared_frames, AudioError *error) {
  return fail(error, "is cut off after %.2f s of %.2f s",
              (double)decoder->frames_read / decoder->info.samplerate,
              (double)declared_frames / decoder->info.samplerate);
}

static bool decode_to_end(Decoder *decoder, AudioError *error) {
  int64_t count = 1;
  while (count > 0) count = decode_block(decoder, error);
  if (count < 0) return false;
  // The length in a lossy format's header may be an estimate.
  bool is_exact = decoder->file == NULL || is_flac(decoder);
  if (!is_exact || !declares_length(decoder) || decoder->frames_read >= decoder->info.frames) return true;
  return cut_off(decoder, decoder->info.frames, error);
}

bool measure_audio(AudioSource source, int sample_rate, bool trust_header, int64_t *sample_count,
                   AudioError *error) {
  Decoder decoder;
  if (!open_decoder(&decoder, source, error)) return false;
  bool from_header = declares_length(&decoder) && (trust_header || is_plain_pcm(&decoder));
  bool measured = (trust_header || can_resample(&decoder, sample_rate, error)) &&
                  (from_header || decode_to_end(&decoder, error));
  close_decoder(&decoder);
  *sample_count =
      resampled_length(&decoder, from_header ? decoder.info.frames : decoder.frames_read, sample_rate);
  return measured && (*sample_count > 0 || fail(error, "has no samples"));
}

int64_t length_at_speed(int64_t sample_count, double speed) { return llround((double)sample_count / speed); }

bool can_change_speed(AudioError *error) { return need_library(&soxr_library, "resamples audio", error); }

// Leaves `*resampler` NULL if the rates agree.
static bool start_resampler(const Decoder *decoder, int sample_rate, double speed, soxr_t *resampler,
                            AudioError *error) {
  if (!can_resample(decoder, sample_rate, error) || (speed != 1 && !can_change_speed(error))) return false;
  if (decoder->info.samplerate == sample_rate && speed == 1) return true;
  soxr_error_t cause = NULL;
  pthread_mutex_lock(&library_lock);
  *resampler = soxr.create(decoder->info.samplerate * speed, sample_rate, 1, &cause, NULL, NULL, NULL);
  pthread_mutex_unlock(&library_lock);
  return cause == NULL || fail(error, "cannot be resampled: %s", cause);
}

static bool fill(Decoder *decoder, soxr_t resampler, float *samples, size_t room, AudioError *error) {
  for (int64_t count = 1; count > 0;) {
    count = decode_block(decoder, error);
    if (count < 0) return false;
    size_t written = (size_t)count < room ? (size_t)count : room;
    if (resampler == NULL) {
      memcpy(samples, decoder->block, written * sizeof(float));
    } else {  // No input tells the resampler to flush.
      soxr_error_t cause = soxr.process(resampler, count > 0 ? decoder->block : NULL, (size_t)count, NULL,
                                        samples, room, &written);
      if (cause != NULL) return fail(error, "cannot be resampled: %s", cause);
    }
    samples += written;
    room -= written;
  }
  memset(samples, 0, room * sizeof(float));
  return true;
}

bool decode_audio(AudioSource source, int sample_rate, double speed, float *samples, int64_t sample_count,
                  AudioError *error) {
  Decoder decoder;
  if (!open_decoder(&decoder, source, error)) return false;
  soxr_t resampler = NULL;
  bool filled = start_resampler(&decoder, sample_rate, speed, &resampler, error) &&
                fill(&decoder, resampler, samples, (size_t)sample_count, error);
  if (resampler != NULL) soxr.destroy(resampler);
  close_decoder(&decoder);
  int64_t length = length_at_speed(resampled_length(&decoder, decoder.frames_read, sample_rate), speed);
  return filled && (length == sample_count || fail(error, "has changed since it was checked"));
}

struct AudioStream {
  Decoder decoder;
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

static bool open_in_order(Decoder *decoder, const char *path, const RawFormat *raw, AudioError *error) {
  int descriptor =
      same_string(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return fail(error, "cannot be opened: %s", strerror(errno));
  WavFile *wav = &decoder->wav;
  if (raw != NULL) {
    *wav = (WavFile){descriptor,    raw->sample_rate, raw->channels,   raw->sample_bytes,
                     raw->is_float, .is_pipe = true,  .end = INT64_MAX};
  } else if (!wav_open_pipe(wav, descriptor)) {
    close(descriptor);
    return fail(error, "does not start as plain WAV does; a pipe takes that, or samples alone with --raw");
  }
  decoder->info = (SF_INFO){.samplerate = wav->sample_rate, .channels = wav->channels};
  return true;
}

AudioStream *open_audio_stream(const char *path, const RawFormat *raw, int sample_rate, AudioError *error) {
  AudioStream *stream = calloc(1, sizeof *stream);
  if (stream == NULL) exit_out_of_memory(sizeof *stream);
  bool opened = raw != NULL || is_audio_pipe(path)
                    ? open_in_order(&stream->decoder, path, raw, error)
                    : open_decoder(&stream->decoder, (AudioSource){.path = path}, error);
  if (opened && start_resampler(&stream->decoder, sample_rate, 1, &stream->resampler, error)) return stream;
  if (opened) close_decoder(&stream->decoder);
  free(stream);
  return NULL;
}

void close_audio_stream(AudioStream *stream) {
  if (stream->resampler != NULL) soxr.destroy(stream->resampler);
  close_decoder(&stream->decoder);
  free(stream);
}

static int64_t read_resampled(AudioStream *stream, const float **samples, AudioError *error) {
  Decoder *decoder = &stream->decoder;
  *samples = stream->resampler != NULL ? stream->resampled : decoder->block;
  if (stream->resampler == NULL) return decode_block(decoder, error);
  for (;;) {
    size_t taken = 0, written = 0;
    soxr_error_t cause =
        soxr.process(stream->resampler, stream->has_ended ? NULL : decoder->block + stream->taken,
                     stream->decoded - stream->taken, &taken, stream->resampled, BLOCK_VALUES, &written);
    if (cause != NULL) {
      fail(error, "cannot be resampled: %s", cause);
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
  const Decoder *decoder = &stream->decoder;
  int64_t count = read_resampled(stream, samples, error);
  if (count != 0 || decoder->wav.lost_frames == 0) return count;
  cut_off(decoder, decoder->frames_read + decoder->wav.lost_frames, error);
  return -1;
}
