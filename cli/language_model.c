#include "cli/language_model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "runtime/text/unicode.h"

typedef struct {
  const char *text;
  int32_t word;
  float log_probability;
} Spelled;

typedef struct {
  Spelled *items;
  int count;
} Lexicon;

typedef LIST(Letter) Letters;

static bool is_mark(const ArpaModel *model, int32_t word) {
  return word == model->unknown || word == model->sentence_start || word == model->sentence_end;
}

// Of words that are written alike, such as "US" and "us", the likeliest comes first.
static int by_text(const void *left, const void *right) {
  const Spelled *first = left, *second = right;
  int order = strcmp(first->text, second->text);
  if (order != 0) return order;
  if (first->log_probability != second->log_probability)
    return first->log_probability > second->log_probability ? -1 : 1;
  return first->word - second->word;
}

// A pretrained model's vocabulary keeps its case, which need not be that of the language model's words.
static const char *without_case(Arena *arena, const char *text) {
  return is_utf8(text) ? lower_case(arena, text) : text;
}

static Lexicon sorted_lexicon(Arena *arena, const ArpaModel *model, const Tokenizer *tokenizer) {
  Lexicon lexicon = {NEW_ARRAY(arena, Spelled, model->levels[0].count), 0};
  for (int32_t word = 0; word < model->levels[0].count; word++) {
    const char *text = without_case(arena, tokenizer_normalize(tokenizer, arena, model->words[word]));
    if (!is_mark(model, word) && text[0] != '\0' && strchr(text, ' ') == NULL)
      lexicon.items[lexicon.count++] = (Spelled){text, word, model->levels[0].log_probabilities[word]};
  }
  qsort(lexicon.items, (size_t)lexicon.count, sizeof(Spelled), by_text);
  return lexicon;
}

// Breadth first, so that each node's children are neighbours. A node stands for a run of the sorted words.
static Letters spell_out(Arena *arena, Lexicon lexicon) {
  typedef struct {
    int first, end, depth;
  } Run;
  LIST(Run) runs = {0};
  Letters letters = {0};
  APPEND(arena, runs, (Run){0, lexicon.count, 0});
  APPEND(arena, letters, (Letter){.word = NO_WORD});
  for (int node = 0; node < runs.count; node++) {
    Run run = runs.items[node];
    letters.items[node].first_child = letters.count;
    for (int first = run.first, end = first; first < run.end; first = end) {
      char byte = lexicon.items[first].text[run.depth];
      float best = -INFINITY;
      for (; end < run.end && lexicon.items[end].text[run.depth] == byte; end++)
        best = fmaxf(best, lexicon.items[end].log_probability);
      if (byte == '\0') {
        letters.items[node].word = lexicon.items[first].word;
        continue;
      }
      APPEND(arena, runs, (Run){first, end, run.depth + 1});
      APPEND(arena, letters, (Letter){0, NO_WORD, best, (uint8_t)byte});
    }
  }
  APPEND(arena, letters, (Letter){letters.count, .word = NO_WORD});
  return letters;
}

// As if each byte were drawn evenly from those that the words use, and the word's end.
static float log_probability_of_a_byte(Letters letters) {
  bool is_used[UINT8_MAX + 1] = {0};
  int count = 0;
  for (int node = 0; node < letters.count; node++) {
    count += !is_used[letters.items[node].byte];
    is_used[letters.items[node].byte] = true;
  }
  return -logf((float)count);
}

static StapesSpan append_array(Text *table, const void *items, int64_t count, size_t item_bytes) {
  StapesSpan span = {(int64_t)table->length, count};
  if (count > 0) text_append(table, items, (size_t)count * item_bytes);
  return span;
}

static NgramLevel append_level(Text *table, const ArpaModel *model, int order) {
  const ArpaLevel *source = &model->levels[order - 1];
  NgramLevel level = {0};
  if (order > 1) level.words = append_array(table, source->words, source->count, sizeof(int32_t));
  level.log_probabilities = append_array(table, source->log_probabilities, source->count, sizeof(float));
  if (order == model->order) return level;
  level.backoffs = append_array(table, source->backoffs, source->count, sizeof(float));
  level.first_children = append_array(table, source->first_children, source->count + 1, sizeof(int32_t));
  return level;
}

