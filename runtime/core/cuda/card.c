#include "runtime/core/cuda/card.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BLOCK_THREADS = 1024 };

static const char gate_ptx[] =
    ".version 6.0\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry stapes_gate(.param .u64 control, .param .u64 result, .param .s32 test,\n"
    "                            .param .u64 guard, .param .s32 threshold) {\n"
    "  .reg .pred %p<2>;\n"
    "  .reg .b32 %r<4>;\n"
    "  .reg .b64 %rd<3>;\n"
    "  ld.param.u64 %rd0, [guard];\n"
    "  ld.global.u32 %r0, [%rd0];\n"
    "  ld.param.u32 %r1, [threshold];\n"
    "  mov.b32 %r2, 0;\n"
    "  setp.le.s32 %p0, %r0, %r1;\n"
    "  @%p0 bra STORE;\n"
    "  ld.param.u64 %rd1, [control];\n"
    "  ld.global.u32 %r2, [%rd1];\n"
    "  ld.param.u32 %r3, [test];\n"
    "  setp.eq.s32 %p0, %r3, 0;\n"  // GATE_VALUE
    "  @%p0 bra STORE;\n"
    "  setp.ne.s32 %p1, %r2, 0;\n"
    "  selp.b32 %r2, 1, 0, %p1;\n"
    "  setp.eq.s32 %p0, %r3, 1;\n"  // GATE_IS_TRUE
    "  @%p0 bra STORE;\n"
    "  xor.b32 %r2, %r2, 1;\n"
    "STORE:\n"
    "  ld.param.u64 %rd2, [result];\n"
    "  st.global.u32 [%rd2], %r2;\n"
    "  ret;\n"
    "}\n";

typedef struct {
  const char *ptx;
  int driver_version, capability;
} Needs;

static StapesStatus damaged(StapesError *error, const char *what) {
  return stapes_fail(error, STAPES_INVALID_PROGRAM, "the program is damaged: %s", what);
}

// PTX 7.0 came with CUDA 11.0 and the two have kept step, except that CUDA 12.6 brought no new PTX.
static int driver_for_ptx(int major, int minor) {
  return (major + 4) * 1000 + (minor + (major == 8 && minor > 5)) * 10;
}

static StapesStatus read_needs(const StapesHeader *image, Needs *needs, StapesError *error) {
  needs->ptx = stapes_find_attachment(image, "cuda/ptx", NULL);
  if (needs->ptx == NULL) return damaged(error, "it has no PTX");
  const char *version = strstr(needs->ptx, ".version"), *target = strstr(needs->ptx, ".target");
  target = target != NULL ? strstr(target, "sm_") : NULL;
  if (version == NULL || target == NULL) return damaged(error, "its PTX has no .version or no .target");
  char *rest = NULL;
  int major = (int)strtol(version + strlen(".version"), &rest, 10);
  needs->driver_version = driver_for_ptx(major, *rest == '.' ? (int)strtol(rest + 1, NULL, 10) : 0);
  needs->capability = (int)strtol(target + strlen("sm_"), NULL, 10);
  return STAPES_OK;
}

static StapesStatus read_kernels(Card *card, const StapesHeader *image, StapesError *error) {
  size_t bytes = 0;
  const char *table = stapes_find_attachment(image, "cuda/kernels", &bytes);
  if (table == NULL || (uintptr_t)table % 8 != 0 ||
      bytes / sizeof(StapesCudaKernel) != (size_t)image->kernel_count)
    return damaged(error, "its table of CUDA kernels is missing or of the wrong size");
  card->kernels = (const StapesCudaKernel *)table;
  for (const StapesCudaKernel *kernel = card->kernels; kernel < card->kernels + image->kernel_count; kernel++)
    if (kernel->name < 0 || kernel->name >= image->strings.count || kernel->threads < 1 ||
        kernel->threads > MAX_BLOCK_THREADS || kernel->shared_bytes < 0)
      return damaged(error, "a CUDA kernel is out of bounds");
  for (int64_t index = 0; index < image->commands.count; index++)
    if (STAPES_TABLE(image, StapesCommand, commands)[index].count > INT32_MAX)
      return damaged(error, "a launch has more blocks than a grid holds");
  return STAPES_OK;
}

static StapesStatus choose_card(Card *card, int ordinal, StapesError *error) {
  const CudaDriver *driver = &card->driver;
  int count = 0, major = 0, minor = 0;
  TRY_DRIVER(driver, cuDeviceGetCount, &count);
  if (ordinal < 0 || ordinal >= count)
    return stapes_fail(error, STAPES_UNAVAILABLE, "there is no GPU %d: the driver finds %d, numbered from 0",
                       ordinal, count);
  TRY_DRIVER(driver, cuDeviceGet, &card->handle, ordinal);
  TRY_DRIVER(driver, cuDeviceGetName, card->name, sizeof card->name - 1, card->handle);
  TRY_DRIVER(driver, cuDeviceGetAttribute, &major, DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
             card->handle);
  TRY_DRIVER(driver, cuDeviceGetAttribute, &minor, DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
             card->handle);
  card->capability = 10 * major + minor;
  return STAPES_OK;
}

