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
#include "runtime/data/container.h"
#include "runtime/data/wav.h"
#include "runtime/libraries/optional_library.h"

enum { BLOCK_VALUES = WAV_MAX_VALUES };
// Outside these, a header is damaged, and the resampler would take long to say so.
enum { LOWEST_RATE = 100, HIGHEST_RATE = 4000000 };
static const double MOST_OVERSHOOT_SECONDS = 0.5;  // As in Kaldi.

static struct {
  __typeof__(sf_open_fd) *open;
  __typeof__(sf_readf_float) *read;
  __typeof__(sf_seek) *seek;
  __typeof__(sf_error) *error;
  __typeof__(sf_strerror) *describe_error;
  __typeof__(sf_close) *close;
} sndfile;
static const LibraryFunction sndfile_functions[] = {
    {"sf_open_fd", &sndfile.open}, {"sf_readf_float", &sndfile.read},        {"sf_seek", &sndfile.seek},
    {"sf_error", &sndfile.error},  {"sf_strerror", &sndfile.describe_error}, {"sf_close", &sndfile.close}};
static OptionalLibrary sndfile_library = {SNDFILE_LIBRARY, sndfile_functions, COUNT_OF(sndfile_functions),
                                          false};

static struct {
  __typeof__(soxr_create) *create;
  __typeof__(soxr_process) *process;
  __typeof__(soxr_delete) *destroy;
} soxr;
static const LibraryFunction soxr_functions[] = {
    {"soxr_create", &soxr.create}, {"soxr_process", &soxr.process}, {"soxr_delete", &soxr.destroy}};
static OptionalLibrary soxr_library = {SOXR_LIBRARY, soxr_functions, COUNT_OF(soxr_functions), false};

// Opening a file or a resampler touches global state in both libraries.
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
  SNDFILE *file;  // NULL if `wav` reads it.
  WavFile wav;
  SF_INFO info;  // With a segment, it has the segment's frames.
  Container container;
  int64_t frames_read;
  int64_t most_frames;  // Where a segment ends, or 0.
  int channel;          // As a segment's.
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

