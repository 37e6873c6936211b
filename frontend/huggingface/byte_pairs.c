#include "frontend/huggingface/byte_pairs.h"

#include <string.h>

#include "frontend/huggingface/json.h"

typedef enum { ABSENT_TOKEN, PLAIN_TOKEN, ADDED_TOKEN, CONTROL_TOKEN } TokenKind;

typedef struct {
  const char *text;
  TokenKind kind;
} Token;

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  Location location;  // Of the file in hand.
  Token *tokens;
  int size;
  Text merges;
  const char *lack;
} Packer;

static bool has_line_end(const char *text) { return text[strcspn(text, "\r\n")] != '\0'; }

static bool set_token(Packer *packer, const json_t *number, const char *text, TokenKind kind) {
  json_int_t id = json_is_integer(number) ? json_integer_value(number) : -1;
  if (text == NULL || id < 0)
    return report_error(packer->diagnostics, packer->location,
                        "the token '%.40s' needs a text, and an id from 0 on", text != NULL ? text : "");
  if (*text == '\0' || (starts_with(text, "<|") && ends_with(text, "|>"))) kind = CONTROL_TOKEN;
  // A tokenizer may list timestamps that a small model has no outputs for.
  if (id >= packer->size && kind == CONTROL_TOKEN) return true;
  if (id >= packer->size)
    return report_error(packer->diagnostics, packer->location,
                        "the token '%.40s' has the id %lld, but config.json's vocab_size is %d", text,
                        (long long)id, packer->size);
  if (has_line_end(text) || (kind == PLAIN_TOKEN && strchr(text, ' ') != NULL))
    return report_error(packer->diagnostics, packer->location, "token %lld holds a bare space or line end",
                        (long long)id);
  Token *token = &packer->tokens[id];
  if (token->kind != ABSENT_TOKEN && !same_string(token->text, text))
    return report_error(packer->diagnostics, packer->location, "'%.40s' and '%.40s' both have the id %lld",
                        token->text, text, (long long)id);
  if (token->kind != CONTROL_TOKEN) *token = (Token){copy_string(packer->arena, text, strlen(text)), kind};
  return true;
}

static bool set_tokens(Packer *packer, json_t *ids, TokenKind kind) {
  if (!json_is_object(ids))
    return report_error(packer->diagnostics, packer->location, "it has no vocabulary");
  const char *text = NULL;
  json_t *id = NULL;
  json_object_foreach(ids, text, id) if (!set_token(packer, id, text, kind)) return false;
  return true;
}

static bool set_added_token(Packer *packer, const json_t *id, const json_t *token) {
  const char *text = json_string_value(json_object_get(token, "content"));
  bool is_special = json_is_true(json_object_get(token, "special"));
  static const char *const options[] = {"lstrip", "rstrip", "single_word"};
  for (int index = 0; !is_special && text != NULL && !starts_with(text, "<|") && index < COUNT_OF(options);
       index++)
    if (json_is_true(json_object_get(token, options[index])))
      return report_error(packer->diagnostics, packer->location,
                          "the added token '%.40s' has %s, which is not supported", text, options[index]);
  return set_token(packer, id, text, is_special ? CONTROL_TOKEN : ADDED_TOKEN);
}

// As "a b" or, in newer files, ["a", "b"].
static bool add_merges(Packer *packer, const json_t *merges) {
  for (size_t index = 0; index < json_array_size(merges); index++) {
    const json_t *merge = json_array_get(merges, index);
    const char *left = json_string_value(json_is_array(merge) ? json_array_get(merge, 0) : merge);
    const char *right = json_is_array(merge) ? json_string_value(json_array_get(merge, 1)) : "";
    if (left == NULL || right == NULL || has_line_end(left) || has_line_end(right))
      return report_error(packer->diagnostics, packer->location, "merge %zu is not a pair of tokens",
                          index + 1);
    text_print(&packer->merges, "%s%s%s\n", left, json_is_array(merge) ? " " : "", right);
  }
  return true;
}

static bool has_type(const json_t *part, const char *type) {
  const char *written = json_string_value(json_object_get(part, "type"));
  return written != NULL && same_string(written, type);
}

static bool read_whole_tokenizer(Packer *packer, json_t *root) {
  const json_t *model = json_object_get(root, "model"), *added = json_object_get(root, "added_tokens");
  if (!has_type(json_object_get(root, "pre_tokenizer"), "ByteLevel") ||
      !json_is_array(json_object_get(model, "merges")) || json_is_object(json_object_get(root, "normalizer")))
    return report_error(packer->diagnostics, packer->location,
                        "this is not Whisper's kind of tokenizer: byte-level BPE without a normalizer");
  bool is_sound = set_tokens(packer, json_object_get(model, "vocab"), PLAIN_TOKEN);
  for (size_t index = 0; is_sound && index < json_array_size(added); index++) {
    const json_t *token = json_array_get(added, index);
    is_sound = set_added_token(packer, json_object_get(token, "id"), token);
  }
  return is_sound && add_merges(packer, json_object_get(model, "merges"));
}

