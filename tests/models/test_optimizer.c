// Schedules, optimizers, clipping, accumulation, noise, freezing, and what a gradient that is not finite
// leaves.
#include <math.h>

#include "models/training/optimizer.h"
#include "models/training/schedules.h"
#include "tests/models/trial.h"

static Feed two_rows(int step) {
  Utterance rows[] = {random_utterance(2 * step, 90, 3), random_utterance(2 * step + 1, 61, 2)};
  return (Feed){arena_copy(arena, rows, sizeof rows), 2, .step = step};
}

static double scalar_of(const Trial *trial, const char *name) { return output_of(trial, name).items[0]; }
static Values weights_of(const Trial *trial) { return all_state(trial, ROLE_WEIGHT, ""); }

static double rate_at(ScheduleSpec spec, int step) {
  Module *module = module_create(arena, &diagnostics);
  Builder builder = builder_at_end(module, add_entry(module, "main", -1));
  op_output(&builder, "rate", scheduled_rate(&builder, &spec, op_parameter(&builder, "step", SCALAR(I32))));
  Trial *trial = start_module(module);
  run_entry(trial, "main", (Feed){.step = step});
  return scalar_of(trial, "rate");
}

static void schedules_give_their_rates(void **state) {
  (void)state;
  ScheduleSpec transformer = {SCHEDULE_TRANSFORMER, .dmodel = 16, .scale = 2, .max_lr = INFINITY,
                              .warmup_steps = 100};
  ScheduleSpec limited = transformer;
  limited.max_lr = 0.04, limited.min_lr = 0.01;
  ScheduleSpec smooth = {SCHEDULE_EXPONENTIAL, 0.1, .decay_steps = 10, .decay_rate = 0.25}, stairs = smooth;
  stairs.staircase = true;
  ScheduleSpec warmed = {SCHEDULE_COSINE,   0.1,         .warmup_steps = 4, .warmup_target = 0.5,
                         .decay_steps = 30, .alpha = 0.2};
  ScheduleSpec cosine = {SCHEDULE_COSINE, 0.5, .warmup_target = 0.5, .decay_steps = 30};
  ScheduleSpec cyclic = {SCHEDULE_CYCLIC, .dmodel = 16, .max_lr = 0.03, .warmup_steps = 100,
                         .step_size = 200};
  ScheduleSpec root = {SCHEDULE_POLYNOMIAL, 0.5, .decay_steps = 8, .end_learning_rate = 0.1, .power = 0.5},
               cycled = root;
  cycled.cycle = true;
  const struct {
    ScheduleSpec spec;
    int step;
    double rate;
  } cases[] = {
      {{SCHEDULE_CONSTANT, .initial_learning_rate = 0.3}, 9, 0.3},
      {transformer, 0, 0},
      {transformer, 1, 0.0005},
      {transformer, 100, 0.05},
      {transformer, 10000, 0.005},
      {limited, 0, 0.01},
      {limited, 50, 0.025},
      {limited, 100, 0.04},
      {limited, 10000, 0.01},
      {root, 0, 0.5},
      {root, 6, 0.3},
      {root, 12, 0.1},
      {cycled, 8, 0.1},
      {cycled, 12, 0.3},
      {smooth, 0, 0.1},
      {smooth, 5, 0.05},
      {stairs, 9, 0.1},
      {stairs, 10, 0.025},
      {stairs, 29, 0.00625},
      {warmed, 0, 0.1},
      {warmed, 3, 0.4},
      {warmed, 4, 0.5},
      {warmed, 14, 0.4},
      {warmed, 34, 0.1},
      {warmed, 99, 0.1},
      {cosine, 0, 0.5},
      {cosine, 15, 0.25},
      {cosine, 31, 0},
      {cyclic, 0, 0},
      {cyclic, 50, 0.0125 * 1.25},
      {cyclic, 200, 0.015},
      {cyclic, 400, 0.03},
      {cyclic, 2500, 0.01},
  };
  for (int index = 0; index < COUNT_OF(cases); index++)
    assert_near(rate_at(cases[index].spec, cases[index].step), cases[index].rate, 1e-7);
}

// With a beta_1 of 0, Adam's first moment is the gradient that it was given.
static Trial *take_plain_step(Spec spec, int step, Values weights) {
  spec.learning.optimizer.beta_1 = 0;
  Trial *trial = start_model(&spec);
  const double *next = weights.items;
  for (int index = 0; next != NULL && index < trial->module->state.count; index++) {
    int64_t count = 0;
    double *items = interpreter_state(trial->interpreter, trial->module->state.items[index].name, &count);
    if (trial->module->state.items[index].role != ROLE_WEIGHT) continue;
    for (int64_t item = 0; item < count; item++) items[item] = *next++;
  }
  run_entry(trial, "train", two_rows(step));
  return trial;
}

