// What the parts of the stand-in driver share. One lock guards all of it.
#pragma once

#include <pthread.h>

#include "tests/gpu/driver/api.h"
#include "tests/gpu/ptx/ptx.h"

// Read from the environment by every cuInit.
typedef struct {
  int driver_version, capability, device_count;
  uint64_t memory_bytes;
  bool poison, counting;
} Settings;

extern Settings settings;

// Every handle starts with this. Handles live in their context's arena, so a destroyed one is recognised.
typedef struct {
  enum { DESTROYED, STREAM, EVENT, MODULE, FUNCTION, GRAPH, EXECUTABLE_GRAPH, COMMUNICATOR } kind;
  CUcontext context;
} Handle;

// Work is numbered from 1 as it is issued; 0 is no work.
typedef int64_t WorkId;

typedef struct Collective Collective;

typedef struct {
  enum { WORK_JOIN, WORK_COPY, WORK_FILL, WORK_LAUNCH, WORK_GRAPH, WORK_COLLECTIVE } kind;
  WorkId after[2];
  bool done;
  void *owned;  // Freed once the work is done: staged bytes or a launch's parameters.
  uint64_t destination, source, size;
  bool from_host, to_host;
  uint32_t pattern;
  Launch launch;
  CUmodule module;
  CUgraph graph;
  const Collective *collective;
} Work;

typedef struct {
  LIST(Work) work;
  WorkId retired;  // work.items[0] has the next number.
} Queue;

// A graph is also the capture that builds it.
struct CUgraph_st {
  Handle handle;
  Queue queue;
  CUstream origin;  // NULL once the capture has ended.
  CUstreamCaptureMode mode;
  pthread_t thread;
  bool invalidated;
  int executable_count;  // Of those made from it that live.
  WorkId last;
};

struct CUstream_st {
  Handle handle;
  bool blocking;  // Synchronises with the legacy default stream.
  WorkId last;
  CUgraph capture;
  WorkId last_captured;
};

struct CUmod_st {
  Handle handle;
  Module *ptx;
  struct CUfunc_st *functions;  // One per kernel.
};

struct CUctx_st {
  int retain_count;
  CUresult sticky_error;
  Arena *arena;
  Memory memory;
  Queue queue;
  LIST(CUstream) streams;  // The first is the legacy default stream.
  LIST(CUmodule) modules;
};

extern _Thread_local CUcontext current;

#define TRY(call)                                          \
  do {                                                     \
    CUresult tried_result = (call);                        \
    if (tried_result != CUDA_SUCCESS) return tried_result; \
  } while (0)

// Opens an entry point: holds the lock until it returns, and checks what the call needs.
typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } Need;
#define ENTER(need)                                                                 \
  __attribute__((cleanup(unlock_driver), unused)) int lock = lock_driver(__func__); \
  TRY(check_need(need))

int lock_driver(const char *entry_point);
void unlock_driver(const int *lock);
CUresult check_need(Need need);

// Explains a caller's mistake on standard error, and returns `result`.
CUresult refuse(CUresult result, const char *format, ...) PRINTF_LIKE(2);
CUresult check_handle(const void *handle, unsigned kind);
CUresult check_no_capture_forbids(void);
int shared_bytes_limit(void);

// queue.c
WorkId queue_add(Queue *queue, Work work);
WorkId queue_join(Queue *queue, WorkId left, WorkId right);
bool queue_is_done(const Queue *queue, WorkId id);
CUresult finish(WorkId id);
CUresult finish_everything(void);
bool reaches_all_work(CUgraph graph);

// streams.c
CUstream create_stream(CUcontext context, bool blocking);
CUresult resolve_stream(CUstream *stream);
CUresult submit(CUstream stream, Work work);
CUresult finish_stream(CUstream stream);

// graphs.c
CUresult break_capture(CUgraph capture, CUresult result, const char *cause);

// transfers.c, modules.c and nccl.c
CUresult run_copy(const Work *work);
CUresult run_fill(const Work *work);
CUresult run_launch(const Work *work);
CUresult run_collective(const Work *work);
void save_counters(CUcontext context);
