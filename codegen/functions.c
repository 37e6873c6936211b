#include "codegen/functions.h"

#include <float.h>
#include <math.h>

#include "ir/op_table.h"

// Adding this leaves a number's nearest integer in the low bits of the mantissa.
static const double ROUNDER = 0x1.8p23;

static Value real(Code *code, double value) { return constant_of(code, REAL, value); }
static Value integer(Code *code, double value) { return constant_of(code, INTEGER, value); }
static Value bits_of(Code *code, Value value) { return cast(code, "arith.bitcast", value, INTEGER); }
static Value from_bits(Code *code, Value bits) { return cast(code, "arith.bitcast", bits, REAL); }

// Lowest coefficient first.
static Value polynomial(Code *code, Value variable, int count, const double *coefficients) {
  Value sum = real(code, coefficients[count - 1]);
  for (int index = count - 2; index >= 0; index--)
    sum = multiply_add(code, sum, variable, real(code, coefficients[index]));
  return sum;
}

// value - multiple * period. The period goes in pieces of 8 bits, whose products with 16-bit multiples are
// exact even without a fused multiply-add (Cody and Waite).
static Value reduce_argument(Code *code, Value value, Value multiple, double period, int exact_pieces) {
  for (int piece = 0; piece < exact_pieces; piece++) {
    double unit = ldexp(1, ilogb(period) - 7), leading = round(period / unit) * unit;
    value = multiply_add(code, multiple, real(code, -leading), value);
    period -= leading;
  }
  return multiply_add(code, multiple, real(code, -period), value);
}

// power * exp(unit * rest), with a power of two and |unit * rest| <= ln(2) / 2.
typedef struct {
  Value power, rest;
  double unit;
} Exponential;

static Value power_of_two(Code *code, Value rounded_exponent) {
  return from_bits(code, binary(code, "arith.shli", bits_of(code, rounded_exponent), integer(code, 23)));
}

// Of exp(sign * value) / 2^spare.
static Exponential split_exponential(Code *code, double sign, Value value, double lowest, double highest,
                                     int spare) {
  value = greatest(code, value, real(code, lowest));
  value = least(code, value, real(code, highest));
  Value rounder = real(code, ROUNDER + 127 - spare);
  Value exponent = multiply_add(code, value, real(code, sign * M_LOG2E), rounder);
  Value rest = reduce_argument(code, value, minus(code, exponent, rounder), sign * M_LN2, 1);
  return (Exponential){power_of_two(code, exponent), rest, sign};
}

// factor * exp(unit * rest), within 1.1e-7, by a minimax fit. Estrin's scheme keeps the chain short.
static Value exp_of_rest(Code *code, Exponential parts, double factor) {
  static const double pairs[][2] = {
      {1, 0.999999702}, {0.499991477, 0.166676387}, {0.0418981649, 0.00829027314}};
  Value square = times(code, parts.rest, parts.rest), sum = NO_VALUE;
  for (int index = COUNT_OF(pairs) - 1; index >= 0; index--) {
    double scale = factor * pow(parts.unit, 2 * index);
    Value pair = polynomial(code, parts.rest, 2,
                            (double[]){scale * pairs[index][0], scale * parts.unit * pairs[index][1]});
    sum = sum.id == 0 ? pair : multiply_add(code, sum, square, pair);
  }
  return sum;
}

// A GPU's special function unit takes one number at a time.
static Value call_by_lane(Code *code, const char *form, int count, const Value *operands) {
  bool is_vector = varies(operands[0]) || varies(operands[count - 1]);
  Value result = is_vector ? widen(code, real(code, 0)) : NO_VALUE;
  for (int lane = 0; lane < (is_vector ? code->lanes : 1); lane++) {
    Value scalars[2];
    for (int index = 0; index < count; index++) scalars[index] = extract_lane(code, operands[index], lane);
    Value element = write_pure(code, REAL, 1, form, count, scalars);
    result = is_vector ? insert_lane(code, result, lane, element) : element;
  }
  return result;
}

