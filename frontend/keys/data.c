// data_config: the data sets' manifests and shards.
#include "frontend/keys/parts.h"

PathSpec config_read_path(Setting setting) {
  PathSpec spec = {NULL, setting.item->undefined_variable, setting.item->location};
  if (spec.undefined_variable == NULL && setting.item->kind != ITEM_NULL)
    path_rule.read(setting, &path_rule, &spec.path);
  return spec;
}

typedef struct {
  bool enabled, shuffle;
  int sample_rate;
  const char *name, *stage;
} DatasetOptions;

static const Key dataset_keys[] = {
    {"enabled", &flag_rule, "true", FIELD(DatasetOptions, enabled)},
    {"shuffle", &flag_rule, "false", FIELD(DatasetOptions, shuffle)},
    {"sample_rate", &size_rule, "null", FIELD(DatasetOptions, sample_rate)},
    {"name", &text_rule, "null", FIELD(DatasetOptions, name)},
    {"stage", &text_rule, "null", FIELD(DatasetOptions, stage)},
    {"drop_remainder", &flag_rule, "false", .warning = "has no effect: no row is dropped"},
    {"buffer_size", &any_rule, "null", .warning = "has no effect: a shuffle covers the whole data set"},
    {"cache", &flag_rule, "false", .warning = "has no effect: audio is decoded ahead of each step"},
    {"item_mapping", &any_rule, "null",
     .refusal = "Hugging Face data sets are not supported; list manifests in data_paths"},
    // These tell TensorFlowASR how to write and stream shards. A shard's own bytes say how it is compressed.
    {"indefinite", &any_rule, "null", NO_EFFECT},
    {"tfrecords_shards", &any_rule, "null", NO_EFFECT},
    {"tfrecords_buffer_size", &any_rule, "null", NO_EFFECT},
    {"tfrecords_compression_type", &any_rule, "null", NO_EFFECT},
    {0},
};

// A list's length. A lone value counts as a list of one.
static int count_values(Setting setting) {
  return setting.item->kind == ITEM_LIST ? setting.item->children.count : setting.item->kind != ITEM_NULL;
}

static Setting value_at(Setting setting, int index) {
  return setting.item->kind == ITEM_LIST ? setting_element(setting, index) : setting;
}

static SpeedsSpec read_speeds(Setting setting) {
  static const Rule speed_rule = REAL_RULE("a speed from 0.5 to 2", 0.5, 2);
  int count = count_values(setting);
  double *factors = NEW_ARRAY(setting.reader->arena, double, count);
  for (int index = 0; index < count; index++)
    speed_rule.read(value_at(setting, index), &speed_rule, &factors[index]);
  return (SpeedsSpec){factors, count};
}

static DatasetSpec read_dataset(Setting setting, const char *usual_stage, const ModelSpec *model) {
  DatasetOptions options = {.stage = usual_stage};
  Section section = section_open(setting);
  section_read(&section, dataset_keys, &options);
  DatasetSpec dataset = {.shuffle = options.shuffle,
                         .name = options.name != NULL ? options.name : options.stage,
                         .stage = options.stage,
                         .location = setting.item->location};
  Setting paths = section_get(&section, "data_paths"), shards = section_get(&section, "tfrecords_dir");
  dataset.metadata = config_read_path(section_get(&section, "metadata"));
  if (same_string(usual_stage, "train"))
    dataset.speed_perturbation = read_speeds(section_get(&section, "speed_perturbation"));
  section_close(&section);
  if (options.sample_rate > 0 && model->speech.sample_rate > 0 &&
      options.sample_rate != model->speech.sample_rate)
    setting_warning(section_get(&section, "sample_rate"),
                    "has no effect: audio is resampled to the model's %d Hz", model->speech.sample_rate);
  if (!options.enabled) return dataset;

  dataset.tfrecords_dir = config_read_path(shards);
  dataset.manifest_count = count_values(paths);
  PathSpec *manifests = NEW_ARRAY(setting.reader->arena, PathSpec, dataset.manifest_count);
  for (int index = 0; index < dataset.manifest_count; index++) {
    Setting path = value_at(paths, index);
    if (path.item->kind == ITEM_NULL && path.item->undefined_variable == NULL)
      setting_mismatch(path, "a path");
    manifests[index] = config_read_path(path);
  }
  dataset.manifests = manifests;
  return dataset;
}

void config_read_data(Setting setting, const ModelSpec *model, DataSpec *data) {
  Section section = section_open(setting);
  Setting train = section_get(&section, "train_dataset_config");
  data->train = read_dataset(train, "train", model);
  // A config that says nothing of its training data gets it from --data, in a manifest's often sorted order.
  if (train.item->kind == ITEM_NULL) data->train.shuffle = true;
  data->eval = read_dataset(section_get(&section, "eval_dataset_config"), "eval", model);

  static const char *const test_keys[] = {"test_dataset_configs", "test_dataset_config"};
  LIST(DatasetSpec) tests = {0};
  for (int key = 0; key < COUNT_OF(test_keys); key++) {
    Setting datasets = section_get(&section, test_keys[key]);
    for (int index = 0; index < count_values(datasets); index++)
      APPEND(setting.reader->arena, tests, read_dataset(value_at(datasets, index), "test", model));
  }
  data->tests = tests.items;
  data->test_count = tests.count;
  section_close(&section);
}
