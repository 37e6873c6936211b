#include "runtime/replicas/gpu_list.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const char *parse_gpu_list(const char *text, GpuList *gpus) {
  static const char separators[] = "[](), ", wanted[] = "up to 64 numbers of GPUs, as in 0,1";
  *gpus = (GpuList){0};
  for (text += strspn(text, separators); *text != '\0'; text += strspn(text, separators)) {
    char *end = NULL;
    long long number = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || number > INT32_MAX || gpus->count == MOST_GPUS) return wanted;
    for (int index = 0; index < gpus->count; index++)
      if (gpus->items[index] == number) return "each GPU once";
    gpus->items[gpus->count++] = (int32_t)number;
    text = end;
  }
  return gpus->count > 0 ? NULL : wanted;
}
