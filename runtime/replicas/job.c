#include "runtime/replicas/job.h"

#include <sched.h>
#include <string.h>
#include <sys/utsname.h>
#include <xxhash.h>

#include "runtime/core/cuda/driver.h"
#include "runtime/replicas/mpi.h"
#include "runtime/replicas/nccl.h"
#include "runtime/replicas/siblings.h"

enum { DEFAULT_TIMEOUT_SECONDS = 600 };

static bool train_alone(const Job *job) {
  StapesOptions options = job->options;
  if (options.device < 0) options.device = job->gpus.count > 0 ? job->gpus.items[0] : 0;
  Recognizer *recognizer = recognizer_open(job->image, job->kernels, options, job->diagnostics);
  bool trained = recognizer != NULL && job->train(recognizer, job->context);
  recognizer_close(recognizer);
  return trained;
}

// ---- One replica

static uint64_t hash_attachment(const StapesHeader *image, const char *name) {
  size_t bytes = 0;
  const char *attachment = stapes_find_attachment(image, name, &bytes);
  return XXH3_64bits(attachment, bytes);
}

// The image has the rest in it too, which come first for a closer message.
static bool check_same_program(const Job *job, Replicas *replicas) {
  Fingerprint fingerprints[] = {{"another vocabulary", hash_attachment(job->image, "vocabulary")},
                                {"another config", hash_attachment(job->image, "settings")},
                                {"another program", XXH3_64bits(job->image, (size_t)job->image->image_bytes)},
                                {"another --profile", job->options.profile}};
  return check_fingerprints(replicas, fingerprints, COUNT_OF(fingerprints));
}

// The replicas whose key is this one's.
static Peers find_peers(Arena *arena, Replicas *replicas, uint64_t key) {
  int64_t *keys = NEW_ARRAY(arena, int64_t, replicas->count);
  keys[replicas->index] = (int64_t)key;
  add_over_replicas(replicas, keys, replicas->count, "to start");
  Peers peers = {.count = 1, .has_leader = keys[0] == (int64_t)key};
  for (int index = 0; index < replicas->count; index++) {
    if (index == replicas->index || keys[index] != (int64_t)key) continue;
    peers.count++;
    if (index < replicas->index) peers.place++;
  }
  return peers;
}

// Slurm may show each task just its own GPU. A missing driver is for the loading to report.
static bool sees_one_gpu(void) {
  CudaDriver driver = {0};
  int count = 0;
  return stapes_open_driver(&driver, NULL) == STAPES_OK &&
         driver.cuDeviceGetCount(&count) == DRIVER_CUDA_SUCCESS && count == 1;
}

static bool choose_gpu(const Job *job, Peers on_machine, int *device) {
  if (*device >= 0) return true;
  if (job->gpus.count == 0) {
    *device = stapes_is_for_cuda(job->image) && !sees_one_gpu() ? on_machine.place : 0;
    return true;
  }
  if (on_machine.count != job->gpus.count)
    return report_error(
        job->diagnostics, NOWHERE,
        "--devices names %d GPUs, and this machine has %d of the job's processes; each takes one",
        job->gpus.count, on_machine.count);
  *device = job->gpus.items[on_machine.place];
  return true;
}

// Replicas that may run on the same processors divide them.
static bool divide_machine(Arena *arena, const Job *job, Replicas *replicas, StapesOptions *options) {
  struct utsname machine = {0};
  cpu_set_t processors = {0};
  uname(&machine);
  sched_getaffinity(0, sizeof processors, &processors);
  uint64_t name = XXH3_64bits(machine.nodename, strlen(machine.nodename));
  replicas->on_machine = find_peers(arena, replicas, name);
  Peers on_processors =
      find_peers(arena, replicas, XXH3_64bits_withSeed(&processors, sizeof processors, name));
  int share = stapes_default_threads() / on_processors.count;
  if (options->threads == 0) options->threads = share > 1 ? share : 1;
  return all_succeeded(replicas, choose_gpu(job, replicas->on_machine, &options->device));
}

