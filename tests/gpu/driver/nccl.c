// A stand-in for NCCL, with one rank in each process. A collective is work on a stream like any other. When
// it runs, the ranks meet and compare their calls, so what would hang or corrupt a real job is an error here.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/driver/driver.h"
#include "tests/gpu/driver/nccl_api.h"
#include "tests/gpu/driver/ranks.h"

enum { MAX_GROUPED = 64 };

struct ncclComm {
  Handle handle;
  Ranks ranks;
  int64_t call_count;
  int64_t waiting_count;  // Of the calls outside any capture that have yet to run.
  LIST(CUgraph) graphs;   // That hold its calls.
};

struct Collective {
  ncclComm_t communicator;
  Signature signature;
  uint64_t source, result;
  CUstream stream;
};

static _Thread_local struct {
  int depth, count;
  Collective *calls[MAX_GROUPED];
} group;

// Opens an entry point, as ENTER does.
#define ENTER_NCCL(need)                                                            \
  __attribute__((cleanup(unlock_driver), unused)) int lock = lock_driver(__func__); \
  if (check_need(need) != CUDA_SUCCESS) return ncclUnhandledCudaError

#define REFUSE(result, ...) (refuse(CUDA_SUCCESS, __VA_ARGS__), result)

static int64_t setting(const char *name, int64_t fallback) {
  const char *text = getenv(name);
  return text != NULL && *text != '\0' ? strtoll(text, NULL, 10) : fallback;
}

ncclResult_t ncclGetVersion(int *version) {
  *version = (int)setting("STAPES_NCCL_VERSION", 22809);
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  switch (result) {
#define NAME_RESULT(constant, value) \
  case constant: return #constant;
    NCCL_RESULTS(NAME_RESULT)
    default: return "unknown result code";
  }
}

// ---- Communicators

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  *id = (ncclUniqueId){0};
  return create_meeting(id->internal, sizeof id->internal) ? ncclSuccess : ncclSystemError;
}

static ncclResult_t check_members(const Ranks *ranks) {
  const RankSlot *slots = ranks->meeting->slots;
  for (int rank = 0; rank < ranks->count; rank++) {
    if (slots[rank].rank_count != ranks->count)
      return REFUSE(ncclInvalidUsage, "the ranks disagree on their number");
    for (int other = 0; other < rank; other++)
      if (slots[other].device == slots[rank].device)
        return REFUSE(ncclInvalidUsage, "ranks %d and %d have the same GPU", other, rank);
  }
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int count, ncclUniqueId id, int rank) {
  ENTER_NCCL(NEEDS_CONTEXT);
  if (count < 1 || count > MAX_RANKS || rank < 0 || rank >= count)
    return REFUSE(ncclInvalidArgument, "there is no rank %d of %d", rank, count);
  if (group.count > 0) return REFUSE(ncclInvalidUsage, "a group cannot hold both this and collectives");
  if (check_no_capture_forbids() != CUDA_SUCCESS) return ncclUnhandledCudaError;
  id.internal[sizeof id.internal - 1] = '\0';
  Ranks ranks = {open_meeting(id.internal), rank, count, 0};
  if (ranks.meeting == NULL)
    return REFUSE(ncclSystemError, "the id is not from a living process's ncclGetUniqueId");
  RankSlot *slot = &ranks.meeting->slots[rank];
  if (atomic_exchange(&slot->is_taken, 1)) return REFUSE(ncclInvalidUsage, "rank %d is taken", rank);
  slot->rank_count = count;
  slot->device = current->memory.device;
  meet(&ranks);
  *communicator = NEW(current->arena, struct ncclComm);
  **communicator = (struct ncclComm){{COMMUNICATOR, current}, .ranks = ranks};
  return check_members(&ranks);
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  ENTER_NCCL(NEEDS_CONTEXT);
  if (check_handle(communicator, COMMUNICATOR) != CUDA_SUCCESS) return ncclInvalidArgument;
  if (group.depth > 0 || communicator->waiting_count > 0)
    return REFUSE(ncclInvalidUsage, "some of the communicator's calls have not run");
  for (int index = 0; index < communicator->graphs.count; index++) {
    CUgraph graph = communicator->graphs.items[index];
    if (graph->handle.kind != DESTROYED || graph->executable_count > 0)
      return REFUSE(ncclInvalidUsage, "a graph still holds the communicator, and NCCL would wait for it");
  }
  close_meeting(communicator->ranks.meeting);
  communicator->handle.kind = DESTROYED;
  return ncclSuccess;
}

