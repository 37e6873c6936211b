// The spec's optimizer, noise and batches.
#pragma once

#include <stdbool.h>

#include "base/name_patterns.h"
#include "frontend/spec/callbacks.h"
#include "frontend/spec/data.h"

// With s the number of updates done so far:
//   constant     initial_learning_rate
//   transformer  max(min_lr, min(max_lr, scale * dmodel^-0.5 * min(s^-0.5, s * warmup_steps^-1.5)))
//   exponential  initial_learning_rate * decay_rate^(s / decay_steps), the exponent floored if staircase
//   cosine       a line from initial_learning_rate to warmup_target while s < warmup_steps, and then
//                warmup_target * (alpha + (1 - alpha) * (1 + cos(pi * min(1, (s - warmup_steps) /
//                decay_steps))) / 2)
//   cyclic       min(max_lr, w, min(max_lr, dmodel^-0.5 * min(2 s^-0.5, w)) * (0.5 + a triangle wave that
//   falls from 1
//                to 0 in step_size updates and then climbs back)), where w = s * warmup_steps^-1.5
//   polynomial   end + (initial_learning_rate - end) * (1 - min(1, s / d))^power, where d is decay_steps or,
//   with
//                cycle, its first positive multiple that is at least s
//   linear       a line from 0 to warmup_target at warmup_steps, and from there to 0 at total_steps
//   inverse root scale * max(s, warmup_steps)^-0.5
typedef enum {
  SCHEDULE_CONSTANT,
  SCHEDULE_TRANSFORMER,
  SCHEDULE_EXPONENTIAL,
  SCHEDULE_COSINE,
  SCHEDULE_CYCLIC,
  SCHEDULE_POLYNOMIAL,
  SCHEDULE_LINEAR,
  SCHEDULE_INVERSE_ROOT,
} ScheduleType;

typedef struct {
  ScheduleType type;
  double initial_learning_rate;
  double dmodel, scale;
  double max_lr, min_lr;  // INFINITY and 0 when not set.
  double warmup_steps;    // May be 0 in a cosine schedule, whose warmup_target is then the initial rate.
  double decay_steps, decay_rate;
  bool staircase;
  double warmup_target, alpha;
  double step_size;
  double end_learning_rate, power;
  bool cycle;
  double total_steps;  // INFINITY for a rate that stays at its peak.
} ScheduleSpec;

typedef struct {
  double beta_2_decay, epsilon_1, epsilon_2, clip_threshold;
  bool relative_step;
} AdafactorSpec;

// AdamW is Adam with a weight decay.
typedef enum { OPTIMIZER_ADAM, OPTIMIZER_SGD, OPTIMIZER_RMSPROP, OPTIMIZER_ADAFACTOR } OptimizerType;

// A momentum, decay or limit of 0 is off, and at most one of the three limits is on.
typedef struct {
  OptimizerType type;
  ScheduleSpec learning_rate;
  double beta_1, beta_2;  // Adam's, like amsgrad.
  bool amsgrad;
  double epsilon;   // Adam's and RMSprop's.
  double momentum;  // SGD's and RMSprop's.
  bool nesterov;    // SGD's.
  double rho;       // RMSprop's, like centered.
  bool centered;
  AdafactorSpec adafactor;
  bool is_pytorchs;  // Adam's epsilon meets the second moment after its bias is corrected.
  double weight_decay;
  NamePatterns undecayed;
  double clipnorm;  // Limits each variable's gradient on its own.
  double global_clipnorm, clipvalue;
} OptimizerSpec;

// Gaussian noise, once `step` updates are done. A stddev of 0 is off.
typedef struct {
  int step;
  double stddev;
} NoiseSpec;

// Only the parts that the model has can be on.
typedef struct {
  NoiseSpec encoder, decoder, predict_net, joint_net;
} WeightNoiseSpec;

// From the command line, and not from the config.
typedef struct {
  bool is_replicated;
  bool has_local_norms;  // Whether each replica normalises by its own rows' statistics.
} ReplicationSpec;

typedef struct {
  OptimizerSpec optimizer;
  WeightNoiseSpec weight_noise;          // gwn_config
  NoiseSpec gradient_noise;              // gradn_config
  int batch_size, ga_steps, num_epochs;  // Each at least 1.
  bool has_batch_size;                   // Whether the config gives one.
  PathSpec pretrained;
  CallbacksSpec callbacks;
  ReplicationSpec replication;
} LearningSpec;
