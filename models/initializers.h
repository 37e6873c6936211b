// The values that variables start from. They follow Keras's initializers.
#pragma once

#include "frontend/spec.h"
#include "ir/ops.h"

typedef enum {
  FIRST_CONSTANT,          // `scale` everywhere.
  FIRST_UNIFORM,           // In [-scale, scale).
  FIRST_TRUNCATED_NORMAL,  // A normal cut at two standard deviations, and then scaled to one of `scale`.
  FIRST_ORTHOGONAL,        // A matrix of orthonormal rows, whose width is a multiple of its height.
  FIRST_LSTM_BIAS,         // 1 for the forget gate, 0 for the others.
  FIRST_SINUSOIDS,  // Whisper's positions, [positions, width]: sines and then cosines, at rates from 1 to
                    // 1e-4.
} FirstValueKind;

typedef struct {
  FirstValueKind kind;
  double scale;
} FirstValue;

static inline FirstValue filled_with(double value) { return (FirstValue){FIRST_CONSTANT, value}; }
// For a kernel [..., inputs, outputs].
FirstValue scaled_by_fans(InitializerType initializer, Integers sizes);

// Its context is a FirstValue.
Initializer build_first_value;
