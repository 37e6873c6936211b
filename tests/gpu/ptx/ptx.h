// Loads PTX text and executes its kernels on the CPU, strictly.
#pragma once

#include "base/text.h"
#include "tests/gpu/ptx/memory.h"

typedef struct Code Code;

typedef struct {
  int offset, size;
} Parameter;

typedef struct {
  const char *name;
  LIST(Parameter) parameters;
  int parameter_bytes, shared_bytes, local_bytes;
  unsigned required_block[3];  // From .reqntid, or zeros.
  unsigned max_threads;        // From .maxntid or .reqntid, or 1024.
  uint64_t launches, idle_launches;
  Code *code;
} Kernel;

typedef struct {
  int version, target;  // 78 for PTX 7.8; 80 for sm_80.
  LIST(Kernel *) kernels;
} Module;

typedef enum {
  FAULT_NONE,
  FAULT_BAD_PTX,
  FAULT_NEW_VERSION,
  FAULT_NEW_TARGET,
  FAULT_ADDRESS,
  FAULT_ALIGNMENT,
  FAULT_UNDEFINED_BEHAVIOUR,
} FaultKind;

typedef struct {
  FaultKind kind;
  char message[1024];
} Fault;

typedef struct {
  int newest_version, capability;
} Platform;

// The module lives in `arena`, and its variables in `memory`. NULL on a fault.
Module *ptx_load(Arena *arena, Memory *memory, const char *text, Platform platform, Fault *fault);

typedef struct {
  Kernel *kernel;
  unsigned grid[3], block[3], dynamic_shared_bytes;
  const uint8_t *parameters;
} Launch;

// Counting costs time, so it is optional.
bool ptx_run(const Launch *launch, Memory *memory, bool counting, Fault *fault);

// Appends a JSON object.
void ptx_print_counters(Text *text, const Kernel *kernel);
