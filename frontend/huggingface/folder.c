#include "frontend/huggingface/folder.h"

#include <string.h>
#include <sys/stat.h>

#include "base/files.h"
#include "frontend/huggingface/json.h"

const Rule hf_activation_rule =
    CHOICES({"gelu", ACTIVATION_GELU}, {"gelu_python", ACTIVATION_GELU}, {"relu", ACTIVATION_RELU},
            {"relu6", ACTIVATION_RELU6}, {"silu", ACTIVATION_SWISH}, {"swish", ACTIVATION_SWISH},
            {"mish", ACTIVATION_MISH}, {"tanh", ACTIVATION_TANH}, {"sigmoid", ACTIVATION_SIGMOID},
            {"linear", ACTIVATION_LINEAR}, {"gelu_new", NOT_SUPPORTED}, {"gelu_fast", NOT_SUPPORTED},
            {"gelu_pytorch_tanh", NOT_SUPPORTED}, {"quick_gelu", NOT_SUPPORTED});

// What transformers writes of itself, of how it holds a model, and of what its calls return.
static const char bookkeeping_keys[] =
    "_name_or_path name_or_path _commit_hash _from_model_config _attn_implementation_autoset architectures "
    "transformers_version torch_dtype dtype processor_class feature_extractor_type tokenizer_class backend "
    "is_local local_files_only trust_remote_code special_tokens_map_file tokenizer_file "
    "gradient_checkpointing "
    "use_cache return_dict output_attentions output_hidden_states torchscript use_bfloat16 tf_legacy_loss "
    "chunk_size_feed_forward id2label label2id finetuning_task problem_type task_specific_params "
    "transformers.js_config";

const char *folder_file(const Folder *folder, const char *name) {
  const char *path = join_path(folder->reader->arena, folder->path, name);
  struct stat status;
  return lstat(path, &status) == 0 ? path : NULL;  // A broken link is an error, not an absence.
}

void ignore_keys(Section *section, const char *names) {
  NamePatterns keys = name_patterns(section->setting.reader->arena, names);
  for (int index = 0; index < keys.count; index++) {
    Setting setting = section_get(section, keys.items[index].text);
    if (setting.item->written_as != NULL) setting_warning(setting, "has no effect, except in an export");
  }
}

// A key that the file itself does not have in this form is known by its `written_as`.
static void put_key(Section *file, Item child) {
  Arena *arena = file->setting.reader->arena;
  const Item *old = file->setting.item;
  Item mapping = {.kind = ITEM_MAPPING, .location = old->location};
  for (int index = 0; index < old->children.count; index++)
    if (!same_string(old->children.items[index].key, child.key))
      APPEND(arena, mapping.children, old->children.items[index]);
  APPEND(arena, mapping.children, child);
  file->setting.item = arena_copy(arena, &mapping, sizeof mapping);
}

void change_item(Section *file, Item child) {
  child.location = section_get(file, child.key).item->location;
  child.written_as = child.key;
  put_key(file, child);
}

void change_key(Section *file, const char *name, const char *value) {
  const ConfigReader *reader = file->setting.reader;
  Item child = *document_parse_text(reader->arena, value, file->setting.item->location, reader->diagnostics);
  child.key = name;
  change_item(file, child);
}

// ---- The JSON files

typedef struct {
  const char *stem;  // Of its name, and its key in model_config.
  size_t offset;
} JsonFile;

static const JsonFile json_files[] = {{"config", offsetof(Folder, config)},
                                      {"preprocessor_config", offsetof(Folder, preprocessor)},
                                      {"generation_config", offsetof(Folder, generation)},
                                      {"tokenizer_config", offsetof(Folder, tokenizer)}};

static Section *section_of(Folder *folder, const JsonFile *file) {
  return (Section *)((char *)folder + file->offset);
}

static const char *name_of(const Folder *folder, const JsonFile *file) {
  return format_string(folder->reader->arena, "%s.json", file->stem);
}

