// A run's events in the JSON trace format that Perfetto and Chrome read.
#pragma once

#include "base/text.h"
#include "runtime/core/stapes.h"

#define TRACE_FILE_START "{\"displayTimeUnit\":\"ms\",\"traceEvents\":["

// Each whole run of an entry point is a slice. Within it are its layers, and within those their launches.
// Steps are numbered on from `first_step`. Returns how many of them the trace holds.
int64_t print_trace(Text *text, const StapesHeader *image, const StapesTrace *trace, const char *title,
                    int64_t first_step);
