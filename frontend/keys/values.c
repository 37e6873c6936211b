// Notes the values that a checkpoint depends on, as the rules read them.
#include <string.h>

#include "frontend/keys/section.h"

static bool has_any(const char *name, const char *const *parts) {
  for (; *parts != NULL; parts++)
    if (strstr(name, *parts) != NULL) return true;
  return false;
}

// A run may go on with others of these. The last two are checked as part of the vocabulary.
static const char *const free_parts[] = {
    "decoder_config", "generation_config", "running_config", "callbacks", "batch_size",
    "num_epochs",     "vocab_size",        "blank",          NULL};
static const char *const training_parts[] = {
    "learning_config", "augment",   "dropout", "layerdrop", "regularizer", "initializer",     "init_std",
    "trainable",       "mask_time", "mask_fe", "ctc_loss",  "ctc_zero",    "label_smoothing", NULL};

// The same factors mean other weights under another alpha.
static bool scales_lora(const char *path) { return same_string(path, "learning_config.lora.alpha"); }

// A folder's key has one name, whether its JSON file or the YAML gives it.
static const char *short_name(const char *path) {
  static const char *const prefixes[] = {"model_config.config.", "model_config.preprocessor_config.",
                                         "model_config."};
  for (int index = 0; index < COUNT_OF(prefixes); index++)
    if (starts_with(path, prefixes[index])) return path + strlen(prefixes[index]);
  return path;
}

void setting_note(Setting setting, const char *format, ...) {
  ConfigReader *reader = setting.reader;
  const char *path = setting.path, *file = setting.item->location.file;
  if (file == NULL) file = "";
  if (reader->values == NULL || has_any(path, free_parts) || ends_with(file, "generation_config.json"))
    return;
  bool is_of_features = strstr(path, "speech_config") != NULL ||
                        strstr(path, "preprocessor_config") != NULL ||
                        ends_with(file, "processor_config.json");
  Text text = text_create(reader->arena);
  va_list arguments;
  va_start(arguments, format);
  text_print_list(&text, format, arguments);
  va_end(arguments);
  ValueGroup group = has_any(path, training_parts) && !scales_lora(path) ? SHAPES_TRAINING
                     : is_of_features                                    ? SHAPES_FEATURES
                                                                         : SHAPES_MODEL;
  APPEND(reader->arena, *reader->values, (ConfigValue){group, short_name(path), text.bytes});
}
