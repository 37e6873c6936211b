// Byte-level BPE on a small vocabulary. `bench/run --parts agreement` holds Whisper's to `tokenizers`.
#include <string.h>

#include "runtime/text/tokenizer.h"
#include "tests/runtime/support.h"

// Ġ spells a space, and Ã© the two bytes of é.
#define TOKENS                                                                                              \
  "!\na\nb\ns\n'\n1\nA\nĠ\nÃ\n©\naa\nab\nĠa\n's\nĠĠ\na1\nÂ\nł\naaa\nadded [a b]\ncontrol <|end|>\n" \
  "control <|en|>\n"
#define MERGES "\na a\nĠ a\na b\n' s\nĠ Ġ\na 1\naa a\n"

static Tokenizer *create(const char *vocabulary) {
  TokenizerSettings settings = {"byte_pairs", "NFC", vocabulary, .vocabulary_bytes = strlen(vocabulary)};
  return tokenizer_create(test_arena, &settings, NOWHERE, &test_diagnostics);
}

// The labels, or the problem. The text must come back.
static const char *ids_of(const Tokenizer *tokenizer, const char *transcript) {
  Labels labels;
  const char *problem = tokenizer_encode(tokenizer, test_arena, transcript, &labels);
  if (problem != NULL) return problem;
  assert_string_equal(tokenizer_decode(tokenizer, test_arena, labels),
                      tokenizer_normalize(tokenizer, test_arena, transcript));
  Text text = text_create(test_arena);
  for (int index = 0; index < labels.count; index++)
    text_print(&text, "%s%d", index ? " " : "", labels.items[index]);
  return text.bytes;
}

static void merges_go_by_rank_within_words(void **state) {
  (void)state;
  Tokenizer *tokenizer = create("\n\nplain\n" TOKENS MERGES);
  assert_string_equal(ids_of(tokenizer, "ab ab"), "11 12 2");
  assert_string_equal(ids_of(tokenizer, "aaaaa"), "10 18");
  assert_string_equal(ids_of(tokenizer, "a1"), "1 5");
  assert_string_equal(ids_of(tokenizer, "A's!'s"), "6 13 0 4 3");
  assert_string_equal(ids_of(tokenizer, " a \t a\n"), "1 12");
  assert_string_equal(ids_of(tokenizer, "a\u00a0 a"), "1 16 17 12");
  assert_string_equal(ids_of(tokenizer, "a[a b] a\u00e9"), "1 19 12 8 9");
  assert_string_equal(ids_of(tokenizer, "a\u00e8"), "the vocabulary lacks the character '\u00e8' (U+00E8)");
  assert_string_equal(ids_of(tokenizer, "a<|en|>"),
                      "the transcript holds <|en|>, which is a control token and no text");
}

static void a_transcript_stands_between_its_prompt_and_its_end(void **state) {
  (void)state;
  Tokenizer *tokenizer = create("21 21\n20\nspace\n" TOKENS MERGES);
  assert_string_equal(ids_of(tokenizer, "a"), "21 21 12 20");
  assert_string_equal(ids_of(tokenizer, ""), "21 21 20");
  assert_int_equal(tokenizer_fingerprint(tokenizer),
                   tokenizer_fingerprint(create("\n\nplain\n" TOKENS MERGES)));
}

static void tokens_may_split_a_character(void **state) {
  (void)state;
  Tokenizer *tokenizer = create("\n\nplain\n" TOKENS MERGES);
  assert_string_equal(
      tokenizer_decode(tokenizer, test_arena, (Labels){(int32_t[]){0, 8, 21, 9, 8, 1, 99}, 7}),
      "!\u00e9\ufffda");
  assert_string_equal(tokenizer_spelling(tokenizer, test_arena, 0), "!");
  assert_string_equal(tokenizer_spelling(tokenizer, test_arena, 8), "\xc3");
  assert_string_equal(tokenizer_spelling(tokenizer, test_arena, 12), " a");
  assert_string_equal(tokenizer_spelling(tokenizer, test_arena, 20), "");
}

static void error_rates_overlook_case_and_punctuation(void **state) {
  (void)state;
  Tokenizer *tokenizer = create("\n\nplain\n" TOKENS MERGES);
  assert_string_equal(
      tokenizer_comparable(tokenizer, test_arena, "'It\u2019s A-1, \u00c9t\u00ade\u0301!' \uff15$"),
      "it's a 1 \u00e9t\u00e9 5");
  assert_string_equal(tokenizer_comparable(tokenizer, test_arena, "\u0939\u093f\u0902\u0926\u0940\u0964"),
                      "\u0939\u093f\u0902\u0926\u0940");
}

static void a_damaged_vocabulary_is_refused(void **state) {
  (void)state;
  assert_null(create("\n\nplain\n" TOKENS "\nb b\n"));
  assert_contains(take_messages(), "merge 1 joins or makes a token that the vocabulary lacks");
  assert_null(create("\n\nplain\n\u4e00\n"));
  assert_contains(take_messages(), "is not spelled as byte-level BPE spells bytes");
  assert_null(create(""));
  assert_contains(take_messages(), "the vocabulary has no tokens");
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(merges_go_by_rank_within_words),
                                     SCRATCH_TEST(a_transcript_stands_between_its_prompt_and_its_end),
                                     SCRATCH_TEST(tokens_may_split_a_character),
                                     SCRATCH_TEST(error_rates_overlook_case_and_punctuation),
                                     SCRATCH_TEST(a_damaged_vocabulary_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
