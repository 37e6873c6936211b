#include "runtime/core/host.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>

// Not every compiler's __builtin_cpu_supports knows of it.
static bool has_f16c(void) {
  unsigned unused = 0, features = 0;
  return __get_cpuid(1, &unused, &unused, &features, &unused) != 0 && (features & bit_F16C) != 0;
}

// What the processor lacks to run `architecture`, or NULL.
static const char *missing_instructions(const char *architecture) {
  if (strcmp(architecture, "x86-64") == 0) return NULL;
  bool wants_v4 = strcmp(architecture, "x86-64-v4") == 0;
  if (!wants_v4 && strcmp(architecture, "x86-64-v3") != 0) return "is an x86-64";
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return "lacks AVX2, FMA or BMI2";
  if (!has_f16c()) return "lacks F16C";
  if (wants_v4 && !(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl")))
    return "lacks AVX-512";
  return NULL;
}

enum { KERNEL_MODE = 0x8000 | 0x1f80 | 0x40 };  // Flush results, mask every exception, flush operands.
static uint64_t current_mode(void) { return _mm_getcsr(); }
void stapes_restore_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }

#elif defined(__aarch64__)

static const char *missing_instructions(const char *architecture) {
  return strcmp(architecture, "aarch64") == 0 ? NULL : "is an aarch64";
}

enum { KERNEL_MODE = 1 << 24 };  // Flush operands and results.
static uint64_t current_mode(void) {
  uint64_t mode = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void stapes_restore_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

#else
#error "stapes runs on x86-64 and aarch64"
#endif

uint64_t stapes_enter_kernel_mode(void) {
  uint64_t mode = current_mode();
  stapes_restore_mode(KERNEL_MODE);
  return mode;
}

StapesStatus stapes_check_architecture(const char *architecture, StapesError *error) {
  const char *missing = missing_instructions(architecture);
  if (missing == NULL) return STAPES_OK;
  return stapes_fail(error, STAPES_UNAVAILABLE,
                     "the program was compiled for %s, but this processor %s; compile it again on this "
                     "machine, or with an --arch that it has",
                     architecture, missing);
}

int64_t stapes_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// The number at `position` in a control file's first line. Infinite for "max", -1 or a file that is not
// there.
static double control_value(const char *folder, const char *name, int position) {
  char path[PATH_MAX + 32], line[64];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file == NULL) return INFINITY;
  char *rest = fgets(line, sizeof line, file);
  fclose(file);
  double value = 0;
  for (int index = 0; rest != NULL && index <= position; index++) value = (double)strtoll(rest, &rest, 10);
  return value > 0 ? value : INFINITY;
}

static double smaller(double left, double right) { return right < left ? right : left; }

// Both read the files of either version of control groups.
static double processors_allowed(const char *folder) {
  double quota = control_value(folder, "cpu.max", 0);
  if (isfinite(quota)) return quota / control_value(folder, "cpu.max", 1);
  quota = control_value(folder, "cpu.cfs_quota_us", 0);
  return isfinite(quota) ? quota / control_value(folder, "cpu.cfs_period_us", 0) : INFINITY;
}

static double bytes_allowed(const char *folder) {
  return smaller(control_value(folder, "memory.max", 0), control_value(folder, "memory.limit_in_bytes", 0));
}

// The lowest limit on this process's control groups and their ancestors.
static double control_group_limit(double (*limit_in)(const char *folder)) {
  static const char root[] = "/sys/fs/cgroup";
  double limit = INFINITY;
  FILE *groups = fopen("/proc/self/cgroup", "re");
  if (groups == NULL) return limit;
  char line[PATH_MAX / 4], folder[PATH_MAX];
  while (fgets(line, sizeof line, groups) != NULL) {  // "number:controllers:/path"
    char *rest = line;
    strsep(&rest, ":");
    const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
    if (path == NULL) continue;
    snprintf(folder, sizeof folder, "%s/%s%s/", root, controllers, path);
    for (char *slash = strrchr(folder, '/'); slash >= folder + strlen(root); slash = strrchr(folder, '/')) {
      *slash = '\0';
      limit = smaller(limit, limit_in(folder));
    }
  }
  fclose(groups);
  return limit;
}

int stapes_default_threads(void) {
  cpu_set_t allowed;
  double count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                     : (double)sysconf(_SC_NPROCESSORS_ONLN);
  count = smaller(smaller(count, STAPES_MAX_THREADS), control_group_limit(processors_allowed));
  return count < 1 ? 1 : (int)(count + 0.5);
}

int64_t stapes_memory_limit(void) {
  struct sysinfo machine;
  if (sysinfo(&machine) != 0) return INT64_MAX;
  double memory = smaller((double)machine.totalram * machine.mem_unit, control_group_limit(bytes_allowed));
  return (int64_t)(memory + (double)machine.totalswap * machine.mem_unit);
}
