// IEEE half precision, for the numbers that it holds exactly.
#pragma once

#include <stdint.h>
#include <string.h>

enum { NOT_AN_F16 = -1 };

// Its 16 bits, or NOT_AN_F16 if it is not finite or would be rounded.
static inline int32_t exact_f16(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  int32_t sign = (int32_t)(bits >> 31 << 15), exponent = (int32_t)(bits >> 23 & 255) - 127;
  if (bits << 1 == 0) return sign;
  if (exponent > 15 || exponent < -24) return NOT_AN_F16;
  int32_t digits = (int32_t)(bits & 0x7fffff) | 0x800000, normal = exponent < -14 ? -14 : exponent;
  int dropped = 13 + normal - exponent;
  // The leading digit of a normal number carries into its exponent.
  return digits % (1 << dropped) != 0 ? NOT_AN_F16 : sign + ((normal + 14) << 10) + (digits >> dropped);
}