static bool read_plain_tokens(Packer *packer, json_t *root) { return set_tokens(packer, root, PLAIN_TOKEN); }
static bool read_added_tokens(Packer *packer, json_t *root) { return set_tokens(packer, root, ADDED_TOKEN); }

static bool read_json(Packer *packer, const char *path, bool (*read)(Packer *, json_t *)) {
  packer->location = (Location){path, 0};
  json_t *root = read_json_file(packer->arena, path, packer->diagnostics);
  bool is_sound = root != NULL && read(packer, root);
  json_decref(root);
  return is_sound;
}

static bool read_merges_file(Packer *packer, const char *path) {
  const char *text = read_folder_text(packer->arena, path, packer->diagnostics);
  if (text == NULL) return false;
  if (starts_with(text, "#version")) text += strcspn(text, "\r\n");
  // No token holds a space or a tab, so any run of them is a gap.
  for (const char *gaps = " \t\r\n"; *(text += strspn(text, gaps)) != '\0';) {
    size_t length = strcspn(text, gaps);
    text_append(&packer->merges, text, length);
    text += length + strspn(text + length, " \t");
    text_append(&packer->merges, strchr("\r\n", *text) != NULL ? "\n" : " ", 1);
  }
  return true;
}

// The order is that of Whisper's own first tokens: the printable bytes, and then the stand-ins for the
// others.
static void set_byte_tokens(Packer *packer) {
  for (int id = 0, character = '!'; id < 256 && id < packer->size; id++, character++) {
    if (character == 0x7f) character = 0xa1;
    character += character == 0xad;
    const char *text = character < 0x80 ? format_string(packer->arena, "%c", character)
                                        : format_string(packer->arena, "%c%c", 0xc0 | character >> 6,
                                                        0x80 | (character & 0x3f));
    packer->tokens[id] = (Token){text, PLAIN_TOKEN};
  }
}

static bool read_tokenizer_files(Packer *packer, const Folder *folder) {
  const char *whole = folder_file(folder, "tokenizer.json"),
             *added = folder_file(folder, "added_tokens.json");
  const char *vocabulary = folder_file(folder, "vocab.json"), *merges = folder_file(folder, "merges.txt");
  if (whole != NULL) return read_json(packer, whole, read_whole_tokenizer);
  if (vocabulary != NULL && merges != NULL)
    return read_json(packer, vocabulary, read_plain_tokens) && read_merges_file(packer, merges) &&
           (added == NULL || read_json(packer, added, read_added_tokens));
  packer->lack =
      "the folder has neither tokenizer.json nor both vocab.json and merges.txt; copy them from the model "
      "that it was made from";
  set_byte_tokens(packer);
  return true;
}

// Each token of several bytes comes from a merge, and no text would reach it without that.
static void check_merge_count(const Packer *packer) {
  int merges = 0, needed = 0;
  for (const char *byte = packer->merges.bytes; *byte != '\0'; byte++) merges += *byte == '\n';
  for (const Token *token = packer->tokens; token < packer->tokens + packer->size; token++)
    needed +=
        token->kind == PLAIN_TOKEN && strlen(token->text) > ((unsigned char)token->text[0] < 0x80 ? 1 : 2);
  if (merges < needed)
    report_warning(packer->diagnostics, packer->location,
                   "the tokenizer has %d merges for %d tokens of several bytes, so a file may be cut short",
                   merges, needed);
}

bool pack_byte_pairs(Folder *folder, int size, PackedPairs *packed) {
  static const char *const marks[] = {[ABSENT_TOKEN] = "control ",
                                      [PLAIN_TOKEN] = "",
                                      [ADDED_TOKEN] = "added ",
                                      [CONTROL_TOKEN] = "control "};
  Arena *arena = folder->reader->arena;
  Packer packer = {arena, folder->reader->diagnostics, {folder->path, 0}, NEW_ARRAY(arena, Token, size),
                   size,  .merges = text_create(arena)};
  *packed = (PackedPairs){.lines = text_create(arena)};
  if (!read_tokenizer_files(&packer, folder)) return false;
  packer.location = (Location){folder->path, 0};
  check_merge_count(&packer);
  packed->lack = packer.lack;
  for (const Token *token = packer.tokens; token < packer.tokens + size; token++) {
    text_print(&packed->lines, "%s%s\n", marks[token->kind], token->text != NULL ? token->text : "");
    APPEND(arena, packed->controls, token->kind == CONTROL_TOKEN ? token->text : NULL);
  }
  text_append(&packed->lines, "\n", 1);
  text_append(&packed->lines, packer.merges.bytes, packer.merges.length);
  return true;
}

int find_control(const PackedPairs *packed, const char *name) {
  for (int id = 0; id < packed->controls.count; id++)
    if (packed->controls.items[id] != NULL && same_string(packed->controls.items[id], name)) return id;
  return -1;
}
