#include "runtime/text/tokenizer.h"

#include <string.h>
#include <xxhash.h>

#include "base/map.h"
#include "runtime/text/sentencepiece.h"
#include "runtime/text/unicode.h"

struct Tokenizer {
  const char *form;
  int size, output_width;
  uint64_t fingerprint;
  SentencePiece *pieces;  // NULL for characters, which use the two below.
  LIST(const char *) tokens;
  Map labels;  // From a token to its label, as an int32_t.
};

static bool read_characters(Tokenizer *tokenizer, Arena *arena, const TokenizerSettings *settings,
                            Location location, Diagnostics *diagnostics) {
  char *rest = text_from_bytes(arena, settings->vocabulary, settings->vocabulary_bytes);
  if (rest == NULL || !is_utf8(rest))
    return report_error(diagnostics, location, "the vocabulary is not UTF-8 text, with one character a line");
  for (char *line = next_line(&rest); line != NULL; line = next_line(&rest)) {
    char *token = apply_normalization_form(arena, tokenizer->form, lower_case(arena, line));
    if (token[0] == '\0' || token[0] == '#') continue;
    for (size_t length = strlen(token); length > 1 && strchr(" \t", token[length - 1]); length--)
      token[length - 1] = '\0';
    if (same_string(token, "\\#")) token++;
    if (same_string(token, "<blank>")) token[0] = '\0';
    void **label = map_slot(&tokenizer->labels, token, strlen(token));
    if (*label == NULL) *label = arena_copy(arena, &(int32_t){tokenizer->tokens.count}, sizeof(int32_t));
    APPEND(arena, tokenizer->tokens, token);
    tokenizer->fingerprint = XXH3_64bits_withSeed(token, strlen(token), tokenizer->fingerprint);
  }
  tokenizer->size = tokenizer->tokens.count;
  return tokenizer->size >= 2 || report_error(diagnostics, location, "the vocabulary has no characters");
}

static bool read_pieces(Tokenizer *tokenizer, const TokenizerSettings *settings, Location location,
                        Diagnostics *diagnostics) {
  LibraryError missing;
  if (!sentencepiece_open_library(&missing))
    return report_error(diagnostics, location, "a SentencePiece vocabulary needs %s", missing.text);
  tokenizer->pieces = sentencepiece_load(settings->vocabulary, settings->vocabulary_bytes);
  if (tokenizer->pieces == NULL)
    return report_error(diagnostics, location, "the vocabulary is not a SentencePiece .model file");
  tokenizer->size = sentencepiece_size(tokenizer->pieces);
  tokenizer->fingerprint = XXH3_64bits(settings->vocabulary, settings->vocabulary_bytes);
  return true;
}

Tokenizer *tokenizer_create(Arena *arena, const TokenizerSettings *settings, Location location,
                            Diagnostics *diagnostics) {
  Tokenizer *tokenizer = NEW(arena, Tokenizer);
  tokenizer->form = format_string(arena, "%s", settings->normalization_form);
  tokenizer->labels.arena = arena;
  bool read = false;
  if (!is_normalization_form(tokenizer->form))
    report_error(diagnostics, location, "the normalization form '%s' is not NFC, NFKC, NFD or NFKD",
                 tokenizer->form);
  else if (same_string(settings->kind, "characters"))
    read = read_characters(tokenizer, arena, settings, location, diagnostics);
  else if (same_string(settings->kind, "sentencepiece"))
    read = read_pieces(tokenizer, settings, location, diagnostics);
  else
    report_error(diagnostics, location, "the tokenizer '%s' is not characters or sentencepiece",
                 settings->kind);
  tokenizer->output_width = settings->output_width > 0 ? settings->output_width : tokenizer->size;
  return read ? tokenizer : NULL;
}

void tokenizer_destroy(Tokenizer *tokenizer) {
  if (tokenizer != NULL) sentencepiece_destroy(tokenizer->pieces);
}

int tokenizer_size(const Tokenizer *tokenizer) { return tokenizer->size; }

uint64_t tokenizer_fingerprint(const Tokenizer *tokenizer) { return tokenizer->fingerprint; }

char *tokenizer_normalize(const Tokenizer *tokenizer, Arena *arena, const char *transcript) {
  return is_utf8(transcript) ? normalize_transcript(arena, tokenizer->form, transcript) : NULL;
}

static const char *lacks(Arena *arena, const char *text) {
  return format_string(arena, "the vocabulary lacks the character %s", describe_character(arena, text));
}

static const char *encode_characters(const Tokenizer *tokenizer, Arena *arena, const char *text,
                                     Labels *labels) {
  int32_t *items = NEW_ARRAY(arena, int32_t, strlen(text));
  for (labels->items = items; *text != '\0'; text += character_length(text)) {
    const int32_t *label = map_find(&tokenizer->labels, text, (size_t)character_length(text));
    if (label == NULL) return lacks(arena, text);
    items[labels->count++] = *label;
  }
  return NULL;
}

static const char *encode_pieces(const Tokenizer *tokenizer, Arena *arena, const char *text, Labels *labels) {
  const char *unknown = NULL;
  if (!sentencepiece_encode(tokenizer->pieces, text, &labels->items, &labels->count, &unknown))
    return "SentencePiece cannot encode the transcript";
  labels->items = arena_copy(arena, labels->items, (size_t)labels->count * sizeof(int32_t));
  return unknown == NULL ? NULL : lacks(arena, unknown);
}

static const char *token_text(const Tokenizer *tokenizer, int32_t label) {
  return tokenizer->pieces ? sentencepiece_decode(tokenizer->pieces, &label, 1)
                           : tokenizer->tokens.items[label];
}

const char *tokenizer_encode(const Tokenizer *tokenizer, Arena *arena, const char *transcript,
                             Labels *labels) {
  *labels = (Labels){0};
  const char *text = tokenizer_normalize(tokenizer, arena, transcript);
  if (text == NULL) return "the transcript is not UTF-8";
  const char *problem =
      (tokenizer->pieces ? encode_pieces : encode_characters)(tokenizer, arena, text, labels);
  for (int index = 0; problem == NULL && index < labels->count; index++) {
    int32_t label = labels->items[index];
    if (label == 0)
      problem = format_string(arena, "'%s' has the label 0, which is the blank; start the vocabulary with %s",
                              token_text(tokenizer, label), tokenizer->pieces ? "<unk>" : "a line <blank>");
    else if (label >= tokenizer->output_width)
      problem = format_string(arena, "'%s' has the label %d, beyond the model's %d outputs (vocab_size)",
                              token_text(tokenizer, label), label, tokenizer->output_width);
  }
  return problem;
}

char *tokenizer_decode(const Tokenizer *tokenizer, Arena *arena, Labels labels) {
  int32_t *known = NEW_ARRAY(arena, int32_t, labels.count);
  int count = 0;
  for (int index = 0; index < labels.count; index++)
    if (labels.items[index] > 0 && labels.items[index] < tokenizer->size)
      known[count++] = labels.items[index];
  Text text = text_create(arena);
  if (tokenizer->pieces != NULL)
    text_print(&text, "%s", sentencepiece_decode(tokenizer->pieces, known, count));
  else
    for (int index = 0; index < count; index++)
      text_print(&text, "%s", tokenizer->tokens.items[known[index]]);
  char *normalized = tokenizer_normalize(tokenizer, arena, text.bytes);
  return normalized != NULL ? normalized : copy_string(arena, "", 0);  // Only a damaged model is not UTF-8.
}
