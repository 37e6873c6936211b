#include "runtime/text/tokenizer.h"

#include <string.h>

#include "runtime/text/unicode.h"
#include "runtime/text/vocabulary.h"

struct Tokenizer {
  const VocabularyKind *kind;
  Vocabulary vocabulary;
  int blank, output_width;
};

static const char *read_vocabulary(Tokenizer *tokenizer, const TokenizerSettings *settings) {
  static const VocabularyKind *const kinds[] = {&characters_kind, &sentencepiece_kind, &wordpiece_kind,
                                                &subwords_kind,   &byte_pairs_kind,    &bytes_kind,
                                                &ctc_tokens_kind};
  Vocabulary *vocabulary = &tokenizer->vocabulary;
  Arena *arena = vocabulary->arena;
  if (!is_normalization_form(vocabulary->form))
    return format_string(arena, "the normalization form '%s' is not NFC, NFKC, NFD or NFKD",
                         vocabulary->form);
  for (int index = 0; index < COUNT_OF(kinds); index++)
    if (same_string(settings->kind, kinds[index]->name)) tokenizer->kind = kinds[index];
  if (tokenizer->kind == NULL)
    return format_string(arena, "the tokenizer '%s' is not characters, sentencepiece, wordpiece or subwords",
                         settings->kind);
  const char *problem = tokenizer->kind->read(vocabulary, settings->vocabulary, settings->vocabulary_bytes);
  if (problem != NULL) return problem;
  tokenizer->output_width = settings->output_width > 0 ? settings->output_width : vocabulary->size;
  if (tokenizer->kind->has_no_blank) return NULL;
  tokenizer->blank = settings->rules.blank == BLANK_LAST ? vocabulary->size - 1 : settings->rules.blank;
  // The blank may be an output that the vocabulary has no token for.
  if (tokenizer->blank >= 0 &&
      (tokenizer->blank < tokenizer->output_width || tokenizer->blank < vocabulary->size))
    return NULL;
  return format_string(arena, "the blank's index is %d, but there are only %d tokens", tokenizer->blank,
                       tokenizer->output_width);
}

Tokenizer *tokenizer_create(Arena *arena, const TokenizerSettings *settings, Location location,
                            Diagnostics *diagnostics) {
  Tokenizer *tokenizer = NEW(arena, Tokenizer);
  tokenizer->vocabulary = (Vocabulary){arena, format_string(arena, "%s", settings->normalization_form),
                                       settings->rules, .ids = {.arena = arena}, .unsplit = {.arena = arena}};
  const char *problem = read_vocabulary(tokenizer, settings);
  if (problem == NULL) return tokenizer;
  report_error(diagnostics, location, "%s", problem);
  tokenizer_destroy(tokenizer);
  return NULL;
}

void tokenizer_destroy(Tokenizer *tokenizer) {
  if (tokenizer != NULL) sentencepiece_destroy(tokenizer->vocabulary.pieces);
}

int tokenizer_size(const Tokenizer *tokenizer) { return tokenizer->vocabulary.size; }

bool tokenizer_has_blank(const Tokenizer *tokenizer) { return !tokenizer->kind->has_no_blank; }

uint64_t tokenizer_fingerprint(const Tokenizer *tokenizer) {
  return tokenizer->vocabulary.fingerprint + (uint64_t)tokenizer->blank;
}

// The exchange is its own inverse, so this also gives an id's label.
static int32_t exchange_blank(int32_t blank, int32_t id) { return id == 0 ? blank : id == blank ? 0 : id; }

int32_t tokenizer_id_of(const Tokenizer *tokenizer, int32_t label) {
  return exchange_blank(tokenizer->blank, label);
}

Labels tokenizer_ids(const Tokenizer *tokenizer, Arena *arena, Labels labels) {
  int32_t *ids = NEW_ARRAY(arena, int32_t, labels.count);
  for (int index = 0; index < labels.count; index++)
    ids[index] = tokenizer_id_of(tokenizer, labels.items[index]);
  return (Labels){ids, labels.count};
}

