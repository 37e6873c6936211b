#include "runtime/inference/pauses.h"

#include <math.h>

enum {
  LEVEL_COUNT = 256,
  FULL_SCALE = 130,  // The level of samples of 1.
  // In decibels. With less between the background and the speech, no pause can be told...
  LEAST_CONTRAST = 15,
  // ...and a background that is further down, such as digital silence, counts as this.
  MOST_CONTRAST = 50,
  // In blocks.
  BRIEF_PAUSE = 20,
  SURE_PAUSE = 35,
  LONG_PAUSE = 100,
  MARGIN = 30,  // Of a long pause, this much stays with the speech on each side.
  LEAST_SPEECH = 35,
};

// A pause stays in this lowest part of the way from the background to the speech.
static const double QUIET_SHARE = 0.4;

void measure_loudness(const float *samples, int64_t sample_count, int64_t block_samples, Loudness *loudness) {
  loudness->count = sample_count / block_samples;
  for (int64_t block = 0; block < loudness->count; block++, samples += block_samples) {
    double sum = 0, squares = 0;
    for (int64_t index = 0; index < block_samples; index++) {
      sum += samples[index];
      squares += (double)samples[index] * samples[index];
    }
    double mean = sum / (double)block_samples, variance = squares / (double)block_samples - mean * mean;
    double level = variance > 0 ? FULL_SCALE + 10 * log10(variance) : 0;
    loudness->levels[block] = (uint8_t)fmin(fmax(level, 0), LEVEL_COUNT - 1);
  }
}

// Rank 0 is the quietest block.
static int level_of_rank(Loudness loudness, int64_t rank) {
  int64_t counts[LEVEL_COUNT] = {0}, below = 0;
  for (int64_t block = 0; block < loudness.count; block++) counts[loudness.levels[block]]++;
  int level = 0;
  while (level < LEVEL_COUNT - 1 && (below += counts[level]) <= rank) level++;
  return level;
}

// The highest level of a pause, or -1. The background is the quietest twentieth, and speech the loudest, or
// less of a long window, which may hold a single word.
static double quiet_level(Loudness loudness) {
  int64_t few = loudness.count / 20;
  int speech = level_of_rank(loudness, loudness.count - 1 - (few < LEAST_SPEECH ? few : LEAST_SPEECH));
  int contrast = speech - level_of_rank(loudness, few);
  if (contrast < LEAST_CONTRAST) return -1;
  return speech - (1 - QUIET_SHARE) * (contrast < MOST_CONTRAST ? contrast : MOST_CONTRAST);
}

// Models have met little silence around an utterance, and more also shifts its normalization. So a long pause
// is cut near each end, and its middle is heard apart. Not so one with digital silence, whose edges,
// heard alone, pass for words.
int64_t find_cut_block(Loudness loudness, int64_t earliest, bool takes_brief_pause) {
  double quiet = quiet_level(loudness);
  int64_t fallback = 0, longest = BRIEF_PAUSE;
  for (int64_t first = 0, end = 0; first < loudness.count; first = ++end) {
    bool has_zeros = false;
    for (; end < loudness.count && loudness.levels[end] <= quiet; end++)
      has_zeros |= loudness.levels[end] == 0;
    int64_t length = end - first, middle = (first + end) / 2;
    // One at the start has left a margin with the window before.
    bool is_long = !has_zeros && length + (first == 0 ? MARGIN : 0) >= LONG_PAUSE;
    if (is_long && first > 0 && first + MARGIN >= earliest) return first + MARGIN;
    if (is_long && end - MARGIN >= earliest) return end - MARGIN;
    if (first == 0 || middle < earliest) continue;
    if (length >= SURE_PAUSE && end < loudness.count) return middle;
    if (length < longest) continue;
    fallback = middle;
    longest = length;
  }
  return takes_brief_pause ? fallback : 0;
}

static int64_t end_of_silence(Loudness loudness, int64_t first) {
  int64_t end = first;
  for (int64_t block = first; block < loudness.count && block - end < SHORTEST_SOUND; block++)
    if (loudness.levels[block] == 0) end = block + 1;
  return end;
}

Stretch find_silence(Loudness loudness, bool goes_on) {
  for (int64_t first = 0, end = 0; first < loudness.count; first = ++end) {
    if (first > 0 && loudness.levels[first] != 0) continue;  // A sound's own end is no click.
    end = end_of_silence(loudness, first);
    if (end - first >= (first == 0 && goes_on ? 1 : SURE_PAUSE)) return (Stretch){first, end};
  }
  return (Stretch){0};
}

int64_t find_quietest(Loudness loudness, Stretch within, int64_t width) {
  int64_t quietest = within.first, least_sum = INT64_MAX;
  for (int64_t middle = within.first; middle < within.end; middle++) {
    int64_t sum = 0;
    for (int64_t block = middle - width / 2; block < middle - width / 2 + width; block++)
      sum += block >= 0 && block < loudness.count ? loudness.levels[block] : LEVEL_COUNT;
    if (sum >= least_sum) continue;
    quietest = middle;
    least_sum = sum;
  }
  return quietest;
}
