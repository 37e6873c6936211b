#include "runtime/data/audio_decoder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <sndfile.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// How far a segment may outlast its file, as in Kaldi; and a compressed file's header the file.
static const double SLACK_SECONDS = 0.5;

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

OptionalLibrary *sndfile_library(void) {
  static OptionalLibrary library = {SNDFILE_LIBRARY, sndfile_functions, COUNT_OF(sndfile_functions), false};
  return &library;
}

bool audio_fails(AudioError *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->cause, sizeof error->cause, format, arguments);
  va_end(arguments);
  error->lacks_library = error->is_unopened = false;
  return false;
}

bool need_audio_library(OptionalLibrary *library, const char *reason, AudioError *error) {
  LibraryError missing;
  if (open_optional_library(library, &missing)) return true;
  audio_fails(error, "%s, so it needs %s", reason, missing.text);
  error->lacks_library = true;
  return false;
}

// ---- Opening

// A pipe will not do, since a file is read once to check it and again to use it.
static bool open_regular_file(AudioSource source, int *descriptor, int64_t *bytes, AudioError *error) {
  FileOpener *opener = source.opener != NULL ? source.opener : &(FileOpener){0};
  *descriptor = open_next_file(opener, source.path);
  if (*descriptor < 0) {
    audio_fails(error, "cannot be opened: %s", strerror(errno));
    error->is_unopened = true;
    return false;
  }
  bool is_regular = S_ISREG(opener->status.st_mode);
  *bytes = is_regular ? opener->status.st_size : 0;
  if (*bytes > 0) return true;
  close(*descriptor);
  return audio_fails(error, "%s", is_regular ? "is empty" : "is not a regular file");
}

// As a file in memory, bytes take the same way through every decoder.
static bool open_source(AudioSource source, int *descriptor, int64_t *bytes, AudioError *error) {
  if (source.path != NULL) return open_regular_file(source, descriptor, bytes, error);
  if (source.length == 0) return audio_fails(error, "is empty");
  *bytes = (int64_t)source.length;
  *descriptor = memfd_create("audio", MFD_CLOEXEC);
  if (*descriptor >= 0 && pwrite(*descriptor, source.bytes, source.length, 0) == *bytes) return true;
  audio_fails(error, "cannot be held in memory: %s", strerror(errno));
  if (*descriptor >= 0) close(*descriptor);
  return false;
}

static bool refuse(const AudioDecoder *decoder, const char *cause, AudioError *error) {
  return audio_fails(error, "%s: %s",
                     decoder->container.is_cut_off ? "is cut off" : "cannot be read as audio", cause);
}

static void take_wav(AudioDecoder *decoder) {
  const WavFile *wav = &decoder->wav;
  decoder->sample_rate = wav->sample_rate;
  decoder->channels = wav->channels;
  decoder->frames = wav->frames + wav->lost_frames;
  decoder->is_plain = !wav->is_float;
}

static bool open_mp3(AudioDecoder *decoder, AudioError *error) {
  if (!need_audio_library(mp3_library(), "is MP3", error)) return false;
  decoder->codec = CODEC_MP3;
  const char *problem = mp3_open(&decoder->mp3, decoder->descriptor, decoder->container.is_counted_mp3);
  decoder->sample_rate = decoder->mp3.sample_rate;
  decoder->channels = decoder->mp3.channels;
  decoder->frames = decoder->mp3.frames > 0 ? decoder->mp3.frames : 0;
  decoder->needs_lead = true;
  decoder->slack_seconds = SLACK_SECONDS;
  return problem == NULL || refuse(decoder, problem, error);
}

static bool open_other(AudioDecoder *decoder, AudioError *error) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;  // Opening touches global state.
  if (decoder->container.is_packed_sphere)
    return audio_fails(error, "is SPHERE that Shorten has compressed; convert it with sph2pipe");
  if (decoder->container.is_chained_ogg)
    return audio_fails(error,
                       "has several Ogg streams, as files that were joined do; convert it with ffmpeg");
  if (!need_audio_library(sndfile_library(), "is not a plain WAV file", error)) return false;
  SF_INFO info = {0};
  pthread_mutex_lock(&lock);
  decoder->sndfile = sndfile.open(decoder->descriptor, SFM_READ, &info, SF_TRUE);
  if (decoder->sndfile == NULL) refuse(decoder, sndfile.describe_error(NULL), error);
  pthread_mutex_unlock(&lock);
  if (decoder->sndfile == NULL) {
    decoder->descriptor = -1;  // libsndfile closes it, even after a failure.
    return false;
  }
  int encoding = info.format & SF_FORMAT_SUBMASK;
  bool is_flac = (info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC;
  decoder->codec = CODEC_SNDFILE;
  decoder->sample_rate = info.samplerate;
  decoder->channels = info.channels;
  decoder->frames = info.frames > 0 && info.frames != SF_COUNT_MAX ? info.frames : 0;
  decoder->is_plain = !is_flac && encoding >= SF_FORMAT_PCM_S8 && encoding <= SF_FORMAT_PCM_U8;
  decoder->needs_lead = encoding == SF_FORMAT_OPUS || encoding == SF_FORMAT_MPEG_LAYER_III;
  decoder->stops_at_length = is_flac && decoder->frames > 0;  // A tag after the last frame would be an error.
  decoder->slack_seconds = is_flac ? 0 : INFINITY;            // A lossy format's length may be an estimate.
  return true;
}

