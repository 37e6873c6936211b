// learning_config.callbacks: Keras's callbacks as TensorFlowASR wraps them, and checkpoint averaging.
#include <math.h>
#include <strings.h>

#include "frontend/keys/parts.h"

static bool read_output(Setting setting, const Rule *rule, void *field) {
  const Item *item = setting.item;
  if (item->kind != ITEM_SCALAR || (item->text[0] == '\0' && item->undefined_variable == NULL))
    return setting_mismatch(setting, rule->expected);
  *(OutputSpec *)field = (OutputSpec){item->text, item->undefined_variable, item->location};
  return true;
}

static bool read_frequency(Setting setting, const Rule *rule, void *field) {
  for (const Choice *choice = rule->choices; choice->name != NULL; choice++) {
    if (setting.item->kind != ITEM_SCALAR || strcasecmp(setting.item->text, choice->name) != 0) continue;
    *(int *)field = choice->value;
    return true;
  }
  return rule_read_integer(setting, rule, field);
}

static const Rule output_rule = {.read = read_output, .size = sizeof(OutputSpec), .expected = "a path"};
static const Choice frequencies[] = {{"epoch", 0}, {"batch", 1}, {0}};
static const Rule frequency_rule = {read_frequency, sizeof(int), "epoch, batch or a number of steps", 1,
                                    2147483647,     frequencies};

// Every metric is better when it is lower, so that is what `auto` means.
static MonitorSpec read_monitor(Section *section, const char *usual_metric) {
  static const Choice metrics[] = {{"loss", 0}, {"val_loss", 1}, {"val_wer", 2}, {"val_cer", 3}, {0}};
  static const Choice modes[] = {{"auto", false}, {"min", false}, {"max", true}, {0}};
  static const Rule metric_rule = CHOICE_RULE(metrics), mode_rule = CHOICE_RULE(modes);
  typedef struct {
    int metric, maximizes;
  } Chosen;
  const Key keys[] = {
      {"monitor", &metric_rule, usual_metric, FIELD(Chosen, metric)},
      {"mode", &mode_rule, "auto", FIELD(Chosen, maximizes)},
      {0},
  };
  Chosen chosen = {.metric = -1};
  section_read(section, keys, &chosen);
  return (MonitorSpec){chosen.metric < 0 ? NULL : metrics[chosen.metric].name, chosen.maximizes};
}

static const Key checkpoint_keys[] = {
    {"filepath", &output_rule, NULL, FIELD(CheckpointSpec, filepath)},
    {"save_best_only", &flag_rule, "false", FIELD(CheckpointSpec, save_best_only)},
    {"save_weights_only", &flag_rule, "false", FIELD(CheckpointSpec, save_weights_only)},
    {"save_freq", &frequency_rule, "epoch", FIELD(CheckpointSpec, save_freq)},
    {"initial_value_threshold", &real_rule, "null", FIELD(CheckpointSpec, initial_value_threshold)},
    {"keep_checkpoints", &step_rule, "null", FIELD(CheckpointSpec, keep_checkpoints)},
    {"options", &any_rule, "null", .warning = "has no effect: checkpoints are safetensors files"},
    {"verbose", &any_rule, "null", NO_EFFECT},
    {0},
};

// TensorFlowASR 3 keeps five checkpoints and earlier versions all. Only its Keras insists on these suffixes.
static int usual_keep_count(const char *filepath) {
  return filepath != NULL && (ends_with(filepath, ".weights.h5") || ends_with(filepath, ".keras")) ? 5 : 0;
}

static CheckpointSpec read_checkpoint(Section *section) {
  CheckpointSpec checkpoint = {
      .monitor = read_monitor(section, "val_loss"), .initial_value_threshold = NAN, .keep_checkpoints = -1};
  section_read(section, checkpoint_keys, &checkpoint);
  if (checkpoint.keep_checkpoints < 0)
    checkpoint.keep_checkpoints = usual_keep_count(checkpoint.filepath.text);
  return checkpoint;
}

static const Key stopping_keys[] = {
    {"min_delta", &real_rule, "0", FIELD(EarlyStoppingSpec, min_delta)},
    {"patience", &step_rule, "0", FIELD(EarlyStoppingSpec, patience)},
    {"baseline", &real_rule, "null", FIELD(EarlyStoppingSpec, baseline)},
    {"restore_best_weights", &flag_rule, "false", FIELD(EarlyStoppingSpec, restore_best_weights)},
    {"start_from_epoch", &step_rule, "0", FIELD(EarlyStoppingSpec, start_from_epoch)},
    {"verbose", &any_rule, "null", NO_EFFECT},
    {0},
};

static const EarlyStoppingSpec *read_early_stopping(Section *section) {
  EarlyStoppingSpec *stopping = NEW(section->setting.reader->arena, EarlyStoppingSpec);
  *stopping = (EarlyStoppingSpec){.monitor = read_monitor(section, "val_loss"), .baseline = NAN};
  section_read(section, stopping_keys, stopping);
  stopping->min_delta = fabs(stopping->min_delta);
  return stopping;
}

// As one step or a range of them; 0 is none.
static bool read_profile_batch(Setting setting, const Rule *rule, void *field) {
  (void)rule;
  *(bool *)field = setting.item->kind != ITEM_SCALAR || !same_string(setting.item->text, "0");
  return true;
}

