// The files of transformers' Wav2Vec2CTCTokenizer, packed as runtime/text/ctc_tokens.c reads them.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/huggingface/json.h"
#include "frontend/huggingface/wav2vec2.h"

typedef struct {
  const char *pad_token, *unk_token, *bos_token, *eos_token, *word_delimiter_token;
  const char *replace_word_delimiter_char, *target_lang;
  bool do_lower_case;
} TokenizerKeys;

// Text, or {content: text, ...}.
static bool read_token(Setting setting, const Rule *rule, void *field) {
  (void)rule;
  const Item *content = document_find(setting.item, "content");
  if (content != NULL) setting.item = content;
  return text_rule.read(setting, &text_rule, field);
}

static const Rule token_rule = {.read = read_token, .size = sizeof(char *)};

static const Key special_keys[] = {
    {"pad_token", &token_rule, "null", FIELD(TokenizerKeys, pad_token)},
    {"unk_token", &token_rule, "null", FIELD(TokenizerKeys, unk_token)},
    {"bos_token", &token_rule, "null", FIELD(TokenizerKeys, bos_token)},
    {"eos_token", &token_rule, "null", FIELD(TokenizerKeys, eos_token)},
    {"word_delimiter_token", &token_rule, "null", FIELD(TokenizerKeys, word_delimiter_token)},
    {0},
};

static const Key spelling_keys[] = {
    {"replace_word_delimiter_char", &text_rule, "' '", FIELD(TokenizerKeys, replace_word_delimiter_char)},
    {"target_lang", &text_rule, "null", FIELD(TokenizerKeys, target_lang)},
    {"do_lower_case", &flag_rule, "false", FIELD(TokenizerKeys, do_lower_case)},
    {"phonemizer_backend", &any_rule, "null", .refusal = "a tokenizer of phonemes is not supported"},
    {0},
};

static TokenizerKeys read_tokenizer_keys(Folder *folder) {
  TokenizerKeys keys = {"<pad>", "<unk>", "<s>", "</s>", "|", .do_lower_case = false};
  const char *path = folder_file(folder, "special_tokens_map.json");
  const Item *map =
      path == NULL ? NULL : read_json_document(folder->reader->arena, path, folder->reader->diagnostics);
  if (map != NULL) {
    Section section = section_open((Setting){folder->reader, map, ""});
    section_read(&section, special_keys, &keys);
  }
  section_read(&folder->tokenizer, special_keys, &keys);
  section_read(&folder->tokenizer, spelling_keys, &keys);
  section_get(&folder->tokenizer, "added_tokens_decoder");  // A new vocabulary leaves it unread.
  ignore_keys(&folder->tokenizer,
              "additional_special_tokens extra_special_tokens model_specific_special_tokens "
              "clean_up_tokenization_spaces model_max_length return_attention_mask do_normalize padding_side "
              "truncation_side special_tokens_pattern config tokenizer_type");
  return keys;
}

typedef LIST(const char *) Tokens;  // By id, with NULL for a gap.

static const char **place_of(Arena *arena, Tokens *tokens, long id) {
  while (tokens->count <= id) APPEND(arena, *tokens, NULL);
  assert(tokens->items != NULL);
  return &tokens->items[id];
}

// An MMS model's file has a vocabulary for each language.
static const Item *choose_language(Folder *folder, const Item *root, const TokenizerKeys *keys) {
  if (root->children.count == 0 || root->children.items[0].kind != ITEM_MAPPING) return root;
  const Item *chosen = keys->target_lang == NULL ? NULL : document_find(root, keys->target_lang);
  Setting language = section_get(&folder->tokenizer, "target_lang");
  if (chosen != NULL && language.item->written_as != NULL)
    setting_warning(language,
                    "this changes the vocabulary alone; the weights must be that language's already");
  if (chosen == NULL)
    setting_error(language, "must be one of the languages of %s, such as '%s'", root->location.file,
                  root->children.items[0].key);
  return chosen;
}

