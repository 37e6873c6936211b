// A config is rendered (template/), parsed and overridden (document/), and then read key by key (keys/).
#include "frontend/config.h"

#include "frontend/keys/parts.h"
#include "frontend/template/render.h"

static const Item *parse_file(Arena *arena, const ConfigSource *source, Diagnostics *diagnostics) {
  if (source->path == NULL) return document_parse_text(arena, "{}", NOWHERE, diagnostics);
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

static const Item *load_document(Arena *arena, const ConfigSource *source, Diagnostics *diagnostics) {
  const Item *root = parse_file(arena, source, diagnostics);
  for (int index = 0; root != NULL && index < source->override_count; index++)
    root = document_override(arena, root, source->overrides[index], diagnostics);
  return root;
}

// Older versions of TensorFlowASR have speech_config at the top.
static bool check_version(Setting root) {
  const Item *speech = document_find(root.item, "speech_config");
  if (speech == NULL) return true;
  return setting_error(
      (Setting){root.reader, speech, speech->key},
      "configs from before TensorFlowASR 3 are not supported; this key now belongs in model_config.config");
}

static bool is_present(Setting setting) {
  return setting.item->kind != ITEM_NULL || setting_error(setting, "this section is required");
}

Spec *load_config(Arena *arena, const ConfigSource *source, Diagnostics *diagnostics) {
  const Item *document = load_document(arena, source, diagnostics);
  if (document == NULL) return NULL;
  Item top = *document;
  top.location = (Location){source->path, 0};
  ConfigReader reader = {arena, diagnostics, source->path != NULL ? source->path : ".", {.arena = arena}};
  Section root = section_open((Setting){&reader, &top, ""});
  if (!check_version(root.setting)) return NULL;

  Spec *spec = NEW(arena, Spec);
  Setting model = section_get(&root, "model_config"), decoder = section_get(&root, "decoder_config");
  Setting learning = section_get(&root, "learning_config");
  if (!source->text_only && is_present(model)) config_read_model(model, &spec->model);
  if (is_present(decoder)) config_read_tokenizer(decoder, &spec->model, &spec->tokenizer);
  if (!source->text_only) config_read_learning(learning, &spec->model, &spec->learning);
  config_read_data(section_get(&root, "data_config"), &spec->model, &spec->data);
  // Keys such as x-defaults are the user's own, to hang anchors on.
  for (int index = 0; index < top.children.count; index++)
    if (starts_with(top.children.items[index].key, "x-")) section_get(&root, top.children.items[index].key);
  section_close(&root);
  return section_is_sound(&root) ? spec : NULL;
}
