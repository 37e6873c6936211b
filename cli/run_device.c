#include "cli/run_device.h"

#include "runtime/core/cuda/driver.h"
#include "runtime/replicas/launch.h"
#include "runtime/replicas/nccl.h"

enum { FIRST_WITH_BF16 = 80 };

typedef struct {
  Arena *arena;
  GpuList chosen;
  int oldest_capability;  // 0 if there is no GPU.
  Words architectures;
} Gpus;

static StapesStatus add_gpu(const CudaDriver *driver, int ordinal, Gpus *gpus, StapesError *error) {
  int handle = 0, major = 0, minor = 0, target_count = 0;
  char name[128] = "";
  TRY_DRIVER(driver, cuDeviceGet, &handle, ordinal);
  TRY_DRIVER(driver, cuDeviceGetName, name, sizeof name - 1, handle);
  TRY_DRIVER(driver, cuDeviceGetAttribute, &major, DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
             handle);
  TRY_DRIVER(driver, cuDeviceGetAttribute, &minor, DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
             handle);
  int capability = 10 * major + minor;
  const Target *targets = all_gpu_targets(&target_count), *target = NULL;
  for (int index = 0; index < target_count; index++)
    if (targets[index].capability <= capability) target = &targets[index];
  if (target == NULL)
    return stapes_fail(error, STAPES_UNAVAILABLE,
                       "stapes needs a GPU of %s or later, and GPU %d, the %s, is sm_%d", targets[0].name,
                       ordinal, name, capability);
  if (gpus->oldest_capability == 0 || capability < gpus->oldest_capability)
    gpus->oldest_capability = capability;
  for (int index = 0; index < gpus->architectures.count; index++)
    if (gpus->architectures.items[index] == target->name) return STAPES_OK;
  APPEND(gpus->arena, gpus->architectures, target->name);
  return STAPES_OK;
}

// Unless some are chosen already, it takes the first, up to `most` of them.
static StapesStatus find_gpus(int most, Gpus *gpus, StapesError *error) {
  CudaDriver driver = {0};
  StapesStatus status = stapes_open_driver(&driver, error);
  // The driver's own message has advice for a compiled program.
  if (status != STAPES_OK && driver.version == 0)
    return stapes_fail(error, status, "there is no NVIDIA driver");
  RETURN_IF_FAILED(status);
  int count = 0;
  TRY_DRIVER(&driver, cuDeviceGetCount, &count);
  GpuList *chosen = &gpus->chosen;
  if (chosen->count == 0)
    for (; chosen->count < count && chosen->count < most; chosen->count++)
      chosen->items[chosen->count] = chosen->count;
  for (int index = 0; index < chosen->count; index++) {
    if (chosen->items[index] >= count)
      return stapes_fail(error, STAPES_UNAVAILABLE,
                         "there is no GPU %d: the driver finds %d, numbered from 0", chosen->items[index],
                         count);
    RETURN_IF_FAILED(add_gpu(&driver, chosen->items[index], gpus, error));
  }
  return STAPES_OK;
}

static void choose_precision_for(const Gpus *gpus, Arguments *arguments, FILE *messages) {
  if (arguments->run.mixed_precision == 0) return;
  if (gpus->oldest_capability >= FIRST_WITH_BF16)
    arguments->device.precision_name = "bf16";
  else
    fprintf(messages,
            "note: --mxp is bf16, which speeds up only a GPU of sm_80 or later, so this run is f32\n");
}

// Under a launcher each process is a replica, and the program finds its GPU. Otherwise each GPU is one.
static bool choose_replicas(const Gpus *gpus, Arguments *arguments, Diagnostics *diagnostics) {
  RunFlags *run = &arguments->run;
  int processes = arguments->command == RUN_TRAIN ? find_job_launch().count : 1;
  if (processes == 1 || gpus->chosen.count == 0) run->gpus = gpus->chosen;
  if (processes > 1 || run->gpus.count > 1) {
    arguments->collectives = gpus->chosen.count > 0 ? "nccl" : "mpi";
    return gpus->chosen.count == 0 || open_nccl(diagnostics);
  }
  if (arguments->local_batch_norm)
    report_warning(diagnostics, NOWHERE, "--local-batch-norm has no effect: there is one replica");
  arguments->local_batch_norm = false;
  return true;
}

bool choose_run_device(Arena *arena, Diagnostics *diagnostics, Arguments *arguments) {
  RunFlags *run = &arguments->run;
  int most = arguments->command == RUN_TRAIN ? MOST_GPUS : 1;
  if (run->device_type == DEVICE_TPU)
    report_warning(diagnostics, NOWHERE, "--device-type tpu has no effect: stapes does not run on TPUs");
  if (run->device_type == DEVICE_CPU && run->gpus.count > 0) {
    report_warning(diagnostics, NOWHERE, "--devices has no effect with --device-type cpu");
    run->gpus.count = 0;
  } else if (run->gpus.count > most) {
    report_warning(diagnostics, NOWHERE, "test takes only the first of --devices");
    run->gpus.count = most;
  }
  Gpus gpus = {arena, .chosen = run->gpus};
  StapesError error;
  if (run->device_type != DEVICE_CPU && find_gpus(most, &gpus, &error) != STAPES_OK) {
    if (run->device_type == DEVICE_GPU || run->gpus.count > 0)
      return report_error(diagnostics, NOWHERE, "found no GPU to use (%s); --device-type cpu takes the CPU",
                          error.message);
    // An old card beside newer ones is no reason to leave them all idle.
    if (gpus.chosen.count > 1)
      return report_error(diagnostics, NOWHERE, "%s; --devices names the GPUs to use", error.message);
    fprintf(diagnostics->stream, "note: found no GPU to use (%s), so the CPU is taken\n", error.message);
    gpus = (Gpus){0};
  }
  for (int index = 0; index < gpus.architectures.count; index++)
    APPEND(arena, arguments->device.architectures, gpus.architectures.items[index]);
  choose_precision_for(&gpus, arguments, diagnostics->stream);
  return choose_replicas(&gpus, arguments, diagnostics) &&
         settle_device(arena, diagnostics, &arguments->device);
}
