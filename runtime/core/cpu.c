// The CPU as a device: an arena in host memory, and an interpreter of commands over the thread pool.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/core/device.h"
#include "runtime/core/host.h"
#include "runtime/core/thread_pool.h"

enum { HUGE_PAGE_BYTES = 2 << 20 };

typedef struct {
  StapesDevice device;
  const StapesHeader *image;
  const StapesKernel *kernels;
  StapesPool *pool;
  char *mapping, *arena;
  size_t mapping_bytes;
} Cpu;

typedef struct {
  const Cpu *cpu;
  const StapesRecorder *recorder;
  int sums_under_way;
  StapesStatus status;  // Only a collective can fail.
  StapesError *error;
  int loop_depth;
  int64_t indices[STAPES_MAX_LOOP_DEPTH];  // 0 from `loop_depth` on.
} Run;

static void run_commands(Run *run, const StapesCommand *first, int64_t count);

static void *address_of(const Run *run, const StapesCommand *command, int64_t position) {
  const StapesArgument *argument =
      &STAPES_TABLE(run->cpu->image, StapesArgument, arguments)[command->first_argument + position];
  int64_t offset = argument->offset;
  for (int depth = 0; depth < STAPES_MAX_LOOP_DEPTH; depth++)
    offset += argument->step[depth] * run->indices[depth];
  const StapesHeader *image = run->cpu->image;
  if (run->cpu->device.reads_constants_in_place && offset >= image->constants_offset &&
      offset < image->constants_offset + image->constants.count)
    return (char *)STAPES_TABLE(image, char, constants) + (offset - image->constants_offset);
  return run->cpu->arena + offset;
}

static void record(const Run *run, const StapesCommand *command, int64_t start) {
  if (run->recorder != NULL)
    stapes_record_command(run->recorder, command - STAPES_TABLE(run->cpu->image, StapesCommand, commands),
                          start, stapes_nanoseconds() - start);
}

static void run_launch(const Run *run, const StapesCommand *command) {
  const Cpu *cpu = run->cpu;
  void *arguments[STAPES_MAX_ARGUMENTS];
  for (int64_t position = 0; position < command->argument_count; position++)
    arguments[position] = address_of(run, command, position);
  int64_t start = run->recorder != NULL ? stapes_nanoseconds() : 0;
  bool is_backwards = command->reverse && run->loop_depth > 0 && run->indices[run->loop_depth - 1] % 2 == 1;
  (is_backwards ? stapes_pool_launch_backwards : stapes_pool_launch)(cpu->pool, cpu->kernels[command->kernel],
                                                                     arguments, command->count);
  record(run, command, start);
}

static void run_loop(Run *run, const StapesCommand *command) {
  const int32_t *control = address_of(run, command, 0);
  int32_t *stored_index = address_of(run, command, 1);
  bool counted = command->kind == STAPES_LOOP;
  int64_t rounds = counted && *control < command->count ? *control : command->count;
  int64_t *index = &run->indices[run->loop_depth++];
  for (int64_t round = 0; round < rounds && (counted || *control != 0); round++) {
    *index = counted && command->reverse ? rounds - 1 - round : round;
    *stored_index = (int32_t)*index;
    run_commands(run, command + 1, command->body_length);
  }
  *index = 0;
  run->loop_depth--;
}

static void run_collective(Run *run, const StapesCommand *command) {
  StapesCollectives *collectives = run->cpu->device.collectives;
  if (collectives == NULL) return;
  int64_t start = stapes_nanoseconds();
  bool starts = command->kind == STAPES_ALL_REDUCE;
  run->sums_under_way += starts ? 1 : -1;
  run->status = starts ? collectives->start_sum(collectives, command->collective, address_of(run, command, 0),
                                                command->count, NULL, run->error)
                       : collectives->await_sum(collectives, command->collective, run->error);
  record(run, command, start);
}

static void run_commands(Run *run, const StapesCommand *first, int64_t count) {
  StapesCollectives *collectives = run->cpu->device.collectives;
  for (const StapesCommand *command = first; command < first + count; command += 1 + command->body_length) {
    if (run->sums_under_way > 0 && run->status == STAPES_OK)
      run->status = collectives->advance(collectives, run->error);
    if (run->status != STAPES_OK) return;
    if (command->kind == STAPES_LAUNCH)
      run_launch(run, command);
    else if (command->kind == STAPES_ALL_REDUCE || command->kind == STAPES_AWAIT)
      run_collective(run, command);
    else if (command->kind != STAPES_IF)
      run_loop(run, command);
    else if ((*(const int32_t *)address_of(run, command, 0) != 0) != (command->reverse != 0))
      run_commands(run, command + 1, command->body_length);
  }
}

