// From an ARPA file to the scores of transcripts.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/files.h"
#include "cli/language_model.h"
#include "cli/sentencepiece_trainer.h"
#include "runtime/search/language_model.h"
#include "tests/runtime/support.h"

// "cat sat" is missing, as after pruning, though "the cat sat" is there.
static const char ARPA[] =
    "Made by hand.\n\n\\data\\\nngram 1=7\nngram 2=4\nngram 3=2\n\n"
    "\\1-grams:\n-2\t<UNK>\t-0.0625\n-99\t<s>\t-0.5\n-1\t</"
    "s>\n-0.5\tTHE\t-0.25\n-1.25\tCAT\t-0.125\n-1.5\tSAT\n"
    "-3\tcat\n\n"
    "\\2-grams:\n-0.25\t<s> THE\t-0.375\n-0.75\tTHE CAT\t-0.03125\n-0.125\tSAT </s>\n-0.875\t<UNK> CAT\n\n"
    "\\3-grams:\n-0.0625\t<s> THE CAT\n-0.1875\tTHE CAT SAT\n\n\\end\\\n";

static Tokenizer *open_tokenizer(const char *kind, const char *vocabulary, size_t bytes) {
  TokenizerSettings settings = {kind, "NFKC", vocabulary, .vocabulary_bytes = bytes};
  Tokenizer *tokenizer = tokenizer_create(test_arena, &settings, NOWHERE, &test_diagnostics);
  assert_non_null(tokenizer);
  return tokenizer;
}

static Tokenizer *english(void) { return open_tokenizer("characters", ENGLISH, strlen(ENGLISH)); }

static Attachment table_of(const char *path, const Tokenizer *tokenizer) {
  const ArpaModel *model = read_arpa(test_arena, path, &test_diagnostics);
  assert_string_equal(take_messages(), "");
  return build_language_table(test_arena, model, tokenizer, tokenizer_size(tokenizer),
                              (SearchSpec){.alpha = 1});
}

static double log10_of(const Tokenizer *tokenizer, const char *text) {
  Attachment table = table_of("lm", tokenizer);
  LanguageModel model;
  Labels labels;
  assert_int_equal(open_language_model(table.bytes, table.length, &model, NULL), STAPES_OK);
  assert_null(tokenizer_encode(tokenizer, test_arena, text, &labels));
  Sentence sentence = start_sentence(&model);
  for (int index = 0; index < labels.count; index++) add_label(&model, &sentence, labels.items[index]);
  end_sentence(&model, &sentence);
  return sentence_score(&model, &sentence) / M_LN10;
}

static void assert_scores(const Tokenizer *tokenizer) {
  assert_float_equal(log10_of(tokenizer, "the cat sat"), -0.25 - 0.0625 - 0.1875 - 0.125, 1e-5);
  assert_float_equal(log10_of(tokenizer, "the cat"), -0.25 - 0.0625 + (-0.03125 - 0.125 - 1), 1e-5);
  assert_float_equal(log10_of(tokenizer, "cat the"), (-0.5 - 1.25) + (-0.125 - 0.5) + (-0.25 - 1), 1e-5);
  assert_float_equal(log10_of(tokenizer, ""), -0.5 - 1, 1e-5);
  // The words have six letters, and an end. One unknown word is the start of a known one.
  assert_float_equal(log10_of(tokenizer, "hat cat"), (-0.5 - 2 - 3 * log10(7)) - 0.875 + (-0.125 - 1), 1e-5);
  assert_float_equal(log10_of(tokenizer, "ca"), (-0.5 - 2 - 2 * log10(7)) + (-0.0625 - 1), 1e-5);
}

