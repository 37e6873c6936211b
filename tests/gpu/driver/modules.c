// Modules, their functions, and launches.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "tests/gpu/driver/driver.h"

struct CUfunc_st {
  Handle handle;
  CUmodule module;
  Kernel *kernel;
  int dynamic_shared_limit;
};

// PTX's version is CUDA's less 4.0, but for the releases that brought no new one.
static int newest_ptx_version(void) {
  int major = settings.driver_version / 1000, minor = settings.driver_version % 1000 / 10;
  if (major == 9 || major == 10) return 60 + (major - 9) * 3 + minor;
  return (major - 4) * 10 + minor - (major == 12 && minor >= 6);
}

static void write_log(unsigned count, const CUjit_option *options, void **values, CUjit_option buffer_option,
                      const char *text) {
  char *buffer = NULL;
  void **size = NULL;
  for (unsigned index = 0; index < count; index++) {
    if (options[index] == buffer_option) buffer = values[index];
    if (options[index] == buffer_option + 1) size = &values[index];
  }
  if (buffer == NULL || size == NULL || (unsigned)(uintptr_t)*size == 0) return;
  snprintf(buffer, (unsigned)(uintptr_t)*size, "%s", text);
  *size = (void *)strlen(buffer);  // NOLINT(performance-no-int-to-ptr)
}

static CUresult check_options(unsigned count, const CUjit_option *options) {
  for (unsigned index = 0; index < count; index++) {
#define IS_OPTION(name, value) || options[index] == (name)
    if (!(false JIT_OPTIONS(IS_OPTION)))
      return refuse(CUDA_ERROR_NOT_SUPPORTED, "JIT option %d is not implemented", options[index]);
  }
  return CUDA_SUCCESS;
}

static CUmodule create_module(Module *ptx) {
  CUmodule module = NEW(current->arena, struct CUmod_st);
  *module = (struct CUmod_st){
      {MODULE, current}, ptx, NEW_ARRAY(current->arena, struct CUfunc_st, ptx->kernels.count)};
  for (int index = 0; index < ptx->kernels.count; index++) {
    Kernel *kernel = ptx->kernels.items[index];
    module->functions[index] =
        (struct CUfunc_st){{FUNCTION, current}, module, kernel, 48 * 1024 - kernel->shared_bytes};
  }
  APPEND(current->arena, current->modules, module);
  return module;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options,
                            void **values) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_options(count, options));
  if (image == NULL) return refuse(CUDA_ERROR_INVALID_VALUE, "the image is null");
  bool is_machine_code = starts_with(image, "\177ELF") || starts_with(image, "\x50\xED\x55\xBA");
  Platform platform = {newest_ptx_version(), settings.capability};
  Fault fault = {0};
  Module *ptx = is_machine_code ? NULL : ptx_load(current->arena, &current->memory, image, platform, &fault);
  write_log(count, options, values, CU_JIT_INFO_LOG_BUFFER, "");
  write_log(count, options, values, CU_JIT_ERROR_LOG_BUFFER, fault.message);
  if (is_machine_code) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (fault.kind == FAULT_NEW_VERSION) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  if (fault.kind == FAULT_NEW_TARGET) return CUDA_ERROR_INVALID_PTX;
  if (ptx == NULL) return refuse(CUDA_ERROR_INVALID_PTX, "%s", fault.message);
  *module = create_module(ptx);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return cuModuleLoadDataEx(module, image, 0, NULL, NULL);
}

CUresult cuModuleUnload(CUmodule module) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(module, MODULE));
  TRY(check_no_capture_forbids());
  TRY(finish_everything());
  module->handle.kind = DESTROYED;
  for (int index = 0; index < module->ptx->kernels.count; index++)
    module->functions[index].handle.kind = DESTROYED;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(module, MODULE));
  for (int index = 0; index < module->ptx->kernels.count; index++) {
    if (!same_string(module->functions[index].kernel->name, name)) continue;
    *function = &module->functions[index];
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(function, FUNCTION));
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = (int)function->kernel->max_threads; break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = function->kernel->shared_bytes; break;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *value = function->kernel->local_bytes; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = function->dynamic_shared_limit; break;
    default: return refuse(CUDA_ERROR_NOT_SUPPORTED, "attribute %d is not implemented", attribute);
  }
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(function, FUNCTION));
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100)
    return CUDA_SUCCESS;  // A hint.
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %d cannot be set to %d", attribute, value);
  if (value < 0 || value > shared_bytes_limit() - function->kernel->shared_bytes)
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "%s: %d bytes of dynamic and %d of static shared memory exceed the card's %d",
                  function->kernel->name, value, function->kernel->shared_bytes, shared_bytes_limit());
  function->dynamic_shared_limit = value;
  return CUDA_SUCCESS;
}

