#include "runtime/inference/pauses.h"

#include <math.h>

enum {
  LEVEL_COUNT = 256,
  FULL_SCALE = 130,  // The level of samples of 1.
  // In decibels. With less between the background and the speech, no pause can be told...
  LEAST_CONTRAST = 15,
  // ...and a background that is further down, such as digital silence, counts as this.
  MOST_CONTRAST = 50,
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

static int percentile(Loudness loudness, int64_t percent) {
  int64_t counts[LEVEL_COUNT] = {0}, below = 0;
  for (int64_t block = 0; block < loudness.count; block++) counts[loudness.levels[block]]++;
  int level = 0;
  while (level < LEVEL_COUNT - 1 && 100 * (below += counts[level]) <= percent * loudness.count) level++;
  return level;
}

// The highest level of a pause, or -1.
static double quiet_level(Loudness loudness) {
  int speech = percentile(loudness, 95), contrast = speech - percentile(loudness, 5);
  if (contrast < LEAST_CONTRAST) return -1;
  return speech - (1 - QUIET_SHARE) * (contrast < MOST_CONTRAST ? contrast : MOST_CONTRAST);
}

Stretch find_pause(Loudness loudness, int64_t earliest, int64_t enough, int64_t least) {
  double quiet = quiet_level(loudness);
  Stretch longest = {0};
  for (int64_t first = 0, end = 0; first < loudness.count; first = ++end) {
    while (end < loudness.count && loudness.levels[end] <= quiet) end++;
    if (first == 0 || (first + end) / 2 < earliest) continue;
    if (end - first >= enough && end < loudness.count) return (Stretch){first, end};
    if (end - first >= least && end - first >= longest.end - longest.first) longest = (Stretch){first, end};
  }
  return longest;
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
