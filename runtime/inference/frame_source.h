// From samples, in pieces of any size, to the frames that runtime/search takes. A source takes all its memory
// when it is opened, and how the samples are cut into pieces changes no result.
#pragma once

#include "runtime/core/stapes.h"

// A sink may run the program's other entry points, so `frames` is the source's own memory, and a source keeps
// nothing in the program's working memory across these calls. If one fails, so does the call that reached it.
typedef struct {
  // `count` rows. Frame n starts n * frame_samples into the recording; `first` never goes back, but may skip.
  StapesStatus (*take)(void *context, const float *frames, int64_t first, int64_t count, StapesError *error);
  // The recording was cut here, and the frames that follow were encoded as a new utterance.
  StapesStatus (*pause)(void *context, StapesError *error);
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
  int64_t frame_width;
};

typedef struct {
  int64_t sample_rate;
  int64_t frame_samples;  // From one frame to the next: the product of the frame rule's divisors.
} FrameTiming;

// Runs the entry `decode` on windows of the recording, none longer than the longest bucket. A recording that
// fits a bucket is one window, and gives exactly its frames.
STAPES_MUST_USE StapesStatus open_window_source(const StapesHeader *image, StapesProgram *program,
                                                FrameTiming timing, FrameSink sink, FrameSource **source,
                                                StapesError *error);
