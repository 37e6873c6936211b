// From samples, in pieces of any size, to the frames that runtime/search takes. A source takes all its memory
// when it is opened, and how the samples are cut into pieces changes no result.
#pragma once

#include "runtime/inference/encoder.h"
#include "runtime/search/spans.h"

// A sink may run the program's other entry points, so the frames are in the host's memory, and a source keeps
// nothing in the program's working memory across the call. If it fails, so does the call that reached it.
typedef struct {
  // The recording's next spans, at least one. Frame n starts n * frame_samples into it.
  StapesStatus (*take)(void *context, const FrameSpan *spans, int count, StapesError *error);
  void *context;
} FrameSink;

typedef struct FrameSource FrameSource;

typedef struct {
  // Finite mono samples at the model's rate.
  StapesStatus (*push)(FrameSource *source, const float *samples, int64_t count, StapesError *error);
  // Ends the recording, and hands over its last frames. One that is too short for a frame gives none.
  StapesStatus (*finish)(FrameSource *source, StapesError *error);
  // Readies the source for another recording, at any time.
  void (*reset)(FrameSource *source);
  void (*close)(FrameSource *source);
} FrameSourceMethods;

// The first member of each source's own struct.
struct FrameSource {
  const FrameSourceMethods *methods;
  int64_t most_frames;  // That its sink gets at once.
};

typedef struct {
  int64_t sample_rate;
  int64_t frame_samples;  // From one frame to the next: the product of the frame rule's divisors.
} FrameTiming;

// Encodes windows of the recording, none longer than the longest bucket, and as many at once as a bucket has
// rows. A recording that fits a bucket is one window, and gives exactly its frames. Between recordings,
// others may use the encoder. An attention decoder transcribes all that a window holds, so its windows cannot
// overlap.
STAPES_MUST_USE StapesStatus open_window_source(Encoder *encoder, FrameTiming timing, bool can_overlap,
                                                FrameSink sink, FrameSource **source, StapesError *error);
