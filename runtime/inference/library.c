// The calls of a compiled library. `stapes compile` renames them after the library, and hides all else.
#include "runtime/inference/library.h"

#include <stdlib.h>

#include "runtime/core/status.h"
#include "runtime/inference/transcriber.h"

struct stapes_model_recognizer {
  StapesProgram *program;
  Transcriber *transcriber;
};

void stapes_model_info(StapesModelInfo *info) {
  if (info != NULL) *info = describe_model(&stapes_program_image, find_description(&stapes_program_image));
}

StapesStatus stapes_model_open(const StapesRecognizerOptions *options, stapes_model_recognizer **recognizer,
                               StapesError *error) {
  if (recognizer == NULL) return stapes_fail(error, STAPES_INVALID_ARGUMENT, "`recognizer` is NULL");
  *recognizer = NULL;
  StapesRecognizerOptions chosen = options != NULL ? *options : (StapesRecognizerOptions){0};
  stapes_model_recognizer *opened = calloc(1, sizeof *opened);
  if (opened == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  StapesOptions loading = {.threads = chosen.threads != 0 ? chosen.threads : 1, .device = chosen.device};
  StapesStatus status =
      stapes_load(&stapes_program_image, stapes_program_kernels, loading, &opened->program, error);
  if (status == STAPES_OK)
    status = transcriber_open(&stapes_program_image, opened->program, find_description(&stapes_program_image),
                              chosen, &opened->transcriber, error);
  if (status == STAPES_OK)
    *recognizer = opened;
  else
    stapes_model_close(opened);
  return status;
}

void stapes_model_close(stapes_model_recognizer *recognizer) {
  if (recognizer == NULL) return;
  transcriber_close(recognizer->transcriber);
  stapes_unload(recognizer->program);
  free(recognizer);
}

static StapesStatus refuse_null(StapesTranscript *transcript, StapesError *error) {
  if (transcript != NULL) *transcript = (StapesTranscript){.text = ""};
  return stapes_fail(error, STAPES_INVALID_ARGUMENT, "`%s` is NULL",
                     transcript == NULL ? "transcript" : "recognizer");
}

StapesStatus stapes_model_transcribe(stapes_model_recognizer *recognizer, const float *samples, size_t count,
                                     StapesTranscript *transcript, StapesError *error) {
  if (recognizer == NULL || transcript == NULL) return refuse_null(transcript, error);
  transcriber_start(recognizer->transcriber, (int64_t)count);
  return transcriber_feed(recognizer->transcriber, samples, count, true, transcript, error);
}

StapesStatus stapes_model_queue(stapes_model_recognizer *recognizer, const StapesRecording *recordings,
                                size_t count, StapesError *error) {
  if (recognizer == NULL) return stapes_fail(error, STAPES_INVALID_ARGUMENT, "`recognizer` is NULL");
  transcriber_queue(recognizer->transcriber, recordings, recordings != NULL ? count : 0);
  if (recordings != NULL || count == 0) return STAPES_OK;
  return stapes_fail(error, STAPES_INVALID_ARGUMENT, "`recordings` is NULL");
}

StapesStatus stapes_model_next(stapes_model_recognizer *recognizer, StapesTranscript *transcript,
                               StapesError *error) {
  if (recognizer == NULL || transcript == NULL) return refuse_null(transcript, error);
  return transcriber_next(recognizer->transcriber, transcript, error);
}

StapesStatus stapes_model_feed(stapes_model_recognizer *recognizer, const float *samples, size_t count,
                               StapesTranscript *transcript, StapesError *error) {
  if (recognizer == NULL || transcript == NULL) return refuse_null(transcript, error);
  return transcriber_feed(recognizer->transcriber, samples, count, false, transcript, error);
}

StapesStatus stapes_model_finish(stapes_model_recognizer *recognizer, StapesTranscript *transcript,
                                 StapesError *error) {
  if (recognizer == NULL || transcript == NULL) return refuse_null(transcript, error);
  return transcriber_feed(recognizer->transcriber, NULL, 0, true, transcript, error);
}

void stapes_model_reset(stapes_model_recognizer *recognizer) {
  if (recognizer != NULL) transcriber_start(recognizer->transcriber, -1);
}

int32_t stapes_model_hypothesis_count(const stapes_model_recognizer *recognizer) {
  return recognizer != NULL ? transcriber_hypothesis_count(recognizer->transcriber) : 0;
}

StapesStatus stapes_model_hypothesis(stapes_model_recognizer *recognizer, int32_t rank,
                                     StapesTranscript *transcript, StapesError *error) {
  if (recognizer == NULL || transcript == NULL) return refuse_null(transcript, error);
  return transcriber_hypothesis(recognizer->transcriber, rank, transcript, error);
}

StapesStatus stapes_model_prompt(stapes_model_recognizer *recognizer, const StapesPrompt *prompt,
                                 StapesError *error) {
  if (recognizer == NULL) return stapes_fail(error, STAPES_INVALID_ARGUMENT, "`recognizer` is NULL");
  return transcriber_prompt(recognizer->transcriber, prompt != NULL ? *prompt : (StapesPrompt){0}, error);
}

const char *stapes_model_language(const stapes_model_recognizer *recognizer) {
  const char *language = recognizer != NULL ? transcriber_language(recognizer->transcriber) : NULL;
  return language != NULL ? language : "";
}

int32_t stapes_model_segments(const stapes_model_recognizer *recognizer, const StapesSegment **segments) {
  Segments found = recognizer != NULL ? transcriber_segments(recognizer->transcriber) : (Segments){0};
  if (segments != NULL) *segments = found.items;
  return found.count;
}
