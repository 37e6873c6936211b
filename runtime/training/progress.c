#include "runtime/training/progress.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "runtime/core/host.h"

static const double bar_interval = 0.1, line_interval = 15, fading = 0.95;

double seconds_now(void) { return (double)stapes_nanoseconds() / 1e9; }

Progress progress_start(FILE *stream, int64_t first_step, int64_t last_step) {
  return (Progress){stream, stream != NULL && isatty(fileno(stream)), .first_step = first_step,
                    .last_step = last_step, .start_time = seconds_now()};
}

// A bar that wrapped could not be erased, so it shrinks with the terminal. The cursor goes back to its start,
// where a message that nobody made way for simply overwrites it.
static void draw_bar(Progress *progress, double share, const char *text) {
  static const char done[] = "==============================";
  struct winsize size = {0};
  int columns = ioctl(fileno(progress->stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  int width = (int)fmin(columns - 4 - (int)strlen(text), (int)sizeof done - 1);
  if (width >= 5)
    fprintf(progress->stream, "[%-*.*s] %s\033[K\r", width, (int)(share * width), done, text);
  else
    fprintf(progress->stream, "%.*s\033[K\r", columns - 1, text);
  progress->bar_is_showing = true;
}

void progress_update(Progress *progress, int64_t step, double loss, double audio_seconds,
                     double step_seconds) {
  if (isfinite(loss)) {
    progress->weight = fading * progress->weight + 1;
    progress->loss = fading * progress->loss + loss;
  }
  progress->audio_seconds = fading * progress->audio_seconds + audio_seconds;
  progress->step_seconds = fading * progress->step_seconds + step_seconds;
  double now = seconds_now();
  bool is_last = step == progress->last_step, is_first = step == progress->first_step + 1;
  bool is_due = now - progress->shown_time >= (progress->is_terminal ? bar_interval : line_interval);
  if (progress->stream == NULL || !(is_first || is_last || is_due)) return;
  progress->shown_time = now;

  double elapsed = now - progress->start_time;
  int64_t seconds = llround(is_last ? elapsed
                                    : elapsed * (double)(progress->last_step - step) /
                                          (double)(step - progress->first_step));
  char text[160];
  snprintf(text, sizeof text,
           "step %" PRId64 "/%" PRId64 "  loss %.4g  %.1f audio s/s  %" PRId64 ":%02d:%02d %s", step,
           progress->last_step, progress->loss / progress->weight,
           progress->audio_seconds / progress->step_seconds, seconds / 3600, (int)(seconds / 60 % 60),
           (int)(seconds % 60), is_last ? "taken" : "left");
  if (progress->is_terminal && !is_last) {
    draw_bar(progress, (double)step / (double)progress->last_step, text);
  } else {
    progress_clear(progress);
    fprintf(progress->stream, "%s\n", text);
  }
}

void progress_clear(Progress *progress) {
  if (progress->bar_is_showing) fputs("\r\033[K", progress->stream);
  progress->bar_is_showing = false;
}
