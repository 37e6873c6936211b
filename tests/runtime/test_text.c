#include <string.h>

#include "runtime/text/error_rate.h"
#include "runtime/text/tokenizer.h"
#include "runtime/text/unicode.h"
#include "tests/runtime/support.h"

static Tokenizer *characters(const char *vocabulary, int output_width) {
  TokenizerSettings settings = {"characters", "NFKC", vocabulary, strlen(vocabulary), output_width, {0}};
  return tokenizer_create(test_arena, &settings, (Location){"vocabulary", 0}, &test_diagnostics);
}

// The labels, or the problem.
static const char *encode(const Tokenizer *tokenizer, const char *transcript) {
  Labels labels;
  const char *problem = tokenizer_encode(tokenizer, test_arena, transcript, &labels);
  Text text = text_create(test_arena);
  for (int index = 0; index < labels.count; index++)
    text_print(&text, "%s%d", index ? " " : "", labels.items[index]);
  return problem != NULL ? problem : text.bytes;
}

static void transcripts_are_normalized(void **state) {
  (void)state;
  const char *cases[][3] = {
      {"NFKC", "  The Twain's \t BOSOM ", "the twain's bosom"},
      {"NFKC", "\ufb01ne\u00a0\uff21", "fine a"},
      {"NFC", "\ufb01 E\u0301", "\ufb01 \u00e9"},
      {"NFD", "\u00c9", "e\u0301"},
      {"NFKC", "a\u2047b <unk> c<pad>\u200bd", "ab c d"},
      {"NFKC", "\u039f\u03a3 \u03a3\u039f \u0130", "\u03bf\u03c2 \u03c3\u03bf i\u0307"},
      {"NFKC", "   ", ""},
      {"NFKC", "@AZ[ `az{ IN TEXT OF MORE THAN A VECTOR~", "@az[ `az{ in text of more than a vector~"},
      {"NFKC", "two spaces in text of more than a  vector", "two spaces in text of more than a vector"},
      {"NFKC",
       "a\tb\x7f"
       "c",
       "a b c"},
      {"NFKC", " a", "a"},
      {"NFKC", "a ", "a"},
  };
  for (int index = 0; index < COUNT_OF(cases); index++)
    assert_string_equal(normalize_transcript(test_arena, cases[index][0], false, cases[index][1]),
                        cases[index][2]);
}

static void characters_go_both_ways(void **state) {
  (void)state;
  Tokenizer *tokenizer = characters(ENGLISH, 0);
  assert_int_equal(tokenizer_size(tokenizer), 29);
  assert_string_equal(encode(tokenizer, " A  z'"), "2 1 27 28");
  assert_string_equal(encode(tokenizer, ""), "");
  Labels labels = {(int32_t[]){1, 2, 0, 1, -1, 1, 29, 27, 1}, 9};
  assert_string_equal(tokenizer_decode(tokenizer, test_arena, labels), "a z");
}

static void bad_labels_are_never_made(void **state) {
  (void)state;
  assert_string_equal(encode(characters(ENGLISH, 0), "caf\u00c9"),
                      "the vocabulary lacks the character '\u00e9' (U+00E9)");
  assert_string_equal(encode(characters(ENGLISH, 0), "caf\xe9"), "the transcript is not UTF-8");
  assert_string_equal(encode(characters(ENGLISH, 27), "y"), "26");
  assert_contains(encode(characters(ENGLISH, 27), "yz"),
                  "'z' has the label 27, beyond the model's 27 outputs");
  assert_contains(encode(characters("a\nb\n", 0), "ba"), "'a' has the label 0, which is the blank");
}

static void vocabularies_may_be_saved_any_way(void **state) {
  (void)state;
  Tokenizer *clean = characters("<blank>\n \n\u00e9\nb\n", 0);
  const char *others[] = {"\xef\xbb\xbf<blank>\r\n \r\n\u00e9\r\nb", "<blank>\r \r\rE\u0301\r# c\rb \r"};
  for (int index = 0; index < COUNT_OF(others); index++) {
    Tokenizer *tokenizer = characters(others[index], 0);
    assert_string_equal(encode(tokenizer, "b \u00e9"), "3 1 2");
    assert_int_equal(tokenizer_fingerprint(tokenizer), tokenizer_fingerprint(clean));
  }
  static const uint16_t utf16[] = u"\ufeff<blank>\r\n \r\n\u00e9\r\nb";
  TokenizerSettings wide = {"characters", "NFKC", (const char *)utf16, sizeof utf16 - sizeof *utf16, 0, {0}};
  assert_string_equal(encode(tokenizer_create(test_arena, &wide, NOWHERE, &test_diagnostics), "b \u00e9"),
                      "3 1 2");
  assert_int_not_equal(tokenizer_fingerprint(characters("<blank>\n \nb\n\u00e9\n", 0)),
                       tokenizer_fingerprint(clean));
  assert_null(characters("# nothing\n", 0));
  assert_string_equal(take_messages(), "vocabulary: error: the vocabulary has no characters\n");
}

