#include <string.h>

#include "codegen/codegen.h"
#include "runtime/core/host.h"

// A tile's sums, one row of a panel and one broadcast factor fill the vector registers. Without a fused
// multiply-add there is none to spare for unrolling. With AVX-512, 6 by 64 has fewer loads than 12 by 32, and
// is faster.
static const Target targets[] = {
    {"x86-64", "x86_64-unknown-linux-gnu", "x86-64", 4, 6, 8, 1, 0, false},
    {"x86-64-v3", "x86_64-unknown-linux-gnu", "x86-64-v3", 8, 6, 16, 4, 0, false},
    {"x86-64-v4", "x86_64-unknown-linux-gnu", "x86-64-v4", 16, 6, 64, 4, 0, false},
    {"aarch64", "aarch64-unknown-linux-gnu", "generic", 4, 6, 16, 4, 0, false},
};

#define GPU(number, gets_cubin) \
  { "sm_" #number, "nvptx64-nvidia-cuda", "sm_" #number, 4, 0, 0, 0, number, gets_cubin }
static const Target gpus[] = {GPU(60, false), GPU(61, false), GPU(62, false), GPU(70, false), GPU(72, false),
                              GPU(75, true),  GPU(80, true),  GPU(86, true),  GPU(87, true),  GPU(89, true),
                              GPU(90, true),  GPU(100, true), GPU(120, true)};

static const char *host_name(void) {
#if defined(__x86_64__)
  return stapes_check_architecture("x86-64-v4", NULL) == STAPES_OK   ? "x86-64-v4"
         : stapes_check_architecture("x86-64-v3", NULL) == STAPES_OK ? "x86-64-v3"
                                                                     : "x86-64";
#else
  return "aarch64";
#endif
}

const Target *find_target(const char *name) {
  if (name == NULL || same_string(name, "native")) name = host_name();
  for (int index = 0; index < COUNT_OF(targets); index++)
    if (same_string(targets[index].name, name)) return &targets[index];
  for (int index = 0; index < COUNT_OF(gpus); index++)
    if (same_string(gpus[index].name, name)) return &gpus[index];
  return NULL;
}

const Target *all_targets(int *count) {
  *count = COUNT_OF(targets);
  return targets;
}

const Target *all_gpu_targets(int *count) {
  *count = COUNT_OF(gpus);
  return gpus;
}

const Target *host_of(const Target *target) { return target->capability > 0 ? find_target(NULL) : target; }

const char *family_of(Arena *arena, const Target *target) {
  return copy_string(arena, target->triple, strcspn(target->triple, "-"));
}

bool is_native_family(const Target *target) { return same_string(target->triple, find_target(NULL)->triple); }

const Target *plainest_target(const Target *target) {
  const Target *plainest = targets;
  while (!same_string(plainest->triple, target->triple)) plainest++;
  return plainest;
}
