// Instructions that only compute.
#pragma once

#include "tests/gpu/ptx/code.h"

#define COMPUTE(name)                                                                   \
  void name(void *restrict result, UNUSED const void *first, UNUSED const void *second, \
            UNUSED const void *third, UNUSED const void *fourth, UNUSED const Instruction *instruction)
#define UNUSED __attribute__((unused))

typedef struct {
  const char *name;  // The opcode with _ for its dots, less the modifiers that `flags` allows.
  Compute *compute;
  Type types[5];  // Of the result, then the sources. 0 bits ends the list.
  unsigned flags;
  Dependence dependence;
} Operation;

const Operation *find_operation(const char *name);

// Instruction.mode of a comparison: the outcomes that make it true.
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

// Applies .ftz, .sat and directed rounding around an f32 or f64 operation.
Compute compute_with_float_modes;

// `count` elements of `source_type` into one value, and element `mode` out of one.
Compute pack_elements, unpack_element;

// conversions.c: cvt, and arithmetic on f16 and bf16, whose operation is `mode`.
#define HALF_OPERATIONS "add", "sub", "mul", "min", "max", "fma", "neg", "abs", "ex2", "tanh"
enum { HALF_ADD, HALF_SUB, HALF_MUL, HALF_MIN, HALF_MAX, HALF_FMA, HALF_NEG, HALF_ABS, HALF_EX2, HALF_TANH };
Compute compute_on_halves, compare_halves;
Compute *choose_conversion(const Instruction *instruction);
double decode_float(uint64_t bits, Type type);

// As PTX's min and max: NaN loses unless `keeps_nan`, and -0 is less than 0.
#define FLOAT_MINIMUM(a, b, keeps_nan) FLOAT_EXTREME(a, b, keeps_nan, (a) < (b), __builtin_copysign(1, a) < 0)
#define FLOAT_MAXIMUM(a, b, keeps_nan) FLOAT_EXTREME(a, b, keeps_nan, (a) > (b), __builtin_copysign(1, a) > 0)
#define FLOAT_EXTREME(a, b, keeps_nan, a_wins, a_wins_tie) \
  ((a_wins) | (((a) == (b)) & (a_wins_tie)) | ((keeps_nan) ? (a) != (a) : (b) != (b)) ? (a) : (b))