static CUresult check_launch(CUfunction function, const Launch *launch) {
  static const unsigned GRID_LIMITS[3] = {INT32_MAX, 65535, 65535}, BLOCK_LIMITS[3] = {1024, 1024, 64};
  const Kernel *kernel = launch->kernel;
  for (int axis = 0; axis < 3; axis++) {
    unsigned blocks = launch->grid[axis], threads = launch->block[axis],
             required = kernel->required_block[axis];
    if (blocks == 0 || blocks > GRID_LIMITS[axis] || threads == 0 || threads > BLOCK_LIMITS[axis])
      return refuse(CUDA_ERROR_INVALID_VALUE, "%s: %u blocks of %u threads along %c are out of range",
                    kernel->name, blocks, threads, "xyz"[axis]);
    if (required != 0 && threads != required)
      return refuse(CUDA_ERROR_INVALID_VALUE, "%s: .reqntid asks for %u threads along %c, not %u",
                    kernel->name, required, "xyz"[axis], threads);
  }
  if (launch->block[0] * launch->block[1] * launch->block[2] > kernel->max_threads)
    return refuse(CUDA_ERROR_INVALID_VALUE, "%s: a block may have at most %u threads", kernel->name,
                  kernel->max_threads);
  if (launch->dynamic_shared_bytes > (unsigned)function->dynamic_shared_limit)
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "%s: %u bytes of dynamic shared memory exceed the function's limit of %d", kernel->name,
                  launch->dynamic_shared_bytes, function->dynamic_shared_limit);
  return CUDA_SUCCESS;
}

// `extra` is a list of keys and values that gives all the parameters as one buffer.
static CUresult find_parameter_buffer(const Kernel *kernel, void **extra, const uint8_t **buffer) {
  enum { BUFFER_POINTER = 1, BUFFER_SIZE = 2 };
  size_t size = 0;
  for (; extra != NULL && extra[0] != NULL; extra += 2) {
    if ((uintptr_t)extra[0] == BUFFER_POINTER) *buffer = extra[1];
    if ((uintptr_t)extra[0] == BUFFER_SIZE) size = *(size_t *)extra[1];
  }
  if (size == (size_t)kernel->parameter_bytes && (size == 0 || *buffer != NULL)) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_VALUE, "%s takes %d bytes of parameters, not %zu", kernel->name,
                kernel->parameter_bytes, size);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(function, FUNCTION));
  TRY(resolve_stream(&stream));
  Kernel *kernel = function->kernel;
  Work work = {.kind = WORK_LAUNCH,
               .module = function->module,
               .launch = {kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, NULL}};
  TRY(check_launch(function, &work.launch));
  if (parameters != NULL && extra != NULL)
    return refuse(CUDA_ERROR_INVALID_VALUE, "parameters are given twice");
  const uint8_t *buffer = NULL;
  if (parameters == NULL) TRY(find_parameter_buffer(kernel, extra, &buffer));

  uint8_t *bytes = stream->capture != NULL ? arena_allocate(current->arena, kernel->parameter_bytes)
                                           : (work.owned = calloc(kernel->parameter_bytes + 1, 1));
  if (bytes == NULL) return CUDA_ERROR_OUT_OF_MEMORY;
  if (buffer != NULL) memcpy(bytes, buffer, kernel->parameter_bytes);
  for (int index = 0; parameters != NULL && index < kernel->parameters.count; index++)
    memcpy(bytes + kernel->parameters.items[index].offset, parameters[index],
           kernel->parameters.items[index].size);
  work.launch.parameters = bytes;
  return submit(stream, work);
}

CUresult run_launch(const Work *work) {
  if (work->module->handle.kind == DESTROYED)
    return refuse(CUDA_ERROR_LAUNCH_FAILED, "the module of %s was unloaded", work->launch.kernel->name);
  Fault fault;
  if (ptx_run(&work->launch, &current->memory, settings.counting, &fault)) return CUDA_SUCCESS;
  CUresult result = CUDA_ERROR_LAUNCH_FAILED;
  if (fault.kind == FAULT_ADDRESS) result = CUDA_ERROR_ILLEGAL_ADDRESS;
  if (fault.kind == FAULT_ALIGNMENT) result = CUDA_ERROR_MISALIGNED_ADDRESS;
  return refuse(result, "%s", fault.message);
}

void save_counters(CUcontext context) {
  const char *path = getenv("STAPES_GPU_COUNTERS");
  if (!settings.counting || path == NULL || context->modules.count == 0) return;
  Text text = text_create(context->arena);
  text_print(&text, "{\"kernels\": [");
  const char *separator = "\n";
  for (int index = 0; index < context->modules.count; index++) {
    const Module *ptx = context->modules.items[index]->ptx;
    for (int number = 0; number < ptx->kernels.count; number++, separator = ",\n") {
      text_print(&text, "%s", separator);
      ptx_print_counters(&text, ptx->kernels.items[number]);
    }
  }
  text_print(&text, "\n]}\n");
  if (context->memory.device > 0) path = format_string(context->arena, "%s.%d", path, context->memory.device);
  if (!write_file(context->arena, path, text.bytes, text.length))
    refuse(CUDA_ERROR_INVALID_VALUE, "cannot write the counters to %s: %s", path, strerror(errno));
}
