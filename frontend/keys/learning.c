// learning_config: noise and batches.
#include <sys/stat.h>

#include "frontend/keys/parts.h"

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
    {0},
};

static void read_label_smoothing(Section *section, ModelSpec *model) {
  static const Key keys[] = {{"label_smoothing", &fraction_rule, "null", FIELD(ModelSpec, label_smoothing)},
                             {0}};
  section_read(section, keys, model);
  bool has_lattice = model->head == HEAD_CTC || model->head == HEAD_TRANSDUCER;
  if (model->name != NULL && has_lattice && model->label_smoothing > 0)
    setting_error(section_get(section, "label_smoothing"), "only a model with an attention decoder has it");
}

void config_read_learning(Setting setting, ModelSpec *model, LearningSpec *learning) {
  Section section = section_open(setting);
  bool is_pretrained = model->pretrained.folder != NULL;
  if (is_pretrained)
    section_set_defaults(&section, "{batch_size: 8, num_epochs: 3}");  // As transformers' Trainer.
  learning->ga_steps = 1;
  learning->has_batch_size = section_has(&section, "batch_size");
  section_read(&section, learning_keys, learning);
  config_read_optimizer(section_get(&section, "optimizer_config"), is_pretrained, &learning->optimizer);
  config_read_tuning(&section, &model->tuning);
  read_label_smoothing(&section, model);
  // A value that is all one undefined variable is empty, which is how a template makes this optional.
  Setting pretrained = section_get(&section, "pretrained");
  if (pretrained.item->undefined_variable == NULL || pretrained.item->text[0] != '\0')
    learning->pretrained = config_read_path(pretrained);
  struct stat status;
  if (learning->pretrained.path != NULL && stat(learning->pretrained.path, &status) == 0 &&
      S_ISDIR(status.st_mode))
    setting_error(pretrained,
                  "this takes a file of weights; a Hugging Face folder goes in model_config.folder");
  config_read_callbacks(section_get(&section, "callbacks"), &learning->callbacks);

  bool unknown_head = model->name == NULL;
  bool transducer = unknown_head || model->head == HEAD_TRANSDUCER;
  Section weights = section_open(section_get(&section, "gwn_config"));
  learning->weight_noise.encoder = read_noise(&weights, "encoder_", true);
  learning->weight_noise.decoder = read_noise(&weights, "decoder_", unknown_head || !transducer);
  learning->weight_noise.predict_net = read_noise(&weights, "predict_net_", transducer);
  learning->weight_noise.joint_net = read_noise(&weights, "joint_net_", transducer);
  section_close(&weights);

  Section gradients = section_open(section_get(&section, "gradn_config"));
  learning->gradient_noise = read_noise(&gradients, "", true);
  section_close(&gradients);
  section_close(&section);
}
