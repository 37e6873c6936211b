#include "runtime/search/calls.h"

Call begin_call(const StapesHeader *image, StapesProgram *program, const char *name, int64_t bucket) {
  return (Call){image, program, stapes_find_entry(image, name, bucket), .name = name};
}

static const StapesTensor *find_port(const Call *call, const char *name) {
  return call->entry == NULL ? NULL : stapes_find_tensor(call->image, call->entry, name);
}

int64_t port_size(const Call *call, const char *name, int axis) {
  const StapesTensor *tensor = find_port(call, name);
  return tensor != NULL && axis < tensor->rank ? tensor->sizes[axis] : 0;
}

void bind_port(Call *call, const char *name, void *values) {
  const StapesTensor *tensor = find_port(call, name);
  if (tensor == NULL) return;
  call->ports[call->port_count].tensor = tensor;
  call->ports[call->port_count++].values = values;
}

void *add_port(Call *call, Blocks *blocks, const char *name) {
  const StapesTensor *tensor = find_port(call, name);
  if (tensor == NULL) call->missing = name;
  void *values = TAKE(blocks, int32_t, tensor == NULL ? 0 : stapes_element_count(tensor));
  bind_port(call, name, values);
  return values;
}

StapesStatus prepare_call(const Call *call, StapesError *error) {
  if (call->entry == NULL)
    return stapes_fail(error, STAPES_INVALID_PROGRAM, "the program has no entry point '%s'", call->name);
  if (call->missing != NULL)
    return stapes_fail(error, STAPES_INVALID_PROGRAM, "the program's entry point '%s' has no '%s'",
                       call->name, call->missing);
  return stapes_prepare(call->program, call->entry, error);
}

static StapesStatus copy_ports(const Call *call, StapesRole role, StapesError *error) {
  for (int index = 0; index < call->port_count; index++) {
    const StapesTensor *tensor = call->ports[index].tensor;
    if (tensor->role != role) continue;
    size_t bytes = sizeof(int32_t) * (size_t)stapes_element_count(tensor);
    RETURN_IF_FAILED(role == STAPES_INPUT
                         ? stapes_write(call->program, tensor, call->ports[index].values, bytes, error)
                         : stapes_read(call->program, tensor, call->ports[index].values, bytes, error));
  }
  return STAPES_OK;
}

StapesStatus run_call(const Call *call, StapesError *error) {
  RETURN_IF_FAILED(copy_ports(call, STAPES_INPUT, error));
  RETURN_IF_FAILED(stapes_run(call->program, call->entry, error));
  return copy_ports(call, STAPES_OUTPUT, error);
}