Attachment build_language_table(Arena *arena, const ArpaModel *model, const Tokenizer *tokenizer,
                                int label_count, SearchSpec weights) {
  Arena *scratch = arena_create();
  Letters letters = spell_out(scratch, sorted_lexicon(scratch, model, tokenizer));
  LanguageTable header = {
      LANGUAGE_TABLE_MAGIC, LANGUAGE_TABLE_VERSION, model->order,
      model->unknown,       model->sentence_start,  model->sentence_end,
      (float)weights.alpha, (float)weights.beta,    .unknown_byte = log_probability_of_a_byte(letters)};
  Text table = text_create(scratch), spellings = text_create(scratch);
  text_append(&table, &header, sizeof header);
  header.letters = append_array(&table, letters.items, letters.count, sizeof(Letter));
  for (int order = 1; order <= model->order; order++)
    header.levels[order - 1] = append_level(&table, model, order);
  int32_t *starts = NEW_ARRAY(scratch, int32_t, label_count);
  for (int32_t label = 0; label < label_count; label++) {
    const char *spelling = without_case(scratch, tokenizer_spelling(tokenizer, scratch, label));
    starts[label] = (int32_t)spellings.length;
    text_append(&spellings, spelling, strlen(spelling) + 1);
  }
  header.spelling_starts = append_array(&table, starts, label_count, sizeof *starts);
  header.spellings = append_array(&table, spellings.bytes, (int64_t)spellings.length, 1);
  memcpy(table.bytes, &header, sizeof header);
  Attachment attachment = {LANGUAGE_MODEL_ATTACHMENT, arena_copy(arena, table.bytes, table.length),
                           table.length};
  arena_destroy(scratch);
  return attachment;
}

// A model of another language, or of pieces, would only get in the search's way.
static void check_words_can_be_written(Arena *arena, const ArpaModel *model, const Tokenizer *tokenizer,
                                       Location file, Diagnostics *diagnostics) {
  enum { MOST_TRIED = 1000 };
  int tried = 0, failed = 0;
  const char *example = NULL;
  for (int32_t word = 0; word < model->levels[0].count; word += 1 + model->levels[0].count / MOST_TRIED) {
    if (is_mark(model, word)) continue;
    Labels labels;
    tried++;
    if (tokenizer_encode(tokenizer, arena, model->words[word], &labels) == NULL &&
        strstr(model->words[word], "\u2581") == NULL)
      continue;
    if (failed++ == 0) example = model->words[word];
  }
  if (2 * failed > tried)
    report_warning(diagnostics, file,
                   "the vocabulary cannot write most of these words, such as '%s'; the model must be one of "
                   "whole words, as transcripts have them",
                   example);
}

// Why the file cannot be used, if that is a reason that should not keep a model from training.
static const char *excuse_of(Arena *arena, PathSpec file) {
  if (file.undefined_variable != NULL)
    return format_string(arena, "'%s' is undefined", file.undefined_variable);
  if (!path_exists(file.path)) return format_string(arena, "'%s' does not exist", file.path);
  if (!is_kenlm_binary(file.path)) return NULL;
  return format_string(arena, "'%s' is in KenLM's binary format; name the ARPA file that it was built from",
                       file.path);
}

bool load_language_model(const Invocation *invocation, const Spec *spec, const Tokenizer *tokenizer,
                         bool required, Attachment *attachment) {
  Diagnostics *diagnostics = invocation->diagnostics;
  PathSpec file = spec->search.language_model;
  *attachment = (Attachment){.name = LANGUAGE_MODEL_ATTACHMENT};
  if (file.path == NULL && file.undefined_variable == NULL) return true;
  const char *excuse = excuse_of(invocation->arena, file);
  if (excuse != NULL && required)
    return report_error(diagnostics, file.location, "lm_config.model_path: %s", excuse);
  if (excuse != NULL) {
    report_warning(diagnostics, file.location, "lm_config.model_path: %s, so no language model is used",
                   excuse);
    return true;
  }
  if (!check_not_overwritten(invocation, file.path)) return false;
  if (spec->search.beam_width < 2)
    report_warning(diagnostics, file.location,
                   "lm_config: only a beam search uses it; set beam_width, or give the program --beam N");
  Arena *scratch = arena_create();
  const ArpaModel *model = read_arpa(scratch, file.path, diagnostics);
  if (model != NULL) {
    check_words_can_be_written(scratch, model, tokenizer, (Location){file.path, 0}, diagnostics);
    *attachment =
        build_language_table(invocation->arena, model, tokenizer, spec->model.vocab_size, spec->search);
  }
  arena_destroy(scratch);
  return model != NULL;
}
