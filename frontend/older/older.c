#include "frontend/older/older.h"

#include "frontend/older/parts.h"

static const char VERSION_KEY[] = "tensorflow_asr_version";

Schema find_schema(Setting root) {
  const Rule version_rule = CHOICES({"0", SCHEMA_1}, {"1", SCHEMA_1}, {"2", SCHEMA_2}, {"3", SCHEMA_CURRENT});
  const Item *version = document_find(root.item, VERSION_KEY),
             *model = document_find(root.item, "model_config");
  if (version != NULL) {
    int schema = SCHEMA_CURRENT;
    version_rule.read((Setting){root.reader, version, VERSION_KEY}, &version_rule, &schema);
    return (Schema)schema;
  }
  const Item *speech = document_find(root.item, "speech_config");
  if (model == NULL || document_find(model, "class_name") == NULL)
    return speech != NULL || (model != NULL && names_a_family(model)) ? SCHEMA_1 : SCHEMA_CURRENT;
  const Item *mark = find_mark_of_version_2(root.item);
  if (mark == NULL) return SCHEMA_CURRENT;
  setting_warning(
      (Setting){root.reader, mark, mark->key},
      "this marks a config of TensorFlowASR 2, so it gets that version's features and layers; a top-level "
      "'%s: 2' or '3' settles it",
      VERSION_KEY);
  return SCHEMA_2;
}

bool is_late_override(const char *assignment) {
  return starts_with(assignment, "model_config.config.") || starts_with(assignment, "data_config.") ||
         starts_with(assignment, "learning_config.callbacks.");
}

static void translate_version_1(Draft *root, LocalFolders folders) {
  Draft speech = draft_take_section(root, "speech_config"),
        decoder = draft_take_section(root, "decoder_config");
  Draft model = draft_take_section(root, "model_config"),
        learning = draft_take_section(root, "learning_config");
  Draft data = draft_take_section(root, "data_config");
  double dmodel = 0;
  translate_speech(&speech, draft_has(&learning, "dataset_config"));
  translate_decoder(&decoder);
  const char *class_name = translate_model(&model, &dmodel);
  if (class_name == NULL) return;
  translate_datasets(&learning, &data, &speech, folders.datadir);
  translate_optimizer(&learning, dmodel);
  translate_running_config(&learning, folders.modeldir);
  draft_fill(&learning, "{batch_size: 1, num_epochs: 20}");
  draft_put(&model, "speech_config", speech.item);
  draft_put(root, "model_config", class_item(class_name, &model));
  draft_put(root, "decoder_config", decoder.item);
  draft_put(root, "learning_config", learning.item);
  draft_put(root, "data_config", data.item);
}

const Item *translate_config(Setting root, Schema schema, LocalFolders folders) {
  Draft draft = draft_open(root);
  draft_take(&draft, VERSION_KEY);
  if (schema == SCHEMA_1) translate_version_1(&draft, folders);
  if (schema == SCHEMA_2) translate_version_2(&draft, folders);
  bool has_model = draft_has(&draft, "model_config");
  if (schema == SCHEMA_1 && !has_model) return NULL;
  if (draft_has(&draft, "speech_config"))
    setting_error(draft_take(&draft, "speech_config"),
                  "in a config with a class_name, this belongs in model_config.config");
  return arena_copy(root.reader->arena, &draft.item, sizeof draft.item);
}
