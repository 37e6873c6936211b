// The last form of a module: kernels in order, over buffers in one arena. It is the same for every target.
#pragma once

#include "ir/graph.h"

enum { MAX_LOOP_DEPTH = 3, MAX_KERNEL_ARGUMENTS = 64, ELEMENT_BYTES = 4 };

typedef struct {
  int64_t bytes;
  int64_t offset;      // In the arena.
  bool is_permanent;   // State or a constant.
  int depth;           // How many control steps are around the place that makes it.
  int first, last;     // The steps that it must outlive, numbered through the whole entry point.
  const Node *holder;  // For reports.
} Buffer;

// buffer + offset + the sum of step[depth] * (index of the enclosing loop at that depth), in bytes.
typedef struct {
  Buffer *buffer;
  int64_t offset;
  int64_t step[MAX_LOOP_DEPTH];
} Address;

// Values are read from dense row-major memory, but for OP_PACK's.
typedef struct {
  Node *value;
  Address address;
  bool is_aligned;  // Each element is read only to compute the element at the same indices.
} Load;

typedef struct {
  Node *value;
  Address address;
  Integers strides;  // In elements.
} Store;

// Computes the stored values from the loaded ones, by evaluating the elementwise ops and views between them.
// Its arguments are the loads' addresses, then the stores'.
typedef struct {
  // NULL, or a dot, pack, scatter or reduction. Members have the domain's sizes, but beside a reduction they
  // may also be more reductions along the same axes, and values that follow from the reductions' results.
  Node *anchor;
  Type domain;
  NodeList members;  // In the order of the graph.
  LIST(Load) loads;
  LIST(Store) stores;
} Kernel;

typedef enum { STEP_KERNEL, STEP_LOOP, STEP_WHILE, STEP_IF } StepKind;

typedef struct Step Step;
typedef LIST(Step *) StepList;

// Control steps mean what the commands of runtime/core/program.h do.
struct Step {
  StepKind kind;
  Kernel *kernel;
  Address control, index;  // The round count or condition; the loop's index.
  int64_t bound;
  bool reverse;
  StepList body;
};

// A named value that the runtime reads or writes, or a constant that it loads.
typedef struct {
  const Node *node;  // A parameter, output or constant.
  Buffer *buffer;
} Port;

typedef LIST(Port) PortList;

typedef struct {
  const Entry *entry;
  PortList ports;
  StepList steps;
  int64_t working_bytes;
  LIST(const Buffer *) largest_buffers;  // A few, for messages.
} ScheduledEntry;

typedef struct {
  const Module *module;
  Buffer *state;  // One for each of the module's slots.
  PortList constants;
  LIST(ScheduledEntry) entries;
  int64_t constants_offset, constants_bytes, arena_bytes;
} Schedule;
