// Checks UTF-8 a byte at a time, where there is no library to do it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// 0 if no character starts with this byte.
static inline int length_of_character(char byte) {
  uint8_t first = (uint8_t)byte;
  return first < 0x80 ? 1 : first < 0xc2 ? 0 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : first < 0xf5 ? 4 : 0;
}

// Whether `byte` may follow the first `length` of a character. The second's range rules out overlong forms,
// surrogates and what lies beyond Unicode.
static inline bool continues_character(const char *character, int length, char byte) {
  uint8_t first = length == 1 ? (uint8_t)character[0] : 0;
  uint8_t lowest = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
  uint8_t highest = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
  return (uint8_t)byte >= lowest && (uint8_t)byte <= highest;
}
