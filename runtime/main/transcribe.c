#include "runtime/main/transcribe.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "runtime/data/audio.h"
#include "runtime/main/process.h"
#include "runtime/transcripts/writer.h"

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  const ProgramArguments *arguments;
  int sample_rate;
  const RawFormat *raw;
  Transcriber *transcriber;
  TranscriptWriter writer;
} Session;

static bool audio_failed(const Session *session, const char *path, const AudioError *error) {
  if (same_string(path, "-"))
    return report_error(session->diagnostics, NOWHERE, "standard input %s", error->cause);
  return report_error(session->diagnostics, NOWHERE, "'%s' %s", path, error->cause);
}

static bool succeeded(const Session *session, StapesStatus status, const StapesError *error) {
  return status == STAPES_OK || report_error(session->diagnostics, NOWHERE, "%s", error->message);
}

// A file that a shell has made standard input may have any format, as a pipe may not.
static const char *source_of(const char *path) {
  static const char input[] = "/dev/stdin";
  bool is_file = same_string(path, "-") && access(input, R_OK) == 0 && !is_audio_pipe(input) &&
                 lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;
  return is_file ? input : path;
}

// Gives the file's length, or SIZE_MAX if that is not known.
static bool check_file(const Session *session, const char *path, size_t *sample_count) {
  *sample_count = SIZE_MAX;
  AudioError error;
  if (is_audio_pipe(path)) return true;
  if (session->raw == NULL) {
    int64_t measured = 0;
    bool usable = measure_audio((AudioSource){.path = path}, session->sample_rate, false, &measured, &error);
    *sample_count = (size_t)measured;
    return usable || audio_failed(session, path, &error);
  }
  AudioStream *audio = open_audio_stream(path, session->raw, session->sample_rate, &error);
  if (audio != NULL) close_audio_stream(audio);
  return audio != NULL || audio_failed(session, path, &error);
}

// Other tokens may spell the same text, which is listed once.
static bool write_hypotheses(Session *session) {
  Arena *arena = arena_create();
  PathList texts = {0};
  bool going = true;
  int32_t count = transcriber_hypothesis_count(session->transcriber);
  for (int32_t rank = 0; going && rank < count && texts.count < session->arguments->n_best; rank++) {
    StapesTranscript piece;
    StapesError error;
    going = succeeded(session, transcriber_hypothesis(session->transcriber, rank, &piece, &error), &error);
    bool is_new = going;
    for (int index = 0; index < texts.count; index++) is_new &= !same_string(texts.items[index], piece.text);
    if (!is_new) continue;
    APPEND(arena, texts, format_string(arena, "%s", piece.text));
    write_hypothesis(&session->writer, &piece);
  }
  arena_destroy(arena);
  return going;
}

// A signal must end the wait for a pipe's audio, but no write: stdio would lose what it holds.
static AudioStream *open_until_signal(const Session *session, const char *path, AudioError *error) {
  let_signals_interrupt(true);
  AudioStream *audio =
      stop_signal != 0 ? NULL : open_audio_stream(source_of(path), session->raw, session->sample_rate, error);
  let_signals_interrupt(false);
  return audio;
}

static int64_t read_until_signal(AudioStream *audio, const float **samples, AudioError *error) {
  let_signals_interrupt(true);
  int64_t count = stop_signal != 0 ? 0 : read_audio_stream(audio, samples, error);
  let_signals_interrupt(false);
  return count;
}

static bool transcribe_stream(Session *session, AudioStream *audio, const char *path) {
  int64_t total = 0, count = 1;
  bool going = true;
  AudioError fault;
  begin_transcript(&session->writer, path);
  while (going && count > 0) {
    const float *samples = NULL;
    count = ferror(session->writer.stream) ? 0 : read_until_signal(audio, &samples, &fault);
    size_t taken = count > 0 ? (size_t)count : 0;
    total += (int64_t)taken;
    StapesTranscript piece;
    StapesError error;
    going = succeeded(
        session, transcriber_feed(session->transcriber, samples, taken, taken == 0, &piece, &error), &error);
    if (going) write_transcript(&session->writer, &piece, transcriber_segments(session->transcriber));
  }
  end_transcript(&session->writer, (double)total / session->sample_rate,
                 transcriber_language(session->transcriber));
  return going && write_hypotheses(session) &&
         (count == 0 || stop_signal != 0 || audio_failed(session, path, &fault));
}

static bool transcribe_alone(Session *session, const char *path, size_t sample_count) {
  AudioError error;
  AudioStream *audio = open_until_signal(session, path, &error);
  if (audio == NULL) return stop_signal != 0 || audio_failed(session, path, &error);
  transcriber_start(session->transcriber, sample_count == SIZE_MAX ? -1 : (int64_t)sample_count);
  bool transcribed = transcribe_stream(session, audio, path);
  close_audio_stream(audio);
  return transcribed;
}

