// Frames on their way from an encoder to a search.
#pragma once

#include <stdint.h>

// What follows a span's last frame.
typedef enum {
  SPAN_GOES_ON,        // The next span, in the same utterance.
  SPAN_ENDS_AT_PAUSE,  // Frames that were encoded as a new utterance.
  SPAN_ENDS_RECORDING,
} SpanEnding;

typedef struct {
  const float *frames;
  // The first one's number, which within a recording never goes back, but may skip.
  int64_t first, count;
  // A model that pads its input has more frames than its samples cover. These follow the others, and all
  // share the last one's number, so as not to run into the next span's.
  int64_t extra_count;
  SpanEnding ending;
} FrameSpan;

static inline int64_t span_length(const FrameSpan *span) { return span->count + span->extra_count; }

static inline int64_t frame_number(const FrameSpan *span, int64_t index) {
  return span->first + (index < span->count ? index : span->count - 1);
}

// The most that come at once: spans, and frames in all of them.
typedef struct {
  int64_t spans, frames;
} SpanLimits;