bool open_audio_decoder(AudioDecoder *decoder, AudioSource source, AudioError *error) {
  int64_t bytes = 0;
  memset(decoder, 0, offsetof(AudioDecoder, block));
  if (!open_source(source, &decoder->descriptor, &bytes, error)) return false;
  if (wav_open(&decoder->wav, decoder->descriptor, bytes)) {
    take_wav(decoder);
    return true;
  }
  decoder->wav = (WavFile){0};
  decoder->container = inspect_container(decoder->descriptor, bytes);
  if (decoder->container.is_mp3 ? open_mp3(decoder, error) : open_other(decoder, error)) return true;
  close_audio_decoder(decoder);
  return false;
}

bool open_audio_in_order(AudioDecoder *decoder, const char *path, const RawFormat *raw, AudioError *error) {
  int descriptor =
      same_string(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return audio_fails(error, "cannot be opened: %s", strerror(errno));
  WavFile *wav = &decoder->wav;
  if (raw != NULL) {
    *wav = (WavFile){descriptor,    raw->sample_rate, raw->channels,   raw->sample_bytes,
                     raw->is_float, .is_pipe = true,  .end = INT64_MAX};
  } else if (!wav_open_pipe(wav, descriptor)) {
    close(descriptor);
    return audio_fails(error,
                       "does not start as plain WAV does; a pipe takes that, or samples alone with --raw");
  }
  decoder->descriptor = descriptor;
  take_wav(decoder);
  return true;
}

void close_audio_decoder(const AudioDecoder *decoder) {
  if (decoder->codec == CODEC_SNDFILE) sndfile.close(decoder->sndfile);
  if (decoder->codec == CODEC_MP3) mp3_close(&decoder->mp3);
  if (decoder->codec != CODEC_SNDFILE && decoder->descriptor >= 0) close(decoder->descriptor);
}

// ---- Reading

static double seconds_of(const AudioDecoder *decoder, int64_t frames) {
  return (double)frames / decoder->sample_rate;
}

// Counts the frames, up to `most`, that it leaves in the block; -1 after an error. A WAV file knows its own
// end.
static int64_t read_frames(AudioDecoder *decoder, int64_t most, AudioError *error) {
  int64_t room = BLOCK_VALUES / decoder->channels, wanted = most < room ? most : room, count = 0;
  const char *problem = NULL;
  if (wanted == 0) return 0;
  if (decoder->codec == CODEC_WAV) {
    count = wav_read(&decoder->wav, decoder->block);
    return count >= 0 || audio_fails(error, "cannot be read: %s", strerror(errno)) ? count : -1;
  }
  if (decoder->codec == CODEC_MP3) {
    problem = mp3_read(&decoder->mp3, decoder->block, wanted, &count);
  } else {
    count = sndfile.read(decoder->sndfile, decoder->block, wanted);
    if (sndfile.error(decoder->sndfile) != SF_ERR_NO_ERROR)
      problem = sndfile.describe_error(decoder->sndfile);
  }
  return problem == NULL || audio_fails(error, "is damaged or cut off: %s", problem) ? count : -1;
}

int64_t decode_block(AudioDecoder *decoder, AudioError *error) {
  int channels = decoder->channels;
  int64_t count = read_frames(
      decoder, decoder->stops_at_length ? decoder->frames - decoder->frames_read : INT64_MAX, error);
  if (count < 0) return -1;
  for (int64_t frame = 0; channels > 1 && frame < count; frame++) {
    float sum = 0;
    for (int channel = 0; channel < channels; channel++) sum += decoder->block[frame * channels + channel];
    decoder->block[frame] = decoder->channel > 0 ? decoder->block[frame * channels + decoder->channel - 1]
                                                 : sum / (float)channels;
  }
  for (int64_t frame = 0; frame < count; frame++) {
    if (isfinite(decoder->block[frame])) continue;
    audio_fails(error, "has a sample that is not finite, at %.3f s",
                seconds_of(decoder, decoder->frames_read + frame));
    return -1;
  }
  decoder->frames_read += count;
  return count;
}

static bool cut_off(const AudioDecoder *decoder, int64_t frames, int64_t declared_frames, AudioError *error) {
  return audio_fails(error, "is cut off after %.2f s of %.2f s", seconds_of(decoder, frames),
                     seconds_of(decoder, declared_frames));
}

bool check_audio_size(const AudioDecoder *decoder, AudioError *error) {
  const WavFile *wav = &decoder->wav;
  int64_t frames = wav->is_pipe ? decoder->frames_read : wav->frames;
  if (wav->lost_frames > 0) return cut_off(decoder, frames, frames + wav->lost_frames, error);
  return !decoder->container.is_cut_off ||
         audio_fails(error, "is cut off: it ends before it says that it does");
}

// Not for a segment, of which a long recording has many.
static bool check_ogg_pages(const AudioDecoder *decoder, AudioError *error) {
  int64_t broken =
      decoder->container.is_ogg && !decoder->is_part ? find_broken_ogg_page(decoder->descriptor) : -1;
  return broken < 0 ||
         audio_fails(error, "is damaged: the Ogg page at byte %" PRId64 " is broken or out of order", broken);
}

bool check_frames_read(const AudioDecoder *decoder, AudioError *error) {
  if (!check_ogg_pages(decoder, error)) return false;
  return seconds_of(decoder, decoder->frames - decoder->frames_read) <= decoder->slack_seconds ||
         cut_off(decoder, decoder->frames_read, decoder->frames, error);
}

// ---- Segments

static int64_t frames_of(const AudioDecoder *decoder, double seconds) {
  return llround(fmin(seconds * decoder->sample_rate, 0x1p53));
}

static bool jump_to(AudioDecoder *decoder, int64_t frame) {
  return decoder->codec == CODEC_MP3 ? mp3_seek(&decoder->mp3, frame)
                                     : sndfile.seek(decoder->sndfile, frame, SEEK_SET) == frame;
}

// A second's lead covers what a frame of MP3 can draw on at the lowest bit rate.
static bool seek_to(AudioDecoder *decoder, int64_t frame, AudioError *error) {
  int64_t lead = decoder->needs_lead ? decoder->sample_rate : 0, place = frame > lead ? frame - lead : 0;
  int64_t count = place == 0 || jump_to(decoder, place) ? 1 : 0;
  for (; count > 0 && place < frame; place += count) count = read_frames(decoder, frame - place, error);
  return count > 0 ||
         audio_fails(error, "is damaged, or ends before the segment at %.2f s", seconds_of(decoder, frame));
}

bool select_segment(AudioDecoder *decoder, Segment segment, bool seeks, AudioError *error) {
  if (segment.channel > decoder->channels)
    return audio_fails(error, "has no channel %d, counting from 0", segment.channel - 1);
  decoder->channel = segment.channel;
  if (segment.start == 0 && segment.end == 0) return true;
  bool is_known = decoder->frames > 0 || decoder->codec == CODEC_WAV;
  int64_t total = is_known ? decoder->frames : INT64_MAX, first = frames_of(decoder, segment.start);
  int64_t end = segment.end > 0 ? frames_of(decoder, segment.end) : total;
  double overshoot = segment.may_outlast_file ? INFINITY : SLACK_SECONDS;
  if (first >= total)
    return audio_fails(error, "lasts %.2f s, and the segment starts at %.2f s", seconds_of(decoder, total),
                       segment.start);
  if (seconds_of(decoder, end - total) > overshoot)
    return audio_fails(error, "lasts %.2f s, and the segment ends at %.2f s", seconds_of(decoder, total),
                       segment.end);
  if (end <= first) return audio_fails(error, "has no samples from %g to %g s", segment.start, segment.end);
  decoder->is_part = first > 0 || end < total;
  decoder->stops_at_length |= end < total;
  if (end < total || is_known) decoder->frames = (end < total ? end : total) - first;
  if (!is_known || decoder->slack_seconds > 0) decoder->slack_seconds = is_known ? SLACK_SECONDS : overshoot;
  if (decoder->codec == CODEC_WAV) wav_select(&decoder->wav, first, decoder->frames);
  return decoder->codec == CODEC_WAV || !seeks || seek_to(decoder, first, error);
}
