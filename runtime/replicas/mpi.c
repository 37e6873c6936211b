// A large sum goes in pieces, a few at a time, so that MPI's own buffers stay small and in cache. A small
// one, which something is about to wait for, has a communicator of its own and so passes those.
#include "runtime/replicas/mpi.h"

#include <malloc.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "runtime/core/host.h"
#include "runtime/libraries/optional_library.h"

enum {
#define FUNCTION(name, ...)
#define HANDLE(name, type, symbol)
#define CONSTANT(name, value) name = (value),
#include "runtime/replicas/mpi.def"
};

static struct {
#define FUNCTION(name, ...) int (*name)(__VA_ARGS__);
#define HANDLE(name, type, symbol) type name;
#define CONSTANT(name, value)
#include "runtime/replicas/mpi.def"
} api;

static const LibraryFunction symbols[] = {
#define FUNCTION(name, ...) {#name, &api.name},
#define HANDLE(name, type, symbol) {#symbol, &api.name},
#define CONSTANT(name, value)
#include "runtime/replicas/mpi.def"
};

static OptionalLibrary library = {MPI_LIBRARY, symbols, COUNT_OF(symbols), false};

enum {
  PIECE_ELEMENTS_PER_REPLICA = 1 << 16,
  MOST_PIECE_ELEMENTS = 1 << 22,
  PIECES_IN_FLIGHT = 4,
  INTEGERS_AT_ONCE = 1 << 16,
  BYTES_AT_ONCE = 1 << 26,
  NANOSECONDS_BETWEEN_ADVANCES = 200000,
  NANOSECONDS_AWAKE = 1000000,  // Before a wait in which nothing ends begins to sleep.
  WAITING_PER_NAP = 64,
  LONGEST_NAP = 5000000,
};

typedef struct {
  float *values;
  int64_t count;
  int64_t piece_count, pieces_started, pieces_done;
  MpiRequest request;  // Of a sum that is one piece.
  float *widened;      // Stands in for fewer values than there are replicas.
} Sum;

struct Mpi {
  StapesCollectives collectives;
  Watchdog *watchdog;
  int replica_count;
  MpiCommunicator for_pieces;
  uint64_t *integers;
  int integer_room;

  Sum *sums;
  int64_t piece_elements;
  int64_t started_count;                // In this run of an entry point.
  int64_t feeding, draining;            // The first sums with pieces yet to start, and yet to end.
  MpiRequest pieces[PIECES_IN_FLIGHT];  // Piece n is at n % PIECES_IN_FLIGHT.
  int64_t pieces_started, pieces_done;
  int64_t last_advance;
};

static StapesStatus status_of(const char *call, int result, StapesError *error) {
  if (result == MPI_SUCCESS) return STAPES_OK;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  api.MPI_Error_string(result, text, &length);
  return stapes_fail(error, STAPES_DEVICE_FAILED, "%s failed: %s", call, text);
}

#define CALL_MPI(name, ...) status_of(#name, api.name(__VA_ARGS__), error)

static StapesStatus start_in_place(void *values, int64_t count, MpiType type, MpiCommunicator communicator,
                                   MpiRequest *request, StapesError *error) {
  const void *in_place = (const void *)MPI_IN_PLACE;  // NOLINT(performance-no-int-to-ptr): MPI's way.
  return CALL_MPI(MPI_Iallreduce, in_place, values, (int)count, type, api.MPI_SUM, communicator, request);
}

// Replicas may share cores, so one that only waits must leave them to the others.
static void idle(int64_t since) {
  int64_t waited = stapes_nanoseconds() - since, nap = waited / WAITING_PER_NAP;
  if (waited < NANOSECONDS_AWAKE)
    sched_yield();
  else
    nanosleep(&(struct timespec){.tv_nsec = nap < LONGEST_NAP ? nap : LONGEST_NAP}, NULL);
}

static StapesStatus complete(MpiRequest *request, StapesError *error) {
  int is_done = 0;
  for (int64_t start = stapes_nanoseconds();; idle(start)) {
    RETURN_IF_FAILED(CALL_MPI(MPI_Test, request, &is_done, NULL));
    if (is_done) return STAPES_OK;
  }
}

// ---- A program's sums

static StapesStatus start_pieces(Mpi *mpi, StapesError *error) {
  while (mpi->feeding < mpi->started_count && mpi->pieces_started - mpi->pieces_done < PIECES_IN_FLIGHT) {
    Sum *sum = &mpi->sums[mpi->feeding];
    if (sum->pieces_started == sum->piece_count) {
      mpi->feeding++;
      continue;
    }
    int64_t first = sum->count * sum->pieces_started / sum->piece_count;
    int64_t end = sum->count * ++sum->pieces_started / sum->piece_count;
    RETURN_IF_FAILED(start_in_place(sum->values + first, end - first, api.MPI_FLOAT, mpi->for_pieces,
                                    &mpi->pieces[mpi->pieces_started++ % PIECES_IN_FLIGHT], error));
  }
  return STAPES_OK;
}