// Since version 5, transformers keeps the preprocessor's keys inside the processor's file.
static const char processor_file[] = "processor_config.json", preprocessor_key[] = "feature_extractor";

static const char *nesting_path(const Folder *folder, const JsonFile *file) {
  return file->offset == offsetof(Folder, preprocessor) ? folder_file(folder, processor_file) : NULL;
}

static const Item *read_written_keys(const Folder *folder, const JsonFile *file) {
  ConfigReader *reader = folder->reader;
  const char *path = nesting_path(folder, file);
  if (path != NULL) {
    const Item *processor = read_json_document(reader->arena, path, reader->diagnostics);
    const Item *nested = processor == NULL ? NULL : document_find(processor, preprocessor_key);
    if (processor == NULL || (nested != NULL && nested->kind == ITEM_MAPPING)) return nested;
  }
  path = folder_file(folder, name_of(folder, file));
  if (path != NULL) return read_json_document(reader->arena, path, reader->diagnostics);
  Item empty = {ITEM_MAPPING, .location = {join_path(reader->arena, folder->path, name_of(folder, file)), 0}};
  return arena_copy(reader->arena, &empty, sizeof empty);
}

static bool open_file(Folder *folder, const JsonFile *file, Setting overrides) {
  const Item *written = read_written_keys(folder, file);
  Section changes = section_open(overrides), *section = section_of(folder, file);
  if (written == NULL || !section_is_sound(&changes)) return false;
  *section = section_open((Setting){folder->reader, written, ""});
  for (int index = 0; index < overrides.item->children.count; index++) {
    Setting change = section_get(&changes, overrides.item->children.items[index].key);
    Item child = *change.item;
    child.written_as = change.path;
    put_key(section, child);
  }
  ignore_keys(section, bookkeeping_keys);
  return true;
}

// Folders gather keys from many versions and scripts, which transformers passes over too. So a stray key is
// an error only where the user wrote it.
static void close_file(Section *section) {
  Section strays = *section;
  const Item *mapping = section->setting.item;
  for (int index = 0; index < mapping->children.count; index++) {
    const Item *child = &mapping->children.items[index];
    bool is_known = false;
    for (int known = 0; known < section->known_keys.count && !is_known; known++)
      is_known = same_string(child->key, section->known_keys.items[known]);
    if (is_known || child->written_as != NULL) continue;
    Setting stray = section_get(&strays, child->key);
    if (child->kind != ITEM_NULL) setting_warning(stray, "this key is not known, and has no effect");
  }
  section_close(&strays);
}

static void note_changes(Folder *folder, const JsonFile *file, PretrainedSpec *pretrained) {
  Arena *arena = folder->reader->arena;
  const Item *mapping = section_of(folder, file)->setting.item;
  const char *path = mapping->location.file;
  json_t *root = NULL, *keys = NULL;
  for (int index = 0; index < mapping->children.count; index++) {
    const Item *child = &mapping->children.items[index];
    if (child->written_as == NULL) continue;
    if (root == NULL) {
      root = path_exists(path) ? read_json_file(arena, path, folder->reader->diagnostics) : json_object();
      keys = ends_with(path, name_of(folder, file)) ? root : json_object_get(root, preprocessor_key);
    }
    // transformers checks the types of some keys, and YAML's 0 or "no" does not say which is meant.
    json_t *old = json_object_get(keys, child->key), *value = json_from_item(child);
    bool flag = false;
    if (json_is_real(old) && json_is_integer(value)) {
      json_t *real = json_real(json_number_value(value));
      json_decref(value);
      value = real;
    } else if (json_is_boolean(old) && child->kind == ITEM_SCALAR &&
               flag_rule.read((Setting){folder->reader, child, child->written_as}, &flag_rule, &flag)) {
      json_decref(value);
      value = json_boolean(flag);
    }
    json_object_set_new(keys, child->key, value);
  }
  if (root != NULL)
    APPEND(arena, pretrained->changed_files,
           (ChangedFile){keys == root ? name_of(folder, file) : processor_file, json_file_text(arena, root)});
}

