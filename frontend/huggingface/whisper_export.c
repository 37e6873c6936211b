// What an export's generation_config.json needs beyond the folder's own. stapes finds much in config.json and
// the tokenizer, but once that file exists transformers looks nowhere else.
#include "frontend/huggingface/whisper.h"

static bool has_value(Section *file, const char *name) {
  return section_get(file, name).item->kind != ITEM_NULL;
}

static Item number_item(Arena *arena, const char *key, int number) {
  return (Item){ITEM_SCALAR, key, .text = format_string(arena, "%d", number)};
}

static void supply(Section *file, Item item) {
  if (!has_value(file, item.key)) change_item(file, item);
}

static void supply_languages(Section *file, const WhisperGenerationSpec *spec) {
  Arena *arena = file->setting.reader->arena;
  Item languages = {ITEM_MAPPING, .key = "lang_to_id"}, tasks = {ITEM_MAPPING, .key = "task_to_id"};
  for (int index = 0; index < spec->languages.count; index++) {
    LanguageSpec language = spec->languages.items[index];
    int first = 0;
    while (spec->languages.items[first].token != language.token) first++;
    if (first == index)  // A code, and not a name.
      APPEND(arena, languages.children,
             number_item(arena, format_string(arena, "<|%s|>", language.name), language.token));
  }
  if (spec->transcribe >= 0)
    APPEND(arena, tasks.children, number_item(arena, "transcribe", spec->transcribe));
  if (spec->translate >= 0) APPEND(arena, tasks.children, number_item(arena, "translate", spec->translate));
  supply(file, languages);
  supply(file, tasks);
}

void complete_whisper_generation(Folder *folder, KeyNames older_keys, const Spec *spec) {
  const WhisperGenerationSpec *generation = &spec->search.whisper;
  const AttentionDecoderSpec *decoder = &spec->model.decoder;
  Arena *arena = folder->reader->arena;
  Section *file = &folder->generation;
  for (int index = 0; index < older_keys.count; index++)
    if (has_value(&folder->config, older_keys.items[index]))
      supply(file, *section_get(&folder->config, older_keys.items[index]).item);

  const struct {
    const char *key;
    int token;
  } controls[] = {{"decoder_start_token_id", decoder->start_token},
                  {"eos_token_id", decoder->end_token},
                  {"pad_token_id", decoder->pad_token},
                  {"no_timestamps_token_id", generation->no_timestamps},
                  {"prev_sot_token_id", generation->previous_text}};
  for (int index = 0; index < COUNT_OF(controls); index++)
    if (controls[index].token >= 0)
      supply(file, number_item(arena, controls[index].key, controls[index].token));
  // transformers would stop at 20 tokens.
  if (!has_value(file, "max_new_tokens")) supply(file, number_item(arena, "max_length", decoder->positions));

  bool is_multilingual = generation->languages.count > 0;
  supply(file, (Item){ITEM_SCALAR, "is_multilingual", .text = is_multilingual ? "true" : "false"});
  if (is_multilingual) supply_languages(file, generation);
  // transformers fails if an English model is told to transcribe English.
  if (!is_multilingual && has_value(file, "language")) change_key(file, "language", "null");
  if (!is_multilingual && has_value(file, "task")) change_key(file, "task", "null");
  // This mark makes it pass over all of Whisper's own keys.
  if (has_value(file, "_from_model_config")) change_key(file, "_from_model_config", "false");
}
