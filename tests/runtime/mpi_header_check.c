// Holds every function, handle and constant that the runtime declares for itself to Open MPI's mpi.h.
#include <mpi.h>

#include "runtime/replicas/mpi.h"

int main(void) {
  bool is_same = MPI_STATUS_IGNORE == NULL;
#define FUNCTION(name, ...)                                                              \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), int(__VA_ARGS__)), #name \
                 " has another "                                                         \
                 "type");
#define HANDLE(name, type, symbol)                                                                 \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), type), #name " has another type"); \
  is_same &= (void *)(name) == (void *)&(symbol);
#define CONSTANT(name, value) is_same &= (intptr_t)(name) == (value);
#include "runtime/replicas/mpi.def"
  return !is_same;
}
