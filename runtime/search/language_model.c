#include "runtime/search/language_model.h"

#include <string.h>

StapesStatus open_language_model(const void *bytes, size_t length, LanguageModel *model, StapesError *error) {
  *model = (LanguageModel){0};
  const LanguageTable *table = bytes;
  if (table == NULL) return STAPES_OK;
  if (length < sizeof *table || memcmp(table->magic, LANGUAGE_TABLE_MAGIC, sizeof table->magic) != 0 ||
      table->version != LANGUAGE_TABLE_VERSION)
    return stapes_fail(error, STAPES_INVALID_PROGRAM, "the program's language model is not of version %d",
                       LANGUAGE_TABLE_VERSION);
  *model = (LanguageModel){table, table->alpha, table->beta};
  return STAPES_OK;
}

// ln P(word | the sentence's words), after which the word is its last. The longest n-gram that the table has
// gives it, with the back-off weights of all longer contexts.
static double take_word(const LanguageTable *table, Sentence *sentence, int32_t word) {
  double log_probability = 0;
  bool is_found = false;
  for (int length = table->order - 1; length >= 0; length--) {
    const NgramLevel *level = &table->levels[length];
    int32_t ngram = length == 0 ? word : NO_WORD,
            context = length == 0 ? NO_WORD : sentence->contexts[length - 1];
    if (context != NO_WORD) {
      ngram = find_ngram(LANGUAGE_ARRAY(table, int32_t, level[-1].first_children),
                         LANGUAGE_ARRAY(table, int32_t, level->words), context, word);
      if (!is_found && ngram == NO_WORD)
        log_probability += LANGUAGE_ARRAY(table, float, level[-1].backoffs)[context];
    }
    if (!is_found && ngram != NO_WORD)
      log_probability += LANGUAGE_ARRAY(table, float, level->log_probabilities)[ngram];
    is_found |= ngram != NO_WORD;
    if (length < table->order - 1) sentence->contexts[length] = ngram;
  }
  return log_probability;
}

Sentence start_sentence(const LanguageModel *model) {
  Sentence sentence = {0};
  for (int index = 0; index < HIGHEST_ORDER - 1; index++) sentence.contexts[index] = NO_WORD;
  if (model->table != NULL) sentence.contexts[0] = model->table->sentence_start;
  return sentence;
}

static const Letter *letters_of(const LanguageTable *table) {
  return LANGUAGE_ARRAY(table, Letter, table->letters);
}

static int32_t next_letter(const LanguageTable *table, int32_t letter, uint8_t byte) {
  if (letter == NO_WORD) return NO_WORD;
  const Letter *letters = letters_of(table);
  for (int32_t child = letters[letter].first_child; child < letters[letter + 1].first_child; child++)
    if (letters[child].byte == byte) return child;
  return NO_WORD;
}

// <unk> stands for all other words at once. Were each given all of that, words would be run together to save
// on their number; so an unknown word also pays for its spelling.
static double spelling_cost(const LanguageTable *table, const Sentence *sentence) {
  return (double)sentence->length * table->unknown_byte;
}

void end_word(const LanguageModel *model, Sentence *sentence) {
  const LanguageTable *table = model->table;
  if (sentence->length == 0) return;
  int32_t word = sentence->letter == NO_WORD ? NO_WORD : letters_of(table)[sentence->letter].word;
  double log_probability = take_word(table, sentence, word == NO_WORD ? table->unknown : word);
  if (word == NO_WORD) log_probability += spelling_cost(table, sentence);
  sentence->score += model->alpha * log_probability;
  sentence->letter = 0;
  sentence->length = 0;
}

void add_label(const LanguageModel *model, Sentence *sentence, int32_t label) {
  const LanguageTable *table = model->table;
  if (table == NULL || label >= table->spelling_starts.count) return;
  int32_t start = LANGUAGE_ARRAY(table, int32_t, table->spelling_starts)[label];
  for (const uint8_t *byte = LANGUAGE_ARRAY(table, uint8_t, table->spellings) + start; *byte != '\0';
       byte++) {
    if (*byte == ' ') {
      end_word(model, sentence);
      continue;
    }
    if (sentence->length++ == 0) sentence->score += model->beta;
    sentence->letter = next_letter(table, sentence->letter, *byte);
  }
}

void end_sentence(const LanguageModel *model, Sentence *sentence) {
  end_word(model, sentence);
  if (model->table != NULL && model->table->sentence_end != NO_WORD)
    sentence->score += model->alpha * take_word(model->table, sentence, model->table->sentence_end);
}

double sentence_score(const LanguageModel *model, const Sentence *sentence) {
  const LanguageTable *table = model->table;
  if (sentence->length == 0) return sentence->score;
  const float *unigrams = LANGUAGE_ARRAY(table, float, table->levels[0].log_probabilities);
  double guess = sentence->letter != NO_WORD ? letters_of(table)[sentence->letter].best
                                             : unigrams[table->unknown] + spelling_cost(table, sentence);
  return sentence->score + model->alpha * guess;
}
