// Compiles kernels on all processors, through a cache of objects.
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "codegen/backend.h"
#include "codegen/cache.h"

enum { MOST_WORKERS = 32 };

typedef struct {
  Program *program;
  const char *cache_folder;
  atomic_int next_kernel, cache_errno;
} Job;

typedef struct {
  Job *job;
  Arena *arena;
  Backend *backend;  // Made on the first miss.
  const char *error;
  pthread_t thread;
  bool has_thread;
} Worker;

static void compile_kernel(Worker *worker, KernelCode *kernel) {
  Arena *arena = worker->arena;
  Job *job = worker->job;
  // Subroutines are few, and do nearly all the arithmetic.
  bool is_quick = compiles_quickly(job->program->target) && !kernel->is_subroutine;
  const char *key = format_string(arena, "%s%s\n%s", backend_identity(arena, job->program->target),
                                  is_quick ? " quick" : "", kernel->mlir),
             *error = NULL;
  kernel->object = read_cached(arena, job->cache_folder, key, &kernel->object_bytes);
  if (kernel->object != NULL) return;
  if (worker->backend == NULL) worker->backend = backend_create(arena, job->program->target, &error);
  LLVMModuleRef module = worker->backend != NULL ? lower_kernel(worker->backend, kernel->mlir, &error) : NULL;
  if (module != NULL)
    kernel->object = (is_quick ? emit_object_quickly : emit_object)(worker->backend, module,
                                                                    &kernel->object_bytes, &error);
  if (error != NULL)
    worker->error = format_string(arena, "kernel %s: %s", kernel->symbol, error);
  else if (!write_cached(arena, job->cache_folder, key, kernel->object, kernel->object_bytes))
    job->cache_errno = errno;
}

static void *work(void *argument) {
  Worker *worker = argument;
  Program *program = worker->job->program;
  for (int index = worker->job->next_kernel++; index < program->kernels.count && worker->error == NULL;
       index = worker->job->next_kernel++)
    compile_kernel(worker, &program->kernels.items[index]);
  backend_destroy(worker->backend);
  return NULL;
}

static int count_workers(const Program *program) {
  cpu_set_t allowed;
  int processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  // Each worker sets up MLIR and LLVM for itself, which a handful of kernels does not repay.
  return (int)smaller(smaller(larger(1, processors), MOST_WORKERS), 1 + program->kernels.count / 4);
}

bool compile_kernels(Arena *arena, Diagnostics *diagnostics, Program *program, const char *cache_folder) {
  Job job = {.program = program, .cache_folder = cache_folder};
  Worker workers[MOST_WORKERS] = {0};
  int count = count_workers(program);
  assert(count > 0);
  for (int index = count - 1; index >= 0; index--) {
    Worker *worker = &workers[index];
    *worker = (Worker){.job = &job, .arena = arena_create()};
    worker->has_thread = index > 0 && pthread_create(&worker->thread, NULL, work, worker) == 0;
  }
  work(&workers[0]);
  bool succeeded = true;
  for (int index = 0; index < count; index++) {
    if (workers[index].has_thread) pthread_join(workers[index].thread, NULL);
    if (succeeded && workers[index].error != NULL)
      succeeded = report_error(diagnostics, NOWHERE, "a fault in stapes: %s", workers[index].error);
  }
  for (int index = 0; index < program->kernels.count; index++) {
    KernelCode *kernel = &program->kernels.items[index];
    kernel->object = succeeded ? arena_copy(arena, kernel->object, kernel->object_bytes) : NULL;
  }
  for (int index = 0; index < count; index++) arena_destroy(workers[index].arena);
  if (job.cache_errno != 0)
    report_warning(diagnostics, (Location){cache_folder, 0}, "cannot write to the kernel cache: %s",
                   strerror(job.cache_errno));
  return succeeded;
}

const char *kernel_llvm_text(Arena *arena, Diagnostics *diagnostics, const Target *target,
                             const KernelCode *kernel) {
  const char *error = NULL, *text = NULL;
  Backend *backend = backend_create(arena, target, &error);
  LLVMModuleRef module = backend != NULL ? lower_kernel(backend, kernel->mlir, &error) : NULL;
  if (module != NULL) {
    char *printed = LLVMPrintModuleToString(module);
    text = copy_string(arena, printed, strlen(printed));
    LLVMDisposeMessage(printed);
    LLVMDisposeModule(module);
  } else {
    report_error(diagnostics, NOWHERE, "a fault in stapes: kernel %s: %s", kernel->symbol, error);
  }
  backend_destroy(backend);
  return text;
}
