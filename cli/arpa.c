// After any preamble, a file has a line \data\ and lines "ngram N=COUNT"; for each order a line \N-grams: and
// lines "LOG10-PROBABILITY WORD... [LOG10-BACKOFF]"; and last a line \end\.
#include "cli/arpa.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

#include "base/map.h"
#include "runtime/text/unicode.h"

#define BLANKS " \t"
static const double LOG10_OF_NEVER = -100;

bool is_kenlm_binary(const char *path) {
  char start[32] = "";
  FILE *file = fopen(path, "rb");
  if (file == NULL) return false;
  bool is_read = fread(start, 1, sizeof start - 1, file) > 0;
  fclose(file);
  return is_read && starts_with(start, "mmap lm ");
}

// zlib passes a plain file through.
static char *read_text(Arena *arena, const char *path, Diagnostics *diagnostics) {
  Location location = {path, 0};
  gzFile file = gzopen(path, "rb");
  if (file == NULL) {
    report_error(diagnostics, location, "cannot be read: %s", strerror(errno));
    return NULL;
  }
  Text bytes = text_create(arena_create());
  char piece[1 << 16];
  for (int count; (count = gzread(file, piece, sizeof piece)) > 0;) text_append(&bytes, piece, (size_t)count);
  int status = Z_OK, cause = errno;
  gzerror(file, &status);
  gzclose(file);
  char *text = status == Z_OK ? text_from_bytes(arena, bytes.bytes, bytes.length) : NULL;
  arena_destroy(bytes.arena);
  if (status != Z_OK)
    report_error(diagnostics, location, "cannot be read: %s",
                 status == Z_ERRNO ? strerror(cause) : "its compressed data is damaged or cut off");
  else if (text == NULL)
    report_error(diagnostics, location, "this is not text; a language model is an ARPA file, plain or gzip");
  return text;
}

typedef struct {
  int32_t context, word;  // The context is an n-gram of the order below.
  float log_probability, backoff;
  int line;
} Ngram;

typedef LIST(Ngram) Ngrams;

typedef struct {
  Arena *arena, *scratch;
  Diagnostics *diagnostics;
  Location location;
  char *rest, *line;  // The line in hand is NULL at the end of the file.
  long long declared[HIGHEST_ORDER];
  Map ids;  // From a word to its int32_t.
  LIST(const char *) words;
  ArpaModel *model;
} Reader;

#define FAIL(reader, ...) report_error((reader)->diagnostics, (reader)->location, __VA_ARGS__)

// To the next line that has anything, less the blanks at its ends.
static void advance(Reader *reader) {
  while ((reader->line = next_line(&reader->rest)) != NULL) {
    reader->location.line++;
    reader->line += strspn(reader->line, BLANKS);
    char *end = reader->line + strlen(reader->line);
    while (end > reader->line && strchr(BLANKS, end[-1]) != NULL) *--end = '\0';
    if (end > reader->line) return;
  }
}

static bool expect_line(Reader *reader, const char *wanted) {
  if (reader->line == NULL) return FAIL(reader, "the file is cut off: %s is missing", wanted);
  if (!same_string(reader->line, wanted))
    return FAIL(reader, "expected %s, not '%.60s'", wanted, reader->line);
  advance(reader);
  return true;
}

