// optimizer_config: the optimizers and their schedules.
#include <math.h>

#include "frontend/keys/parts.h"

static const Key transformer_keys[] = {
    {"dmodel", &positive_rule, NULL, FIELD(ScheduleSpec, dmodel)},
    {"scale", &nonnegative_rule, "1", FIELD(ScheduleSpec, scale)},
    {"warmup_steps", &positive_rule, "4000", FIELD(ScheduleSpec, warmup_steps)},
    {"max_lr", &nonnegative_rule, "null", FIELD(ScheduleSpec, max_lr)},
    {"min_lr", &nonnegative_rule, "null", FIELD(ScheduleSpec, min_lr)},
    {0},
};

static const Key cyclic_keys[] = {
    {"dmodel", &positive_rule, NULL, FIELD(ScheduleSpec, dmodel)},
    {"step_size", &positive_rule, NULL, FIELD(ScheduleSpec, step_size)},
    {"max_lr", &nonnegative_rule, NULL, FIELD(ScheduleSpec, max_lr)},
    {"warmup_steps", &positive_rule, "4000", FIELD(ScheduleSpec, warmup_steps)},
    {0},
};

static const Key decay_keys[] = {
    {"initial_learning_rate", &nonnegative_rule, NULL, FIELD(ScheduleSpec, initial_learning_rate)},
    {"decay_steps", &positive_rule, NULL, FIELD(ScheduleSpec, decay_steps)},
    {"name", &any_rule, "null", NO_EFFECT},
    {0},
};

static const Key exponential_keys[] = {
    {"decay_rate", &positive_rule, NULL, FIELD(ScheduleSpec, decay_rate)},
    {"staircase", &flag_rule, "false", FIELD(ScheduleSpec, staircase)},
    {0},
};

static const Key cosine_keys[] = {
    {"alpha", &probability_rule, "0", FIELD(ScheduleSpec, alpha)},
    {"warmup_target", &nonnegative_rule, "null", FIELD(ScheduleSpec, warmup_target)},
    {"warmup_steps", &nonnegative_rule, "0", FIELD(ScheduleSpec, warmup_steps)},
    {0},
};

static const Key polynomial_keys[] = {
    {"end_learning_rate", &nonnegative_rule, "0.0001", FIELD(ScheduleSpec, end_learning_rate)},
    {"power", &positive_rule, "1", FIELD(ScheduleSpec, power)},
    {"cycle", &flag_rule, "false", FIELD(ScheduleSpec, cycle)},
    {0},
};

// transformers' get_linear_schedule_with_warmup.
static const Key linear_keys[] = {
    {"peak_learning_rate", &nonnegative_rule, NULL, FIELD(ScheduleSpec, warmup_target)},
    {"warmup_steps", &nonnegative_rule, "0", FIELD(ScheduleSpec, warmup_steps)},
    {"total_steps", &positive_rule, "null", FIELD(ScheduleSpec, total_steps)},
    {0},
};

// Tensor2Tensor's rsqrt_decay.
static const Key inverse_root_keys[] = {
    {"scale", &nonnegative_rule, "1", FIELD(ScheduleSpec, scale)},
    {"warmup_steps", &positive_rule, "10000", FIELD(ScheduleSpec, warmup_steps)},
    {0},
};

// Keras warms up only towards a target.
static void settle_warmup(Section *section, ScheduleSpec *schedule) {
  if (section_get(section, "warmup_target").item->kind != ITEM_NULL) return;
  if (schedule->warmup_steps > 0)
    setting_warning(section_get(section, "warmup_steps"), "has no effect without warmup_target");
  schedule->warmup_steps = 0;
  schedule->warmup_target = schedule->initial_learning_rate;
}

