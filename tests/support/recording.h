// A run of a GPU program with its inputs and expected results, as a file that `replay` checks on a machine
// that has neither the compiler nor the interpreter.
//
// The file is an int64 bucket, the image, and any number of tensors. Each is a RecordedTensor, its 4-byte
// elements, and a bool for each that says whether it is real.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int64_t place;        // In the image's table of tensors.
  int64_t is_expected;  // After the run; otherwise it is written before.
  double allowed_error;
} RecordedTensor;