static bool connect_program(Arena *arena, Recognizer *recognizer, Replicas *replicas) {
  StapesCollectives *collectives = stapes_is_for_cuda(recognizer->image)
                                       ? nccl_collectives(arena, replicas, recognizer->diagnostics)
                                       : mpi_collectives(replicas->mpi, arena, recognizer->image);
  recognizer->replicas = replicas;
  StapesError error;
  return collectives != NULL && (stapes_join(recognizer->program, collectives, &error) == STAPES_OK ||
                                 report_error(recognizer->diagnostics, NOWHERE, "%s", error.message));
}

static bool train_among(Arena *arena, const Job *job, Replicas *replicas) {
  if (!is_leader(replicas)) hold_messages(&replicas->held, job->diagnostics);
  StapesOptions options = job->options;
  Recognizer *recognizer = NULL;
  bool trained = check_same_program(job, replicas) && divide_machine(arena, job, replicas, &options);
  if (trained && replicas->on_machine.count < replicas->count)
    warn_if_mpirun_would_linger(replicas->watchdog.limit_seconds, job->diagnostics);
  if (trained) recognizer = recognizer_open(job->image, job->kernels, options, job->diagnostics);
  trained = trained && all_succeeded(replicas, recognizer != NULL) && recognizer != NULL &&
            connect_program(arena, recognizer, replicas) && job->train(recognizer, job->context);
  if (!trained && !replicas->know_of_failure) end_job(replicas);
  // The first to end may end the others, so none does until all have said and saved what they had to.
  all_succeeded(replicas, true);
  begin_wait_to_connect(&replicas->watchdog, "to end");
  recognizer_close(recognizer);
  end_wait(&replicas->watchdog);
  release_messages(&replicas->held);
  return trained;
}

// `siblings` is NULL for a process that a launcher started.
static bool run_replica(const Job *job, JobLaunch launch, Siblings *siblings) {
  Replicas replicas = {launch.index, launch.count, job->diagnostics, .siblings = siblings};
  int limit = job->timeout_seconds > 0 ? job->timeout_seconds : DEFAULT_TIMEOUT_SECONDS;
  if (!watchdog_start(&replicas.watchdog, launch.index, limit, job->diagnostics)) return false;
  Arena *arena = arena_create();
  if (siblings == NULL) replicas.mpi = mpi_start(arena, launch, &replicas.watchdog, job->diagnostics);
  bool trained = (siblings != NULL || replicas.mpi != NULL) && train_among(arena, job, &replicas);
  if (replicas.mpi != NULL) mpi_finish(replicas.mpi);
  watchdog_stop(&replicas.watchdog);
  arena_destroy(arena);
  return trained;
}

static bool run_sibling(Siblings *siblings, int index, void *context) {
  const Job *job = context;
  return run_replica(job, (JobLaunch){.index = index, .count = job->gpus.count}, siblings);
}

// ---- The job

static bool train_without_collectives(const Job *job, JobLaunch launch) {
  const char *library = stapes_is_for_cuda(job->image) ? "nccl" : "mpi";
  if (job->gpus.count > 1)
    return report_error(
        job->diagnostics, NOWHERE,
        "--devices names %d GPUs, and the program trains on one; compile it with --collectives nccl",
        job->gpus.count);
  if (!launch.may_be_separate)
    return report_error(
        job->diagnostics, NOWHERE,
        "%s started %d processes, and the program trains alone; compile it with --collectives %s",
        launch.launcher, launch.count, library);
  report_warning(job->diagnostics, NOWHERE,
                 "each of %s's %d tasks trains alone, as the program was compiled without --collectives %s",
                 launch.launcher, launch.count, library);
  return train_alone(job);
}

bool run_job(const Job *job) {
  if (job->gpus.count > 0 && !stapes_is_for_cuda(job->image))
    return report_error(
        job->diagnostics, NOWHERE,
        "--devices chooses GPUs, and this program is for a CPU; compile it with --target cuda, or "
        "start its replicas with mpirun");
  JobLaunch launch = find_job_launch();
  if (launch.count == 1 && job->gpus.count <= 1) return train_alone(job);
  if (stapes_collective_count(job->image) == 0) return train_without_collectives(job, launch);
  if (launch.count > 1) return run_replica(job, launch, NULL);
  return run_siblings(job->gpus.count, run_sibling, (void *)job, job->stop_signal, job->diagnostics);
}