int audio_libraries_at_hand(void) {
  LibraryError missing;
  int sndfile_bit = open_optional_library(&sndfile_library, &missing);
  return 2 * open_optional_library(&soxr_library, &missing) + sndfile_bit;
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

static void explain_refusal(const Decoder *decoder, AudioError *error) {
  if (decoder->container.is_packed_sphere)
    fail(error, "is SPHERE that Shorten has compressed; convert it with sph2pipe");
  else
    fail(error, "%s: %s", decoder->container.is_cut_off ? "is cut off" : "cannot be read as audio",
         sndfile.describe_error(NULL));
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
  decoder->container = inspect_container(descriptor, bytes);
  pthread_mutex_lock(&library_lock);
  decoder->file = sndfile.open(descriptor, SFM_READ, &decoder->info, SF_TRUE);
  if (decoder->file == NULL) explain_refusal(decoder, error);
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
  if (decoder->info.samplerate < LOWEST_RATE || decoder->info.samplerate > HIGHEST_RATE)
    return fail(error, "is damaged: it says that it is at %d Hz", decoder->info.samplerate);
  char reason[64];
  snprintf(reason, sizeof reason, "is at %d Hz and not %d Hz", decoder->info.samplerate, sample_rate);
  return need_library(&soxr_library, reason, error);
}

static bool read_frames(Decoder *decoder, int64_t *count, AudioError *error) {
  if (decoder->file == NULL) {
    *count = wav_read(&decoder->wav, decoder->block);
    return *count >= 0 || fail(error, "cannot be read: %s", strerror(errno));
  }
  int64_t wanted = BLOCK_VALUES / decoder->info.channels, left = decoder->most_frames - decoder->frames_read;
  *count =
      sndfile.read(decoder->file, decoder->block, decoder->most_frames > 0 && left < wanted ? left : wanted);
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
    decoder->block[frame] = decoder->channel > 0 ? decoder->block[frame * channels + decoder->channel - 1]
                                                 : sum / (float)channels;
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
  return llround(fmin((double)frames * sample_rate / decoder->info.samplerate, 0x1p53));
}

static bool declares_length(const Decoder *decoder) {
  return decoder->info.frames > 0 && decoder->info.frames != SF_COUNT_MAX;
}

static bool is_flac(const Decoder *decoder) {
  return (decoder->info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC;
}

// In these, any bytes are valid samples, and the length is checked against the file's size.
static bool is_plain_pcm(const Decoder *decoder) {
  if (decoder->file == NULL) return !decoder->wav.is_float;
  int encoding = decoder->info.format & SF_FORMAT_SUBMASK;
  return !is_flac(decoder) && encoding >= SF_FORMAT_PCM_S8 && encoding <= SF_FORMAT_PCM_U8;
}

static double seconds_of(const Decoder *decoder, int64_t frames) {
  return (double)frames / decoder->info.samplerate;
}

static bool cut_off(const Decoder *decoder, int64_t frames, int64_t declared_frames, AudioError *error) {
  return fail(error, "is cut off after %.2f s of %.2f s", seconds_of(decoder, frames),
              seconds_of(decoder, declared_frames));
}

// As far as the file's size tells. `frames` are those that a WAV file has.
static bool check_size(const Decoder *decoder, int64_t frames, AudioError *error) {
  if (decoder->wav.lost_frames > 0) return cut_off(decoder, frames, frames + decoder->wav.lost_frames, error);
  return !decoder->container.is_cut_off || fail(error, "is cut off: it ends before it says that it does");
}

// Once all is read. The length in a lossy format's header may be an estimate.
static bool check_count(const Decoder *decoder, AudioError *error) {
  int64_t lacking = declares_length(decoder) ? decoder->info.frames - decoder->frames_read : 0;
  bool is_exact = decoder->file == NULL || is_flac(decoder);
  bool is_counted = is_exact || decoder->container.is_counted_mp3 || decoder->most_frames > 0;
  return !is_counted || seconds_of(decoder, lacking) <= (is_exact ? 0 : MOST_OVERSHOOT_SECONDS) ||
         cut_off(decoder, decoder->frames_read, decoder->info.frames, error);
}

static bool decode_to_end(Decoder *decoder, AudioError *error) {
  int64_t count = 1;
  while (count > 0) count = decode_block(decoder, error);
  return count == 0 && check_count(decoder, error);
}

static int64_t frames_of(const Decoder *decoder, double seconds) {
  return llround(fmin(seconds * decoder->info.samplerate, 0x1p53));
}

// A frame of MP3 or Opus draws on those before it, so decoding starts a second early.
static bool seek_to(Decoder *decoder, int64_t frame) {
  int encoding = decoder->info.format & SF_FORMAT_SUBMASK;
  int64_t lead =
      encoding == SF_FORMAT_MPEG_LAYER_III || encoding == SF_FORMAT_OPUS ? decoder->info.samplerate : 0;
  int64_t place = frame > lead ? frame - lead : 0, most = BLOCK_VALUES / decoder->info.channels;
  if (place > 0 && sndfile.seek(decoder->file, place, SEEK_SET) != place) return false;
  for (int64_t count = 1; count > 0 && place < frame; place += count)
    count = sndfile.read(decoder->file, decoder->block, frame - place < most ? frame - place : most);
  return place == frame;
}

// Makes the decoder's file look as if it held no more than the segment. Only one that `seeks` can be read.
static bool select_segment(Decoder *decoder, Segment segment, bool seeks, AudioError *error) {
  if (segment.channel > decoder->info.channels)
    return fail(error, "has no channel %d, counting from 0", segment.channel - 1);
  decoder->channel = segment.channel;
  if (segment.start == 0 && segment.end == 0) return true;
  bool is_known = declares_length(decoder) || decoder->file == NULL;
  int64_t total = is_known ? decoder->info.frames : SF_COUNT_MAX, first = frames_of(decoder, segment.start);
  int64_t end = segment.end > 0 ? frames_of(decoder, segment.end) : total;
  if (first >= total)
    return fail(error, "lasts %.2f s, and the segment starts at %.2f s", seconds_of(decoder, total),
                segment.start);
  if (!segment.may_outlast_file && seconds_of(decoder, end - total) > MOST_OVERSHOOT_SECONDS)
    return fail(error, "lasts %.2f s, and the segment ends at %.2f s", seconds_of(decoder, total),
                segment.end);
  if (end <= first) return fail(error, "has no samples from %g to %g s", segment.start, segment.end);
  if (end < total) decoder->most_frames = end - first;
  if (end < total || is_known) decoder->info.frames = (end < total ? end : total) - first;
  if (decoder->file == NULL) wav_select(&decoder->wav, first, decoder->info.frames);
  return decoder->file == NULL || !seeks || seek_to(decoder, first) ||
         fail(error, "is damaged or cut off before the segment at %.2f s", segment.start);
}

bool measure_audio(AudioSource source, int sample_rate, bool trust_header, int64_t *sample_count,
                   AudioError *error) {
  Decoder decoder;
  if (!open_decoder(&decoder, source, error)) return false;
  bool from_header = declares_length(&decoder) && (trust_header || is_plain_pcm(&decoder));
  bool measured = (trust_header || (check_size(&decoder, decoder.wav.frames, error) &&
                                    can_resample(&decoder, sample_rate, error))) &&
                  select_segment(&decoder, source.segment, !from_header, error) &&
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
  bool filled = select_segment(&decoder, source.segment, true, error) &&
                start_resampler(&decoder, sample_rate, speed, &resampler, error) &&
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
  return count != 0 || (check_size(decoder, decoder->frames_read, error) && check_count(decoder, error))
             ? count
             : -1;
}
