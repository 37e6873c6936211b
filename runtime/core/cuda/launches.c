// A graph cannot branch, so every round and branch is launched, each under a guard. A control command first
// launches a gate, which folds the guard around it and its own count or condition into one i32: the guard of
// its body. Being a copy, that also stays as it was if the body overwrites the count or condition.
#include "runtime/core/cuda/launches.h"

#include <inttypes.h>

#include "runtime/core/device.h"
#include "runtime/core/host.h"

// Holds if the i32 at `address` exceeds `threshold`.
typedef struct {
  CudaAddress address;
  int32_t threshold;
} Guard;

typedef struct {
  const Launcher *launcher;
  const CudaDriver *driver;
  int loop_depth;
  int64_t indices[STAPES_MAX_LOOP_DEPTH];
  CudaAddress index_addresses[STAPES_MAX_LOOP_DEPTH];

  const StapesRecorder *recorder;  // NULL in a capture.
  int64_t timed[TIMED_LAUNCHES];   // The command of each pair of events that is in use.
  int timed_count;
  int64_t first_timed_at;  // When the host queued the first of them.
} Walk;

static StapesStatus walk_commands(Walk *walk, const StapesCommand *first, int64_t count, Guard guard,
                                  StapesError *error);

int64_t stapes_integer_count(const StapesHeader *image) {
  int64_t count = 2;  // Outside all control, the guard is the integer 1.
  for (int64_t index = 0; index < image->commands.count; index++) {
    const StapesCommand *command = &STAPES_TABLE(image, StapesCommand, commands)[index];
    if ((command->kind == STAPES_LOOP || command->kind == STAPES_WHILE) && command->count > count)
      count = command->count;
  }
  return count;
}

static int64_t number_of(const Walk *walk, const StapesCommand *command) {
  return command - STAPES_TABLE(walk->launcher->image, StapesCommand, commands);
}

static CudaAddress integer(const Walk *walk, int64_t value) {
  return walk->launcher->integers + (CudaAddress)value * sizeof(int32_t);
}

static CudaAddress arena_address(const Walk *walk, const StapesCommand *command, int64_t position) {
  const StapesArgument *argument =
      &STAPES_TABLE(walk->launcher->image, StapesArgument, arguments)[command->first_argument + position];
  int64_t offset = argument->offset;
  for (int depth = 0; depth < walk->loop_depth; depth++)
    offset += argument->step[depth] * walk->indices[depth];
  return walk->launcher->arena + (CudaAddress)offset;
}

static CudaAddress address_of(const Walk *walk, const StapesCommand *command, int64_t position) {
  CudaAddress address = arena_address(walk, command, position);
  for (int depth = walk->loop_depth - 1; depth >= 0; depth--)
    if (address == walk->index_addresses[depth]) return integer(walk, walk->indices[depth]);
  return address;
}

static StapesStatus collect_times(Walk *walk, StapesError *error) {
  TRY_DRIVER(walk->driver, cuStreamSynchronize, walk->launcher->stream);
  for (int index = 0; index < walk->timed_count; index++) {
    const CudaEvent *events = walk->launcher->events[index];
    float since_first = 0, milliseconds = 0;
    TRY_DRIVER(walk->driver, cuEventElapsedTime, &since_first, walk->launcher->events[0][0], events[0]);
    TRY_DRIVER(walk->driver, cuEventElapsedTime, &milliseconds, events[0], events[1]);
    stapes_record_command(walk->recorder, walk->timed[index],
                          walk->first_timed_at + (int64_t)(1e6 * since_first), (int64_t)(1e6 * milliseconds));
  }
  walk->timed_count = 0;
  return STAPES_OK;
}

static StapesStatus launch(const Walk *walk, const StapesCommand *command, Guard guard, StapesError *error) {
  CudaAddress addresses[STAPES_MAX_ARGUMENTS];
  void *parameters[STAPES_MAX_ARGUMENTS + 2];
  for (int64_t position = 0; position < command->argument_count; position++) {
    addresses[position] = address_of(walk, command, position);
    parameters[position] = &addresses[position];
  }
  parameters[command->argument_count] = &guard.address;
  parameters[command->argument_count + 1] = &guard.threshold;
  const Card *card = walk->launcher->card;
  StapesCudaKernel kernel = card->kernels[command->kernel];
  return CALL_DRIVER(walk->driver, cuLaunchKernel, card->functions[command->kernel], (unsigned)command->count,
                     1, 1, (unsigned)kernel.threads, 1, 1, (unsigned)kernel.shared_bytes,
                     walk->launcher->stream, parameters, NULL);
}

