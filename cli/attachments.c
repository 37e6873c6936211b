#include "cli/attachments.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "cli/training_settings.h"
#include "cli/vocabulary.h"
#include "ir/text_form.h"
#include "runtime/recognizer/json_output.h"

Tokenizer *load_vocabulary(const Invocation *invocation, const Spec *spec, Attachment *vocabulary) {
  Diagnostics *diagnostics = invocation->diagnostics;
  const char *path = spec->tokenizer.vocabulary != NULL ? spec->tokenizer.vocabulary : "the English alphabet";
  TokenizerSettings settings;
  Tokenizer *tokenizer = open_vocabulary(invocation, spec, &settings);
  *vocabulary = (Attachment){"vocabulary", settings.vocabulary, settings.vocabulary_bytes};
  if (tokenizer == NULL || tokenizer_size(tokenizer) == spec->model.vocab_size) return tokenizer;

  const char *mismatch =
      format_string(invocation->arena, "vocab_size is %d, but '%s' has %d tokens with the blank",
                    spec->model.vocab_size, path, tokenizer_size(tokenizer));
  if (tokenizer_size(tokenizer) < spec->model.vocab_size) {
    report_warning(diagnostics, spec->model.vocab_size_location, "%s; the other outputs stand for no text",
                   mismatch);
    return tokenizer;
  }
  report_error(diagnostics, spec->model.vocab_size_location, "%s", mismatch);
  tokenizer_destroy(tokenizer);
  return NULL;
}

// Replicas compute what one process does, so they may take over its run.
const char *fingerprint_of(Arena *arena, const Spec *spec, const Module *module) {
  if (spec->learning.replication.is_replicated) {
    Spec *alone = arena_copy(arena, spec, sizeof *spec);
    alone->learning.replication = (ReplicationSpec){0};
    module = build_model(arena, &(Diagnostics){0}, alone)->module;
  }
  Text text = text_create(arena);
  print_module(&text, module);
  return format_string(arena, "%016" PRIx64, (uint64_t)XXH3_64bits(text.bytes, text.length));
}

const char *describe_config(Arena *arena, const Spec *spec) {
  static const char *const names[VALUE_GROUP_COUNT] = {"features", "model", "training"};
  json_t *root = json_object();
  for (int group = 0; group < VALUE_GROUP_COUNT; group++)
    json_object_set_new(root, names[group], json_object());
  for (int index = 0; index < spec->values.count; index++) {
    ConfigValue value = spec->values.items[index];
    json_object_set_new(json_object_get(root, names[value.group]), value.name, json_string(value.text));
  }
  size_t length = json_dumpb(root, NULL, 0, JSON_COMPACT);
  char *text = arena_allocate(arena, length + 1);
  json_dumpb(root, text, length, JSON_COMPACT);
  json_decref(root);
  return text;
}

bool describe_settings(const Invocation *invocation, const Spec *spec, const Model *model, double padding,
                       Attachment *settings) {
  TokenizerSettings tokenizer = tokenizer_settings_of(spec);
  json_t *frame_rule = json_array();
  for (int index = 0; index < model->frame_rule.count; index++) {
    LengthStep step = model->frame_rule.items[index];
    json_array_append_new(frame_rule, json_pack("[II]", (json_int_t)step.add, (json_int_t)step.divisor));
  }
  const struct {
    const char *key;
    json_t *value;
  } fields[] = {
      {"model", json_string(spec->model.name)},
      {"decoder", json_string(head_name(spec->model.head))},
      {"fingerprint", json_string(fingerprint_of(invocation->arena, spec, model->module))},
      {"config", json_string(describe_config(invocation->arena, spec))},
      {"compiler_version", json_string(STAPES_VERSION)},
      {"sample_rate", json_integer(spec->model.speech.sample_rate)},
      {"tokenizer", json_string(tokenizer.kind)},
      {"blank", json_integer(tokenizer.rules.blank)},
      {"add_blank", json_boolean(tokenizer.rules.add_blank)},
      {"keep_whitespace", json_boolean(tokenizer.rules.keep_whitespace)},
      {"keep_format_characters", json_boolean(tokenizer.rules.keep_format_characters)},
      {"normalization_form", json_string(spec->tokenizer.normalization_form)},
      {"vocabulary_size", json_integer(spec->model.vocab_size)},
      {"accumulation_steps", json_integer(spec->learning.ga_steps)},
      {"epochs", json_integer(spec->learning.num_epochs)},
      {"shuffle", json_boolean(spec->data.train.shuffle)},
      {"beam_width", json_integer(spec->search.beam_width)},
      {"frame_rule", frame_rule},
      {"most_samples", json_integer(spec->model.decoder.most_samples)},
      {"most_tokens", json_integer(spec->model.decoder.positions)},
      {"padding", json_number_or_null(padding)},
  };
  json_t *root = json_object();
  bool complete = describe_training(invocation, spec, root);
  for (int index = 0; index < COUNT_OF(fields); index++)
    if (json_object_set_new(root, fields[index].key, fields[index].value) != 0)
      complete = report_error(invocation->diagnostics, spec->model.location, "the setting '%s' is not UTF-8",
                              fields[index].key);
  size_t length = json_dumpb(root, NULL, 0, 0);
  char *text = arena_allocate(invocation->arena, length + 1);
  json_dumpb(root, text, length, 0);
  json_decref(root);
  *settings = (Attachment){"settings", text, length};
  return complete;
}