static void every_kind_of_vocabulary_gives_the_same_scores(void **state) {
  (void)state;
  put_text("lm", ARPA);
  const char *wordpieces = "<unk>\nthe\nc\ns\nh\n##a\n##at\n";
  const char *subwords = "### SubwordTextEncoder\n'the_'\n'at_'\n'at'\n'th'\n";
  assert_scores(english());
  assert_scores(open_tokenizer("wordpiece", wordpieces, strlen(wordpieces)));
  assert_scores(open_tokenizer("subwords", subwords, strlen(subwords)));

  // These pieces spell s as a byte.
  const char *sentence = "the cat the cat tea";
  TrainerOption options[] = {{"model_type", "bpe"},
                             {"minloglevel", "2"},
                             {"hard_vocab_limit", "false"},
                             {"vocab_size", "272"},
                             {"byte_fallback", "true"}};
  char *model = NULL;
  size_t bytes = 0;
  assert_true(sentencepiece_train(&sentence, 1, options, COUNT_OF(options), &model, &bytes));
  Tokenizer *pieces = open_tokenizer("sentencepiece", model, bytes);
  assert_scores(pieces);
  tokenizer_destroy(pieces);
  free(model);
}

static void a_model_may_lack_its_marks_and_higher_orders(void **state) {
  (void)state;
  put_text("lm", "\\data\\\nngram 1=2\n\\1-grams:\n-0.25 a -9\n-inf b\n\\end\\");
  assert_float_equal(log10_of(english(), "a a"), -0.5, 1e-5);
  assert_float_equal(log10_of(english(), "b"), -100, 1e-4);
  assert_float_equal(log10_of(english(), "c"), -100 - log10(3), 1e-4);
}

static const char *replaced(const char *text, const char *old, const char *new) {
  Text result = text_create(test_arena);
  assert_non_null(strstr(text, old));
  for (const char *place; (place = strstr(text, old)) != NULL; text = place + strlen(old))
    text_print(&result, "%.*s%s", (int)(place - text), text, new);
  text_print(&result, "%s", text);
  return result.bytes;
}

static void put_gzip(const char *path, const char *text) {
  gzFile file = gzopen(path, "wb");
  gzputs(file, text);
  assert_int_equal(gzclose(file), Z_OK);
}

static void a_file_may_be_saved_any_way(void **state) {
  (void)state;
  put_text("plain", ARPA);
  put_gzip("packed", ARPA);
  put_text("windows",
           format_string(test_arena, "\xef\xbb\xbf%s", replaced(strchr(ARPA, '\\'), "\n", " \r\n")));
  put_text("spaced", replaced(replaced(ARPA, "\t", "  "), "=", " =  "));
  Attachment plain = table_of("plain", english());
  const char *others[] = {"packed", "windows", "spaced"};
  for (int index = 0; index < COUNT_OF(others); index++) {
    Attachment other = table_of(others[index], english());
    assert_int_equal(other.length, plain.length);
    assert_memory_equal(other.bytes, plain.bytes, plain.length);
  }
}

static void assert_refused(const char *path, const char *message) {
  assert_null(read_arpa(test_arena, path, &test_diagnostics));
  assert_contains(take_messages(), message);
}

