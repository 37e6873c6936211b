// The public calls on a loaded program: each checks its arguments and hands over to the device.
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/core/device.h"
#include "runtime/core/host.h"

struct StapesProgram {
  const StapesHeader *image;
  StapesDevice *device;
  bool profile;
  StapesTrace *trace;
  StapesTiming timings[];
};

StapesStatus stapes_load(const StapesHeader *image, const StapesKernel *kernels, StapesOptions options,
                         StapesProgram **program, StapesError *error) {
  *program = NULL;
  RETURN_IF_FAILED(stapes_check_image(image, error));
  if (options.threads < 0 || options.threads > STAPES_MAX_THREADS)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "cannot use %d threads; the limit is %d",
                       options.threads, STAPES_MAX_THREADS);
  if (options.device != 0 && !stapes_is_for_cuda(image))
    return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                       "cannot use GPU %d: the program was compiled for a CPU", options.device);
  size_t timing_count = options.profile ? (size_t)image->commands.count : 0;
  StapesProgram *loaded = calloc(1, sizeof *loaded + timing_count * sizeof(StapesTiming));
  if (loaded == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  loaded->image = image;
  loaded->profile = options.profile;
  int threads = options.threads > 0 ? options.threads : stapes_default_threads();
  StapesStatus status = stapes_is_for_cuda(image)
                            ? stapes_open_cuda(image, options, &loaded->device, error)
                            : stapes_open_cpu(image, kernels, threads, &loaded->device, error);
  if (status == STAPES_OK && !loaded->device->reads_constants_in_place)
    status = loaded->device->methods->write(loaded->device, image->constants_offset,
                                            STAPES_TABLE(image, char, constants),
                                            (size_t)image->constants.count, error);
  if (status == STAPES_OK)
    *program = loaded;
  else
    stapes_unload(loaded);
  return status;
}

void stapes_unload(StapesProgram *program) {
  if (program == NULL) return;
  if (program->device != NULL) program->device->methods->close(program->device);
  free(program);
}

const char *stapes_device_name(const StapesProgram *program) { return program->device->name; }

static StapesStatus check_copy(const StapesProgram *program, const StapesTensor *tensor, size_t bytes,
                               StapesError *error) {
  if (tensor == NULL) return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the program has no such tensor");
  size_t tensor_bytes = 4 * (size_t)stapes_element_count(tensor);
  if (bytes == tensor_bytes) return STAPES_OK;
  return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the tensor '%s' has %zu bytes, not %zu",
                     stapes_name(program->image, tensor->name), tensor_bytes, bytes);
}

StapesStatus stapes_write(StapesProgram *program, const StapesTensor *tensor, const void *source,
                          size_t bytes, StapesError *error) {
  RETURN_IF_FAILED(check_copy(program, tensor, bytes, error));
  return program->device->methods->write(program->device, tensor->offset, source, bytes, error);
}

StapesStatus stapes_read(StapesProgram *program, const StapesTensor *tensor, void *destination, size_t bytes,
                         StapesError *error) {
  RETURN_IF_FAILED(check_copy(program, tensor, bytes, error));
  return program->device->methods->read(program->device, tensor->offset, destination, bytes, error);
}

StapesStatus stapes_prefetch(StapesProgram *program, const StapesTensor *tensor, const void *source,
                             size_t bytes, StapesError *error) {
  RETURN_IF_FAILED(check_copy(program, tensor, bytes, error));
  if (tensor->role != STAPES_INPUT)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the tensor '%s' is not an input",
                       stapes_name(program->image, tensor->name));
  if (program->device->methods->prefetch == NULL) return STAPES_OK;
  return program->device->methods->prefetch(program->device, tensor->offset, source, bytes, error);
}

static StapesStatus check_entry(const StapesEntry *entry, StapesError *error) {
  if (entry != NULL) return STAPES_OK;
  return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the program has no such entry point");
}

StapesStatus stapes_prepare(StapesProgram *program, const StapesEntry *entry, StapesError *error) {
  RETURN_IF_FAILED(check_entry(entry, error));
  if (program->device->methods->prepare == NULL) return STAPES_OK;
  return program->device->methods->prepare(program->device, entry, error);
}

StapesStatus stapes_reserve_runs(StapesProgram *program, int64_t runs, StapesError *error) {
  if (runs < 1 || runs > INT32_MAX)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "cannot reserve memory for %" PRId64 " runs", runs);
  if (program->device->methods->reserve_runs == NULL) return STAPES_OK;
  return program->device->methods->reserve_runs(program->device, runs, error);
}

StapesStatus stapes_run(StapesProgram *program, const StapesEntry *entry, StapesError *error) {
  RETURN_IF_FAILED(check_entry(entry, error));
  StapesDevice *device = program->device;
  if (!program->profile) return device->methods->run(device, entry, NULL, error);
  StapesRecorder recorder = {program->timings, program->trace,
                             entry - STAPES_TABLE(program->image, StapesEntry, entries)};
  int64_t start = stapes_nanoseconds();
  RETURN_IF_FAILED(device->methods->run(device, entry, &recorder, error));
  stapes_record_event(&recorder, (StapesEvent){recorder.entry, -1, start, stapes_nanoseconds() - start});
  return STAPES_OK;
}

const StapesTiming *stapes_profile(const StapesProgram *program) {
  return program->profile ? program->timings : NULL;
}

void stapes_trace(StapesProgram *program, StapesTrace *trace) { program->trace = trace; }
StapesStatus stapes_join(StapesProgram *program, StapesCollectives *collectives, StapesError *error) {
  StapesDevice *device = program->device;
  device->collectives = collectives;
  return device->methods->join != NULL ? device->methods->join(device, error) : STAPES_OK;
}

StapesStatus stapes_broadcast_state(StapesProgram *program, StapesError *error) {
  StapesDevice *device = program->device;
  if (device->collectives == NULL) return STAPES_OK;
  return device->methods->broadcast(device, program->image->constants_offset, error);
}