static bool read_tokens(Folder *folder, const char *path, const TokenizerKeys *keys, Tokens *tokens) {
  static const Rule id_rule = INTEGER_RULE(0, 999999);
  Arena *arena = folder->reader->arena;
  const Item *root = read_json_document(arena, path, folder->reader->diagnostics);
  if (root != NULL) root = choose_language(folder, root, keys);
  if (root == NULL) return false;
  for (int index = 0; index < root->children.count; index++) {
    const Item *entry = &root->children.items[index];
    Setting setting = {folder->reader, entry, format_string(arena, "'%s'", entry->key)};
    int id = 0;
    if (!id_rule.read(setting, &id_rule, &id)) return false;
    const char **place = place_of(arena, tokens, id);
    if (*place != NULL) return setting_error(setting, "'%s' has the id %d too", *place, id);
    *place = entry->key;
  }
  return tokens->count >= 2 ||
         report_error(folder->reader->diagnostics, root->location, "the vocabulary has no characters");
}

static void add_token(Arena *arena, Tokens *tokens, const char *id_text, const char *token,
                      int output_count) {
  char *end = NULL;
  long id = id_text == NULL ? -1 : strtol(id_text, &end, 10);
  if (token == NULL || id < 0 || id >= output_count || *end != '\0') return;
  const char **place = place_of(arena, tokens, id);
  if (*place == NULL) *place = token;
}

// Those that vocab.json lacks and the model has outputs for. Versions have listed them in either place.
static void read_added_tokens(Folder *folder, int output_count, Tokens *tokens) {
  Arena *arena = folder->reader->arena;
  const Item *by_id = section_get(&folder->tokenizer, "added_tokens_decoder").item;
  for (int index = 0; by_id->kind == ITEM_MAPPING && index < by_id->children.count; index++) {
    const Item *entry = &by_id->children.items[index], *content = document_find(entry, "content");
    add_token(arena, tokens, entry->key, content != NULL ? content->text : NULL, output_count);
  }
  const char *path = folder_file(folder, "added_tokens.json");
  const Item *by_token = path == NULL ? NULL : read_json_document(arena, path, folder->reader->diagnostics);
  for (int index = 0; by_token != NULL && index < by_token->children.count; index++)
    add_token(arena, tokens, by_token->children.items[index].text, by_token->children.items[index].key,
              output_count);
}

static int id_of(Tokens tokens, const char *token) {
  for (int id = 0; id < tokens.count; id++)
    if (tokens.items[id] != NULL && same_string(tokens.items[id], token)) return id;
  return -1;
}

static const char *spelling_of(const char *token, const TokenizerKeys *keys) {
  const char *silent[] = {keys->pad_token, keys->unk_token, keys->bos_token, keys->eos_token};
  for (int index = 0; index < COUNT_OF(silent); index++)
    if (token == NULL || same_string(token, silent[index])) return "";
  return same_string(token, keys->word_delimiter_token) ? keys->replace_word_delimiter_char : token;
}

// An output without a token spells nothing.
static void pack_tokens(Arena *arena, Tokens tokens, const TokenizerKeys *keys, Spec *spec) {
  Text packed = text_create(arena);
  text_append(&packed, keys->do_lower_case ? "l" : "k", 1);
  for (int id = 0; id < spec->model.vocab_size; id++) {
    const char *spelling =
        id < tokens.count && id != spec->model.blank ? spelling_of(tokens.items[id], keys) : "";
    text_append(&packed, spelling, strlen(spelling) + 1);
  }
  spec->tokenizer.type = TOKENIZER_CTC_TOKENS;
  spec->tokenizer.contents = packed.bytes;
  spec->tokenizer.content_bytes = packed.length;
}