static StapesStatus cpu_run(StapesDevice *device, const StapesEntry *entry, const StapesRecorder *recorder,
                            StapesError *error) {
  Run run = {.cpu = (Cpu *)device, .recorder = recorder, .error = error};
  uint64_t callers_mode = stapes_enter_kernel_mode();
  run_commands(&run, STAPES_TABLE(run.cpu->image, StapesCommand, commands) + entry->first_command,
               entry->command_count);
  stapes_restore_mode(callers_mode);
  return run.status;
}

static StapesStatus cpu_broadcast(StapesDevice *device, int64_t bytes, StapesError *error) {
  return device->collectives->broadcast(device->collectives, ((Cpu *)device)->arena, bytes, NULL, error);
}

static StapesStatus cpu_write(StapesDevice *device, int64_t offset, const void *source, size_t bytes,
                              StapesError *error) {
  (void)error;
  if (bytes > 0) memcpy(((Cpu *)device)->arena + offset, source, bytes);
  return STAPES_OK;
}

static StapesStatus cpu_read(StapesDevice *device, int64_t offset, void *destination, size_t bytes,
                             StapesError *error) {
  (void)error;
  if (bytes > 0) memcpy(destination, ((Cpu *)device)->arena + offset, bytes);
  return STAPES_OK;
}

static void cpu_close(StapesDevice *device) {
  Cpu *cpu = (Cpu *)device;
  stapes_pool_destroy(cpu->pool);
  if (cpu->mapping != NULL) munmap(cpu->mapping, cpu->mapping_bytes);
  free(cpu);
}

// Pages are claimed when first touched, so an arena that cannot fit would get the process killed in the
// middle of a step. Hence the check beforehand.
static StapesStatus map_arena(Cpu *cpu, StapesError *error) {
  int64_t bytes = cpu->image->arena_bytes, limit = stapes_memory_limit();
  if (bytes > limit)
    return stapes_fail(error, STAPES_OUT_OF_MEMORY,
                       "the program needs %.0f MB of memory and this machine allows %.0f MB; %s",
                       (double)bytes / 1e6, (double)limit / 1e6, STAPES_MEMORY_ADVICE);
  size_t page_count = (size_t)bytes / HUGE_PAGE_BYTES + 1;
  cpu->mapping_bytes = (page_count + 1) * HUGE_PAGE_BYTES;
  void *mapping = mmap(NULL, cpu->mapping_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return stapes_fail(error, STAPES_OUT_OF_MEMORY,
                       "cannot get the %.0f MB of memory that the program needs (%s); %s",
                       (double)bytes / 1e6, strerror(errno), STAPES_MEMORY_ADVICE);
  cpu->mapping = mapping;
  cpu->arena = cpu->mapping + -(uintptr_t)mapping % HUGE_PAGE_BYTES;
  madvise(cpu->arena, page_count * HUGE_PAGE_BYTES, MADV_HUGEPAGE);  // Small pages serve if this fails.
  return STAPES_OK;
}

StapesStatus stapes_open_cpu(const StapesHeader *image, const StapesKernel *kernels, int threads,
                             StapesDevice **device, StapesError *error) {
  static const StapesDeviceMethods methods = {
      .write = cpu_write, .read = cpu_read, .run = cpu_run, .close = cpu_close, .broadcast = cpu_broadcast};
  RETURN_IF_FAILED(stapes_check_architecture(stapes_name(image, image->architecture), error));
  Cpu *cpu = malloc(sizeof *cpu);
  if (cpu == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  bool is_aligned = (uintptr_t)STAPES_TABLE(image, char, constants) % STAPES_IMAGE_ALIGNMENT == 0;
  *cpu = (Cpu){.device = {&methods, "CPU", .reads_constants_in_place = is_aligned},
               .image = image,
               .kernels = kernels};
  StapesStatus status = map_arena(cpu, error);
  if (status == STAPES_OK)
    status = stapes_pool_create(threads, (size_t)image->scratch_bytes, &cpu->pool, error);
  if (status == STAPES_OK)
    *device = &cpu->device;
  else
    cpu_close(&cpu->device);
  return status;
}