static bool read_schedule(Setting setting, const Rule *rule, void *field) {
  ScheduleSpec *schedule = field;
  *schedule = (ScheduleSpec){.type = SCHEDULE_CONSTANT, .max_lr = INFINITY, .total_steps = INFINITY};
  if (setting.item->kind != ITEM_MAPPING)
    return nonnegative_rule.read(setting, &nonnegative_rule, &schedule->initial_learning_rate);
  Setting config;
  int chosen = setting_class(setting, rule->choices, &config);
  if (chosen == NOT_SUPPORTED) return false;
  schedule->type = (ScheduleType)chosen;
  Section section = section_open(config);
  static const Key *const keys[] = {[SCHEDULE_TRANSFORMER] = transformer_keys,
                                    [SCHEDULE_EXPONENTIAL] = decay_keys,
                                    [SCHEDULE_COSINE] = decay_keys,
                                    [SCHEDULE_CYCLIC] = cyclic_keys,
                                    [SCHEDULE_POLYNOMIAL] = decay_keys,
                                    [SCHEDULE_LINEAR] = linear_keys,
                                    [SCHEDULE_INVERSE_ROOT] = inverse_root_keys};
  section_read(&section, keys[chosen], schedule);
  if (schedule->type == SCHEDULE_EXPONENTIAL) section_read(&section, exponential_keys, schedule);
  if (schedule->type == SCHEDULE_POLYNOMIAL) section_read(&section, polynomial_keys, schedule);
  if (schedule->type == SCHEDULE_COSINE) {
    section_read(&section, cosine_keys, schedule);
    settle_warmup(&section, schedule);
  }
  if (schedule->min_lr > schedule->max_lr)
    setting_error(section_get(&section, "min_lr"), "%g is above max_lr, %g", schedule->min_lr,
                  schedule->max_lr);
  if (schedule->total_steps <= schedule->warmup_steps)
    setting_error(section_get(&section, "total_steps"), "%g is not above warmup_steps, %g",
                  schedule->total_steps, schedule->warmup_steps);
  section_close(&section);
  return section_is_sound(&section);
}

static const Choice schedule_classes[] = {
    {"tensorflow_asr.optimizers.schedules>TransformerSchedule", SCHEDULE_TRANSFORMER},
    {"ExponentialDecay", SCHEDULE_EXPONENTIAL},
    {"CosineDecay", SCHEDULE_COSINE},
    {"PolynomialDecay", SCHEDULE_POLYNOMIAL},
    {"LinearSchedule", SCHEDULE_LINEAR},
    {"InverseRootDecay", SCHEDULE_INVERSE_ROOT},
    {"tensorflow_asr.optimizers.schedules>CyclicTransformerSchedule", SCHEDULE_CYCLIC},
    {0},
};

static const Rule schedule_rule = {
    .read = read_schedule, .size = sizeof(ScheduleSpec), .choices = schedule_classes};

static const Key adam_keys[] = {
    {"beta_1", &fraction_rule, "0.9", FIELD(OptimizerSpec, beta_1)},
    {"beta_2", &fraction_rule, "0.999", FIELD(OptimizerSpec, beta_2)},
    {"epsilon", &positive_rule, "1e-7", FIELD(OptimizerSpec, epsilon)},
    {"amsgrad", &flag_rule, "false", FIELD(OptimizerSpec, amsgrad)},
    {0},
};

static const Key sgd_keys[] = {
    {"momentum", &probability_rule, "0", FIELD(OptimizerSpec, momentum)},
    {"nesterov", &flag_rule, "false", FIELD(OptimizerSpec, nesterov)},
    {0},
};

static const Key rmsprop_keys[] = {
    {"rho", &fraction_rule, "0.9", FIELD(OptimizerSpec, rho)},
    {"momentum", &probability_rule, "0", FIELD(OptimizerSpec, momentum)},
    {"epsilon", &positive_rule, "1e-7", FIELD(OptimizerSpec, epsilon)},
    {"centered", &flag_rule, "false", FIELD(OptimizerSpec, centered)},
    {0},
};

static const Key adafactor_keys[] = {
    {"beta_2_decay", &(const Rule)REAL_RULE("a number from -1 to 0", -1, 0), "-0.8",
     FIELD(OptimizerSpec, adafactor.beta_2_decay)},
    {"epsilon_1", &(const Rule)REAL_RULE("a number from 1e-30 to 1", 1e-30, 1), "1e-30",
     FIELD(OptimizerSpec, adafactor.epsilon_1)},
    {"epsilon_2", &positive_rule, "1e-3", FIELD(OptimizerSpec, adafactor.epsilon_2)},
    {"clip_threshold", &positive_rule, "1", FIELD(OptimizerSpec, adafactor.clip_threshold)},
    {"relative_step", &flag_rule, "true", FIELD(OptimizerSpec, adafactor.relative_step)},
    {0},
};

