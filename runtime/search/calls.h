// An entry point with the host memory of its inputs and outputs.
#pragma once

#include "runtime/core/status.h"
#include "runtime/search/memory.h"

enum { MOST_PORTS = 8 };

typedef struct {
  const StapesHeader *image;
  StapesProgram *program;
  const StapesEntry *entry;
  const char *name, *missing;  // The entry's, and that of a tensor which it lacks.
  struct {
    const StapesTensor *tensor;
    void *values;
  } ports[MOST_PORTS];
  int port_count;
} Call;

Call begin_call(const StapesHeader *image, StapesProgram *program, const char *name, int64_t bucket);

// The size of an input's or output's axis; 0 if there is no such tensor.
int64_t port_size(const Call *call, const char *name, int axis);

// Each run writes that input from `values`, or reads that output into them. An input that the entry has no
// use for may be absent.
void bind_port(Call *call, const char *name, void *values);
// The same with memory of its own, which it returns.
void *add_port(Call *call, Blocks *blocks, const char *name);

// Fails if the program lacks the entry or a port. After it, runs allocate nothing.
STAPES_MUST_USE StapesStatus prepare_call(const Call *call, StapesError *error);
STAPES_MUST_USE StapesStatus run_call(const Call *call, StapesError *error);