static const Rule profile_batch_rule = {.read = read_profile_batch, .size = sizeof(bool)};

static const Key tensorboard_keys[] = {
    {"log_dir", &output_rule, "logs", FIELD(TensorBoardSpec, log_dir)},
    {"update_freq", &frequency_rule, "epoch", FIELD(TensorBoardSpec, update_freq)},
    {"histogram_freq", &step_rule, "0", FIELD(TensorBoardSpec, histogram_freq)},
    {"write_steps_per_second", &flag_rule, "false", FIELD(TensorBoardSpec, write_steps_per_second)},
    {"write_graph", &flag_rule, "false", .warning = "has no effect: `stapes compile --emit model` prints it"},
    {"write_images", &flag_rule, "false", .warning = "has no effect: weights are not drawn"},
    {"profile_batch", &profile_batch_rule, "0", .warning = "has no effect: `train --profile` times kernels"},
    {"embeddings_freq", &step_rule, "0", .warning = "has no effect: embeddings are not written"},
    {"embeddings_metadata", &any_rule, "null", .warning = "has no effect: embeddings are not written"},
    {0},
};

static const TensorBoardSpec *read_tensorboard(Section *section) {
  TensorBoardSpec *tensorboard = NEW(section->setting.reader->arena, TensorBoardSpec);
  section_read(section, tensorboard_keys, tensorboard);
  return tensorboard;
}

static const AveragingSpec *read_averaging(Section *section) {
  static const Key keys[] = {{"count", &depth_rule, "10", FIELD(AveragingSpec, count)}, {0}};
  AveragingSpec *averaging = NEW(section->setting.reader->arena, AveragingSpec);
  averaging->monitor = read_monitor(section, "null");
  section_read(section, keys, averaging);
  return averaging;
}

static void pass_over_backup(Section *section, Setting callback, bool uploads) {
  static const char *const keys[] = {
      "backup_dir",   "save_freq", "delete_checkpoint",     "double_checkpoint",
      "model_handle", "model_dir", "save_before_preemption"};
  for (int index = 0; index < COUNT_OF(keys); index++) section_get(section, keys[index]);
  setting_warning(callback, "%s: every run saves last.safetensors in its folder, and resumes from it",
                  uploads ? "has no effect, and nothing goes to Kaggle" : "has no effect");
}

enum { CHECKPOINT, EARLY_STOPPING, TENSORBOARD, AVERAGING, TERMINATE, BACKUP, KAGGLE_BACKUP, TEST_LOGGER };

static const Choice classes[] = {
    {"ModelCheckpoint", CHECKPOINT},
    {"EarlyStopping", EARLY_STOPPING},
    {"TensorBoard", TENSORBOARD},
    {"AverageCheckpoints", AVERAGING},
    {"TerminateOnNaN", TERMINATE},
    {"BackupAndRestore", BACKUP},
    {"tensorflow_asr.callbacks>ModelCheckpoint", CHECKPOINT},
    {"tensorflow_asr.callbacks>EarlyStopping", EARLY_STOPPING},
    {"tensorflow_asr.callbacks>TensorBoard", TENSORBOARD},
    {"tensorflow_asr.callbacks>TerminateOnNaN", TERMINATE},
    {"tensorflow_asr.callbacks>BackupAndRestore", BACKUP},
    {"tensorflow_asr.callbacks>KaggleModelBackupAndRestore", KAGGLE_BACKUP},
    {"tensorflow_asr.callbacks>TestLogger", TEST_LOGGER},
    {"CSVLogger", NOT_SUPPORTED},
    {"LearningRateScheduler", NOT_SUPPORTED},
    {"ReduceLROnPlateau", NOT_SUPPORTED},
    {0},
};

static void read_callback(Setting setting, CallbacksSpec *callbacks) {
  Setting config;
  int chosen = setting_class(setting, classes, &config);
  if (chosen == NOT_SUPPORTED) return;
  if ((chosen == EARLY_STOPPING && callbacks->early_stopping != NULL) ||
      (chosen == TENSORBOARD && callbacks->tensorboard != NULL) ||
      (chosen == AVERAGING && callbacks->averaging != NULL))
    setting_error(setting, "only one %s is supported", classes[chosen].name);
  Section section = section_open(config);
  switch (chosen) {
    case CHECKPOINT: APPEND(setting.reader->arena, callbacks->checkpoints, read_checkpoint(&section)); break;
    case EARLY_STOPPING: callbacks->early_stopping = read_early_stopping(&section); break;
    case TENSORBOARD: callbacks->tensorboard = read_tensorboard(&section); break;
    case AVERAGING: callbacks->averaging = read_averaging(&section); break;
    case TERMINATE: callbacks->terminate_on_nan = true; break;
    case TEST_LOGGER: setting_warning(setting, "has no effect: every evaluation gives WER and CER"); break;
    default: pass_over_backup(&section, setting, chosen == KAGGLE_BACKUP);
  }
  section_close(&section);
}

void config_read_callbacks(Setting setting, CallbacksSpec *callbacks) {
  if (setting.item->kind == ITEM_LIST)
    for (int index = 0; index < setting.item->children.count; index++)
      read_callback(setting_element(setting, index), callbacks);
  else if (setting.item->kind == ITEM_SCALAR || setting.item->children.count > 0)
    read_callback(setting, callbacks);
}
