// The data sets of versions 0 and 1, which were part of learning_config and held the augmentations.
#include <string.h>

#include "base/files.h"
#include "frontend/older/parts.h"
#include "frontend/paths.h"

static const struct {
  const char *key, *paths_key;  // The second is that of the one dataset_config, before 0.7.
} stages[] = {{"train_dataset_config", "train_paths"},
              {"eval_dataset_config", "eval_paths"},
              {"test_dataset_config", "test_paths"}};

// These configs have no variables, so their paths are those of the machine that they were written on. One
// that does not exist becomes its longest ending that exists in `datadir`.
static Item find_in_datadir(Setting path, const char *datadir) {
  Arena *arena = path.reader->arena;
  char *written = format_string(arena, "%s", text_of(path));
  if (datadir == NULL || written[0] == '\0' || path.item->from_command_line ||
      path_exists(resolve_path(arena, path.reader->config_path, written)))
    return *path.item;
  for (char *separator = written; (separator = strchr(separator, '\\')) != NULL;) *separator = '/';
  for (const char *ending = written; *(ending += strspn(ending, "/")) != '\0';
       ending += strcspn(ending, "/")) {
    Item moved = with_text(path, join_path(arena, datadir, ending));
    if (!path_exists(moved.text)) continue;
    setting_warning(path, "'%s' does not exist, so '%s' is used", text_of(path), moved.text);
    moved.from_command_line = true;
    return moved;
  }
  return *path.item;
}

static void move_to_datadir(Draft *dataset, const char *key, const char *datadir) {
  Setting paths = draft_take(dataset, key);
  Item moved = paths.item->kind == ITEM_LIST ? repeated(paths, 0) : find_in_datadir(paths, datadir);
  for (int index = 0; paths.item->kind == ITEM_LIST && index < paths.item->children.count; index++)
    APPEND(dataset->reader->arena, moved.children, find_in_datadir(setting_element(paths, index), datadir));
  draft_put(dataset, key, moved);
}

static void split_dataset_config(Draft *learning) {
  Draft shared = draft_take_section(learning, "dataset_config");
  Item paths[COUNT_OF(stages)];
  for (int stage = 0; stage < COUNT_OF(stages); stage++)
    paths[stage] = *draft_take(&shared, stages[stage].paths_key).item;
  Setting shards = draft_take(&shared, "tfrecords_dir");
  Section rest = section_open(draft_setting(&shared));
  for (int stage = 0; stage < COUNT_OF(stages); stage++) section_get(&rest, stages[stage].paths_key);
  section_close(&rest);
  for (int stage = 0; stage < COUNT_OF(stages); stage++) {
    Draft dataset = draft_create(draft_setting(&shared));
    draft_put(&dataset, "data_paths", paths[stage]);
    draft_put(&dataset, "tfrecords_dir", *shards.item);
    if (stage == 0) draft_fill(&dataset, "{shuffle: true}");
    draft_put(learning, stages[stage].key, dataset.item);
  }
}

void translate_datasets(Draft *learning, Draft *data, Draft *speech, const char *datadir) {
  if (draft_has(learning, "dataset_config")) split_dataset_config(learning);
  if (draft_has(learning, "augmentations")) {
    Draft augmentations = draft_take_section(learning, "augmentations");
    bool uses_tensorflow = draft_take_flag(&augmentations, "use_tf", false);
    draft_put(speech, "augmentation_config",
              translate_augmentations(draft_setting(&augmentations), uses_tensorflow));
  }
  for (int stage = 0; stage < COUNT_OF(stages); stage++) {
    if (!draft_has(learning, stages[stage].key)) continue;
    Draft dataset = draft_take_section(learning, stages[stage].key);
    bool uses_tensorflow = draft_take_flag(&dataset, "use_tf", false);
    Setting augmentations = draft_take(&dataset, "augmentation_config");
    if (stage == 0 && augmentations.item->kind != ITEM_NULL)
      draft_put(speech, "augmentation_config", translate_augmentations(augmentations, uses_tensorflow));
    else if (augmentations.item->children.count > 0)
      setting_warning(augmentations, "has no effect: only training data is augmented");
    move_to_datadir(&dataset, "data_paths", datadir);
    move_to_datadir(&dataset, "tfrecords_dir", datadir);
    draft_put(data, stages[stage].key, dataset.item);
  }
}
