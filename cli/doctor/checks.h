// What `stapes doctor` looks for. Each check tries the thing itself, as compiling or a program would.
#pragma once

#include "cli/commands.h"

typedef struct {
  const char *name, *purpose;
  bool is_required;    // Without it, no program can be compiled.
  const char *detail;  // What was found, or what went wrong.
  const char *advice;  // How to get it; NULL if it is there.
} Diagnosis;

typedef LIST(Diagnosis) Diagnoses;

// The runtime, the tools that link, ptxas and the cache.
void check_tools(const Invocation *invocation, Diagnoses *diagnoses);
// The libraries that programs open, the driver among them.
void check_libraries(Arena *arena, Diagnoses *diagnoses);

// For a function that reports its errors: `end_capture` gives the first line of them, without "error: ".
typedef struct {
  Diagnostics diagnostics;
  char *bytes;
  size_t length;
} Capture;

Diagnostics *begin_capture(Capture *capture);
const char *end_capture(Arena *arena, Capture *capture);
