// data_config: the data sets' manifests.
#include "frontend/keys/parts.h"

typedef struct {
  bool enabled, shuffle;
  int sample_rate;
} DatasetOptions;

static const Key dataset_keys[] = {
    {"enabled", &flag_rule, "true", FIELD(DatasetOptions, enabled)},
    {"shuffle", &flag_rule, "false", FIELD(DatasetOptions, shuffle)},
    {"sample_rate", &size_rule, "null", FIELD(DatasetOptions, sample_rate)},
    {"drop_remainder", &flag_rule, "false", .warning = "has no effect: no row is dropped"},
    {"buffer_size", &any_rule, "null", .warning = "has no effect: a shuffle covers the whole data set"},
    {"item_mapping", &any_rule, "null",
     .refusal = "Hugging Face data sets are not supported; list manifests in data_paths"},
    // The rest label a data set, or tell TensorFlowASR how to store and stream it.
    {"name", &any_rule, "null", NO_EFFECT},
    {"stage", &any_rule, "null", NO_EFFECT},
    {"cache", &any_rule, "null", NO_EFFECT},
    {"indefinite", &any_rule, "null", NO_EFFECT},
    {"metadata", &any_rule, "null", NO_EFFECT},
    {"tfrecords_dir", &any_rule, "null", NO_EFFECT},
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

static DatasetSpec read_dataset(Setting setting, const ModelSpec *model) {
  DatasetOptions options = {0};
  Section section = section_open(setting);
  section_read(&section, dataset_keys, &options);
  Setting paths = section_get(&section, "data_paths");
  section_close(&section);
  if (options.sample_rate > 0 && model->speech.sample_rate > 0 &&
      options.sample_rate != model->speech.sample_rate)
    setting_warning(section_get(&section, "sample_rate"),
                    "has no effect: audio is resampled to the model's %d Hz", model->speech.sample_rate);

  int count = options.enabled ? count_values(paths) : 0;
  ManifestSpec *manifests = NEW_ARRAY(setting.reader->arena, ManifestSpec, count);
  for (int index = 0; index < count; index++) {
    Setting path = value_at(paths, index);
    manifests[index] = (ManifestSpec){NULL, path.item->undefined_variable, path.item->location};
    if (path.item->undefined_variable == NULL) path_rule.read(path, &path_rule, &manifests[index].path);
  }
  return (DatasetSpec){manifests, count, options.shuffle};
}

void config_read_data(Setting setting, const ModelSpec *model, DataSpec *data) {
  Section section = section_open(setting);
  Setting train = section_get(&section, "train_dataset_config");
  data->train = read_dataset(train, model);
  // A config that says nothing of its training data gets it from --data, in a manifest's often sorted order.
  if (train.item->kind == ITEM_NULL) data->train.shuffle = true;
  data->eval = read_dataset(section_get(&section, "eval_dataset_config"), model);

  static const char *const test_keys[] = {"test_dataset_configs", "test_dataset_config"};
  LIST(DatasetSpec) tests = {0};
  for (int key = 0; key < COUNT_OF(test_keys); key++) {
    Setting datasets = section_get(&section, test_keys[key]);
    for (int index = 0; index < count_values(datasets); index++)
      APPEND(setting.reader->arena, tests, read_dataset(value_at(datasets, index), model));
  }
  data->tests = tests.items;
  data->test_count = tests.count;
  section_close(&section);
}