// In the order of weights_of.
static Values gradient_in(const Trial *trial) {
  LIST(double) all = {0};
  for (int index = 0; index < trial->module->state.count; index++) {
    const StateSlot *slot = &trial->module->state.items[index];
    if (slot->role != ROLE_WEIGHT) continue;
    Values values = state_of(trial, format_string(arena, "optimizer/first_moment/%s", slot->name));
    for (int64_t item = 0; item < values.count; item++) APPEND(arena, all, values.items[item]);
  }
  return (Values){all.items, all.count};
}

static Values first_gradient(const Spec *spec) { return gradient_in(take_plain_step(*spec, 0, (Values){0})); }

static double norm_of(Values values) {
  return hypot(mean_of(values), deviation_of(values)) * sqrt((double)values.count);
}

static Values scaled(Values values, double factor) {
  Values result = {NEW_ARRAY(arena, double, values.count), values.count};
  for (int64_t index = 0; index < values.count; index++) result.items[index] = values.items[index] * factor;
  return result;
}

static Values difference(Values left, Values right) {
  Values result = scaled(left, 1);
  for (int64_t index = 0; index < result.count; index++) result.items[index] -= right.items[index];
  return result;
}

static void adam_follows_keras(void **state) {
  (void)state;
  for (int amsgrad = 0; amsgrad < 2; amsgrad++) {
    Spec *spec = tiny_spec("rnnt", NULL);
    spec->learning.optimizer = (OptimizerSpec){OPTIMIZER_ADAM,
                                               {SCHEDULE_CONSTANT, .initial_learning_rate = 0.05},
                                               0.75,
                                               0.5,
                                               amsgrad,
                                               .epsilon = 0.01,
                                               .weight_decay = 2};
    Trial *trial = start_model(spec);
    Values weights = weights_of(trial), first = scaled(weights, 0), second = scaled(weights, 0),
           largest = scaled(weights, 0);
    for (int step = 0; step < 3; step++) {
      Values gradient = gradient_in(take_plain_step(*spec, step, weights));
      double step_size = 0.05 * sqrt(1 - pow(0.5, step + 1)) / (1 - pow(0.75, step + 1));
      for (int64_t index = 0; index < weights.count; index++) {
        first.items[index] = 0.75 * first.items[index] + 0.25 * gradient.items[index];
        second.items[index] = 0.5 * second.items[index] + 0.5 * pow(gradient.items[index], 2);
        largest.items[index] = fmax(amsgrad ? largest.items[index] : 0, second.items[index]);
        weights.items[index] *= 1 - 0.05 * 2;
        weights.items[index] -= step_size * first.items[index] / (sqrt(largest.items[index]) + 0.01);
      }
      run_entry(trial, "train", two_rows(step));
      assert_same_values(weights_of(trial), weights, 1e-5);
      assert_near(scalar_of(trial, "gradient_norm"), norm_of(gradient), 1e-4);
      assert_near(scalar_of(trial, "learning_rate"), 0.05, 1e-8);
    }
  }
}

#define OPTIMIZER "learning_config.optimizer_config="

// The state of one weight's element, by Keras's names.
typedef struct {
  double momentum, velocity, average_gradient;
} Slots;

static double keras_change(const OptimizerSpec *spec, Slots *slots, double gradient, double rate) {
  if (spec->type == OPTIMIZER_SGD) {
    slots->momentum = slots->momentum * spec->momentum - gradient * rate;
    return spec->nesterov ? slots->momentum * spec->momentum - gradient * rate : slots->momentum;
  }
  slots->velocity = spec->rho * slots->velocity + (1 - spec->rho) * gradient * gradient;
  if (spec->centered)
    slots->average_gradient = spec->rho * slots->average_gradient + (1 - spec->rho) * gradient;
  double increment =
      rate * gradient / sqrt(slots->velocity - pow(slots->average_gradient, 2) + spec->epsilon);
  slots->momentum = spec->momentum * slots->momentum + increment;
  return -slots->momentum;
}

