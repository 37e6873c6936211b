#include "runtime/data/row_fit.h"

#include <inttypes.h>
#include <math.h>

static const char *choose_bucket(Arena *arena, const ProgramSettings *settings, MeasuredRow measured,
                                 int *bucket) {
  int tokens = measured.labels.count;
  for (*bucket = 0; *bucket < settings->bucket_count; ++*bucket) {
    StapesBucket room = settings->buckets[*bucket];
    if (measured.sample_count <= room.samples && tokens <= room.tokens) return NULL;
  }
  StapesBucket longest = settings->buckets[settings->bucket_count - 1];
  double rate = settings->sample_rate, seconds = (double)measured.sample_count / rate;
  return format_string(arena,
                       "no bucket holds %.2f s with %d tokens (the longest is %gx%" PRId64
                       "); compile with --data %s, or add %.0fx%d to --buckets",
                       seconds, tokens, (double)longest.samples / rate, longest.tokens,
                       measured.row->location.file, ceil(seconds), tokens > 0 ? tokens : 1);
}

// Without enough frames no alignment exists, and the loss is infinite.
static const char *check_frames(Arena *arena, const ProgramSettings *settings, MeasuredRow measured) {
  int64_t frames = encoder_frames_of(settings, measured.sample_count);
  double seconds = (double)measured.sample_count / settings->sample_rate;
  if (frames < 1)
    return format_string(arena, "the audio (%.3f s) is too short to give the model a frame", seconds);
  if (!same_string(settings->decoder, "ctc")) return NULL;
  Labels labels = measured.labels;
  int needed = labels.count;
  for (int index = 1; index < labels.count; index++) needed += labels.items[index] == labels.items[index - 1];
  if (frames >= needed) return NULL;
  return format_string(arena,
                       "the audio (%.3f s) gives %" PRId64
                       " frames, and CTC needs %d: one for each of %d labels and one between repeated labels",
                       seconds, frames, needed, labels.count);
}

static const char *check_limits(Arena *arena, const ProgramSettings *settings, MeasuredRow measured) {
  double rate = settings->sample_rate;
  if (settings->most_samples > 0 && measured.sample_count > settings->most_samples)
    return format_string(arena, "the audio lasts %.3f s, and the model hears %g s at most",
                         ceil(1000 * (double)measured.sample_count / rate) / 1000,  // Lest they look equal.
                         settings->most_samples / rate);
  if (settings->most_tokens > 0 && measured.labels.count > settings->most_tokens)
    return format_string(arena, "the transcript makes %d tokens, and the decoder takes %d at most",
                         measured.labels.count, settings->most_tokens);
  return NULL;
}

const char *fit_row(Arena *arena, const ProgramSettings *settings, MeasuredRow measured, int *bucket) {
  const char *problem = check_limits(arena, settings, measured);
  if (problem == NULL && measured.has_loss) problem = check_frames(arena, settings, measured);
  return problem != NULL ? problem : choose_bucket(arena, settings, measured, bucket);
}