static bool read_counts(Reader *reader) {
  do advance(reader);
  while (reader->line != NULL && !same_string(reader->line, "\\data\\"));
  if (reader->line == NULL)
    return report_error(reader->diagnostics, (Location){reader->location.file, 0},
                        "this is not an ARPA file: it has no line \\data\\");
  int *order = &reader->model->order;
  for (advance(reader); reader->line != NULL && (*order == 0 || reader->line[0] != '\\'); advance(reader)) {
    char *end = reader->line;
    bool is_next = starts_with(end, "ngram") && strtol(end + strlen("ngram"), &end, 10) == *order + 1;
    char *sign = end + strspn(end, BLANKS);
    long long count = is_next && *sign == '=' ? strtoll(sign + 1, &end, 10) : -1;
    if (count < 0 || end == sign + 1 || *end != '\0')
      return FAIL(reader, "expected 'ngram %d=COUNT', not '%.60s'", *order + 1, reader->line);
    if (*order == HIGHEST_ORDER)
      return FAIL(reader, "the highest order that can be used is %d", HIGHEST_ORDER);
    if (count > 1 << 29) return FAIL(reader, "an order can have 2^29 n-grams at most; prune the model");
    reader->declared[(*order)++] = count;
  }
  return *order > 0 || FAIL(reader, "the file is cut off: its counts are missing");
}

static bool read_logarithm(Reader *reader, const char *field, const char *meaning, float *value) {
  char *end = NULL;
  double number = strtod(field, &end);
  *value = (float)(M_LN10 * (number == -INFINITY ? LOG10_OF_NEVER : number));
  return (*end == '\0' && isfinite(*value)) || FAIL(reader, "expected a %s, not '%.60s'", meaning, field);
}

static int32_t find_word(const Reader *reader, const char *word) {
  const int32_t *id = map_find(&reader->ids, word, strlen(word));
  return id == NULL ? NO_WORD : *id;
}

static int32_t add_word(Reader *reader, const char *word) {
  int32_t id = reader->words.count;
  *map_slot(&reader->ids, word, strlen(word)) = arena_copy(reader->scratch, &id, sizeof id);
  APPEND(reader->arena, reader->words, copy_string(reader->arena, word, strlen(word)));
  return id;
}

static bool read_words(Reader *reader, char *const *words, int order, Ngram *ngram) {
  if (order == 1) {
    if (!is_utf8(words[0])) return FAIL(reader, "the word is not UTF-8; convert the file, as with iconv");
    if (find_word(reader, words[0]) != NO_WORD) return FAIL(reader, "'%.60s' is listed twice", words[0]);
    ngram->word = add_word(reader, words[0]);
    return true;
  }
  const ArpaLevel *levels = reader->model->levels;
  for (int place = 0; place < order; place++) {
    ngram->word = find_word(reader, words[place]);
    if (ngram->word == NO_WORD) return FAIL(reader, "'%.60s' is not among the 1-grams", words[place]);
    if (place == order - 1) break;
    ngram->context = place == 0 ? ngram->word
                                : find_ngram(levels[place - 1].first_children, levels[place].words,
                                             ngram->context, ngram->word);
    if (ngram->context == NO_WORD)
      return FAIL(reader, "its first %d words are not among the %d-grams", place + 1, place + 1);
  }
  return true;
}

static bool read_ngram(Reader *reader, int order, Ngram *ngram) {
  char *fields[HIGHEST_ORDER + 3], *rest = NULL;
  int count = 0;
  while (count < order + 3 &&
         (fields[count] = strtok_r(count == 0 ? reader->line : NULL, BLANKS, &rest)) != NULL)
    count++;
  if (count <= order || count > order + 2)
    return FAIL(reader, "expected a log-probability, %d word%s and perhaps a back-off weight", order,
                order == 1 ? "" : "s");
  *ngram = (Ngram){.line = reader->location.line};
  if (!read_logarithm(reader, fields[0], "log-probability", &ngram->log_probability) ||
      (count == order + 2 && !read_logarithm(reader, fields[order + 1], "back-off weight", &ngram->backoff)))
    return false;
  // Some tools round a certainty to just above 0.
  if (ngram->log_probability > 1e-3F) return FAIL(reader, "a log-probability of %s is above 0", fields[0]);
  return read_words(reader, fields + 1, order, ngram);
}

// In whichever case the file has it.
static int32_t find_mark(const Reader *reader, const char *mark) {
  int32_t word = find_word(reader, mark);
  for (int32_t other = 0; word == NO_WORD && other < reader->words.count; other++)
    if (strcasecmp(reader->words.items[other], mark) == 0) word = other;
  return word;
}

