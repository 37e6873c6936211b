// A speech recognizer, compiled by stapes. Its weights and vocabulary are in the library.
//
//   stapes_model_recognizer *recognizer;
//   StapesTranscript transcript;
//   StapesError error;
//   if (stapes_model_open(NULL, &recognizer, &error) == STAPES_OK &&
//       stapes_model_transcribe(recognizer, samples, count, &transcript, &error) == STAPES_OK)
//     puts(transcript.text);
//   stapes_model_close(recognizer);
//
// No call prints, exits or aborts, and none but stapes_model_open allocates. A recognizer serves one thread
// at a time; any number may run at once, and on a CPU they share the weights. `error` may be NULL.
// A CUDA library leaves its GPU's primary context current on each thread that calls it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The libraries of all models share these types, so one file may include several of their headers.
#ifndef STAPES_API_VERSION
#define STAPES_API_VERSION 1

#include "runtime/core/errors.h"

typedef struct {
  int32_t api_version;  // STAPES_API_VERSION, for clients that do not read this header.
  int32_t sample_rate;  // Of the samples that the model takes.
  int32_t vocabulary_size;
  bool streams;               // Whether it was compiled with --streaming.
  double chunk_seconds;       // If so, how much audio it computes at a time...
  double look_ahead_seconds;  // ...and the most after a token's start that a greedy search needs to give it.
  double window_seconds;      // If not, a longer recording is taken in overlapping windows.
} StapesModelInfo;

// Zeros are the defaults.
typedef struct {
  int32_t threads;           // That compute, the caller's included; default 1. They change no result.
  int32_t device;            // Which of the visible GPUs a CUDA library uses.
  int32_t beam;              // The search's width, of which 1 is greedy; default: the config's.
  int32_t max_tokens;        // That one call can give; default 100000.
  bool has_alpha, has_beta;  // Whether these two replace the config's weights of its language model.
  float alpha, beta;
} StapesRecognizerOptions;

typedef struct {
  const float *samples;
  size_t count;
} StapesRecording;

// Times are seconds from the recording's start.
typedef struct {
  const char *text;  // With a space where it starts or ends a word. May be a part of a UTF-8 character.
  double start;
  int32_t id;        // In the vocabulary.
  float confidence;  // The probability that the acoustic model gave it.
} StapesToken;

typedef struct {
  const char *text;
  double start, end;
  float confidence;  // The least of its tokens'.
} StapesWord;

// What one call adds to a recording's transcript. It points into the recognizer, until its next call.
typedef struct {
  const char *text;  // UTF-8, to be appended as it is. It may end within a word.
  const StapesToken *tokens;
  const StapesWord *words;  // Those that have ended, which may have begun in an earlier call.
  int32_t token_count, word_count;
  double score;  // Of the whole recording so far: its log-probability, with the language model's part.
} StapesTranscript;

// Whisper's: a stretch of speech between two of its timestamps, or without those a whole recording. Its words
// and tokens share its time by their lengths, so their own times are estimates.
typedef struct {
  const char *text;
  double start, end;
  int32_t first_word, word_count;  // Among the transcript's.
} StapesSegment;

// What Whisper is asked to do. Zeros keep what the config says.
typedef struct {
  const char *language;  // A code such as "fr", a name such as "french", or "auto" to detect it.
  const char *task;      // "transcribe", or "translate" for English text.
  bool timestamps;       // A recording that is longer than the window has them in any case.
} StapesPrompt;

#elif STAPES_API_VERSION != 1
#error "these libraries come from versions of stapes whose types differ; compile them with the same one"
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stapes_model_recognizer stapes_model_recognizer;

void stapes_model_info(StapesModelInfo *info);

// Takes all the memory and threads that the recognizer will need. `options` may be NULL. A processor that
// lacks the library's instructions, or a missing GPU, is STAPES_UNAVAILABLE. On failure `*recognizer` is
// NULL.
StapesStatus stapes_model_open(const StapesRecognizerOptions *options, stapes_model_recognizer **recognizer,
                               StapesError *error);
// Accepts NULL.
void stapes_model_close(stapes_model_recognizer *recognizer);

// Samples are mono, finite and at the model's rate, and full scale is 1. A call that fails leaves an empty
// transcript and drops the recording in hand.

// Transcribes a whole recording, in place of any that is being fed.
StapesStatus stapes_model_transcribe(stapes_model_recognizer *recognizer, const float *samples, size_t count,
                                     StapesTranscript *transcript, StapesError *error);

// The same for many recordings, of which as many run at once as the library's --batch-size. Those of like
// length waste least beside each other. Nothing is copied: the array and the samples must last until each
// recording has had its call of stapes_model_next, or another queue, transcribe, feed, finish, reset or
// prompt drops the rest.
StapesStatus stapes_model_queue(stapes_model_recognizer *recognizer, const StapesRecording *recordings,
                                size_t count, StapesError *error);
// Gives the next one's transcript. If that fails, the following call goes on with the one after it.
StapesStatus stapes_model_next(stapes_model_recognizer *recognizer, StapesTranscript *transcript,
                               StapesError *error);

// Takes a recording of any length in pieces of any size, and gives what they settle. How it is cut changes
// no result. A model that streams answers within its look-ahead, and any other a batch of windows at a time.
StapesStatus stapes_model_feed(stapes_model_recognizer *recognizer, const float *samples, size_t count,
                               StapesTranscript *transcript, StapesError *error);
// Gives the rest. The next piece starts another recording.
StapesStatus stapes_model_finish(stapes_model_recognizer *recognizer, StapesTranscript *transcript,
                                 StapesError *error);
// Drops the recording in hand.
void stapes_model_reset(stapes_model_recognizer *recognizer);

// The search's hypotheses, best first and at most `beam`. Each stands in place of the transcript that the
// last transcribe, next, feed or finish gave. Once a recording has ended they are its n-best list; until then
// they also hold guesses that may yet change.
int32_t stapes_model_hypothesis_count(const stapes_model_recognizer *recognizer);
StapesStatus stapes_model_hypothesis(stapes_model_recognizer *recognizer, int32_t rank,
                                     StapesTranscript *transcript, StapesError *error);

// These three serve Whisper. Any other model refuses a prompt that is not zeros, and has no segments.

// Holds for the recordings that follow, and drops the one in hand. `prompt` may be NULL.
StapesStatus stapes_model_prompt(stapes_model_recognizer *recognizer, const StapesPrompt *prompt,
                                 StapesError *error);
// The code of the last recording's language, or "" if that is not known.
const char *stapes_model_language(const stapes_model_recognizer *recognizer);
// Counts the segments of the last call's transcript, and points to them for as long as that lasts.
int32_t stapes_model_segments(const stapes_model_recognizer *recognizer, const StapesSegment **segments);

#ifdef __cplusplus
}
#endif
