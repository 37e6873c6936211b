// Seeded random graphs: ops of every family over ragged axes of awkward sizes, with shared values, loops,
// conditions, state and gradients.
//
// Their values stay near 1, and they compare only what is exact, so that f32 and f64 runs agree.
#pragma once

#include "tests/support/sketch.h"

// With `has_gradients`, it ends in output_gradients and a step of descent on its variables.
Sketch *random_sketch(uint64_t seed, bool has_gradients);