// ---- Calls

static uint64_t bytes_of(const Signature *signature) {
  return (uint64_t)signature->count * (signature->type == ncclFloat32 ? sizeof(float) : 1);
}

// NULL unless they are in the memory of this GPU.
static unsigned char *device_bytes(uint64_t address, uint64_t size) {
  Allocation *allocation = memory_near(&current->memory, address);
  if (!allocation_holds(allocation, address, size) || allocation->is_pinned) return NULL;
  return allocation->bytes + (address - allocation->address);
}

static ncclResult_t enqueue(Collective *call) {
  ncclComm_t communicator = call->communicator;
  CUgraph capture = call->stream->capture;
  call->signature.is_captured = capture != NULL;
  call->signature.call = communicator->call_count++;
  if (capture != NULL)
    APPEND(current->arena, communicator->graphs, capture);
  else
    communicator->waiting_count++;
  return submit(call->stream, (Work){.kind = WORK_COLLECTIVE, .collective = call}) == CUDA_SUCCESS
             ? ncclSuccess
             : ncclUnhandledCudaError;
}

static ncclResult_t issue(Collective call) {
  if (check_handle(call.communicator, COMMUNICATOR) != CUDA_SUCCESS ||
      resolve_stream(&call.stream) != CUDA_SUCCESS)
    return ncclInvalidArgument;
  if (call.signature.type != ncclFloat32 && call.signature.type != ncclUint8)
    return REFUSE(ncclInvalidArgument, "the type %" PRId64 " is not implemented", call.signature.type);
  uint64_t size = bytes_of(&call.signature);
  uint64_t distance = call.source > call.result ? call.source - call.result : call.result - call.source;
  if (device_bytes(call.source, size) == NULL || device_bytes(call.result, size) == NULL)
    return REFUSE(ncclInvalidArgument, "a buffer is not in the memory of the communicator's GPU");
  if (distance != 0 && distance < size)
    return REFUSE(ncclInvalidArgument, "the buffers overlap, and are not the same");
  Collective *kept = arena_copy(current->arena, &call, sizeof call);
  if (group.depth == 0) return enqueue(kept);
  if (group.count == MAX_GROUPED) return REFUSE(ncclInvalidUsage, "the group has too many calls");
  group.calls[group.count++] = kept;
  kept->signature.place_in_group = group.count;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *source, void *result, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, CUstream stream) {
  ENTER_NCCL(NEEDS_CONTEXT);
  if (operation != ncclSum || type != ncclFloat32)
    return REFUSE(ncclInvalidArgument, "only sums of floats are implemented");
  return issue((Collective){
      communicator, {.count = (int64_t)count, .type = type}, (uintptr_t)source, (uintptr_t)result, stream});
}

ncclResult_t ncclBroadcast(const void *source, void *result, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, CUstream stream) {
  ENTER_NCCL(NEEDS_CONTEXT);
  if (communicator != NULL && (root < 0 || root >= communicator->ranks.count))
    return REFUSE(ncclInvalidArgument, "there is no rank %d", root);
  Signature signature = {.count = (int64_t)count, .is_broadcast = true, .type = type, .root = root};
  return issue((Collective){communicator, signature, (uintptr_t)source, (uintptr_t)result, stream});
}

ncclResult_t ncclGroupStart(void) {
  group.depth++;
  return ncclSuccess;
}

