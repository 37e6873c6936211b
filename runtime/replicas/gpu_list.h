// The value of --devices.
#pragma once

#include <stdint.h>

enum { MOST_GPUS = 64 };

typedef struct {
  int count;
  int32_t items[MOST_GPUS];
} GpuList;

// Reads numbers as in 0,1 or [0, 1]. Returns what the text should have been, or NULL.
const char *parse_gpu_list(const char *text, GpuList *gpus);