static StapesStatus move_pieces(Mpi *mpi, StapesError *error) {
  for (;;) {
    RETURN_IF_FAILED(start_pieces(mpi, error));
    int is_done = 0;
    if (mpi->pieces_done < mpi->pieces_started)
      RETURN_IF_FAILED(CALL_MPI(MPI_Test, &mpi->pieces[mpi->pieces_done % PIECES_IN_FLIGHT], &is_done, NULL));
    if (!is_done) return STAPES_OK;
    mpi->pieces_done++;
    while (mpi->sums[mpi->draining].piece_count == 1 ||
           mpi->sums[mpi->draining].pieces_done == mpi->sums[mpi->draining].piece_count)
      mpi->draining++;
    mpi->sums[mpi->draining].pieces_done++;
  }
}

static StapesStatus move_sum(Mpi *mpi, Sum *sum, StapesError *error) {
  RETURN_IF_FAILED(move_pieces(mpi, error));
  if (sum->piece_count > 1 || sum->pieces_done == 1) return STAPES_OK;
  int is_done = 0;
  RETURN_IF_FAILED(CALL_MPI(MPI_Test, &sum->request, &is_done, NULL));
  sum->pieces_done = is_done != 0;
  if (is_done && sum->count < mpi->replica_count)
    memcpy(sum->values, sum->widened, (size_t)sum->count * sizeof(float));
  return STAPES_OK;
}

static StapesStatus start_sum(StapesCollectives *self, int64_t number, float *values, int64_t count,
                              void *stream, StapesError *error) {
  (void)stream;
  Mpi *mpi = (Mpi *)self;
  if (number == 0) mpi->feeding = mpi->draining = 0;
  mpi->started_count = number + 1;
  Sum *sum = &mpi->sums[number];
  *sum = (Sum){values, count, count / (mpi->piece_elements + 1) + 1, .widened = sum->widened};
  if (sum->piece_count > 1) return move_pieces(mpi, error);
  sum->pieces_started = 1;
  if (count < mpi->replica_count) {
    values = memcpy(sum->widened, values, (size_t)count * sizeof(float));
    count = mpi->replica_count;
  }
  return start_in_place(values, count, api.MPI_FLOAT, api.MPI_COMM_WORLD, &sum->request, error);
}

// A test of any request moves them all on.
static StapesStatus advance(StapesCollectives *self, StapesError *error) {
  Mpi *mpi = (Mpi *)self;
  if (stapes_nanoseconds() - mpi->last_advance < NANOSECONDS_BETWEEN_ADVANCES) return STAPES_OK;
  int64_t number = mpi->started_count - 1;
  while (number > 0 && mpi->sums[number].pieces_done == mpi->sums[number].piece_count) number--;
  StapesStatus status = move_sum(mpi, &mpi->sums[number], error);
  mpi->last_advance = stapes_nanoseconds();
  return status;
}

static StapesStatus await_sum(StapesCollectives *self, int64_t number, StapesError *error) {
  Mpi *mpi = (Mpi *)self;
  Sum *sum = &mpi->sums[number];
  StapesStatus status = STAPES_OK;
  begin_wait(mpi->watchdog, "in a step");
  for (int64_t since = stapes_nanoseconds();; idle(since)) {
    int64_t pieces_done = mpi->pieces_done;
    status = move_sum(mpi, sum, error);
    if (status != STAPES_OK || sum->pieces_done == sum->piece_count) break;
    if (mpi->pieces_done > pieces_done) since = stapes_nanoseconds();
  }
  end_wait(mpi->watchdog);
  return status;
}

static StapesStatus broadcast(StapesCollectives *self, void *bytes, int64_t count, void *stream,
                              StapesError *error) {
  (void)self, (void)stream;
  for (int64_t done = 0; done < count; done += BYTES_AT_ONCE) {
    MpiRequest request = NULL;
    int piece = (int)(count - done < BYTES_AT_ONCE ? count - done : BYTES_AT_ONCE);
    RETURN_IF_FAILED(
        CALL_MPI(MPI_Ibcast, (char *)bytes + done, piece, api.MPI_BYTE, 0, api.MPI_COMM_WORLD, &request));
    RETURN_IF_FAILED(complete(&request, error));
  }
  return STAPES_OK;
}