static StapesStatus walk_launch(Walk *walk, const StapesCommand *command, Guard guard, StapesError *error) {
  if (command->count == 0) return STAPES_OK;  // The driver refuses an empty grid.
  if (walk->recorder == NULL) return launch(walk, command, guard, error);
  if (walk->timed_count == 0) walk->first_timed_at = stapes_nanoseconds();
  const CudaEvent *events = walk->launcher->events[walk->timed_count];
  TRY_DRIVER(walk->driver, cuEventRecord, events[0], walk->launcher->stream);
  RETURN_IF_FAILED(launch(walk, command, guard, error));
  TRY_DRIVER(walk->driver, cuEventRecord, events[1], walk->launcher->stream);
  walk->timed[walk->timed_count++] = number_of(walk, command);
  return walk->timed_count < TIMED_LAUNCHES ? STAPES_OK : collect_times(walk, error);
}

typedef struct {
  CudaAddress address;
  int32_t most;  // The result itself in a profile. A capture must allow for any.
} Gate;

static StapesStatus launch_gate(Walk *walk, const StapesCommand *command, CudaAddress control, int32_t test,
                                Guard guard, Gate *gate, StapesError *error) {
  const Launcher *launcher = walk->launcher;
  *gate = (Gate){launcher->gates + (CudaAddress)number_of(walk, command) * sizeof(int32_t), INT32_MAX};
  void *parameters[] = {&control, &gate->address, &test, &guard.address, &guard.threshold};
  TRY_DRIVER(walk->driver, cuLaunchKernel, launcher->card->gate, 1, 1, 1, 1, 1, 1, 0, launcher->stream,
             parameters, NULL);
  if (walk->recorder == NULL) return STAPES_OK;
  TRY_DRIVER(walk->driver, cuMemcpyDtoHAsync_v2, launcher->pinned_word, gate->address, sizeof(int32_t),
             launcher->stream);
  RETURN_IF_FAILED(collect_times(walk, error));
  gate->most = *launcher->pinned_word;
  return STAPES_OK;
}

static StapesStatus walk_round(Walk *walk, const StapesCommand *loop, int64_t index, Guard guard,
                               StapesError *error) {
  walk->index_addresses[walk->loop_depth] = arena_address(walk, loop, 1);
  walk->indices[walk->loop_depth++] = index;
  StapesStatus status = walk_commands(walk, loop + 1, loop->body_length, guard, error);
  walk->loop_depth--;
  return status;
}

static StapesStatus walk_loop(Walk *walk, const StapesCommand *command, Guard guard, StapesError *error) {
  Gate gate;
  RETURN_IF_FAILED(launch_gate(walk, command, address_of(walk, command, 0), GATE_VALUE, guard, &gate, error));
  int64_t rounds = gate.most < command->count ? gate.most : command->count;
  for (int64_t round = 0; round < rounds; round++) {
    int64_t index = command->reverse ? rounds - 1 - round : round;
    RETURN_IF_FAILED(walk_round(walk, command, index, (Guard){gate.address, (int32_t)index}, error));
  }
  return STAPES_OK;
}

// Each round's gate is under the guard of the round before, so a loop that has stopped stays stopped.
static StapesStatus walk_while(Walk *walk, const StapesCommand *command, Guard guard, StapesError *error) {
  CudaAddress condition = address_of(walk, command, 0);
  for (int64_t index = 0; index < command->count; index++) {
    Gate gate;
    RETURN_IF_FAILED(launch_gate(walk, command, condition, GATE_IS_TRUE, guard, &gate, error));
    if (gate.most == 0) break;
    guard = (Guard){gate.address, 0};
    RETURN_IF_FAILED(walk_round(walk, command, index, guard, error));
  }
  return STAPES_OK;
}

static StapesStatus walk_if(Walk *walk, const StapesCommand *command, Guard guard, StapesError *error) {
  Gate gate;
  RETURN_IF_FAILED(launch_gate(walk, command, address_of(walk, command, 0),
                               command->reverse ? GATE_IS_FALSE : GATE_IS_TRUE, guard, &gate, error));
  if (gate.most == 0) return STAPES_OK;
  return walk_commands(walk, command + 1, command->body_length, (Guard){gate.address, 0}, error);
}

