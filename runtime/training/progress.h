// Training's progress: a bar on a terminal, and an occasional plain line anywhere else.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
  FILE *stream;
  bool is_terminal, bar_is_showing;
  int64_t first_step, last_step;
  double start_time, shown_time;
  double weight, loss, audio_seconds, step_seconds;  // Sums over recent steps, which fade.
} Progress;

double seconds_now(void);

// `first_step` steps are already done. `stream` may be NULL.
Progress progress_start(FILE *stream, int64_t first_step, int64_t last_step);

void progress_update(Progress *progress, int64_t step, double loss, double audio_seconds,
                     double step_seconds);

// Makes way for a message.
void progress_clear(Progress *progress);