static bool write_next(Session *session, const char *path, size_t sample_count) {
  StapesTranscript whole;
  StapesError error;
  if (!succeeded(session, transcriber_next(session->transcriber, &whole, &error), &error)) return false;
  begin_transcript(&session->writer, path);
  write_transcript(&session->writer, &whole, transcriber_segments(session->transcriber));
  end_transcript(&session->writer, (double)sample_count / session->sample_rate,
                 transcriber_language(session->transcriber));
  return write_hypotheses(session);
}

// Counts those that it has read. It stops at a file that is no longer as it was checked.
static int read_batch(const Session *session, Arena *arena, const char *const *paths,
                      StapesRecording *recordings, int count) {
  for (int index = 0; index < count; index++) {
    int64_t length = (int64_t)recordings[index].count;
    float *samples = NEW_ARRAY(arena, float, length);
    AudioError error;
    if (!decode_audio((AudioSource){.path = paths[index]}, session->sample_rate, 1, samples, length, &error))
      return index;
    recordings[index].samples = samples;
  }
  return count;
}

static bool transcribe_batch(Session *session, const char *const *paths, const StapesRecording *recordings,
                             int count) {
  transcriber_queue(session->transcriber, recordings, (size_t)count);
  bool going = true;
  for (int index = 0; going && index < count; index++)
    going = write_next(session, paths[index], recordings[index].count);
  return going;
}

// Files that fit a bucket share a batch with their neighbours. Any other is read in pieces.
static bool transcribe_files(Session *session, StapesRecording *recordings) {
  PathList paths = session->arguments->audio;
  bool going = true;
  for (int first = 0; going && stop_signal == 0 && !ferror(session->writer.stream) && first < paths.count;) {
    Arena *arena = arena_create();
    int size =
        transcriber_batch_size(session->transcriber, recordings + first, (size_t)(paths.count - first));
    size = size > 1 ? read_batch(session, arena, paths.items + first, recordings + first, size) : 0;
    going = size > 0 ? transcribe_batch(session, paths.items + first, recordings + first, size)
                     : transcribe_alone(session, paths.items[first], recordings[first].count);
    first += size > 0 ? size : 1;
    arena_destroy(arena);
  }
  return going;
}

static bool spool_failed(const Session *session) {
  return report_error(session->diagnostics, NOWHERE, "cannot keep the transcript in a temporary file: %s",
                      strerror(errno));
}

static bool check_and_transcribe(Session *session) {
  PathList paths = session->arguments->audio;
  StapesRecording *recordings = NEW_ARRAY(session->arena, StapesRecording, paths.count);
  bool usable = true;
  for (int index = 0; index < paths.count; index++)
    usable &= check_file(session, paths.items[index], &recordings[index].count);
  if (!usable) return false;
  // A microphone has no end but Ctrl-C, and what it heard until then is wanted, as a whole document.
  SignalHandlers before = catch_stop_signals(SA_RESETHAND | SA_RESTART);
  bool is_open = open_transcript_writer(&session->writer) || spool_failed(session);
  bool transcribed = is_open && transcribe_files(session, recordings);
  if (is_open && !close_transcript_writer(&session->writer)) transcribed = spool_failed(session);
  fflush(session->writer.stream);
  restore_signals(&before);
  return transcribed;
}

bool transcribe_audio(const StapesHeader *image, StapesProgram *program, const ModelDescription *description,
                      const ProgramArguments *arguments, FILE *output, Diagnostics *diagnostics) {
  static const int sample_bytes[] = {
      [RAW_U8] = 1, [RAW_S16] = 2, [RAW_S24] = 3, [RAW_S32] = 4, [RAW_F32] = 4};
  RawFormat raw = {arguments->raw >= 0 ? sample_bytes[arguments->raw] : 0,
                   arguments->rate > 0 ? arguments->rate : description->sample_rate,
                   arguments->channels > 0 ? arguments->channels : 1, arguments->raw == RAW_F32};
  Session session = {
      .arena = arena_create(),
      .diagnostics = diagnostics,
      .arguments = arguments,
      .sample_rate = description->sample_rate,
      .raw = arguments->raw >= 0 ? &raw : NULL,
      .writer = {output, (TranscriptFormat)arguments->format, .lists_hypotheses = arguments->n_best > 0}};
  SearchOptions search =
      search_options_of(arguments, arguments->n_best > description->beam ? arguments->n_best : 0);
  StapesRecognizerOptions options = {.beam = search.beam,
                                     .has_alpha = search.has_alpha,
                                     .has_beta = search.has_beta,
                                     .alpha = search.alpha,
                                     .beta = search.beta};
  const WhisperSettings *whisper = find_whisper_settings(image);
  bool has_subtitles = arguments->format == FORMAT_SRT || arguments->format == FORMAT_VTT;
  StapesPrompt prompt = {arguments->language, arguments->task,
                         arguments->timestamps || (whisper != NULL && has_subtitles)};
  StapesError error;
  bool transcribed =
      succeeded(&session,
                transcriber_open(image, program, description, options, &session.transcriber, &error),
                &error) &&
      succeeded(&session, transcriber_prompt(session.transcriber, prompt, &error), &error) &&
      check_and_transcribe(&session);
  transcriber_close(session.transcriber);
  arena_destroy(session.arena);
  return transcribed;
}