// A GPU's exactly rounded division is a subroutine; this one is within 2 units in the last place.
Value emit_divide(Code *code, Value left, Value right) {
  if (!code->is_gpu) return binary(code, "arith.divf", left, right);
  return call_by_lane(code, "llvm.call_intrinsic \"llvm.nvvm.div.full\"($0, $1) : (f32, f32) -> f32",
                      VALUES(left, right));
}

Value emit_rsqrt(Code *code, Value value) {
  if (code->is_gpu)
    return call_by_lane(code, "llvm.call_intrinsic \"llvm.nvvm.rsqrt.approx.f\"($0) : (f32) -> f32",
                        VALUES(value));
  Value root = unary(code, "math.sqrt", value);
  return emit_divide(code, real(code, 1), root);
}

static Value gpu_power_of_two(Code *code, Value value, double factor) {
  Value exponent = times(code, value, real(code, factor));
  return call_by_lane(code, "llvm.call_intrinsic \"llvm.nvvm.ex2.approx.ftz.f32\"($0) : (f32) -> f32",
                      VALUES(exponent));
}

// To the nearest, and to the even one of two.
Value emit_round_to_bf16(Code *code, Value value) {
  if (code->is_gpu) return cast(code, "arith.extf", cast(code, "arith.truncf", value, HALF), REAL);
  Value bits = bits_of(code, value), upper = binary(code, "arith.shrui", bits, integer(code, 16));
  bits = plus(code, bits, plus_constant(code, binary(code, "arith.andi", upper, integer(code, 1)), 0x7fff));
  Value rounded = from_bits(code, binary(code, "arith.andi", bits, integer(code, -0x10000)));
  Value is_number = compare(code, "ord", value, value);
  return choose(code, is_number, rounded, real(code, NAN));
}

// The largest results are a little below 2^128, which is no f32, so one factor of two stays out of the power.
Value emit_exp(Code *code, Value value) {
  if (code->is_gpu) return gpu_power_of_two(code, value, M_LOG2E);
  Exponential parts = split_exponential(code, 1, value, -87.5, 89, 1);
  return times(code, parts.power, exp_of_rest(code, parts, 2));
}

// The rate is rounded in any case, so the argument needs no reduction in two steps.
Value emit_decay(Code *code, Value value, double rate) {
  Value rounder = real(code, ROUNDER + 127), in_octaves = real(code, rate * M_LOG2E);
  value = greatest(code, value, real(code, -127 / (rate * M_LOG2E)));
  Value exponent = multiply_add(code, value, in_octaves, rounder);
  Value rest = multiply_add(code, value, in_octaves, minus(code, rounder, exponent));
  Exponential parts = {power_of_two(code, exponent), rest, M_LN2};
  return times(code, parts.power, exp_of_rest(code, parts, 1));
}

Value emit_sigmoid(Code *code, Value value) {
  if (code->is_gpu) {
    Value power = gpu_power_of_two(code, value, -M_LOG2E), sum = plus(code, power, real(code, 1));
    return call_by_lane(code, "llvm.call_intrinsic \"llvm.nvvm.rcp.approx.ftz.f\"($0) : (f32) -> f32",
                        VALUES(sum));
  }
  Exponential parts = split_exponential(code, -1, value, -88, 88, 0);
  Value one = real(code, 1);
  return binary(code, "arith.divf", one, multiply_add(code, parts.power, exp_of_rest(code, parts, 1), one));
}

// With m = exp(2x) - 1, tanh(x) = m / (m + 2), which loses nothing near 0.
Value emit_tanh(Code *code, Value value) {
  // A least-squares fit of (exp(r) - 1 - r) / r^2.
  static const double coefficients[] = {0.500000005, 0.166665406, 0.0416663516, 0.00836682783, 0.00139412156};
  Exponential parts = split_exponential(code, 1, plus(code, value, value), -20, 20, 0);
  Value curve = polynomial(code, parts.rest, COUNT_OF(coefficients), coefficients);
  Value excess = multiply_add(code, times(code, parts.rest, parts.rest), curve, parts.rest);
  Value less_one = multiply_add(code, parts.power, excess, minus(code, parts.power, real(code, 1)));
  return emit_divide(code, less_one, plus(code, less_one, real(code, 2)));
}