// ---- The folder

static bool check_folder(const Folder *folder, Setting setting) {
  struct stat status;
  if (stat(folder->path, &status) != 0)
    return setting_error(
        setting,
        "there is no folder '%s'; download the model first, as in `hf download NAME --local-dir FOLDER`",
        folder->path);
  if (!S_ISDIR(status.st_mode)) return setting_error(setting, "'%s' is not a folder", folder->path);
  // transformers would apply it, even to weights that lie beside it.
  const char *adapter = folder_file(folder, "adapter_config.json");
  if (adapter != NULL)
    return report_error(folder->reader->diagnostics, (Location){adapter, 0},
                        "a PEFT adapter is not read; merge it into its model with merge_and_unload, and save "
                        "that in a new folder");
  if (folder_file(folder, "config.json") != NULL) return true;
  const char *advice =
      folder_file(folder, "snapshots") != NULL ? "; name one of the folders in its snapshots/" : "";
  return report_error(folder->reader->diagnostics, (Location){folder->path, 0},
                      "this is not a Hugging Face model folder: it has no config.json%s", advice);
}

static const FolderFamily *find_family(Folder *folder) {
  LIST(Choice) choices = {0};
  for (int index = 0; index == 0 || folder_families[index - 1].model_type != NULL; index++)
    APPEND(folder->reader->arena, choices, (Choice){folder_families[index].model_type, index});
  int chosen = NOT_SUPPORTED;
  const Key keys[] = {
      {"model_type", &(const Rule)CHOICE_RULE(choices.items), NULL, .size = sizeof chosen},
      {"auto_map", &any_rule, "{}", .refusal = "a model with code of its own is not supported"},
      {"quantization_config", &any_rule, "{}", .refusal = "quantized weights are not supported"},
      {"pruned_heads", &any_rule, "{}", .refusal = "pruned heads are not supported"},
      {0}};
  section_read(&folder->config, keys, &chosen);
  return chosen == NOT_SUPPORTED ? NULL : &folder_families[chosen];
}

void config_read_folder(Setting model, Setting decoder, Spec *spec) {
  Section section = section_open(model);
  Setting place = section_get(&section, FOLDER_KEY);
  Folder folder = {model.reader, .decoder = section_open(decoder)};
  if (!path_rule.read(place, &path_rule, &folder.path) || !check_folder(&folder, place)) return;
  bool is_open = true;
  for (int index = 0; index < COUNT_OF(json_files); index++)
    is_open =
        open_file(&folder, &json_files[index], section_get(&section, json_files[index].stem)) && is_open;
  section_close(&section);
  const FolderFamily *family = is_open ? find_family(&folder) : NULL;
  if (family == NULL) return;

  spec->model = (ModelSpec){.name = family->model_type,
                            .encoder.trainable = true,
                            .location = folder.config.setting.item->location,
                            .pretrained = {folder.path, .location = place.item->location}};
  spec->model.vocab_size_location = section_get(&folder.config, "vocab_size").item->location;
  spec->tokenizer = (TokenizerSpec){.normalization_form = "NFC", .vocabulary_location = {folder.path, 0}};
  family->read(&folder, spec);
  int usual_beam = spec->search.beam_width;
  config_read_search(&folder.decoder, &spec->model, &spec->search);
  if (!section_has(&folder.decoder, "beam_width")) spec->search.beam_width = usual_beam;
  section_close(&folder.decoder);
  // A reader that met an error may have left keys unread.
  if (!section_is_sound(&section)) return;
  for (int index = 0; index < COUNT_OF(json_files); index++) {
    close_file(section_of(&folder, &json_files[index]));
    note_changes(&folder, &json_files[index], &spec->model.pretrained);
  }
}
