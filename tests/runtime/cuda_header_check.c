// Compiles only if every function and constant that the runtime declares for itself is as cuda.h has it.
#include "runtime/core/cuda/driver.h"
// After ours, so that its macros do not rename anything there.
#include <cuda.h>

#define TEXT_OF(name) #name
#define EXPANDED_TEXT_OF(name) TEXT_OF(name)
#define SAME_TEXT(left, right) (__builtin_strcmp(left, right) == 0)

// cuda.h maps a function's plain name to its current version, so a name that it maps is an old one. The new
// cuEventElapsedTime has the same parameters, and is only in drivers from CUDA 12.8 on.
#define FUNCTION(name, ...)                                                                          \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), CudaResult(__VA_ARGS__)),            \
                 #name " has another type");                                                         \
  _Static_assert(SAME_TEXT(#name, EXPANDED_TEXT_OF(name)) || SAME_TEXT(#name, "cuEventElapsedTime"), \
                 #name " has a newer version");
#define CONSTANT(name, value) _Static_assert((name) == (value), #name " has another value");
#include "runtime/core/cuda/driver.def"

int main(void) { return 0; }