// A SentencePiece model is a protocol buffer: field 1 repeats, and holds a piece's text, score and type.
static void append_piece(Text *model, const char *piece, float score, char type) {
  char length = (char)strlen(piece);
  text_print(model, "\x0a%c\x0a%c%s\x15", length + 9, length, piece);
  text_append(model, &score, sizeof score);
  text_print(model, "\x18%c", type);
}

static void sentencepiece_goes_both_ways(void **state) {
  (void)state;
  enum { NORMAL = 1, UNKNOWN = 2 };
  const char *pieces[] = {"<unk>", "\u2581go", "ing", "\u2581", "g", "o", "i", "n"};
  Text model = text_create(test_arena);
  for (int index = 0; index < COUNT_OF(pieces); index++)
    append_piece(&model, pieces[index], (float)-index, index == 0 ? UNKNOWN : NORMAL);
  TokenizerSettings settings = {"sentencepiece", "NFKC", model.bytes, model.length, 7, {0}};
  Tokenizer *tokenizer = tokenizer_create(test_arena, &settings, NOWHERE, &test_diagnostics);
  assert_int_equal(tokenizer_size(tokenizer), 8);
  assert_string_equal(encode(tokenizer, "Going  GO"), "1 2 1");
  assert_string_equal(encode(tokenizer, "go \u00df"), "the vocabulary lacks the character '\u00df' (U+00DF)");
  assert_contains(encode(tokenizer, "no"), "'n' has the label 7, beyond");
  assert_string_equal(tokenizer_decode(tokenizer, test_arena, (Labels){(int32_t[]){1, 0, 2, 99, 1}, 5}),
                      "going go");
  tokenizer_destroy(tokenizer);
  settings.vocabulary_bytes -= 3;
  assert_null(tokenizer_create(test_arena, &settings, NOWHERE, &test_diagnostics));
  assert_contains(take_messages(), "not a SentencePiece .model file");
}

static void errors_add_up_over_a_corpus(void **state) {
  (void)state;
  const struct {
    const char *reference, *hypothesis;
    ErrorCounts counts;
  } cases[] = {{"kitten", "sitting", {{1, 1, 0, 1}, {3, 6, 4, 7}}},
               {"a b c d", "b c x d e", {{3, 4, 3, 5}, {5, 7, 4, 9}}},
               {"\u00e9t\u00e9", "\u00e8te", {{1, 1, 0, 1}, {2, 3, 1, 3}}},
               {"one two", "", {{2, 2, 0, 0}, {7, 7, 0, 0}}},
               {"same", "same", {{0, 1, 1, 1}, {0, 4, 4, 4}}},
               {"", "a b", {{2, 0, 0, 2}, {3, 0, 0, 3}}}};
  ErrorCounts total = {0};
  for (int index = 0; index < COUNT_OF(cases); index++) {
    ErrorCounts counts = {0};
    count_errors(test_arena, cases[index].reference, cases[index].hypothesis, &counts);
    assert_memory_equal(&counts, &cases[index].counts, sizeof counts);
    count_errors(test_arena, cases[index].reference, cases[index].hypothesis, &total);
  }
  assert_true(error_rate(total.words) == 1 && error_rate(total.characters) == 20.0 / 27);
  assert_true(match_error_rate(total.words) == 9.0 / 13);
  assert_float_equal(information_preserved(total.words), 4.0 / 9 * 4 / 10, 1e-7);
  ErrorCount none = {0};
  assert_true(error_rate(none) == 0 && match_error_rate(none) == 0 && information_preserved(none) == 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SCRATCH_TEST(transcripts_are_normalized),   SCRATCH_TEST(characters_go_both_ways),
      SCRATCH_TEST(bad_labels_are_never_made),    SCRATCH_TEST(vocabularies_may_be_saved_any_way),
      SCRATCH_TEST(sentencepiece_goes_both_ways), SCRATCH_TEST(errors_add_up_over_a_corpus)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