// Nothing reaches a stream until the outermost group ends.
ncclResult_t ncclGroupEnd(void) {
  ENTER_NCCL(group.count > 0 ? NEEDS_CONTEXT : NEEDS_NOTHING);
  if (group.depth == 0) return REFUSE(ncclInvalidUsage, "no group has been started");
  if (--group.depth > 0) return ncclSuccess;
  int count = group.count;
  group.count = 0;
  for (int index = 1; index < count; index++)
    if (group.calls[index]->stream->capture != group.calls[0]->stream->capture)
      return REFUSE(ncclInvalidUsage, "a group's streams must all be in one capture, or none in any");
  ncclResult_t result = ncclSuccess;
  for (int index = 0; index < count && result == ncclSuccess; index++) result = enqueue(group.calls[index]);
  return result;
}

// ---- Running

static const char *difference(const Signature *left, const Signature *right) {
  if (left->call != right->call)
    return "run their calls in different orders, or launch graphs of different captures";
  if (left->is_captured != right->is_captured) return "disagree on whether the call is captured";
  if (left->place_in_group != right->place_in_group) return "group their calls differently";
  if (left->is_broadcast != right->is_broadcast) return "call different collectives";
  if (left->count != right->count) return "give different counts";
  return left->type != right->type || left->root != right->root ? "give different types or roots" : NULL;
}

static void log_call(const Signature *signature) {
  const char *path = getenv("STAPES_NCCL_LOG");
  FILE *log = path != NULL ? fopen(path, "ae") : NULL;
  if (log == NULL) return;
  fprintf(log, "%s %" PRIu64 " %s\n", signature->is_broadcast ? "broadcast" : "all_reduce",
          bytes_of(signature), signature->is_captured ? "captured" : "direct");
  fclose(log);
}

static void add_slots(const Ranks *ranks, float *sums, uint64_t count) {
  float factor = setting("STAPES_NCCL_FAULTY_RANK", -1) == ranks->rank ? 0.5F : 1;
  memset(sums, 0, count * sizeof *sums);
  for (int rank = 0; rank < ranks->count; rank++)
    for (uint64_t index = 0; index < count; index++)
      sums[index] += (rank == 0 ? factor : 1) * ((const float *)ranks->meeting->slots[rank].bytes)[index];
}

CUresult run_collective(const Work *work) {
  const Collective *call = work->collective;
  TRY(check_handle(call->communicator, COMMUNICATOR));
  const Signature *signature = &call->signature;
  Ranks *ranks = &call->communicator->ranks;
  RankSlot *slots = ranks->meeting->slots;
  call->communicator->waiting_count -= !signature->is_captured;
  slots[ranks->rank].signature = *signature;
  meet(ranks);
  for (int rank = 1; rank < ranks->count; rank++) {
    const char *cause = difference(&slots[0].signature, &slots[rank].signature);
    if (cause != NULL) return refuse(CUDA_ERROR_LAUNCH_FAILED, "NCCL's ranks 0 and %d %s", rank, cause);
  }
  if (ranks->rank == 0) log_call(signature);
  uint64_t size = bytes_of(signature), done = 0;
  const unsigned char *source = device_bytes(call->source, size);
  unsigned char *result = device_bytes(call->result, size);
  if (source == NULL || result == NULL)
    return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a collective's buffer has been freed");
  do {
    uint64_t piece = size - done < SLOT_BYTES ? size - done : SLOT_BYTES;
    memcpy(slots[ranks->rank].bytes, source + done, piece);
    meet(ranks);
    if (signature->is_broadcast)
      memcpy(result + done, slots[signature->root].bytes, piece);
    else
      add_slots(ranks, (float *)(result + done), piece / sizeof(float));
    meet(ranks);
  } while ((done += SLOT_BYTES) < size);
  Allocation *allocation = memory_near(&current->memory, call->result);
  mark_written(allocation, call->result - allocation->address, size);
  return CUDA_SUCCESS;
}