// value = 2^e m with m within a factor of sqrt(2) of 1, and log(m) = 2 atanh((m - 1) / (m + 1)).
Value emit_log(Code *code, Value value) {
  static const double series[] = {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9};
  enum { BITS_OF_ROOT_HALF = 0x3f3504f3 };
  Value bits = bits_of(code, value), shift = integer(code, 23);
  Value exponent = binary(code, "arith.shrsi", plus_constant(code, bits, -BITS_OF_ROOT_HALF), shift);
  Value mantissa = from_bits(code, minus(code, bits, binary(code, "arith.shli", exponent, shift)));
  Value below = minus(code, mantissa, real(code, 1));
  Value ratio = emit_divide(code, below, plus(code, mantissa, real(code, 1)));
  Value result = times(code, ratio, polynomial(code, times(code, ratio, ratio), COUNT_OF(series), series));
  Value ln_2 = real(code, M_LN2);
  result = multiply_add(code, cast(code, "arith.sitofp", exponent, REAL), ln_2, result);

  Value undefined = real(code, NAN), lowest = real(code, -INFINITY);
  Value if_tiny = choose(code, compare(code, "olt", value, real(code, 0)), undefined, lowest);
  result = choose(code, compare(code, "olt", value, real(code, FLT_MIN)), if_tiny, result);
  return choose(code, compare(code, "olt", value, real(code, INFINITY)), result, value);
}

// sin(k pi + r) = (-1)^k sin(r), and cos((k - 1/2) pi + r) = (-1)^k sin(r).
Value emit_sine(Code *code, Value value, bool is_cosine) {
  static const double series[] = {
      1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800};
  Value rounder = real(code, ROUNDER), phase = real(code, is_cosine ? 0.5 : 0);
  Value half_turns = plus(code, multiply_add(code, value, real(code, M_1_PI), phase), rounder);
  Value rest = reduce_argument(code, value, minus(code, minus(code, half_turns, rounder), phase), M_PI, 3);
  Value sine = times(code, rest, polynomial(code, times(code, rest, rest), COUNT_OF(series), series));
  Value shift = integer(code, 31);
  Value sign = binary(code, "arith.shli", bits_of(code, half_turns), shift);
  return from_bits(code, binary(code, "arith.xori", bits_of(code, sine), sign));
}

// Plain x86-64 has no instruction for it.
Value emit_floor(Code *code, Value value) {
  Value truncated = cast(code, "arith.sitofp", cast(code, "arith.fptosi", value, INTEGER), REAL);
  Value one_less = minus(code, truncated, real(code, 1));
  Value lowered = choose(code, compare(code, "olt", value, truncated), one_less, truncated);
  Value magnitude = unary(code, "math.absf", value);
  return choose(code, compare(code, "olt", magnitude, real(code, 0x1p23)), lowered, value);
}

static Value fold_bits(Code *code, Value bits, int distance) {
  return binary(code, "arith.xori", bits, binary(code, "arith.shrui", bits, integer(code, distance)));
}

Value emit_hash(Code *code, Value left, Value right) {
  // Lane i holds (right + i * stride) * step, which splits into a scalar product and a constant vector.
  Value bits = plus(code, left, times_constant(code, with_stride(right, 0), HASH_STEP));
  if (right.stride != 0)
    bits = plus(code, bits, times_constant(code, with_stride(integer(code, 0), right.stride), HASH_STEP));
  bits = times_constant(code, fold_bits(code, bits, 16), HASH_FIRST_FACTOR);
  bits = times_constant(code, fold_bits(code, bits, 15), HASH_SECOND_FACTOR);
  return fold_bits(code, bits, 15);
}

Value emit_survives(Code *code, Value hash, double rate) {
  Value number = binary(code, "arith.shrui", hash, integer(code, 32 - RANDOM_BITS));
  return compare(code, "slt", number, integer(code, ceil(ldexp(fmax(0, (float)(1 - rate)), RANDOM_BITS))));
}
