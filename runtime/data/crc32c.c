#include "runtime/data/crc32c.h"

#include <pthread.h>
#include <string.h>

enum { STRIDE = 8 };

// tables[n][byte] is the remainder of that byte with n zero bytes after it.
static uint32_t tables[STRIDE][256];

static void fill_tables(void) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t remainder = byte;
    for (int bit = 1; bit <= 8 * STRIDE; bit++) {
      remainder = remainder >> 1 ^ (remainder & 1 ? 0x82f63b78 : 0);
      if (bit % 8 == 0) tables[bit / 8 - 1][byte] = remainder;
    }
  }
}

uint32_t masked_crc32c(const void *bytes, size_t length) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_tables);
  const uint8_t *next = bytes;
  uint32_t crc = UINT32_MAX;
  for (; length >= STRIDE; length -= STRIDE, next += STRIDE) {
    uint64_t word;
    memcpy(&word, next, sizeof word);
    word ^= crc;
    crc = 0;
#pragma GCC unroll 8
    for (int index = 0; index < STRIDE; index++) crc ^= tables[STRIDE - 1 - index][word >> 8 * index & 0xff];
  }
  for (; length > 0; length--) crc = crc >> 8 ^ tables[0][(crc ^ *next++) & 0xff];
  crc = ~crc;
  return (crc >> 15 | crc << 17) + 0xa282ead8;
}
