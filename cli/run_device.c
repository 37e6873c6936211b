#include "cli/run_device.h"

#include "runtime/core/cuda/driver.h"

enum { FIRST_WITH_BF16 = 80 };

typedef struct {
  int count, capability;
  char name[128];
  const Target *target;
} Gpus;

static StapesStatus find_gpu(int ordinal, Gpus *gpus, StapesError *error) {
  CudaDriver driver = {0};
  int handle = 0, major = 0, minor = 0, target_count = 0;
  StapesStatus status = stapes_open_driver(&driver, error);
  // The driver's own message has advice for a compiled program.
  if (status != STAPES_OK && driver.version == 0)
    return stapes_fail(error, status, "there is no NVIDIA driver");
  RETURN_IF_FAILED(status);
  TRY_DRIVER(&driver, cuDeviceGetCount, &gpus->count);
  if (ordinal >= gpus->count)
    return stapes_fail(error, STAPES_UNAVAILABLE, "there is no GPU %d: the driver finds %d, numbered from 0",
                       ordinal, gpus->count);
  TRY_DRIVER(&driver, cuDeviceGet, &handle, ordinal);
  TRY_DRIVER(&driver, cuDeviceGetName, gpus->name, sizeof gpus->name - 1, handle);
  TRY_DRIVER(&driver, cuDeviceGetAttribute, &major, DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
             handle);
  TRY_DRIVER(&driver, cuDeviceGetAttribute, &minor, DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
             handle);
  gpus->capability = 10 * major + minor;
  const Target *targets = all_gpu_targets(&target_count);
  for (int index = 0; index < target_count; index++)
    if (targets[index].capability <= gpus->capability) gpus->target = &targets[index];
  if (gpus->target != NULL) return STAPES_OK;
  return stapes_fail(error, STAPES_UNAVAILABLE, "stapes needs a GPU of %s or later, and the %s is sm_%d",
                     targets[0].name, gpus->name, gpus->capability);
}

static void choose_precision_for(const Gpus *gpus, Arguments *arguments, FILE *messages) {
  if (arguments->run.mixed_precision == 0) return;
  if (gpus->capability >= FIRST_WITH_BF16)
    arguments->device.precision_name = "bf16";
  else
    fprintf(messages,
            "note: --mxp is bf16, which speeds up only a GPU of sm_80 or later, so this run is f32\n");
}

bool choose_run_device(Arena *arena, Diagnostics *diagnostics, Arguments *arguments) {
  const RunFlags *run = &arguments->run;
  if (run->device_type == DEVICE_TPU)
    report_warning(diagnostics, NOWHERE, "--device-type tpu has no effect: stapes does not run on TPUs");
  if (run->device_type == DEVICE_CPU && run->device >= 0)
    report_warning(diagnostics, NOWHERE, "--devices has no effect with --device-type cpu");
  Gpus gpus = {0};
  StapesError error;
  int ordinal = run->device < 0 ? 0 : run->device;
  if (run->device_type != DEVICE_CPU && find_gpu(ordinal, &gpus, &error) != STAPES_OK) {
    if (run->device_type == DEVICE_GPU || run->device >= 0)
      return report_error(diagnostics, NOWHERE, "found no GPU to use (%s); --device-type cpu takes the CPU",
                          error.message);
    fprintf(diagnostics->stream, "note: found no GPU to use (%s), so the CPU is taken\n", error.message);
    gpus = (Gpus){0};
  }
  if (gpus.target != NULL) APPEND(arena, arguments->device.architectures, gpus.target->name);
  if (gpus.count > 1 && run->device < 0)
    fprintf(
        diagnostics->stream,
        "note: found %d GPUs, and this version runs on just one: GPU 0, the %s. --devices picks another\n",
        gpus.count, gpus.name);
  choose_precision_for(&gpus, arguments, diagnostics->stream);
  return settle_device(arena, diagnostics, &arguments->device);
}
