// Expands operations.def into a vectorisable loop and a table row for each operation.
#include "tests/gpu/ptx/operations.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

// PTX's types, under PTX's names.
typedef uint16_t b16, u16;
typedef uint32_t b32, u32, pred, none;
typedef uint64_t b64, u64;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef float f32;
typedef double f64;

// clang-format off
#define TYPE_none {BITS, 0, false}
#define TYPE_pred {PREDICATE, 1, false}
#define TYPE_b16 {BITS, 16, false}
#define TYPE_b32 {BITS, 32, false}
#define TYPE_b64 {BITS, 64, false}
#define TYPE_u16 {UNSIGNED, 16, false}
#define TYPE_u32 {UNSIGNED, 32, false}
#define TYPE_u64 {UNSIGNED, 64, false}
#define TYPE_s16 {SIGNED, 16, false}
#define TYPE_s32 {SIGNED, 32, false}
#define TYPE_s64 {SIGNED, 64, false}
#define TYPE_f32 {FLOAT, 32, false}
#define TYPE_f64 {FLOAT, 64, false}

#define STORAGE(T) __typeof__(_Generic((T)0, u16: (u32)0, s16: (u32)0, default: (T)0))
#define WORD(T) __typeof__(_Generic((T)0, u64: (u64)0, s64: (u64)0, default: (u32)0))
// clang-format on
#define BITS_OF(value) ((u32)sizeof(value) * 8)

typedef union {
  u32 bits;
  f32 value;
} Single;

// A GPU's f32 arithmetic gives this one NaN, which upsets rounding done by adding to a float's bits.
static inline f32 quiet_f32(f32 value) { return isnan(value) ? (Single){0x7FFFFFFF}.value : value; }
static inline f64 quiet_f64(f64 value) { return value; }

static inline f32 drop_bits(f32 value, int count) {
  if (!isnormal(value)) return quiet_f32(value);
  return (Single){((Single){.value = value}.bits + (1U << (count - 1))) >> count << count}.value;
}

static inline f32 to_multiple(f32 value, f32 step) { return quiet_f32(rintf(value / step) * step); }

static inline int highest_bit(u64 value) { return value == 0 ? -1 : 63 - __builtin_clzll(value); }

// Here and in extract_field, a signed value arrives sign-extended.
static inline int highest_non_sign_bit(u64 value, bool is_signed) {
  return highest_bit(is_signed && (s64)value < 0 ? ~value : value);
}

static inline u64 low_bits(u32 count) { return count < 64 ? (1ULL << count) - 1 : ~0ULL; }

static inline u64 extract_field(u64 value, u32 position, u32 length, bool is_signed) {
  if (!is_signed) return position < 64 ? value >> position & low_bits(length) : 0;
  s64 shifted = (s64)value >> (position < 64 ? position : 63);
  if (length == 0 || length >= 64) return length == 0 ? 0 : shifted;
  return (s64)((u64)shifted << (64 - length)) >> (64 - length);
}

static inline u64 insert_field(u64 field, u64 base, u32 position, u32 length) {
  if (position >= 64) return base;
  u64 mask = low_bits(length) << position;
  return (base & ~mask) | (field << position & mask);
}

static inline u64 reverse_bits(u64 value) {
  u64 reversed = 0;
  for (int bit = 0; bit < 64; bit++) reversed = reversed << 1 | (value >> bit & 1);
  return reversed;
}

static inline u32 pick_byte(u32 low, u32 high, u32 selector) {
  u32 byte = (selector & 4 ? high : low) >> (selector & 3) * 8 & 0xFF;
  return selector & 8 ? (byte >> 7) * 0xFF : byte;
}

static inline u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
  u32 bits = 0;
  for (int row = 0; row < 8; row++)
    bits |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return bits;
}

#define SOURCE(T, name, row) UNUSED T name = (T)((const STORAGE(T) *)(row))[lane]
#define OPERATION(name, R, A, B, C, D, allowed, dependence, value)                   \
  static COMPUTE(compute_##name) {                                                   \
    UNUSED typedef WORD(R) Word;                                                     \
    UNUSED u32 mode = instruction->mode, keeps_nan = instruction->flags & KEEPS_NAN; \
    for (int lane = 0; lane < LANES; lane++) {                                       \
      SOURCE(A, a, first);                                                           \
      SOURCE(B, b, second);                                                          \
      SOURCE(C, c, third);                                                           \
      SOURCE(D, d, fourth);                                                          \
      ((STORAGE(R) *)result)[lane] = (STORAGE(R))(value);                            \
    }                                                                                \
  }
#include "tests/gpu/ptx/operations.def"
#undef OPERATION

const Operation *find_operation(const char *name) {
  static const Operation OPERATIONS[] = {
#define OPERATION(name, R, A, B, C, D, allowed, dependence, value) \
  {#name, compute_##name, {TYPE_##R, TYPE_##A, TYPE_##B, TYPE_##C, TYPE_##D}, allowed, dependence},
#include "tests/gpu/ptx/operations.def"
  };
  for (int index = 0; index < COUNT_OF(OPERATIONS); index++)
    if (same_string(OPERATIONS[index].name, name)) return &OPERATIONS[index];
  return NULL;
}

static void flush_subnormals(u32 *flushed, const u32 *values) {
  for (int lane = 0; lane < LANES; lane++)
    flushed[lane] = values[lane] & 0x7F800000 ? values[lane] : values[lane] & 0x80000000;
}

COMPUTE(compute_with_float_modes) {
  static const int ROUNDINGS[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const void *sources[3] = {first, second, third};
  Row flushed[3];
  for (int index = 0; index < 3 && (instruction->flags & FLUSHES); index++) {
    flush_subnormals(flushed[index].lanes, sources[index]);
    sources[index] = &flushed[index];
  }
  if (instruction->rounding != TO_NEAREST) fesetround(ROUNDINGS[instruction->rounding]);
  instruction->compute(result, sources[0], sources[1], sources[2], fourth, instruction);
  if (instruction->rounding != TO_NEAREST) fesetround(FE_TONEAREST);
  if (instruction->flags & FLUSHES) flush_subnormals(result, result);
  f32 *values = result;
  for (int lane = 0; lane < LANES && (instruction->flags & SATURATES); lane++)
    values[lane] = values[lane] > 1 ? 1 : values[lane] > 0 ? values[lane] : 0;
}

COMPUTE(pack_elements) {
  const u32 *elements[4] = {first, second, third, fourth};
  int bits = instruction->source_type.bits;
  u32 mask = (u32)low_bits(bits);
  bool wide = instruction->results[0].is_wide;
  memset(result, 0, sizeof(Row) << wide);
  for (int index = 0; index < instruction->count; index++) {
    for (int lane = 0; lane < LANES && wide; lane++)
      ((u64 *)result)[lane] |= (u64)(elements[index][lane] & mask) << index * bits;
    for (int lane = 0; lane < LANES && !wide; lane++)
      ((u32 *)result)[lane] |= (elements[index][lane] & mask) << index * bits;
  }
}

COMPUTE(unpack_element) {
  u32 shift = instruction->mode * instruction->source_type.bits;
  bool wide = instruction->sources[0].is_wide;
  for (int lane = 0; lane < LANES; lane++)
    ((u32 *)result)[lane] =
        wide ? (u32)(((const u64 *)first)[lane] >> shift) : ((const u32 *)first)[lane] >> shift;
}