char *tokenizer_normalize(const Tokenizer *tokenizer, Arena *arena, const char *transcript) {
  const Vocabulary *vocabulary = &tokenizer->vocabulary;
  if (!is_utf8(transcript)) return NULL;
  if (tokenizer->kind->is_verbatim) return as_one_line(arena, transcript);
  return normalize_transcript(arena, vocabulary->form, vocabulary->rules.keep_format_characters, transcript);
}

const char *tokenizer_comparable(const Tokenizer *tokenizer, Arena *arena, const char *text) {
  return tokenizer->kind->is_verbatim ? bare_words(arena, text) : text;
}

static bool is_blank(const Tokenizer *tokenizer, int32_t id) {
  return !tokenizer->kind->has_no_blank && id == tokenizer->blank;
}

static const char *text_of(const Tokenizer *tokenizer, Arena *arena, Ids ids) {
  Text text = text_create(arena);
  tokenizer->kind->join(&tokenizer->vocabulary, ids, &text);
  return repair_utf8(arena, text.bytes);
}

static const char *explain_id(const Tokenizer *tokenizer, Arena *arena, int32_t id) {
  const char *token = text_of(tokenizer, arena, (Ids){&id, 1, 1});
  if (!is_blank(tokenizer, id))
    return format_string(arena, "'%s' has the label %d, beyond the model's %d outputs (vocab_size)", token,
                         id, tokenizer->output_width);
  return format_string(arena, "'%s' has the label %d, which is the blank; %s the vocabulary with %s", token,
                       id, id == 0 ? "start" : "mark that place in",
                       tokenizer->kind == &characters_kind ? "a line <blank>" : "<unk>");
}

const char *tokenizer_encode(const Tokenizer *tokenizer, Arena *arena, const char *transcript,
                             Labels *labels) {
  *labels = (Labels){0};
  const char *text = tokenizer_normalize(tokenizer, arena, transcript);
  if (text == NULL) return "the transcript is not UTF-8";
  Ids ids = {0};
  const char *problem = tokenizer->kind->split(&tokenizer->vocabulary, arena, text, &ids);
  int32_t blank = tokenizer->blank, refused = is_blank(tokenizer, blank) ? blank : -1,
          width = tokenizer->output_width, faults = 0;
  // These loops are ones for vectors, so a fault is looked for only when there is one.
  for (int index = 0; index < ids.count; index++)
    faults |= (ids.items[index] == refused) | (ids.items[index] >= width);
  for (int index = 0; faults != 0 && problem == NULL; index++)
    if (ids.items[index] == refused || ids.items[index] >= width)
      problem = explain_id(tokenizer, arena, ids.items[index]);
  for (int32_t *id = ids.items, count = blank != 0 ? ids.count : 0; count > 0; id++, count--)
    *id = exchange_blank(blank, *id);
  *labels = (Labels){ids.items, ids.count};
  return problem;
}

char *tokenizer_decode(const Tokenizer *tokenizer, Arena *arena, Labels labels) {
  Ids ids = {0};
  for (int index = 0; index < labels.count; index++) {
    int32_t id = tokenizer_id_of(tokenizer, labels.items[index]);
    if (id >= 0 && !is_blank(tokenizer, id) && id < tokenizer->vocabulary.size) APPEND(arena, ids, id);
  }
  return tokenizer_normalize(tokenizer, arena, text_of(tokenizer, arena, ids));
}

const char *tokenizer_spelling(const Tokenizer *tokenizer, Arena *arena, int32_t label) {
  const Vocabulary *vocabulary = &tokenizer->vocabulary;
  int32_t id = tokenizer_id_of(tokenizer, label);
  if (is_blank(tokenizer, id) || id >= vocabulary->size) return "";
  Text text = text_create(arena);
  if (vocabulary->pieces != NULL)
    text_print(&text, "%s", sentencepiece_spell(vocabulary->pieces, id));
  else
    tokenizer->kind->join(vocabulary, (Ids){&id, 1, 1}, &text);
  // The bars keep the spaces at its ends.
  char *barred = tokenizer_normalize(tokenizer, arena, format_string(arena, "|%s|", text.bytes));
  return barred == NULL ? text.bytes : copy_string(arena, barred + 1, strlen(barred) - 2);
}