// The rate halves at each step, which tells a momentum of changes from one of gradients.
static void sgd_and_rmsprop_follow_keras(void **state) {
  (void)state;
  static const char *const optimizers[] = {
      OPTIMIZER "sgd",
      OPTIMIZER "{class_name: SGD, config: {momentum: 0.8, weight_decay: 2}}",
      OPTIMIZER "{class_name: SGD, config: {momentum: 0.8, nesterov: true}}",
      OPTIMIZER "{class_name: RMSprop, config: {epsilon: 0.01}}",
      OPTIMIZER "{class_name: RMSprop, config: {epsilon: 0.01, rho: 0.6, centered: true, momentum: 0.5}}",
  };
  const Spec *adam = tiny_spec("rnnt", NULL);
  for (int choice = 0; choice < COUNT_OF(optimizers); choice++) {
    Spec *spec = tiny_spec("rnnt", OVERRIDES(optimizers[choice]));
    OptimizerSpec *optimizer = &spec->learning.optimizer;
    assert_int_equal(optimizer->type, choice < 3 ? OPTIMIZER_SGD : OPTIMIZER_RMSPROP);
    assert_near(optimizer->learning_rate.initial_learning_rate, choice < 3 ? 0.01 : 0.001, 0);
    optimizer->learning_rate =
        (ScheduleSpec){SCHEDULE_EXPONENTIAL, 0.04, .decay_steps = 1, .decay_rate = 0.5};
    Trial *trial = start_model(spec);
    Values weights = weights_of(trial);
    Slots *slots = NEW_ARRAY(arena, Slots, weights.count);
    for (int step = 0; step < 3; step++) {
      Values gradient = gradient_in(take_plain_step(*adam, step, weights));
      double rate = 0.04 * pow(0.5, step);
      for (int64_t index = 0; index < weights.count; index++) {
        weights.items[index] *= 1 - rate * optimizer->weight_decay;
        weights.items[index] += keras_change(optimizer, &slots[index], gradient.items[index], rate);
      }
      run_entry(trial, "train", two_rows(step));
      assert_same_values(weights_of(trial), weights, 1e-5);
    }
  }
}

static void clipping_limits_the_gradient(void **state) {
  (void)state;
  Spec *plain = tiny_spec("rnnt", NULL), spec = *plain;
  Trial *unclipped = take_plain_step(spec, 0, (Values){0});
  Values gradient = gradient_in(unclipped);
  spec.learning.optimizer.global_clipnorm = norm_of(gradient) / 4;
  assert_same_values(first_gradient(&spec), scaled(gradient, 0.25), 1e-6);
  spec.learning.optimizer.global_clipnorm = norm_of(gradient) * 2;
  assert_same_values(first_gradient(&spec), gradient, 1e-6);

  spec = *plain;
  spec.learning.optimizer.clipvalue = 0.125;
  Values clipped = first_gradient(&spec);
  assert_true(largest_magnitude(gradient) > 0.125);
  for (int64_t index = 0; index < gradient.count; index++)
    assert_near(clipped.items[index], fmax(-0.125, fmin(0.125, gradient.items[index])), 1e-9);

  spec = *plain;
  spec.learning.optimizer.clipnorm = 1;
  Trial *trial = take_plain_step(spec, 0, (Values){0});
  int counts[2] = {0};
  for (int index = 0; index < trial->module->state.count; index++) {
    const char *name = trial->module->state.items[index].name;
    if (!starts_with(name, "optimizer/first_moment/")) continue;
    Values own = state_of(unclipped, name);
    assert_same_values(state_of(trial, name), scaled(own, 1 / fmax(1, norm_of(own))), 1e-9);
    counts[norm_of(own) > 1]++;
  }
  assert_true(counts[0] > 0 && counts[1] > 0);
  assert_near(scalar_of(trial, "gradient_norm"), norm_of(gradient), 1e-9);
}

static void regularizers_cover_their_own_variables(void **state) {
  (void)state;
  Spec *spec = tiny_spec("rnnt", NULL);
  spec->model.kernel_regularizer = (RegularizerSpec){0};
  Trial *plain = take_plain_step(*spec, 0, (Values){0});
  assert_near(scalar_of(plain, "regularization"), 0, 0);
  spec->model.prediction.recurrent_regularizer = (RegularizerSpec){.l1 = 0.5, .l2 = 0.25};
  const char *name = "layers/transducer_prediction/rnns/lstm/cell/vars/1";
  const char *moment = format_string(arena, "optimizer/first_moment/%s", name);
  Values kernel = state_of(start_model(spec), name);
  Trial *trial = take_plain_step(*spec, 0, (Values){0});
  Values added = difference(state_of(trial, moment), state_of(plain, moment));
  double penalty = 0;
  for (int64_t index = 0; index < kernel.count; index++) {
    double weight = kernel.items[index];
    penalty += 0.5 * fabs(weight) + 0.25 * weight * weight;
    assert_near(added.items[index], 0.5 * ((weight > 0) - (weight < 0)) + 0.5 * weight, 1e-9);
  }
  assert_near(scalar_of(trial, "regularization"), penalty, 1e-9);
}

