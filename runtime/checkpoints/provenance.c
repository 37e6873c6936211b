#include "runtime/checkpoints/provenance.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/recognizer/json_output.h"

enum { MOST_DIFFERENCES_NAMED = 5 };

static const char *vocabulary_fingerprint(const Transfer *transfer) {
  return hexadecimal(transfer->arena, tokenizer_fingerprint(transfer->recognizer->tokenizer));
}

static json_t *spell_labels(const Transfer *transfer) {
  const Tokenizer *tokenizer = transfer->recognizer->tokenizer;
  json_t *tokens = json_array();
  Arena *scratch = arena_create();
  for (int32_t label = 0; label < tokenizer_size(tokenizer); label++)
    json_array_append_new(tokens, json_text(tokenizer_spelling(tokenizer, scratch, label)));
  arena_destroy(scratch);
  return tokens;
}

static const char *or_else(const char *text, const char *fallback) { return text != NULL ? text : fallback; }

void add_provenance(Transfer *transfer) {
  const ProgramSettings *settings = &transfer->recognizer->settings;
  json_t *tokens = spell_labels(transfer);
  char *text = json_dumps(tokens, JSON_COMPACT);
  if (text == NULL) exit_out_of_memory(1);
  add_metadata(transfer, "stapes_version", or_else(settings->compiler_version, ""));
  add_metadata(transfer, "config", or_else(settings->config, "{}"));
  add_metadata(transfer, "vocabulary", vocabulary_fingerprint(transfer));
  add_metadata(transfer, "tokens", format_string(transfer->arena, "%s", text));
  free(text);
  json_decref(tokens);
}

static const char *token_difference(Arena *arena, const json_t *saved, const json_t *own) {
  size_t saved_count = json_array_size(saved), own_count = json_array_size(own), label = 0;
  if (saved_count == 0) return "its labels mean other things";
  if (saved_count != own_count)
    return format_string(arena, "it has %zu tokens, and this program %zu", saved_count, own_count);
  while (label < own_count && json_equal(json_array_get(saved, label), json_array_get(own, label))) label++;
  if (label == own_count) return "its tokens look the same, but their file or the blank's place differs";
  return format_string(arena, "label %zu is '%s' there and '%s' here", label,
                       or_else(json_string_value(json_array_get(saved, label)), ""),
                       json_string_value(json_array_get(own, label)));
}

const char *vocabulary_difference(const Transfer *transfer) {
  if (!is_checkpoint(transfer) ||
      same_string(transferred_metadata(transfer, "vocabulary"), vocabulary_fingerprint(transfer)))
    return NULL;
  json_t *saved = json_loads(transferred_metadata(transfer, "tokens"), 0, NULL),
         *own = spell_labels(transfer);
  const char *difference = token_difference(transfer->arena, saved, own);
  json_decref(saved);
  json_decref(own);
  return difference;
}

typedef struct {
  Text text;
  int count;
} Differences;

static void note_difference(Differences *found, const char *key, const json_t *saved, const json_t *own) {
  if (++found->count <= MOST_DIFFERENCES_NAMED)
    text_print(&found->text, "%s%s is %s there and %s here", found->count > 1 ? ", " : "", key,
               or_else(json_string_value(saved), "not set"), or_else(json_string_value(own), "not set"));
}

// Those that both have come first, since they explain the others.
static void compare_group(Differences *found, json_t *saved, json_t *own, bool is_strict) {
  const char *key = NULL;
  json_t *value = NULL;
  json_object_foreach(own, key, value) {
    const json_t *other = json_object_get(saved, key);
    if (other != NULL && !json_equal(other, value)) note_difference(found, key, other, value);
  }
  if (!is_strict || saved == NULL || own == NULL) return;
  json_object_foreach(own, key, value) {
    if (json_object_get(saved, key) == NULL) note_difference(found, key, NULL, value);
  }
  json_object_foreach(saved, key, value) {
    if (json_object_get(own, key) == NULL) note_difference(found, key, value, NULL);
  }
}

const char *config_difference(const Transfer *transfer, const char *groups, bool is_strict) {
  if (!is_checkpoint(transfer)) return NULL;
  json_t *saved = json_loads(transferred_metadata(transfer, "config"), 0, NULL),
         *own = json_loads(or_else(transfer->recognizer->settings.config, "{}"), 0, NULL);
  Differences found = {text_create(transfer->arena), 0};
  for (char *rest = format_string(transfer->arena, "%s", groups); rest != NULL;) {
    const char *group = strsep(&rest, " ");
    compare_group(&found, json_object_get(saved, group), json_object_get(own, group), is_strict);
  }
  json_decref(saved);
  json_decref(own);
  if (found.count > MOST_DIFFERENCES_NAMED)
    text_print(&found.text, ", and %d more differ", found.count - MOST_DIFFERENCES_NAMED);
  return found.count > 0 ? found.text.bytes : NULL;
}

const char *run_config_difference(const Transfer *transfer) {
  return config_difference(transfer, "features model training", other_version(transfer) == NULL);
}

const char *other_version(const Transfer *transfer) {
  const char *version = transferred_metadata(transfer, "stapes_version");
  bool is_same = same_string(version, or_else(transfer->recognizer->settings.compiler_version, ""));
  return is_same || version[0] == '\0' ? NULL : version;
}