static void settle_words(Reader *reader, Ngrams *unigrams) {
  ArpaModel *model = reader->model;
  model->sentence_start = find_mark(reader, "<s>");
  model->sentence_end = find_mark(reader, "</s>");
  model->unknown = find_mark(reader, "<unk>");
  if (model->unknown == NO_WORD) {
    model->unknown = add_word(reader, "<unk>");
    APPEND(reader->scratch, *unigrams,
           (Ngram){0, model->unknown, .log_probability = M_LN10 * LOG10_OF_NEVER});
  }
  model->words = reader->words.items;
}

static int by_context_and_word(const void *left, const void *right) {
  const Ngram *first = left, *second = right;
  if (first->context != second->context) return first->context - second->context;
  return first->word != second->word ? first->word - second->word : first->line - second->line;
}

static bool store_level(Reader *reader, int order, Ngrams ngrams) {
  Arena *arena = reader->arena;
  ArpaLevel *level = &reader->model->levels[order - 1];
  if (ngrams.count > 0) qsort(ngrams.items, (size_t)ngrams.count, sizeof(Ngram), by_context_and_word);
  *level = (ArpaLevel){ngrams.count, NEW_ARRAY(arena, int32_t, ngrams.count),
                       NEW_ARRAY(arena, int32_t, ngrams.count + 1), NEW_ARRAY(arena, float, ngrams.count),
                       NEW_ARRAY(arena, float, ngrams.count)};
  for (int index = 0; index < ngrams.count; index++) {
    const Ngram *ngram = &ngrams.items[index];
    if (index > 0 && ngram[-1].context == ngram->context && ngram[-1].word == ngram->word)
      return report_error(reader->diagnostics, (Location){reader->location.file, ngram->line},
                          "line %d has the same %d-gram", ngram[-1].line, order);
    level->words[index] = ngram->word;
    level->log_probabilities[index] = ngram->log_probability;
    level->backoffs[index] = ngram->backoff;
    if (order > 1) level[-1].first_children[ngram->context + 1]++;
  }
  for (int context = 0; order > 1 && context < level[-1].count; context++)
    level[-1].first_children[context + 1] += level[-1].first_children[context];
  return true;
}

static bool read_level(Reader *reader, int order) {
  Location heading = reader->location;
  if (!expect_line(reader, format_string(reader->scratch, "\\%d-grams:", order))) return false;
  Ngrams ngrams = {0};
  for (; reader->line != NULL && reader->line[0] != '\\'; advance(reader)) {
    Ngram ngram;
    if (!read_ngram(reader, order, &ngram)) return false;
    APPEND(reader->scratch, ngrams, ngram);
  }
  if (ngrams.count != reader->declared[order - 1])
    return report_error(reader->diagnostics, heading,
                        "there are %d %d-grams%s, but the file's head says %lld", ngrams.count, order,
                        reader->line == NULL ? " before the file ends" : "", reader->declared[order - 1]);
  if (order == 1) settle_words(reader, &ngrams);
  return store_level(reader, order, ngrams);
}

ArpaModel *read_arpa(Arena *arena, const char *path, Diagnostics *diagnostics) {
  Arena *scratch = arena_create();
  Reader reader = {
      arena, scratch, diagnostics, {path, 0}, .ids.arena = scratch, .model = NEW(arena, ArpaModel)};
  reader.rest = read_text(scratch, path, diagnostics);
  bool is_read = reader.rest != NULL && read_counts(&reader);
  for (int order = 1; is_read && order <= reader.model->order; order++) is_read = read_level(&reader, order);
  is_read = is_read && expect_line(&reader, "\\end\\");
  if (is_read && reader.line != NULL)
    report_warning(diagnostics, reader.location, "what follows \\end\\ is not read");
  arena_destroy(scratch);
  return is_read ? reader.model : NULL;
}