// In a capture, the two events make the sum a branch of the graph, beside the launches that follow.
static StapesStatus walk_all_reduce(Walk *walk, const StapesCommand *command, Guard guard,
                                    StapesError *error) {
  (void)guard;
  const Launcher *launcher = walk->launcher;
  if (launcher->collectives == NULL) return STAPES_OK;
  TRY_DRIVER(walk->driver, cuEventRecord, launcher->values_ready, launcher->stream);
  TRY_DRIVER(walk->driver, cuStreamWaitEvent, launcher->collective_stream, launcher->values_ready, 0);
  RETURN_IF_FAILED(launcher->collectives->start_sum(launcher->collectives, command->collective,
                                                    as_pointer(arena_address(walk, command, 0)),
                                                    command->count, launcher->collective_stream, error));
  return CALL_DRIVER(walk->driver, cuEventRecord, launcher->sums_ready[command->collective],
                     launcher->collective_stream);
}

static StapesStatus walk_await(Walk *walk, const StapesCommand *command, Guard guard, StapesError *error) {
  (void)guard;
  const Launcher *launcher = walk->launcher;
  if (launcher->collectives == NULL) return STAPES_OK;
  return CALL_DRIVER(walk->driver, cuStreamWaitEvent, launcher->stream,
                     launcher->sums_ready[command->collective], 0);
}

static StapesStatus walk_commands(Walk *walk, const StapesCommand *first, int64_t count, Guard guard,
                                  StapesError *error) {
  static StapesStatus (*const by_kind[])(Walk *, const StapesCommand *, Guard, StapesError *) = {
      [STAPES_LAUNCH] = walk_launch,         [STAPES_LOOP] = walk_loop,
      [STAPES_WHILE] = walk_while,           [STAPES_IF] = walk_if,
      [STAPES_ALL_REDUCE] = walk_all_reduce, [STAPES_AWAIT] = walk_await};
  for (const StapesCommand *command = first; command < first + count; command += 1 + command->body_length)
    RETURN_IF_FAILED(by_kind[command->kind](walk, command, guard, error));
  return STAPES_OK;
}

static StapesStatus walk_entry(const Launcher *launcher, const StapesEntry *entry,
                               const StapesRecorder *recorder, StapesError *error) {
  Walk walk = {.launcher = launcher, .driver = &launcher->card->driver, .recorder = recorder};
  RETURN_IF_FAILED(
      walk_commands(&walk, STAPES_TABLE(launcher->image, StapesCommand, commands) + entry->first_command,
                    entry->command_count, (Guard){integer(&walk, 1), 0}, error));
  return recorder != NULL ? collect_times(&walk, error) : STAPES_OK;
}

StapesStatus stapes_capture_entry(const Launcher *launcher, const StapesEntry *entry, CudaReadyGraph *ready,
                                  StapesError *error) {
  const CudaDriver *driver = &launcher->card->driver;
  TRY_DRIVER(driver, cuStreamBeginCapture_v2, launcher->stream, DRIVER_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  StapesStatus status = walk_entry(launcher, entry, NULL, error);
  CudaGraph graph = NULL;
  CudaResult ended = driver->cuStreamEndCapture(launcher->stream, &graph);  // A failed capture must end too.
  if (status == STAPES_OK) status = stapes_driver_status(driver, "cuStreamEndCapture", ended, error);
  if (status == STAPES_OK) status = CALL_DRIVER(driver, cuGraphInstantiateWithFlags, ready, graph, 0);
  if (graph != NULL) driver->cuGraphDestroy(graph);
  if (status == STAPES_OK) status = CALL_DRIVER(driver, cuGraphUpload, *ready, launcher->stream);
  if (status != STAPES_OUT_OF_MEMORY) return status;
  return stapes_fail(error, status,
                     "the GPU has no memory left for the driver's record of a step's %" PRId64
                     " launches; %s",
                     entry->launches, STAPES_MEMORY_ADVICE);
}

StapesStatus stapes_profile_entry(const Launcher *launcher, const StapesEntry *entry,
                                  const StapesRecorder *recorder, StapesError *error) {
  return walk_entry(launcher, entry, recorder, error);
}
