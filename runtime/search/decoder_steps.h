// Runs an attention decoder's entry points, and knows what its caches hold.
//
// A token's keys and values never move. Each position has a place for every lane, and a hypothesis lists the
// places of its own tokens, so hypotheses share their common start and a beam reorders those lists alone.
#pragma once

#include "runtime/search/calls.h"
#include "runtime/search/generator.h"

// An entry point that reads one token in each of its rows.
typedef struct {
  Call call;
  int rows, used_rows;
  int span;  // The positions that it can reach.
  int32_t *tokens, *positions, *places;
  float *log_probabilities;  // [rows, vocabulary]
} DecoderStep;

typedef struct {
  GeneratorSettings settings;
  GeneratorSizes sizes;
  Call lay_out, attend;  // The first has no entry in a program whose weights are built in.
  bool has_laid_out;
  float *frames;
  int32_t frame_count;        // 0 until there are frames.
  DecoderStep entries[2][2];  // By whether they have several rows, and whether they reach all positions.

  // The prefix that lane 0 holds, and what follows it.
  int32_t *prefix, *prefix_places;
  int prefix_count;
  float *prediction;
} DecoderSteps;

// Takes memory from `blocks`, which the caller checks.
STAPES_MUST_USE StapesStatus open_decoder_steps(DecoderSteps *steps, const StapesHeader *image,
                                                StapesProgram *program, Blocks *blocks, StapesError *error);

STAPES_MUST_USE StapesStatus attend_to_frames(DecoderSteps *steps, const float *frames, int64_t count,
                                              StapesError *error);

// Sets `prediction`.
STAPES_MUST_USE StapesStatus read_prefix(DecoderSteps *steps, const int32_t *prefix, int count,
                                         StapesError *error);

static inline int32_t place_in_lane(const DecoderSteps *steps, int lane, int position) {
  return lane * steps->settings.positions + position;
}

// The quickest for that many rows, all before the position `end`. It may have fewer rows.
static inline DecoderStep *step_for(DecoderSteps *steps, int rows, int end) {
  return &steps->entries[rows > 1][end > steps->entries[0][0].span];
}

// `places` has one for each position up to the token's own. They may be those of the run's other rows.
void add_step_row(DecoderStep *step, int32_t token, int position, const int32_t *places);
// Reads the rows that were added since its last run.
STAPES_MUST_USE StapesStatus run_step(DecoderStep *step, StapesError *error);
