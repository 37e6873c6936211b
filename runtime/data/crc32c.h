// The checksum of TFRecord files, which TensorBoard's event files share.
#pragma once

#include <stddef.h>
#include <stdint.h>

// CRC-32C, rotated and offset as that format stores it. zlib's CRC has another polynomial.
uint32_t masked_crc32c(const void *bytes, size_t length);