StapesCollectives *mpi_collectives(Mpi *mpi, Arena *arena, const StapesHeader *image) {
  // Open MPI allocates a buffer for each piece, whose pages malloc would give back and fault in again.
  mallopt(M_MMAP_THRESHOLD, 2 * (int)sizeof(float) * MOST_PIECE_ELEMENTS);
  mallopt(M_TRIM_THRESHOLD, 2 * (int)sizeof(float) * MOST_PIECE_ELEMENTS * PIECES_IN_FLIGHT);
  mpi->piece_elements = (int64_t)PIECE_ELEMENTS_PER_REPLICA * mpi->replica_count;
  if (mpi->piece_elements > MOST_PIECE_ELEMENTS) mpi->piece_elements = MOST_PIECE_ELEMENTS;
  int64_t count = stapes_collective_count(image);
  mpi->sums = NEW_ARRAY(arena, Sum, count);
  for (int64_t number = 0; number < count; number++)
    mpi->sums[number].widened = NEW_ARRAY(arena, float, mpi->replica_count);
  mpi->collectives = (StapesCollectives){start_sum, broadcast, advance, .await_sum = await_sum};
  return &mpi->collectives;
}

// ---- The job

StapesStatus mpi_add_integers(Mpi *mpi, uint64_t *values, int64_t count, StapesError *error) {
  for (int64_t done = 0; done < count; done += mpi->integer_room) {
    int64_t piece = count - done < mpi->integer_room ? count - done : mpi->integer_room;
    memcpy(mpi->integers, values + done, (size_t)piece * sizeof *values);
    MpiRequest request = NULL;
    RETURN_IF_FAILED(start_in_place(mpi->integers, piece > mpi->replica_count ? piece : mpi->replica_count,
                                    api.MPI_UINT64_T, api.MPI_COMM_WORLD, &request, error));
    RETURN_IF_FAILED(complete(&request, error));
    memcpy(values + done, mpi->integers, (size_t)piece * sizeof *values);
  }
  return STAPES_OK;
}

// Runs repeat only if the order of a sum follows from the replicas' count alone, and not from where they run
// or when they arrive. Rabenseifner's algorithm in Open MPI's own component has such an order, and sends the
// least. It needs as many values as replicas, and what stands in for it below that cannot work in place.
static void fix_order_of_sums(void) {
  setenv("OMPI_MCA_coll_libnbc_priority", "100", 1);
  setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3", 1);
}

static StapesStatus join_job(Mpi *mpi, JobLaunch launch, StapesError *error) {
  int provided = 0, index = 0;
  RETURN_IF_FAILED(CALL_MPI(MPI_Init_thread, NULL, NULL, MPI_THREAD_FUNNELED, &provided));
  RETURN_IF_FAILED(CALL_MPI(MPI_Comm_set_errhandler, api.MPI_COMM_WORLD, api.MPI_ERRORS_RETURN));
  RETURN_IF_FAILED(CALL_MPI(MPI_Comm_rank, api.MPI_COMM_WORLD, &index));
  RETURN_IF_FAILED(CALL_MPI(MPI_Comm_size, api.MPI_COMM_WORLD, &mpi->replica_count));
  if (index == launch.index && mpi->replica_count == launch.count)
    return CALL_MPI(MPI_Comm_dup, api.MPI_COMM_WORLD, &mpi->for_pieces);
  api.MPI_Finalize();
  return stapes_fail(
      error, STAPES_UNAVAILABLE,
      "%s started %d processes, and Open MPI finds a job of %d; start them with Open MPI's mpirun, "
      "or with srun --mpi=pmix",
      launch.launcher, launch.count, mpi->replica_count);
}

Mpi *mpi_start(Arena *arena, JobLaunch launch, Watchdog *watchdog, Diagnostics *diagnostics) {
  LibraryError missing;
  if (!open_optional_library(&library, &missing)) {
    report_error(diagnostics, NOWHERE, "training under %s needs %s", launch.launcher, missing.text);
    return NULL;
  }
  Mpi *mpi = NEW(arena, Mpi);
  mpi->watchdog = watchdog;
  mpi->integer_room = launch.count > INTEGERS_AT_ONCE ? launch.count : INTEGERS_AT_ONCE;
  mpi->integers = NEW_ARRAY(arena, uint64_t, mpi->integer_room);
  fix_order_of_sums();
  StapesError error;
  begin_wait_to_connect(watchdog, "to start");
  StapesStatus status = join_job(mpi, launch, &error);
  end_wait(watchdog);
  if (status == STAPES_OK) return mpi;
  report_error(diagnostics, NOWHERE, "%s", error.message);
  return NULL;
}

void mpi_finish(Mpi *mpi) {
  begin_wait_to_connect(mpi->watchdog, "to end");
  api.MPI_Finalize();
  end_wait(mpi->watchdog);
}

void mpi_abort(Mpi *mpi) {
  begin_wait(mpi->watchdog, "to end");
  api.MPI_Abort(api.MPI_COMM_WORLD, EXIT_FAILURE);
}
