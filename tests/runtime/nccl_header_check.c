// Compiles only if every function and constant that the runtime declares for itself is as nccl.h has it.
#include <nccl.h>

#include "runtime/replicas/nccl.h"

// No type of ours can be the header's unnamed struct, but one of its size and alignment is passed alike.
_Static_assert(sizeof(NcclId) == sizeof(ncclUniqueId), "ncclUniqueId has another size");
_Static_assert(_Alignof(NcclId) == _Alignof(ncclUniqueId), "ncclUniqueId has another alignment");
#define NcclId ncclUniqueId  // NOLINT(readability-identifier-naming)

#define FUNCTION(result, name, ...)                                                   \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), \
                 #name " has another type");
#define CONSTANT(name, value) _Static_assert((name) == (value), #name " has another value");
#include "runtime/replicas/nccl.def"

int main(void) { return 0; }
