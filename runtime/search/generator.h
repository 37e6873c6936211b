// Generates tokens with an attention decoder, one at a time: greedily, or with a beam as Hugging Face's
// transformers does. docs/decoding.md describes both. Needs libc, libm and runtime/core alone.
//
// The keys and values stay in the program's caches. So a program has one generator at work at a time, from
// generator_attend to the last call about those frames, and does not train while one is open.
#pragma once

#include "runtime/search/search.h"

// A program with an attention decoder has this attachment.
#define GENERATOR_ATTACHMENT "generator"

// When a beam that has finished as many hypotheses as it is wide stops: transformers' `early_stopping`.
typedef enum {
  STOP_IF_UNLIKELY_TO_IMPROVE,  // false
  STOP_AT_ONCE,                 // true
  STOP_IF_UNABLE_TO_IMPROVE,    // "never"
} EarlyStopping;

typedef struct {
  int32_t start_token, end_token;  // The first may be -1, whose embedding is zeros.
  int32_t positions;               // The most tokens that the decoder reads, the prompt's included.
  int32_t widest_beam;
  int32_t early_stopping;
  float length_penalty;
} GeneratorSettings;

// NULL for a program with another head.
static inline const GeneratorSettings *find_generator_settings(const StapesHeader *image) {
  return (const GeneratorSettings *)stapes_find_attachment(image, GENERATOR_ATTACHMENT, NULL);
}

typedef struct Generator Generator;

// Takes all the memory that it will need, for beams up to `beam` wide.
STAPES_MUST_USE StapesStatus generator_open(const StapesHeader *image, StapesProgram *program, int beam,
                                            Generator **generator, StapesError *error);
void generator_close(Generator *generator);

typedef struct {
  int64_t frames, frame_width;  // The most that it attends to.
  int32_t vocabulary_size;
} GeneratorSizes;

GeneratorSizes generator_sizes(const Generator *generator);

// Projects an utterance's frames, as the entry point `decode` gives them, to the keys and values that all
// later calls attend to. There is one at least.
STAPES_MUST_USE StapesStatus generator_attend(Generator *generator, const float *frames, int64_t count,
                                              StapesError *error);

// The log-probability of each token after `prefix`, valid until the next call. Neither this nor a search
// reads again the start that its tokens share with the last prefix or prompt.
STAPES_MUST_USE StapesStatus generator_predict(Generator *generator, const int32_t *prefix, int count,
                                               const float **log_probabilities, StapesError *error);

// Changes the log-probabilities of the token after `tokens`, which are those generated since the prompt.
// -INFINITY forbids one. They are not normalized again.
typedef void TokenRules(void *context, const int32_t *tokens, int count, float *log_probabilities);

typedef struct {
  const int32_t *prompt;  // With the start token: never empty.
  int prompt_count;
  // To generate, the end token included. 0, or too many, is all that the positions allow: the last token is
  // never read, so that is one more than the prompt leaves.
  int most_tokens;
  int beam;           // 0 and 1 are greedy.
  TokenRules *rules;  // Or NULL.
  void *context;
} GenerationRequest;

STAPES_MUST_USE StapesStatus generator_search(Generator *generator, GenerationRequest request,
                                              StapesError *error);

typedef struct {
  const int32_t *tokens;           // Without the prompt and the end token.
  const float *log_probabilities;  // Each token's, as the rules left it.
  int count;
  bool has_ended;          // By the end token, and not at the limit.
  double log_probability;  // With the end token's.
  double score;            // That over (the tokens, with the end token) ^ length_penalty.
} Generation;

// The last search's results, best first, which are valid until the next one. There is always one.
int generation_count(const Generator *generator);
Generation generation_at(const Generator *generator, int rank);