static void accumulation_equals_a_larger_batch(void **state) {
  (void)state;
  Spec *spec = tiny_spec("rnnt", OVERRIDES("learning_config.optimizer_config.config.global_clipnorm=1"));
  Trial *whole = start_model(spec);
  spec->learning.ga_steps = 2;
  Trial *split = start_model(spec);
  for (int step = 0; step < 2; step++) {
    Utterance rows[] = {random_utterance(step, 90, 3), random_utterance(5, 40, 1),
                        random_utterance(6, 77, 2)};
    run_entry(whole, "train", (Feed){rows, 3, .step = step});
    Values before = weights_of(split);
    run_entry(split, "train", (Feed){rows, 2, .step = step});
    double loss_sum = 2 * scalar_of(split, "loss");
    run_entry(split, "train", (Feed){rows + 2, 1, .spare_rows = 1, .step = step, .micro_batch = 1});
    assert_near((loss_sum + scalar_of(split, "loss")) / 3, scalar_of(whole, "loss"), 1e-9);
    assert_same_values(weights_of(split), before, 0);
    run_entry(split, "update", (Feed){.step = step});
    assert_same_values(weights_of(split), weights_of(whole), 1e-9);
    const char *outputs[] = {"loss", "regularization", "learning_rate", "gradient_norm"};
    for (int index = 0; index < COUNT_OF(outputs); index++)
      assert_near(scalar_of(split, outputs[index]), scalar_of(whole, outputs[index]), 1e-9);
  }
}

static void weight_noise_is_used_but_never_stored(void **state) {
  (void)state;
  const char *const parts[][2] = {
      {"rnnt", "encoder"}, {"rnnt", "predict_net"}, {"rnnt", "joint_net"}, {"conformer", "decoder"}};
  for (int index = 0; index < COUNT_OF(parts); index++) {
    const char *still = "learning_config.optimizer_config.config.learning_rate=0", *part = parts[index][1];
    const char *noise =
        format_string(arena, "learning_config.gwn_config={%s_step: 1, %s_stddev: 0.2}", part, part);
    Trial *plain = start_model(tiny_spec(parts[index][0], OVERRIDES(still)));
    Trial *noisy = start_model(tiny_spec(parts[index][0], OVERRIDES(still, noise)));
    Values before = weights_of(noisy);
    for (int step = 0; step < 2; step++) {
      run_entry(plain, "train", two_rows(step));
      run_entry(noisy, "train", two_rows(step));
      double change = fabs(scalar_of(noisy, "loss") - scalar_of(plain, "loss"));
      assert_true(step == 0 ? change == 0 : change > 1e-3);
      assert_near(scalar_of(noisy, "regularization"), scalar_of(plain, "regularization"), 0);
      assert_same_values(weights_of(noisy), before, 0);
    }
  }
}

static void gradient_noise_starts_at_its_step(void **state) {
  (void)state;
  Spec *plain = tiny_spec("rnnt", NULL),
       *noisy = tiny_spec("rnnt", OVERRIDES("learning_config.gradn_config={step: 1, stddev: 0.5}"));
  assert_same_values(first_gradient(noisy), first_gradient(plain), 0);
  Values clean = gradient_in(take_plain_step(*plain, 1, (Values){0}));
  Values noise = difference(gradient_in(take_plain_step(*noisy, 1, (Values){0})), clean);
  assert_near(mean_of(noise), 0, 0.07);
  assert_near(deviation_of(noise), 0.5, 0.05);
}

static void take_step(Trial *trial, Feed feed, int micro_batches) {
  for (feed.micro_batch = 0; feed.micro_batch < micro_batches; feed.micro_batch++)
    run_entry(trial, "train", feed);
  if (micro_batches > 1) run_entry(trial, "update", feed);
}

