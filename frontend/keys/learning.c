// learning_config: the optimizer, its schedule, noise and batches.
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
  *schedule = (ScheduleSpec){.type = SCHEDULE_CONSTANT, .max_lr = INFINITY};
  if (setting.item->kind != ITEM_MAPPING)
    return nonnegative_rule.read(setting, &nonnegative_rule, &schedule->initial_learning_rate);
  Setting config;
  int chosen = setting_class(setting, rule->choices, &config);
  if (chosen == NOT_SUPPORTED) return false;
  schedule->type = (ScheduleType)chosen;
  Section section = section_open(config);
  section_read(&section, schedule->type == SCHEDULE_TRANSFORMER ? transformer_keys : decay_keys, schedule);
  if (schedule->type == SCHEDULE_EXPONENTIAL) section_read(&section, exponential_keys, schedule);
  if (schedule->type == SCHEDULE_COSINE) {
    section_read(&section, cosine_keys, schedule);
    settle_warmup(&section, schedule);
  }
  if (schedule->min_lr > schedule->max_lr)
    setting_error(section_get(&section, "min_lr"), "%g is above max_lr, %g", schedule->min_lr,
                  schedule->max_lr);
  section_close(&section);
  return section_is_sound(&section);
}

static const Choice schedule_classes[] = {
    {"tensorflow_asr.optimizers.schedules>TransformerSchedule", SCHEDULE_TRANSFORMER},
    {"ExponentialDecay", SCHEDULE_EXPONENTIAL},
    {"CosineDecay", SCHEDULE_COSINE},
    {"tensorflow_asr.optimizers.schedules>CyclicTransformerSchedule", NOT_SUPPORTED},
    {0},
};

static const Rule schedule_rule = {
    .read = read_schedule, .size = sizeof(ScheduleSpec), .choices = schedule_classes};

static const Key adam_keys[] = {
    {"learning_rate", &schedule_rule, "0.001", FIELD(OptimizerSpec, learning_rate)},
    {"beta_1", &fraction_rule, "0.9", FIELD(OptimizerSpec, beta_1)},
    {"beta_2", &fraction_rule, "0.999", FIELD(OptimizerSpec, beta_2)},
    {"epsilon", &positive_rule, "1e-7", FIELD(OptimizerSpec, epsilon)},
    {"amsgrad", &flag_rule, "false", FIELD(OptimizerSpec, amsgrad)},
    {"weight_decay", &nonnegative_rule, "null", FIELD(OptimizerSpec, weight_decay)},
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

static void read_optimizer(Setting setting, OptimizerSpec *optimizer) {
  // Keras's AdamW differs from its Adam in one default.
  enum { ADAM, ADAMW };
  static const Choice classes[] = {{"Adam", ADAM},
                                   {"AdamW", ADAMW},
                                   {"Adamax", NOT_SUPPORTED},
                                   {"Nadam", NOT_SUPPORTED},
                                   {"SGD", NOT_SUPPORTED},
                                   {"RMSprop", NOT_SUPPORTED},
                                   {0}};
  Setting config = setting;
  int chosen = setting.item->kind == ITEM_NULL ? ADAM : setting_class(setting, classes, &config);
  if (chosen == NOT_SUPPORTED) return;
  Section section = section_open(config);
  if (chosen == ADAMW) section_set_defaults(&section, "{weight_decay: 0.004}");
  section_read(&section, adam_keys, optimizer);
  section_close(&section);
  if ((optimizer->clipnorm > 0) + (optimizer->global_clipnorm > 0) + (optimizer->clipvalue > 0) > 1)
    setting_error(section_get(&section, optimizer->clipvalue > 0 ? "clipvalue" : "clipnorm"),
                  "only one of clipnorm, global_clipnorm and clipvalue can be set");
}

// The keys <prefix>step and <prefix>stddev, which work only together.
static NoiseSpec read_noise(Section *section, const char *prefix, bool model_has_part) {
  Arena *arena = section->setting.reader->arena;
  const Key keys[] = {
      {format_string(arena, "%sstep", prefix), &step_rule, "null", FIELD(NoiseSpec, step)},
      {format_string(arena, "%sstddev", prefix), &nonnegative_rule, "null", FIELD(NoiseSpec, stddev)},
      {0},
  };
  NoiseSpec noise = {0};
  section_read(section, keys, &noise);
  Setting step = section_get(section, keys[0].name), stddev = section_get(section, keys[1].name);
  bool has_step = step.item->kind != ITEM_NULL, has_stddev = stddev.item->kind != ITEM_NULL;
  if (has_step != has_stddev)
    setting_warning(has_step ? step : stddev, "has no effect without %s", keys[has_step ? 1 : 0].name);
  else if (has_step && !model_has_part)
    setting_warning(stddev, "has no effect: this model has no such part");
  return has_step && has_stddev && model_has_part ? noise : (NoiseSpec){0};
}

static const Key learning_keys[] = {
    {"batch_size", &size_rule, "2", FIELD(LearningSpec, batch_size)},
    {"ga_steps", &size_rule, "null", FIELD(LearningSpec, ga_steps)},
    {"num_epochs", &count_rule, "300", FIELD(LearningSpec, num_epochs)},
    {"pretrained", &any_rule, "null",
     .refusal = "is not supported; convert the file with 'stapes import' and train with --weights"},
    {"callbacks", &any_rule, "null",
     .warning = "callbacks are not run; checkpoints and metrics go to the folder that 'train --out' names"},
    {0},
};

void config_read_learning(Setting setting, const ModelSpec *model, LearningSpec *learning) {
  Section section = section_open(setting);
  learning->ga_steps = 1;
  section_read(&section, learning_keys, learning);
  read_optimizer(section_get(&section, "optimizer_config"), &learning->optimizer);

  bool unknown_head = model->name == NULL;
  bool ctc = unknown_head || model->head == HEAD_CTC,
       transducer = unknown_head || model->head == HEAD_TRANSDUCER;
  Section weights = section_open(section_get(&section, "gwn_config"));
  learning->weight_noise.encoder = read_noise(&weights, "encoder_", true);
  learning->weight_noise.decoder = read_noise(&weights, "decoder_", ctc);
  learning->weight_noise.predict_net = read_noise(&weights, "predict_net_", transducer);
  learning->weight_noise.joint_net = read_noise(&weights, "joint_net_", transducer);
  section_close(&weights);

  Section gradients = section_open(section_get(&section, "gradn_config"));
  learning->gradient_noise = read_noise(&gradients, "", true);
  section_close(&gradients);
  section_close(&section);
}