static void read_own_vocabulary(Folder *folder, const TokenizerKeys *keys, Spec *spec) {
  Arena *arena = folder->reader->arena;
  const char *path = folder_file(folder, "vocab.json");
  Tokens tokens = {0};
  if (path == NULL)
    spec->tokenizer.lack =
        "the folder has no vocab.json; name a vocabulary with --set decoder_config.vocabulary=FILE";
  else if (!read_tokens(folder, path, keys, &tokens))
    return;
  read_added_tokens(folder, spec->model.vocab_size, &tokens);
  // Many folders count their added tokens in the tokenizer and not in the model, which never writes them.
  for (int id = 0; id < tokens.count; id++) {
    if (id < spec->model.vocab_size || spelling_of(tokens.items[id], keys)[0] == '\0') continue;
    setting_error(section_get(&folder->config, "vocab_size"),
                  "the model has %d outputs, but %s gives '%s' the id %d", spec->model.vocab_size, path,
                  tokens.items[id], id);
    return;
  }
  // transformers trains with the config's blank, and decodes with the tokenizer's.
  int pad = id_of(tokens, keys->pad_token);
  if (pad >= 0 && pad != spec->model.blank)
    setting_warning(
        section_get(&folder->config, "pad_token_id"),
        "the blank is token %d, but the tokenizer's pad_token, '%s', is %d; neither spells anything",
        spec->model.blank, keys->pad_token, pad);
  pack_tokens(arena, tokens, keys, spec);
}

// The guides to fine-tuning write [PAD] and [UNK].
static void read_new_tokens(Folder *folder, const char *path, Spec *spec) {
  TokenizerKeys keys = {"<pad>", "<unk>", "<s>", "</s>", "|", .replace_word_delimiter_char = " "};
  Tokens tokens = {0};
  if (!read_tokens(folder, path, &keys, &tokens)) return;
  if (id_of(tokens, "[PAD]") >= 0) keys.pad_token = "[PAD]";
  if (id_of(tokens, "[UNK]") >= 0) keys.unk_token = "[UNK]";
  int blank = id_of(tokens, keys.pad_token);
  if (blank < 0) {
    report_error(folder->reader->diagnostics, (Location){path, 0},
                 "the vocabulary needs <pad> or [PAD], for the blank");
    return;
  }
  spec->model.vocab_size = tokens.count;
  spec->model.blank = blank;
  pack_tokens(folder->reader->arena, tokens, &keys, spec);
}

static void read_new_vocabulary(Folder *folder, Spec *spec) {
  Setting vocabulary = section_get(&folder->decoder, "vocabulary");
  ModelSpec *model = &spec->model;
  model->pretrained.has_new_head = true;
  model->vocab_size = model->blank = 0;
  if (vocabulary.item->text == NULL || !ends_with(vocabulary.item->text, ".json")) {
    config_read_tokenizer(&folder->decoder, spec);
  } else if (path_rule.read(vocabulary, &path_rule, &spec->tokenizer.vocabulary)) {
    spec->tokenizer.vocabulary_location = vocabulary.item->location;
    read_new_tokens(folder, spec->tokenizer.vocabulary, spec);
  }
}

void read_ctc_vocabulary(Folder *folder, Spec *spec) {
  static const Key keys[] = {
      {"vocab_size", &output_count_rule, "32", FIELD(ModelSpec, vocab_size), .nullable = true},
      {"pad_token_id", &optional_size_rule, "0", FIELD(ModelSpec, blank), .nullable = true},
      {0}};
  spec->model.vocab_size = 32;
  section_read(&folder->config, keys, &spec->model);
  TokenizerKeys tokenizer = read_tokenizer_keys(folder);
  if (section_has(&folder->decoder, "vocabulary") || section_has(&folder->decoder, "type"))
    read_new_vocabulary(folder, spec);
  else if (spec->model.blank >= spec->model.vocab_size)
    setting_error(section_get(&folder->config, "pad_token_id"),
                  "the blank, %d, is not among the model's %d outputs", spec->model.blank,
                  spec->model.vocab_size);
  else if (section_is_sound(&folder->tokenizer))
    read_own_vocabulary(folder, &tokenizer, spec);
}