static void a_fault_is_named_with_its_line(void **state) {
  (void)state;
  const char *cases[][3] = {
      {"\\data\\", "data", "lm: error: this is not an ARPA file"},
      {"ngram 2=4", "ngram 3=4", "lm:5: error: expected 'ngram 2=COUNT', not 'ngram 3=4'"},
      {"ngram 2=4", "ngram 2=", "lm:5: error: expected 'ngram 2=COUNT'"},
      {"ngram 2=4", "ngram 2=536870913", "lm:5: error: an order can have 2^29 n-grams at most"},
      {"ngram 3=2", "ngram 3=2\nngram 4=0\nngram 5=0\nngram 6=0\nngram 7=0\nngram 8=0\nngram 9=0",
       "lm:12: error: the highest order that can be used is 8"},
      {"ngram 2=4", "ngram 2=5", "lm:17: error: there are 4 2-grams, but the file's head says 5"},
      {"\\2-grams:", "\\3-grams:", "lm:17: error: expected \\2-grams:, not '\\3-grams:'"},
      {"-1.5\tSAT", "-1,5\tSAT", "lm:14: error: expected a log-probability, not '-1,5'"},
      {"-1.5\tSAT", "nan\tSAT", "lm:14: error: expected a log-probability, not 'nan'"},
      {"-1.5\tSAT", "1.5\tSAT", "lm:14: error: a log-probability of 1.5 is above 0"},
      {"-1.5\tSAT", "-1.5\tSAT ON", "lm:14: error: expected a back-off weight, not 'ON'"},
      {"-1.5\tSAT", "-1.5", "lm:14: error: expected a log-probability, 1 word and"},
      {"-1.5\tSAT", "-1.5\tS\xc4T", "lm:14: error: the word is not UTF-8"},
      {"\tcat", "\tCAT", "lm:15: error: 'CAT' is listed twice"},
      {"SAT </s>", "DOG </s>", "lm:20: error: 'DOG' is not among the 1-grams"},
      {"SAT </s>", "THE CAT", "lm:20: error: line 19 has the same 2-gram"},
      {"THE CAT SAT", "CAT THE SAT", "lm:25: error: its first 2 words are not among the 2-grams"},
      {"\\end\\\n", "", "lm:26: error: the file is cut off: \\end\\ is missing"},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    put_text("lm", replaced(ARPA, cases[index][0], cases[index][1]));
    assert_refused("lm", cases[index][2]);
  }
  put_gzip("lm.gz", ARPA);
  assert_int_equal(truncate("lm.gz", 100), 0);
  assert_refused("lm.gz", "lm.gz: error: cannot be read: its compressed data is damaged or cut off");
  assert_refused(".", "cannot be read: Is a directory");
}

static void only_a_program_to_ship_needs_its_file(void **state) {
  (void)state;
  Invocation invocation = {.arena = test_arena, .diagnostics = &test_diagnostics};
  Spec spec = {.search = {4, .language_model = {"lm", .location = {"config.yml", 7}}},
               .model.vocab_size = 29};
  Attachment table;
  assert_true(load_language_model(&invocation, &spec, english(), false, &table) && table.bytes == NULL);
  assert_contains(take_messages(), "config.yml:7: warning: lm_config.model_path: 'lm' does not exist, so no");
  put_text("lm", "mmap lm http");
  assert_true(load_language_model(&invocation, &spec, english(), false, &table) && table.bytes == NULL);
  assert_contains(take_messages(), "warning: lm_config.model_path: 'lm' is in KenLM's binary format");
  assert_false(load_language_model(&invocation, &spec, english(), true, &table));
  assert_contains(take_messages(), "config.yml:7: error: lm_config.model_path: 'lm' is in KenLM's");

  put_text("lm", ARPA);
  assert_true(load_language_model(&invocation, &spec, english(), true, &table) && table.bytes != NULL);
  assert_string_equal(take_messages(), "");
  spec.search.beam_width = 0;
  put_text("lm", replaced(ARPA, "AT", "\u00c4T"));
  put_text("lm", replaced(read_file(test_arena, "lm", NULL), "THE", "\u2581THE"));
  assert_true(load_language_model(&invocation, &spec, english(), true, &table));
  const char *messages = take_messages();
  assert_contains(messages, "only a beam search uses it");
  assert_contains(messages,
                  "lm: warning: the vocabulary cannot write most of these words, such as '\u2581THE'");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SCRATCH_TEST(every_kind_of_vocabulary_gives_the_same_scores),
      SCRATCH_TEST(a_model_may_lack_its_marks_and_higher_orders), SCRATCH_TEST(a_file_may_be_saved_any_way),
      SCRATCH_TEST(a_fault_is_named_with_its_line), SCRATCH_TEST(only_a_program_to_ship_needs_its_file)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
