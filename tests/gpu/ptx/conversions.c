// cvt between any two types, and arithmetic on f16 and bf16. Both work exactly and then round once.
#include <math.h>

#include "tests/gpu/ptx/operations.h"

typedef union {
  uint64_t bits;
  double value;
} Double;

static int mantissa_bits(Type type) {
  if (type.kind != FLOAT) return type.kind == BRAIN_FLOAT ? 7 : 10;
  return type.bits == 16 ? 10 : type.bits == 32 ? 23 : 52;
}

static int exponent_bits(Type type) {
  if (type.kind != FLOAT) return 8;
  return type.bits == 16 ? 5 : type.bits == 32 ? 8 : 11;
}

static uint64_t infinity_of(Type type) { return ((1ULL << exponent_bits(type)) - 1) << mantissa_bits(type); }
static uint64_t sign_of(Type type) { return 1ULL << (exponent_bits(type) + mantissa_bits(type)); }

double decode_float(uint64_t bits, Type type) {
  if (type.bits == 64) return (Double){bits}.value;
  int width = mantissa_bits(type), bias = (1 << (exponent_bits(type) - 1)) - 1;
  uint64_t magnitude = bits & (sign_of(type) - 1);
  // Placed in a double's fields, the bits read as the value times a power of two.
  double value = (Double){magnitude << (52 - width)}.value * (Double){(uint64_t)(2046 - bias) << 52}.value;
  if (magnitude >= infinity_of(type)) value = magnitude == infinity_of(type) ? INFINITY : NAN;
  return bits & sign_of(type) ? -value : value;
}

// The float nearest to magnitude * 2^exponent. A tf32 comes back in its 19 bits.
static uint64_t encode_exact(bool negative, uint64_t magnitude, int exponent, Type type, Rounding rounding) {
  uint64_t sign = negative ? sign_of(type) : 0;
  if (magnitude == 0) return sign;
  int width = mantissa_bits(type), bias = (1 << (exponent_bits(type) - 1)) - 1;
  int scale = 63 - __builtin_clzll(magnitude) + exponent;
  if (scale < 1 - bias) scale = 1 - bias;
  int dropped = scale - width - exponent;
  uint64_t kept = 0, fraction = 0, half = 1ULL << 63;
  if (dropped <= 0)
    kept = magnitude << -dropped;
  else if (dropped < 64)
    kept = magnitude >> dropped, fraction = magnitude << (64 - dropped);
  else
    fraction = dropped == 64 ? magnitude : 1;
  bool outward = rounding == (negative ? DOWNWARD : UPWARD);
  bool nearest = rounding == TO_NEAREST || rounding == TO_NEAREST_AWAY;
  bool tie_goes_up = rounding == TO_NEAREST_AWAY || (kept & 1);
  kept += nearest ? fraction > half || (fraction == half && tie_goes_up) : outward && fraction != 0;
  uint64_t bits = ((uint64_t)(scale + bias - 1) << width) + kept;
  return sign | (bits < infinity_of(type) ? bits : infinity_of(type) - !(nearest || outward));
}

static uint64_t flush_subnormal(uint64_t bits, Type type) {
  return bits & infinity_of(type) ? bits : bits & sign_of(type);
}

