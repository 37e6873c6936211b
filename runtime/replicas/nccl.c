#include "runtime/replicas/nccl.h"

#include "runtime/core/status.h"
#include "runtime/libraries/optional_library.h"

enum {
#define FUNCTION(result, name, ...)
#define CONSTANT(name, value) name = (value),
#include "runtime/replicas/nccl.def"
};

static struct {
#define FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
#define CONSTANT(name, value)
#include "runtime/replicas/nccl.def"
} api;

static const LibraryFunction symbols[] = {
#define FUNCTION(result, name, ...) {#name, &api.name},
#define CONSTANT(name, value)
#include "runtime/replicas/nccl.def"
};

static OptionalLibrary library = {NCCL_LIBRARY, symbols, COUNT_OF(symbols), false};

enum { FIRST_WITH_GRAPHS = 20900 };

typedef struct {
  StapesCollectives collectives;
  Replicas *replicas;
  NcclId id;
  NcclCommunicator communicator;
} Nccl;

static StapesStatus status_of(const char *call, NcclResult result, StapesError *error) {
  if (result == ncclSuccess) return STAPES_OK;
  return stapes_fail(error, STAPES_DEVICE_FAILED, "%s failed with error %u, %s; NCCL_DEBUG=WARN shows more",
                     call, result, api.ncclGetErrorString(result));
}

#define CALL_NCCL(name, ...) status_of(#name, api.name(__VA_ARGS__), error)

bool open_nccl(Diagnostics *diagnostics) {
  LibraryError missing;
  if (!open_optional_library(&library, &missing))
    return report_error(diagnostics, NOWHERE, "training on several GPUs needs %s; --devices=0 takes just one",
                        missing.text);
  int version = 0;
  api.ncclGetVersion(&version);
  // Until 2.8, the major version counted thousands.
  return version >= FIRST_WITH_GRAPHS ||
         report_error(diagnostics, NOWHERE,
                      "training on several GPUs needs NCCL 2.9 or later, and this machine's is %d.%d.%d",
                      version / 1000, version % 1000 / 100, version % 100);
}

static StapesStatus join(StapesCollectives *self, StapesError *error) {
  Nccl *nccl = (Nccl *)self;
  NcclCommunicator communicator = NULL;
  begin_wait_to_connect(&nccl->replicas->watchdog, "to connect their GPUs");
  StapesStatus status =
      CALL_NCCL(ncclCommInitRank, &communicator, nccl->replicas->count, nccl->id, nccl->replicas->index);
  end_wait(&nccl->replicas->watchdog);
  if (status == STAPES_OK) nccl->communicator = communicator;
  return status;
}

static void leave(StapesCollectives *self) {
  Nccl *nccl = (Nccl *)self;
  if (nccl->communicator != NULL) api.ncclCommDestroy(nccl->communicator);
}

// NCCL makes its connections when a call first needs them, so even one that is only captured may wait.
static StapesStatus start_sum(StapesCollectives *self, int64_t number, float *values, int64_t count,
                              void *stream, StapesError *error) {
  (void)number;
  Nccl *nccl = (Nccl *)self;
  begin_wait_to_connect(&nccl->replicas->watchdog, "to connect their GPUs");
  StapesStatus status = CALL_NCCL(ncclAllReduce, values, values, (size_t)count, ncclFloat32, ncclSum,
                                  nccl->communicator, stream);
  end_wait(&nccl->replicas->watchdog);
  return status;
}

static StapesStatus broadcast(StapesCollectives *self, void *bytes, int64_t count, void *stream,
                              StapesError *error) {
  return CALL_NCCL(ncclBroadcast, bytes, bytes, (size_t)count, ncclUint8, 0, ((Nccl *)self)->communicator,
                   stream);
}

static bool make_id(NcclId *id, Diagnostics *diagnostics) {
  StapesError error;
  return status_of("ncclGetUniqueId", api.ncclGetUniqueId(id), &error) == STAPES_OK ||
         report_error(diagnostics, NOWHERE, "%s", error.message);
}

StapesCollectives *nccl_collectives(Arena *arena, Replicas *replicas, Diagnostics *diagnostics) {
  Nccl *nccl = NEW(arena, Nccl);
  *nccl = (Nccl){{start_sum, broadcast, .join = join, .leave = leave}, .replicas = replicas};
  if (!all_succeeded(replicas,
                     open_nccl(diagnostics) && (!is_leader(replicas) || make_id(&nccl->id, diagnostics))))
    return NULL;
  copy_from_leader(replicas, &nccl->id, sizeof nccl->id);
  return &nccl->collectives;
}
