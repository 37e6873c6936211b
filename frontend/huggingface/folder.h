// A Hugging Face model folder as a model's config. Each family has a reader for its keys.
#pragma once

#include "frontend/keys/parts.h"

#define FOLDER_KEY "folder"  // Of model_config.

typedef struct {
  ConfigReader *reader;
  const char *path;
  // The JSON files, with what model_config overrides. One that is absent is empty.
  Section config, preprocessor, generation, tokenizer;
  Section decoder;  // The YAML's decoder_config.
} Folder;

// Takes model_config and decoder_config, and fills the spec's model, tokenizer and search.
void config_read_folder(Setting model, Setting decoder, Spec *spec);

// ---- For the families' readers

typedef struct {
  const char *model_type;
  void (*read)(Folder *folder, Spec *spec);
} FolderFamily;

extern const FolderFamily folder_families[];  // Ends in a NULL name.

// The path of one of its files, or NULL if it has none of that name.
const char *folder_file(const Folder *folder, const char *name);

// Keys that cannot change a result, with spaces between them. One that model_config sets draws a warning.
void ignore_keys(Section *section, const char *names);

// Changes a key as model_config could, for what `stapes export` writes. `value` is YAML.
void change_key(Section *file, const char *name, const char *value);
void change_item(Section *file, Item child);  // The same, for the child's key.

extern const Rule hf_activation_rule;  // An Activation, by transformers' names.
