#include "runtime/search/whisper_rules.h"

#include <math.h>

static void forbid(float *scores, int32_t first, int32_t end) {
  for (int32_t token = first; token < end; token++) scores[token] = -INFINITY;
}

// Lanes of their own let the compiler use vectors.
static float largest(const float *scores, int count) {
  enum { LANES = 16 };
  float lanes[LANES], peak = -INFINITY;
  forbid(lanes, 0, LANES);
  int index = 0;
  for (; index + LANES <= count; index += LANES)
    for (int lane = 0; lane < LANES; lane++)
      lanes[lane] = scores[index + lane] > lanes[lane] ? scores[index + lane] : lanes[lane];
  for (; index < count; index++) peak = fmaxf(peak, scores[index]);
  for (int lane = 0; lane < LANES; lane++) peak = fmaxf(peak, lanes[lane]);
  return peak;
}

double log_sum_exp(const float *scores, int count) {
  float peak = largest(scores, count);
  double sum = 0;
  for (int index = 0; peak > -INFINITY && index < count; index++) sum += expf(scores[index] - peak);
  return peak + log(sum);
}

// A timestamp opens each segment and another closes it, later. The next opens no earlier than that.
static void apply_timestamp_rules(const WhisperRules *rules, const int32_t *tokens, int count,
                                  float *scores) {
  int32_t zero = rules->settings->no_timestamps + 1, size = rules->vocabulary_size;
  scores[zero - 1] = -INFINITY;
  int latest = count - 1;
  while (latest >= 0 && tokens[latest] < zero) latest--;
  bool follows_timestamp = count > 0 && latest == count - 1;
  bool has_closed = follows_timestamp && count > 1 && tokens[count - 2] < zero;
  if (has_closed) forbid(scores, 0, rules->end_token);
  if (follows_timestamp && !has_closed) forbid(scores, zero, size);
  if (latest >= 0) forbid(scores, zero, tokens[latest] + !has_closed);
  if (count == 0) {
    forbid(scores, 0, zero);
    if (rules->settings->latest_first_timestamp < size)
      forbid(scores, zero + rules->settings->latest_first_timestamp + 1, size);
  }
  // The probability of a timestamp is spread over many, which count as one against the best other token.
  if (log_sum_exp(scores + zero, size - zero) > largest(scores, zero)) forbid(scores, 0, zero);
}

void apply_whisper_rules(void *context, const int32_t *tokens, int count, float *log_probabilities) {
  const WhisperRules *rules = context;
  const WhisperSettings *settings = rules->settings;
  int suppressed = settings->suppressed_count + (count == 0 ? settings->first_suppressed_count : 0);
  for (int index = 0; index < suppressed; index++)
    log_probabilities[suppressed_tokens(settings)[index]] = -INFINITY;
  if (rules->has_timestamps) apply_timestamp_rules(rules, tokens, count, log_probabilities);
}

static int32_t within(int32_t value, int32_t least, int32_t most) {
  return value < least ? least : value > most ? most : value;
}

static TokenSegment segment_of(int first, int end, int32_t start_time, int32_t end_time, int32_t frames) {
  start_time = within(start_time, 0, frames);
  return (TokenSegment){first, end - first, start_time, within(end_time, start_time, frames)};
}

WindowCut cut_segments(const WhisperRules *rules, const int32_t *tokens, int count, int32_t frames,
                       TokenSegment *segments) {
  int32_t zero = rules->has_timestamps ? rules->settings->no_timestamps + 1 : INT32_MAX;
  int found = 0, first = 0;
  for (int index = 1; index < count; index++) {
    if (tokens[index - 1] < zero || tokens[index] < zero) continue;
    segments[found++] = segment_of(first, index, tokens[first] - zero, tokens[index - 1] - zero, frames);
    first = index;
  }
  bool is_closed = count > 1 && tokens[count - 1] >= zero && tokens[count - 2] < zero;
  if (is_closed || found == 0) {
    int32_t start = found > 0 ? tokens[first] - zero : 0;
    segments[found] = segment_of(first, count, start, is_closed ? tokens[count - 1] - zero : frames, frames);
    return (WindowCut){found + 1, frames};
  }
  // Of the unfinished segment only the timestamp is kept, as transformers keeps it.
  segments[found - 1].count++;
  return (WindowCut){found, segments[found - 1].end > 0 ? segments[found - 1].end : frames};
}
