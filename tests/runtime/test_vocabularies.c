// WordPiece, .subwords, and a blank that is not token 0.
#include <string.h>

#include "runtime/text/tokenizer.h"
#include "tests/runtime/support.h"

static Tokenizer *create(const char *kind, const char *vocabulary, TextRules rules) {
  TokenizerSettings settings = {kind, "NFC", vocabulary, strlen(vocabulary), 0, rules};
  return tokenizer_create(test_arena, &settings, NOWHERE, &test_diagnostics);
}

// The vocabulary's ids, or the problem. The text must come back, and no label may be 0.
static const char *ids_of(const Tokenizer *tokenizer, const char *transcript) {
  Labels labels;
  const char *problem = tokenizer_encode(tokenizer, test_arena, transcript, &labels);
  if (problem != NULL) return problem;
  assert_string_equal(tokenizer_decode(tokenizer, test_arena, labels),
                      tokenizer_normalize(tokenizer, test_arena, transcript));
  Text text = text_create(test_arena);
  for (int index = 0; index < labels.count; index++) {
    assert_true(labels.items[index] > 0);
    text_print(&text, "%s%d", index ? " " : "", tokenizer_id_of(tokenizer, labels.items[index]));
  }
  return text.bytes;
}

static void wordpiece_takes_the_longest_token_first(void **state) {
  (void)state;
  const char *file = "<unk>\n \na\nab\nabc\n##c\n##d\n##cd\n##\u00e9\nd\n";
  Tokenizer *plain = create("wordpiece", file, (TextRules){0});
  assert_int_equal(tokenizer_size(plain), 10);
  assert_string_equal(ids_of(plain, "ABCD  acdc d\u00e9"), "4 6 2 7 5 9 8");
  assert_string_equal(ids_of(plain, "a cd"), "the vocabulary has no token for 'c' (U+0063) in the word 'cd'");
  assert_string_equal(ids_of(plain, "dab"), "the vocabulary has no token for 'a' (U+0061) in the word 'dab'");
  assert_string_equal(ids_of(create("wordpiece", file, (TextRules){.keep_whitespace = true}), "ac d"),
                      "2 5 1 9");
  assert_string_equal(ids_of(create("wordpiece", "<unk>\nd\n##e\u0301\n", (TextRules){0}), "d\u00e9"), "1 2");
  assert_null(create("wordpiece", "<unk>\na\n", (TextRules){.keep_whitespace = true}));
  assert_contains(take_messages(), "keep_whitespace needs a line of one space");
}

#define SUBWORDS "### SubwordTextEncoder\n### Metadata: {}\n'the_'\n'th'\n'e'\n', '\n'<eos>'\n'\u00e9t'\n"

// Byte b has the id 7 + b.
static void subwords_fall_back_on_bytes(void **state) {
  (void)state;
  Tokenizer *tokenizer = create("subwords", SUBWORDS, (TextRules){0});
  assert_int_equal(tokenizer_size(tokenizer), 1 + 6 + 256);
  assert_string_equal(ids_of(tokenizer, "The the"), "1 2 3");
  assert_string_equal(ids_of(tokenizer, "e a_e"), "3 39 104 102 3");
  assert_string_equal(ids_of(tokenizer, "the, \u00e9t\u00e9"), "2 3 4 6 202 176");
  assert_string_equal(ids_of(tokenizer, "e<eos> e"), "3 5 39 3");
  // A model may emit half a character.
  assert_string_equal(tokenizer_decode(tokenizer, test_arena, (Labels){(int32_t[]){202, 7, 3}, 3}),
                      "\ufffde");

  assert_null(create("subwords", "'the_'\n", (TextRules){0}));
  assert_contains(take_messages(), "not a .subwords file");
  assert_null(create("subwords", SUBWORDS "bare\n", (TextRules){0}));
  assert_contains(take_messages(), "line 9 of the vocabulary is not a subword in single quotes");
}

static void files_may_be_saved_any_way(void **state) {
  (void)state;
  const char *cases[][3] = {
      {"wordpiece", "<unk>\n \na\n##a\n", "\xef\xbb\xbf<unk>\r\n \r\na \r\n##a\r\n\r\n  \r\n"},
      {"subwords", "### SubwordTextEncoder\n### Metadata: {}\n'a'\n'b '\n",
       "\xef\xbb\xbf### SubwordTextEncoder \r\n### Metadata: {}\r\n'a'\t\r\n\r\n'b '"}};
  for (int index = 0; index < COUNT_OF(cases); index++)
    assert_int_equal(tokenizer_fingerprint(create(cases[index][0], cases[index][1], (TextRules){0})),
                     tokenizer_fingerprint(create(cases[index][0], cases[index][2], (TextRules){0})));
}

static void the_blank_may_be_any_token(void **state) {
  (void)state;
  const char *unmarked = "# letters\n \na (first)\n\\#\n";
  Tokenizer *first = create("characters", unmarked, (TextRules){.add_blank = true});
  Tokenizer *last = create("characters", unmarked, (TextRules){BLANK_LAST, .add_blank = true});
  Tokenizer *within = create("characters", " \na\n<blank>\n\\#\n", (TextRules){.blank = 2});
  assert_string_equal(ids_of(first, "a #"), "2 1 3");
  assert_string_equal(ids_of(last, "a #"), "1 0 2");
  assert_string_equal(ids_of(within, "a #"), "1 0 3");
  assert_true(tokenizer_size(first) == 4 && tokenizer_size(last) == 4 && tokenizer_id_of(last, 0) == 3);
  assert_contains(ids_of(create("characters", "a\nb\n", (TextRules){.blank = 1}), "ab"),
                  "'b' has the label 1, which is the blank");
  assert_null(create("characters", "a\nb\n", (TextRules){.blank = 2}));
  assert_contains(take_messages(), "the blank's index is 2, but there are only 2 tokens");
}

static void a_non_joiner_is_a_space_unless_kept(void **state) {
  (void)state;
  const char *file = "<blank>\n \n\u0645\n\u200c\n", *word = "\u0645\u200c\u0645";
  assert_string_equal(ids_of(create("characters", file, (TextRules){0}), word), "2 1 2");
  assert_string_equal(ids_of(create("characters", file, (TextRules){.keep_format_characters = true}), word),
                      "2 3 2");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SCRATCH_TEST(wordpiece_takes_the_longest_token_first), SCRATCH_TEST(subwords_fall_back_on_bytes),
      SCRATCH_TEST(files_may_be_saved_any_way), SCRATCH_TEST(the_blank_may_be_any_token),
      SCRATCH_TEST(a_non_joiner_is_a_space_unless_kept)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