static const Key shared_keys[] = {
    {"learning_rate", &schedule_rule, "0.001", FIELD(OptimizerSpec, learning_rate)},
    {"weight_decay", &nonnegative_rule, "null", FIELD(OptimizerSpec, weight_decay)},
    {"exclude_from_weight_decay", &patterns_rule, "null", FIELD(OptimizerSpec, undecayed)},
    {"clipnorm", &positive_rule, "null", FIELD(OptimizerSpec, clipnorm)},
    {"global_clipnorm", &positive_rule, "null", FIELD(OptimizerSpec, global_clipnorm)},
    {"clipvalue", &positive_rule, "null", FIELD(OptimizerSpec, clipvalue)},
    {"use_ema", &flag_rule, "false", .refusal = "a moving average of the weights is not supported"},
    {"ema_momentum", &probability_rule, "0.99", NO_EFFECT},
    {"ema_overwrite_frequency", &count_rule, "null", NO_EFFECT},
    {"loss_scale_factor", &any_rule, "null", .warning = "has no effect: gradients need no scaling"},
    {"gradient_accumulation_steps", &any_rule, "null",
     .refusal = "is not supported; use learning_config.ga_steps"},
    {"name", &any_rule, "null", NO_EFFECT},
    {0},
};

enum { ADAM, ADAMW, SGD, RMSPROP, ADAFACTOR };

static const struct {
  OptimizerType type;
  const Key *keys;
  const char *defaults;  // Where they differ from the tables'.
} optimizers[] = {
    [ADAM] = {OPTIMIZER_ADAM, adam_keys, "{}"},
    [ADAMW] = {OPTIMIZER_ADAM, adam_keys, "{weight_decay: 0.004}"},
    [SGD] = {OPTIMIZER_SGD, sgd_keys, "{learning_rate: 0.01}"},
    [RMSPROP] = {OPTIMIZER_RMSPROP, rmsprop_keys, "{}"},
    [ADAFACTOR] = {OPTIMIZER_ADAFACTOR, adafactor_keys, "{}"},
};

static const Choice optimizer_classes[] = {{"Adam", ADAM},
                                           {"AdamW", ADAMW},
                                           {"SGD", SGD},
                                           {"RMSprop", RMSPROP},
                                           {"Adafactor", ADAFACTOR},
                                           {"Adamax", NOT_SUPPORTED},
                                           {"Nadam", NOT_SUPPORTED},
                                           {0}};

// Without a class, a folder's model trains as transformers' Trainer would have it, but at a constant rate.
static const char trainer_defaults[] = "{learning_rate: 5e-5, epsilon: 1e-8, global_clipnorm: 1}";

// Returns the class's defaults, or NULL after an error.
static const char *choose_optimizer(Setting setting, bool is_pytorchs, int *chosen, Setting *config) {
  *config = setting;
  *chosen = ADAM;
  if (is_pytorchs && setting.item->kind != ITEM_SCALAR && document_find(setting.item, "class_name") == NULL) {
    Section section = section_open(setting);
    section_get(&section, "class_name");
    *config = section_get(&section, "config");
    section_close(&section);
    bool clips = document_find(config->item, "clipnorm") || document_find(config->item, "clipvalue");
    return clips ? "{learning_rate: 5e-5, epsilon: 1e-8}" : trainer_defaults;
  }
  if (setting.item->kind != ITEM_NULL) *chosen = setting_class(setting, optimizer_classes, config);
  if (*chosen == NOT_SUPPORTED) return NULL;
  if (!is_pytorchs || optimizers[*chosen].type != OPTIMIZER_ADAM) return optimizers[*chosen].defaults;
  return *chosen == ADAMW ? "{epsilon: 1e-8, weight_decay: 0.01}" : "{epsilon: 1e-8}";
}

void config_read_optimizer(Setting setting, bool is_pytorchs, OptimizerSpec *optimizer) {
  Setting config;
  int chosen = NOT_SUPPORTED;
  const char *defaults = choose_optimizer(setting, is_pytorchs, &chosen, &config);
  if (defaults == NULL) return;
  optimizer->type = optimizers[chosen].type;
  optimizer->is_pytorchs = is_pytorchs;
  if (is_pytorchs) optimizer->undecayed = name_patterns(setting.reader->arena, "bias *layer_norm");
  Section section = section_open(config);
  section_set_defaults(&section, defaults);
  section_read(&section, shared_keys, optimizer);
  section_read(&section, optimizers[chosen].keys, optimizer);
  section_close(&section);
  if (optimizer->weight_decay == 0 && section_has(&section, "exclude_from_weight_decay"))
    setting_warning(section_get(&section, "exclude_from_weight_decay"), "has no effect without weight_decay");
  if (optimizer->nesterov && optimizer->momentum == 0)
    setting_warning(section_get(&section, "nesterov"), "has no effect without momentum");
  if ((optimizer->clipnorm > 0) + (optimizer->global_clipnorm > 0) + (optimizer->clipvalue > 0) > 1)
    setting_error(section_get(&section, optimizer->clipvalue > 0 ? "clipvalue" : "clipnorm"),
                  "only one of clipnorm, global_clipnorm and clipvalue can be set");
}
