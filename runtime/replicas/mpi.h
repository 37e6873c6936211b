// Open MPI, opened at run time: it joins processes into a job, and sums a CPU program's buffers.
#pragma once

#include "runtime/core/collectives.h"
#include "runtime/replicas/launch.h"
#include "runtime/replicas/watchdog.h"

typedef struct ompi_communicator_t *MpiCommunicator;
typedef struct ompi_errhandler_t *MpiErrorHandler;
typedef struct ompi_datatype_t *MpiType;
typedef struct ompi_op_t *MpiOperation;
typedef struct ompi_request_t *MpiRequest;
struct ompi_status_public_t;

typedef struct Mpi Mpi;

// NULL after an error. A process can do this once.
Mpi *mpi_start(Arena *arena, JobLaunch launch, Watchdog *watchdog, Diagnostics *diagnostics);
void mpi_finish(Mpi *mpi);
void mpi_abort(Mpi *mpi);

StapesStatus mpi_add_integers(Mpi *mpi, uint64_t *values, int64_t count, StapesError *error);

StapesCollectives *mpi_collectives(Mpi *mpi, Arena *arena, const StapesHeader *image);