static uint64_t encode_float(double value, Type type, Rounding rounding, unsigned flags) {
  if (flags & SATURATES) value = value > 1 ? 1 : value > 0 ? value : 0;
  if (isnan(value)) return sign_of(type) - 1;
  if ((flags & RECTIFIES) && value <= 0) return 0;
  bool negative = signbit(value);
  uint64_t bits = (Double){.value = fabs(value)}.bits, exponent = bits >> 52;
  uint64_t magnitude = exponent == 0 ? 2 * bits : (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
  bits = isinf(value) ? infinity_of(type) | (negative ? sign_of(type) : 0)
                      : encode_exact(negative, magnitude, (int)exponent - 1075, type, rounding);
  if ((flags & STAYS_FINITE) && (bits & infinity_of(type)) == infinity_of(type)) bits--;
  return flags & FLUSHES ? flush_subnormal(bits, type) : bits;
}

static bool is_integer(Type type) { return type.kind == SIGNED || type.kind == UNSIGNED; }
static bool is_single(Type type) { return type.kind == FLOAT && type.bits == 32; }

static uint64_t extend(uint64_t value, Type type) {
  uint64_t mask = ~0ULL >> (64 - type.bits), sign = type.kind == SIGNED ? 1ULL << (type.bits - 1) : 0;
  return ((value & mask) ^ sign) - sign;
}

static uint64_t clamp_integer(__int128 value, Type type) {
  __int128 most = ((__int128)1 << (type.bits - (type.kind == SIGNED))) - 1;
  __int128 least = type.kind == SIGNED ? -most - 1 : 0;
  return (uint64_t)(value < least ? least : value > most ? most : value);
}

static uint64_t convert_value(uint64_t bits, const Instruction *instruction) {
  Type from = instruction->source_type, to = instruction->type;
  Rounding rounding = instruction->rounding;
  unsigned flags = instruction->flags;
  double value = 0;
  if (is_integer(from)) {
    bits = extend(bits, from);
    bool negative = from.kind == SIGNED && (int64_t)bits < 0;
    if (is_integer(to)) return clamp_integer(negative ? (int64_t)bits : (__int128)bits, to);
    value = decode_float(encode_exact(negative, negative ? -bits : bits, 0, to, rounding), to);
  } else {
    value = decode_float((flags & FLUSHES) && is_single(from) ? flush_subnormal(bits, from) : bits, from);
  }
  if (flags & ROUNDS_TO_INTEGER)
    value = rounding == TO_NEAREST ? rint(value)
            : rounding == TO_ZERO  ? trunc(value)
            : rounding == DOWNWARD ? floor(value)
                                   : ceil(value);
  if (!is_integer(to))
    return encode_float(value, to, rounding, is_single(to) ? flags : flags & ~FLUSHES)
           << (to.kind == TENSOR_FLOAT ? 13 : 0);
  if (isnan(value)) return from.bits == 64 || to.bits == 64 ? extend(1ULL << (to.bits - 1), to) : 0;
  return clamp_integer(fabs(value) < 0x1p63 ? (int64_t)value : (__int128)fmax(-0x1p65, fmin(value, 0x1p65)),
                       to);
}

static inline uint64_t read_lane(const void *row, bool wide, int lane) {
  return wide ? ((const uint64_t *)row)[lane] : ((const uint32_t *)row)[lane];
}

static inline void write_lane(void *row, bool wide, int lane, uint64_t value) {
  if (wide)
    ((uint64_t *)row)[lane] = value;
  else
    ((uint32_t *)row)[lane] = (uint32_t)value;
}

static COMPUTE(convert_anything) {
  for (int lane = 0; lane < LANES; lane++) {
    uint64_t bits = convert_value(read_lane(first, instruction->sources[0].is_wide, lane), instruction);
    if (instruction->type.is_pair)
      bits = bits << 16 | convert_value(read_lane(second, false, lane), instruction);
    write_lane(result, instruction->results[0].is_wide, lane, bits);
  }
}

static COMPUTE(resize_integer) {
  Type from = instruction->source_type, to = instruction->type;
  bool from_wide = instruction->sources[0].is_wide, to_wide = instruction->results[0].is_wide;
  for (int lane = 0; lane < LANES; lane++)
    write_lane(result, to_wide, lane, extend(extend(read_lane(first, from_wide, lane), from), to));
}

static inline uint32_t round_off_bits(uint32_t bits, int count, uint32_t tie_goes_up) {
  bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return (is_nan ? 0x7FFFFFFF : bits + (1U << (count - 1)) - 1 + tie_goes_up) >> count;
}

static inline uint32_t round_to_bf16(uint32_t bits) { return round_off_bits(bits, 16, bits >> 16 & 1); }

// The conversions that inner loops use, in vectorisable form.
#define SHORTCUT(name, From, To, value)                                              \
  static COMPUTE(name) {                                                             \
    for (int lane = 0; lane < LANES; lane++) {                                       \
      UNUSED From a = ((const From *)first)[lane], b = ((const From *)second)[lane]; \
      ((To *)result)[lane] = (value);                                                \
    }                                                                                \
  }
SHORTCUT(bf16_from_f32, uint32_t, uint32_t, round_to_bf16(a))
SHORTCUT(bf16x2_from_f32, uint32_t, uint32_t, round_to_bf16(a) << 16 | round_to_bf16(b))
SHORTCUT(tf32_from_f32, uint32_t, uint32_t, round_off_bits(a, 13, 1) << 13)
SHORTCUT(f32_from_bf16, uint32_t, uint32_t, a << 16)
SHORTCUT(f32_from_s32, int32_t, float, (float)a)
SHORTCUT(f32_from_u32, uint32_t, float, (float)a)

Compute *choose_conversion(const Instruction *instruction) {
  Type from = instruction->source_type, to = instruction->type;
  Rounding rounding = instruction->rounding;
  if (instruction->flags != 0) return convert_anything;
  if (is_integer(from) && is_integer(to)) return resize_integer;
  if (instruction->sources[0].is_wide || instruction->results[0].is_wide) return convert_anything;
  if (is_single(from) && to.kind == TENSOR_FLOAT && rounding == TO_NEAREST_AWAY) return tf32_from_f32;
  if (rounding != TO_NEAREST) return convert_anything;
  if (is_single(from) && to.kind == BRAIN_FLOAT) return to.is_pair ? bf16x2_from_f32 : bf16_from_f32;
  if (is_single(to) && from.kind == BRAIN_FLOAT) return f32_from_bf16;
  if (is_single(to) && is_integer(from) && from.bits == 32)
    return from.kind == SIGNED ? f32_from_s32 : f32_from_u32;
  return convert_anything;
}

// An inexact sum gets an odd last bit, so that rounding it again gives what rounding the exact sum would.
static double sum_rounded_to_odd(double left, double right) {
  Double sum = {.value = left + right};
  double right_part = sum.value - left, error = (left - (sum.value - right_part)) + (right - right_part);
  if (isfinite(sum.value) && error != 0 && sum.bits % 2 == 0)
    sum.bits += (error > 0) == (sum.value > 0) ? 1 : -1;
  return sum.value;
}

static double read_half(const void *row, int lane, uint32_t half, const Instruction *instruction) {
  uint64_t bits = ((const uint32_t *)row)[lane] >> 16 * half & 0xFFFF;
  return decode_float(instruction->flags & FLUSHES ? flush_subnormal(bits, instruction->type) : bits,
                      instruction->type);
}

static double apply_to_halves(const Instruction *instruction, double a, double b, double c) {
  switch (instruction->mode) {
    case HALF_ADD: return sum_rounded_to_odd(a, b);
    case HALF_SUB: return sum_rounded_to_odd(a, -b);
    case HALF_MUL: return a * b;
    case HALF_MIN: return FLOAT_MINIMUM(a, b, instruction->flags & KEEPS_NAN);
    case HALF_MAX: return FLOAT_MAXIMUM(a, b, instruction->flags & KEEPS_NAN);
    case HALF_FMA: return sum_rounded_to_odd(a * b, c);
    case HALF_NEG: return -a;
    case HALF_ABS: return fabs(a);
    case HALF_EX2: return exp2(a);
    default: return tanh(a);
  }
}

COMPUTE(compute_on_halves) {
  for (int lane = 0; lane < LANES; lane++) {
    uint32_t bits = 0;
    for (uint32_t half = 0; half <= instruction->type.is_pair; half++) {
      double value = apply_to_halves(instruction, read_half(first, lane, half, instruction),
                                     read_half(second, lane, half, instruction),
                                     read_half(third, lane, half, instruction));
      bits |= encode_float(value, instruction->type, TO_NEAREST, instruction->flags) << 16 * half;
    }
    ((uint32_t *)result)[lane] = bits;
  }
}

// Compares half number `count`.
COMPUTE(compare_halves) {
  for (int lane = 0; lane < LANES; lane++) {
    double a = read_half(first, lane, instruction->count, instruction);
    double b = read_half(second, lane, instruction->count, instruction);
    unsigned outcome = a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED;
    ((uint32_t *)result)[lane] = outcome & instruction->mode ? ALL_LANES : 0;
  }
}