static void a_gradient_that_is_not_finite_changes_nothing(void **state) {
  (void)state;
  const struct {
    Role role;
    const char *prefix;
  } kept[] = {{ROLE_WEIGHT, ""},
              {ROLE_STATISTIC, ""},
              {ROLE_SLOT, "optimizer/first"},
              {ROLE_SLOT, "optimizer/second"},
              {ROLE_SLOT, "optimizer/largest"}};
  for (int micro_batches = 1; micro_batches <= 2; micro_batches++) {
    Spec *spec = tiny_spec("conformer", NULL);
    spec->learning.ga_steps = micro_batches;
    spec->learning.optimizer.amsgrad = true;
    spec->learning.optimizer.weight_decay = 0.1;
    Trial *trial = start_model(spec);
    take_step(trial, two_rows(0), micro_batches);
    Values before[COUNT_OF(kept)];
    for (int index = 0; index < COUNT_OF(kept); index++)
      before[index] = all_state(trial, kept[index].role, kept[index].prefix);

    Feed damaged = two_rows(1);
    damaged.rows[1].audio.items[30] = INFINITY;
    take_step(trial, damaged, micro_batches);
    assert_false(isfinite(scalar_of(trial, "gradient_norm")));
    for (int index = 0; index < COUNT_OF(kept); index++)
      assert_same_values(all_state(trial, kept[index].role, kept[index].prefix), before[index], 0);

    take_step(trial, two_rows(2), micro_batches);
    for (int index = 0; index < COUNT_OF(kept); index++)
      assert_true(largest_difference(all_state(trial, kept[index].role, kept[index].prefix), before[index]) >
                  0);
  }
}

static void a_loss_or_a_gradient_alone_can_skip_the_update(void **state) {
  (void)state;
  const double cases[][2] = {{1, 1}, {INFINITY, 1}, {NAN, 1}, {1, INFINITY}, {1, NAN}};
  for (int index = 0; index < COUNT_OF(cases); index++) {
    double loss = cases[index][0], slope = cases[index][1];
    Spec *spec = tiny_spec("conformer", NULL);
    Network *network = begin_network(module_create(arena, &diagnostics), "main", &spec->model);
    Layer layer = top_layer(network, "layer", true, (NoiseSpec){0});
    Node *weight = layer_weight(&layer, 0, INTEGERS(1), filled_with(2), (RegularizerSpec){0});
    Node *step = op_parameter(&layer.builder, "step", SCALAR(I32));
    Update update = begin_update(network, &spec->learning, step, step);
    Node *gradient = op_scale(&layer.builder, weight, slope);
    finish_update(&update, &gradient, op_real(&layer.builder, loss));
    Trial *trial = start_module(network->builder.module);
    run_entry(trial, "main", (Feed){.step = 1});
    assert_int_equal(!isfinite(scalar_of(trial, "gradient_norm")), !isfinite(slope));
    assert_int_equal(weights_of(trial).items[0] == 2, !isfinite(loss + slope));
  }
}

static void a_frozen_part_stays_as_it_is(void **state) {
  (void)state;
  Spec *spec = tiny_spec("conformer", NULL);
  spec->model.encoder.trainable = false;
  spec->learning.optimizer.weight_decay = 1;
  Trial *trial = start_model(spec);
  Values frozen = all_state(trial, ROLE_STATISTIC, "encoder/"), decoder = weights_of(trial);
  assert_int_equal(decoder.count, 6 * 5 + 5);
  run_entry(trial, "evaluate", two_rows(0));
  double inferred_loss = mean_of(output_of(trial, "losses"));
  run_entry(trial, "train", two_rows(0));
  assert_near(scalar_of(trial, "loss"), inferred_loss, 1e-9);  // Its batch norms use their moving statistics.
  assert_near(scalar_of(trial, "regularization"), 0.01 * pow(norm_of(decoder), 2), 1e-7);
  assert_same_values(all_state(trial, ROLE_STATISTIC, "encoder/"), frozen, 0);
  assert_true(largest_difference(weights_of(trial), decoder) > 1e-3);

  spec->model.ctc.trainable = false;
  Diagnostics silent = {0};
  assert_null(build_model(arena, &silent, spec));
  assert_int_equal(silent.error_count, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TRIAL_TEST(schedules_give_their_rates),
      TRIAL_TEST(adam_follows_keras),
      TRIAL_TEST(sgd_and_rmsprop_follow_keras),
      TRIAL_TEST(clipping_limits_the_gradient),
      TRIAL_TEST(regularizers_cover_their_own_variables),
      TRIAL_TEST(accumulation_equals_a_larger_batch),
      TRIAL_TEST(weight_noise_is_used_but_never_stored),
      TRIAL_TEST(gradient_noise_starts_at_its_step),
      TRIAL_TEST(a_gradient_that_is_not_finite_changes_nothing),
      TRIAL_TEST(a_loss_or_a_gradient_alone_can_skip_the_update),
      TRIAL_TEST(a_frozen_part_stays_as_it_is),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
