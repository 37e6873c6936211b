// A config is rendered (template/), parsed and overridden (document/), translated if it is old (older/), and
// then read key by key (keys/). Its model may be a Hugging Face folder's (huggingface/).
#include "frontend/config.h"

#include <string.h>
#include <sys/stat.h>

#include "base/files.h"
#include "frontend/huggingface/folder.h"
#include "frontend/keys/parts.h"
#include "frontend/older/older.h"
#include "frontend/template/render.h"

// The model folder that stands for a config, or NULL. Its config.json does so too.
static const char *folder_named(Arena *arena, const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) return NULL;
  if (S_ISDIR(status.st_mode)) return path;
  if (!same_string(path, "config.json") && !ends_with(path, "/config.json")) return NULL;
  const char *text = S_ISREG(status.st_mode) ? read_file(arena, path, NULL) : NULL;
  return text != NULL && strstr(text, "\"model_config\"") == NULL ? folder_of(arena, path) : NULL;
}

// As in openai/whisper-tiny.
static bool is_name_on_hub(Arena *arena, const char *path) {
  const char *slash = strchr(path, '/');
  return slash != NULL && slash != path && strchr(slash + 1, '/') == NULL && strchr("~.", path[0]) == NULL &&
         strstr(slash, ".y") == NULL && !ends_with(path, ".j2") && !path_exists(folder_of(arena, path));
}

static const Item *config_of_folder(Arena *arena, const char *path) {
  Location location = {path, 0};
  Item model = {ITEM_MAPPING, "model_config", .location = location},
       root = {ITEM_MAPPING, .location = location};
  APPEND(arena, model.children,
         (Item){ITEM_SCALAR, FOLDER_KEY, location, .text = path, .from_command_line = true});
  APPEND(arena, root.children, model);
  return arena_copy(arena, &root, sizeof root);
}

static bool names_folder(const Item *root) {
  const Item *model = document_find(root, "model_config");
  return model != NULL && document_find(model, FOLDER_KEY) != NULL;
}

static bool sets_folder(const ConfigSource *source) {
  for (int index = 0; index < source->override_count; index++)
    if (starts_with(source->overrides[index], "model_config." FOLDER_KEY "=")) return true;
  return false;
}

static const Item *parse_file(Arena *arena, const ConfigSource *source, Diagnostics *diagnostics) {
  if (source->path == NULL) return document_parse_text(arena, "{}", NOWHERE, diagnostics);
  const char *folder = folder_named(arena, source->path);
  if (folder != NULL) return config_of_folder(arena, folder);
  if (is_name_on_hub(arena, source->path)) {
    report_error(diagnostics, (Location){source->path, 0},
                 "there is no such config or folder. If it is a model of Hugging Face's, download it first: "
                 "hf download NAME --local-dir FOLDER");
    return NULL;
  }
  const Passage *passage =
      template_render(arena, source->path, source->variables, source->variable_count, diagnostics);
  const Item *root = passage == NULL ? NULL : document_parse(arena, passage, diagnostics);
  if (root != NULL && root->kind != ITEM_MAPPING) {
    if (root->undefined_variable != NULL)
      report_error(diagnostics, root->location, "'%s' is undefined", root->undefined_variable);
    else
      report_error(diagnostics, (Location){source->path, 0},
                   "expected a config, with decoder_config and model_config");
    return NULL;
  }
  return root;
}

// Of the last NAME=VALUE with this name, or NULL.
static const char *variable_value(const ConfigSource *source, const char *name_and_sign) {
  for (int index = source->variable_count - 1; index >= 0; index--)
    if (starts_with(source->variables[index], name_and_sign))
      return source->variables[index] + strlen(name_and_sign);
  return NULL;
}

static bool names_tensor2tensor(Setting model) {
  const Item *name = model.item->kind == ITEM_MAPPING ? document_find(model.item, "class_name") : model.item;
  return name != NULL && name->kind == ITEM_SCALAR && strcasecmp(name->text, TENSOR2TENSOR_CLASS) == 0;
}

typedef enum { ALL_OVERRIDES, EARLY_OVERRIDES, LATE_OVERRIDES } OverrideChoice;

static const Item *apply_overrides(const ConfigReader *reader, const ConfigSource *source, const Item *root,
                                   OverrideChoice choice) {
  for (int index = 0; root != NULL && index < source->override_count; index++)
    if (choice == ALL_OVERRIDES || is_late_override(source->overrides[index]) == (choice == LATE_OVERRIDES))
      root = document_override(reader->arena, root, source->overrides[index], reader->diagnostics);
  return root;
}

// With today's keys. --set may name those, or the file's own.
static const Item *load_document(ConfigReader *reader, const ConfigSource *source) {
  const Item *written = parse_file(reader->arena, source, reader->diagnostics);
  if (written == NULL) return NULL;
  Item top = *written;
  top.location = (Location){source->path, 0};
  if (names_folder(&top) || sets_folder(source))
    return apply_overrides(reader, source, arena_copy(reader->arena, &top, sizeof top), ALL_OVERRIDES);
  const Item *early = apply_overrides(reader, source, &top, EARLY_OVERRIDES);
  if (early == NULL) return NULL;
  Schema schema = find_schema((Setting){reader, early, ""});
  const Item *root = schema == SCHEMA_1 ? early : apply_overrides(reader, source, &top, ALL_OVERRIDES);
  LocalFolders folders = {variable_value(source, "datadir="), variable_value(source, "modeldir=")};
  if (root != NULL) root = translate_config((Setting){reader, root, ""}, schema, folders);
  return schema == SCHEMA_1 ? apply_overrides(reader, source, root, LATE_OVERRIDES) : root;
}

static bool is_present(Setting setting) {
  return setting.item->kind != ITEM_NULL || setting_error(setting, "this section is required");
}

Spec *load_config(Arena *arena, const ConfigSource *source, Diagnostics *diagnostics) {
  int earlier_errors = diagnostics->error_count;
  ConfigReader reader = {
      arena, diagnostics, source->path != NULL ? source->path : ".", {.arena = arena}, source->text_only,
      NULL};
  const Item *top = load_document(&reader, source);
  if (top == NULL) return NULL;
  Section root = section_open((Setting){&reader, top, ""});

  Spec *spec = NEW(arena, Spec);
  reader.values = &spec->values;
  Setting model = section_get(&root, "model_config"), decoder = section_get(&root, "decoder_config");
  Setting learning = section_get(&root, "learning_config");
  if (names_folder(top) && !source->text_only) {
    config_read_folder(model, decoder, spec);
    if (spec->model.name == NULL) return NULL;
  } else if (source->text_only && names_tensor2tensor(model)) {
    setting_error(model, "this model's labels are bytes, so it has no vocabulary to build");
    return NULL;
  } else {
    if (!source->text_only && is_present(model)) config_read_model(model, &spec->model);
    config_read_decoder(decoder, spec);
  }
  if (!source->text_only) config_read_learning(learning, &spec->model, &spec->learning);
  reader.values = NULL;
  config_read_data(section_get(&root, "data_config"), &spec->model, &spec->data);
  // Keys such as x-defaults are the user's own, to hang anchors on.
  for (int index = 0; index < top->children.count; index++)
    if (starts_with(top->children.items[index].key, "x-")) section_get(&root, top->children.items[index].key);
  section_close(&root);
  return diagnostics->error_count == earlier_errors ? spec : NULL;
}

bool config_has_folder(Arena *arena, const ConfigSource *source) {
  const Item *root = parse_file(arena, source, &(Diagnostics){0});
  return sets_folder(source) || (root != NULL && names_folder(root));
}
