// How the core's own files fail.
#pragma once

#include "runtime/core/stapes.h"

// Returns `status`, so that an error path is `return stapes_fail(...)`. `error` may be NULL.
StapesStatus stapes_fail(StapesError *error, StapesStatus status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define RETURN_IF_FAILED(call)                        \
  do {                                                \
    StapesStatus call_status = (call);                \
    if (call_status != STAPES_OK) return call_status; \
  } while (0)
