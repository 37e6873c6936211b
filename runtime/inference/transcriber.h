// Joins a frame source, a search and a speller over a loaded program. Each call does what its namesake in
// library.h says.
#pragma once

#include "runtime/core/stapes.h"
#include "runtime/inference/description.h"
#include "runtime/inference/speller.h"

typedef struct Transcriber Transcriber;

StapesModelInfo describe_model(const StapesHeader *image, const ModelDescription *description);

// The program and the description must outlive it. The options' threads and device are the program's affair.
STAPES_MUST_USE StapesStatus transcriber_open(const StapesHeader *image, StapesProgram *program,
                                              const ModelDescription *description,
                                              StapesRecognizerOptions options, Transcriber **transcriber,
                                              StapesError *error);
void transcriber_close(Transcriber *transcriber);

// Drops the recording in hand and the queue, and says how many samples the next will have, or -1 if that is
// not known. One that fits a bucket need not be streamed, which is slower.
void transcriber_start(Transcriber *transcriber, int64_t sample_count);

// With `is_last`, these samples end the recording.
STAPES_MUST_USE StapesStatus transcriber_feed(Transcriber *transcriber, const float *samples, size_t count,
                                              bool is_last, StapesTranscript *transcript, StapesError *error);

void transcriber_queue(Transcriber *transcriber, const StapesRecording *recordings, size_t count);
STAPES_MUST_USE StapesStatus transcriber_next(Transcriber *transcriber, StapesTranscript *transcript,
                                              StapesError *error);
// How many of the first recordings would share a batch, by their lengths alone. 0 if the first can join none.
int transcriber_batch_size(const Transcriber *transcriber, const StapesRecording *recordings, size_t count);

int32_t transcriber_hypothesis_count(const Transcriber *transcriber);
STAPES_MUST_USE StapesStatus transcriber_hypothesis(Transcriber *transcriber, int32_t rank,
                                                    StapesTranscript *transcript, StapesError *error);

STAPES_MUST_USE StapesStatus transcriber_prompt(Transcriber *transcriber, StapesPrompt prompt,
                                                StapesError *error);
// NULL for a model that is not Whisper.
const char *transcriber_language(const Transcriber *transcriber);
Segments transcriber_segments(const Transcriber *transcriber);