static StapesStatus check_card(const Card *card, const StapesHeader *image, Needs needs, StapesError *error) {
  if (card->capability < needs.capability && card->capability < 60)
    return stapes_fail(error, STAPES_UNAVAILABLE, "stapes needs a GPU of sm_60 or later, and the %s is sm_%d",
                       card->name, card->capability);
  if (card->capability < needs.capability)
    return stapes_fail(error, STAPES_UNAVAILABLE,
                       "the program needs a GPU of sm_%d or later, and the %s is sm_%d; compile it with "
                       "--arch sm_%d%s",
                       needs.capability, card->name, card->capability, card->capability,
                       card->capability < 80 ? " --precision f32" : "");
  int limit = 0;
  TRY_DRIVER(&card->driver, cuDeviceGetAttribute, &limit,
             DRIVER_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, card->handle);
  int64_t most = 0;
  for (int64_t index = 0; index < image->kernel_count; index++)
    if (card->kernels[index].shared_bytes > most) most = card->kernels[index].shared_bytes;
  if (most <= limit) return STAPES_OK;
  return stapes_fail(error, STAPES_UNAVAILABLE,
                     "the program needs %" PRId64
                     " bytes of shared memory for a block, and the %s has %d; compile it with --arch sm_%d",
                     most, card->name, limit, card->capability);
}

// A failure's message ends with what the driver's compiler said.
static StapesStatus load_module(const Card *card, const char *bytes, CudaModule *module, StapesError *error) {
  char log[256] = "";
  unsigned options[] = {DRIVER_CU_JIT_ERROR_LOG_BUFFER, DRIVER_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)(sizeof log - 1)};  // NOLINT(performance-no-int-to-ptr): the driver's way.
  CudaModule loaded = NULL;
  StapesStatus status = CALL_DRIVER(&card->driver, cuModuleLoadDataEx, &loaded, bytes, 2, options, values);
  if (status == STAPES_OK) *module = loaded;
  if (status == STAPES_OK || error == NULL || log[0] == '\0') return status;
  StapesError call = *error;
  return stapes_fail(error, status, "%s (%.*s)", call.message, (int)strcspn(log, "\n"), log);
}

// A cubin runs on cards of its own major version and of its minor one or later. A driver that is older than
// the ptxas that made it refuses it, but may still be able to compile the PTX.
static StapesStatus load_program(Card *card, const StapesHeader *image, Needs needs, StapesError *error) {
  for (int minor = card->capability % 10; minor >= 0; minor--) {
    char name[32];
    snprintf(name, sizeof name, "cuda/sm_%d%d", card->capability / 10, minor);
    const char *cubin = stapes_find_attachment(image, name, NULL);
    if (cubin != NULL && load_module(card, cubin, &card->module, NULL) == STAPES_OK) return STAPES_OK;
  }
  RETURN_IF_FAILED(stapes_require_driver(&card->driver, needs.driver_version, error));
  return load_module(card, needs.ptx, &card->module, error);
}

static StapesStatus find_functions(Card *card, const StapesHeader *image, StapesError *error) {
  const CudaDriver *driver = &card->driver;
  card->functions = (CudaFunction *)calloc((size_t)image->kernel_count + 1, sizeof(CudaFunction));
  if (card->functions == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  for (int64_t index = 0; index < image->kernel_count; index++) {
    StapesCudaKernel kernel = card->kernels[index];
    TRY_DRIVER(driver, cuModuleGetFunction, &card->functions[index], card->module,
               stapes_name(image, kernel.name));
    if (kernel.shared_bytes > 0)
      TRY_DRIVER(driver, cuFuncSetAttribute, card->functions[index],
                 DRIVER_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)kernel.shared_bytes);
  }
  return CALL_DRIVER(driver, cuModuleGetFunction, &card->gate, card->gate_module, "stapes_gate");
}

StapesStatus stapes_open_card(Card *card, const StapesHeader *image, int ordinal, StapesError *error) {
  Needs needs = {0};
  RETURN_IF_FAILED(read_needs(image, &needs, error));
  RETURN_IF_FAILED(read_kernels(card, image, error));
  RETURN_IF_FAILED(stapes_open_driver(&card->driver, error));
  RETURN_IF_FAILED(choose_card(card, ordinal, error));
  RETURN_IF_FAILED(check_card(card, image, needs, error));
  CudaContext context = NULL;
  TRY_DRIVER(&card->driver, cuDevicePrimaryCtxRetain, &context, card->handle);
  card->context = context;
  TRY_DRIVER(&card->driver, cuCtxSetCurrent, context);
  RETURN_IF_FAILED(load_program(card, image, needs, error));
  RETURN_IF_FAILED(load_module(card, gate_ptx, &card->gate_module, error));
  return find_functions(card, image, error);
}

void stapes_close_card(Card *card) {
  if (card->module != NULL) card->driver.cuModuleUnload(card->module);
  if (card->gate_module != NULL) card->driver.cuModuleUnload(card->gate_module);
  if (card->context != NULL) card->driver.cuDevicePrimaryCtxRelease_v2(card->handle);
  free((void *)card->functions);
}
