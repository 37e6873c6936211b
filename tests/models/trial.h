// Runs models, and parts of them, in the interpreter. Whatever goes wrong fails the test.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
// It needs those above.
#include <cmocka.h>

#include "ir/interpreter.h"
#include "models/model.h"

// Each test has an arena of its own, and its trials end with it.
extern Arena *arena;
extern Diagnostics diagnostics;
int begin_trials(void **state);
int end_trials(void **state);
#define TRIAL_TEST(test) cmocka_unit_test_setup_teardown(test, begin_trials, end_trials)

#define OVERRIDES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define MODEL "model_config.config."

// `overrides` are as for --set, and may be NULL.
Spec *load_spec_at(const char *path, const char *const *overrides);
// One of configs/, such as "rnnt".
Spec *tiny_spec(const char *name, const char *const *overrides);

typedef struct {
  double *items;
  int64_t count;
} Values;

typedef struct {
  Values audio, labels;
} Utterance;

// Seeded noise, and labels of the tiny vocabulary that never repeat.
Utterance random_utterance(int seed, int samples, int tokens);

// The bucket is as small as it can be but for the spare room, whose audio is NaN and whose labels are -1.
typedef struct {
  const Utterance *rows;
  int count;
  int spare_rows, spare_samples, spare_tokens;
  int seed, step, micro_batch;
} Feed;

typedef struct {
  Module *module;
  Interpreter *interpreter;
  SizeBinding sizes[3];
} Trial;

// Expands the module's gradients and runs `init` with seed 0.
Trial *start_module(Module *module);
// The spec's model, with two more entry points that output `features`, `encoded` and `logits`: "stages", and
// "training_stages".
Trial *start_model(const Spec *spec);
// The spec's model after all passes, for the bucket of another trial's last run.
Trial *start_lowered_model(const Spec *spec, const Trial *like);

void run_entry(Trial *trial, const char *entry, Feed feed);
// Copies of the real elements of the last run's output, and of a variable.
Values output_of(const Trial *trial, const char *name);
Values state_of(const Trial *trial, const char *name);
// The elements of all variables of this role whose names start with `prefix`.
Values all_state(const Trial *trial, Role role, const char *prefix);
// Moves every weight by seeded noise, so that none is special.
void shake_weights(Trial *trial, double amount);

// In [-1, 1).
double next_random(uint64_t *state);
double mean_of(Values values);
double deviation_of(Values values);
double largest_magnitude(Values values);
// NaN if either holds one.
double largest_difference(Values left, Values right);

#define assert_near(got, wanted, tolerance) check_near(got, wanted, tolerance, #got, __FILE__, __LINE__)
#define assert_same_values(left, right, tolerance) assert_near(largest_difference(left, right), 0, tolerance)
void check_near(double got, double wanted, double tolerance, const char *what, const char *file, int line);
