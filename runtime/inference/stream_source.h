// The frame source of a program that was compiled for streaming. It runs the entry `stream` on each full
// chunk, and gives the frames of the whole recording, however long.
#pragma once

#include "runtime/inference/frame_source.h"

#define STREAM_ATTACHMENT "stream"
enum { STREAM_LAYOUT_VERSION = 1 };

// The attachment. Chunk k holds the samples from k * chunk_samples - sample_lead on, and gives the frames
// from k * (the rows of the entry's output) - frame_lead on.
typedef struct {
  int64_t version, chunk_samples, sample_lead, frame_lead, look_ahead_samples;
} StreamLayout;

bool has_stream_source(const StapesHeader *image);

// These two are 0 if the program has no stream.
int64_t stream_chunk_samples(const StapesHeader *image);
// A frame is handed over, at the latest, by the push that brings this many samples from its start on.
int64_t stream_look_ahead_samples(const StapesHeader *image);

// The carried state is the program's, so a loaded program serves one such source at a time.
STAPES_MUST_USE StapesStatus open_stream_source(const StapesHeader *image, StapesProgram *program,
                                                FrameTiming timing, FrameSink sink, FrameSource **source,
                                                StapesError *error);
