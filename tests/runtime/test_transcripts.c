// From tokens to words, and from words to subtitles and JSON.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/recognizer/json_output.h"
#include "runtime/transcripts/writer.h"
#include "tests/runtime/support.h"

// Token n has label n + 1, stands at frame n, a tenth of a second apart, and has a probability of 1 / (n +
// 1).
static Speller *speller_for(const char *const *spellings, int count, SearchToken **tokens) {
  size_t head_bytes = sizeof(ModelDescription) + sizeof(int32_t) * (size_t)(count + 1);
  ModelDescription *description = arena_allocate(test_arena, head_bytes + 4096);
  *description =
      (ModelDescription){.sample_rate = 1000, .frame_samples = 100, .blank = 2, .longest_spelling = 20};
  *tokens = NEW_ARRAY(test_arena, SearchToken, count);
  char *end = (char *)description + head_bytes;
  for (int index = 0; index < count; index++) {
    description->spellings[index + 1] = (int32_t)(end - (char *)description);
    end = stpcpy(end, spellings[index]) + 1;
    (*tokens)[index] = (SearchToken){index, index + 1, .log_probability = -logf((float)index + 1)};
  }
  return speller_create(description, count);
}

// As "text|word start-end confidence|...", from pieces of `step` tokens.
static const char *spell_in_steps(const char *const *spellings, int count, int step) {
  SearchToken *tokens = NULL;
  Speller *speller = speller_for(spellings, count, &tokens);
  SpellingState state = {0};
  Text text = text_create(test_arena), words = text_create(test_arena);
  for (int first = 0; first < count; first += step) {
    StapesTranscript piece;
    speller_begin(speller, &state, 0.1 * count - 0.04);
    speller_add(speller, tokens + first, step);
    if (first + step == count) speller_end_word(speller);
    assert_true(speller_end(speller, &piece, &state));
    assert_int_equal(piece.tokens[0].id, first == 1 ? 0 : first + 1);
    text_print(&text, "%s", piece.text);
    for (const StapesWord *word = piece.words; word < piece.words + piece.word_count; word++)
      text_print(&words, "|%s %g-%g %.2f", word->text, word->start, word->end, word->confidence);
  }
  speller_destroy(speller);
  return format_string(test_arena, "%s%s", text.bytes, words.bytes);
}

static const char *spell(const char *const *spellings, int count) {
  const char *whole = spell_in_steps(spellings, count, count);
  assert_string_equal(spell_in_steps(spellings, count, 1), whole);
  return whole;
}
#define SPELL(...) spell((const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})))

static void words_span_their_tokens(void **state) {
  (void)state;
  assert_string_equal(SPELL(" ", " he", "llo", " ", "", " a b", "c "),
                      "hello a bc|hello 0.1-0.3 0.33|a 0.5-0.6 0.17|bc 0.5-0.66 0.14");
  assert_string_equal(SPELL(" ", ""), "");
}

static void bytes_become_characters(void **state) {
  (void)state;
  assert_string_equal(SPELL("\xe4", "\xb8", "\xad", "\n", "x"), "\u4e2d x|\u4e2d 0-0.3 0.33|x 0.4-0.46 0.20");
  assert_string_equal(SPELL("a\xe4", "b", "\xed\xa0\x80\xff", " \xf0\x9f"),
                      "a\ufffdb\ufffd \ufffd|a\ufffdb\ufffd 0-0.3 0.33|\ufffd 0.3-0.36 0.25");
}

static void a_run_without_spaces_is_cut_into_words(void **state) {
  (void)state;
  const char *spellings[25];
  for (int index = 0; index < COUNT_OF(spellings); index++) spellings[index] = "\u4e2d\u6587";
  const char *spelled = spell(spellings, COUNT_OF(spellings));
  assert_int_equal(strcspn(spelled, " |"), 150);
  assert_contains(spelled, " 0-2 0.05|");
  assert_contains(spelled, " 2-2.46 0.04");
}

static const char *written(TranscriptFormat format, const char *path, const StapesWord *words, int count) {
  char *bytes = NULL;
  size_t length = 0;
  TranscriptWriter writer = {open_memstream(&bytes, &length), .format = format};
  assert_true(open_transcript_writer(&writer));
  begin_transcript(&writer, path);
  for (int index = 0; index < count; index++)
    write_transcript(&writer, &(StapesTranscript){words[index].text, .words = &words[index], .word_count = 1},
                     (Segments){0});
  end_transcript(&writer, 4000, NULL);
  assert_true(close_transcript_writer(&writer));
  fclose(writer.stream);
  const char *text = copy_string(test_arena, bytes, length);
  free(bytes);
  return text;
}

static void words_are_no_markup_in_subtitles(void **state) {
  (void)state;
  const StapesWord words[] = {{"1-->2", 0, 1, 1}, {"<i>{\\b1}", 1, 2, 1}, {"a-b-", 2, 3, 1}};
  assert_contains(written(FORMAT_SRT, "", words, COUNT_OF(words)),
                  "\n1--\u2060>2 <\u2060i>{\u2060\\\u2060b1} a-b-\n");
  assert_contains(written(FORMAT_VTT, "", words, COUNT_OF(words)), "\n1--&gt;2 &lt;i&gt;{\\b1} a-b-\n");
}

static void any_bytes_make_a_json_string(void **state) {
  (void)state;
  json_t *value = json_text("caf\xe9 \"\u00e9\xe2\x82\n\xed\xa0");
  assert_string_equal(json_string_value(value), "caf\uFFFD \"\u00e9\uFFFD\n\uFFFD\uFFFD");
  json_decref(value);
}

static void cues_end_at_pauses_and_after_two_lines(void **state) {
  (void)state;
  const char *long_word = "\u00e9bcdefghijklmnopqrstuvwxyz0123456789ABCD";
  const StapesWord words[] = {{"a<b&c", 0, 1, 1},
                              {long_word, 1, 2, 1},
                              {"x", 2, 3, 1},
                              {"yz", 3.1, 3.2, 1},
                              {"later", 3661, 3661.5, 1}};
  assert_string_equal(
      written(FORMAT_VTT, "", words, COUNT_OF(words)),
      format_string(test_arena,
                    "WEBVTT\n\n00:00:00.000 --> 00:00:03.100\na&lt;b&amp;c\n%s x\n\n"
                    "00:00:03.100 --> 00:00:03.700\nyz\n\n01:01:01.000 --> 01:01:02.000\nlater\n\n",
                    long_word));
  assert_contains(written(FORMAT_SRT, "", words, COUNT_OF(words)),
                  "\n\n3\n01:01:01,000 --> 01:01:02,000\nlater\n\n");
  assert_string_equal(written(FORMAT_SRT, "", words, 0), "");
}

static void json_keeps_any_text(void **state) {
  (void)state;
  const char *json = written(FORMAT_JSON, "caf\xe9\t\u00e9.wav", &(StapesWord){"\"\\", 0, 1, 1}, 1);
  assert_contains(json, "\"path\": \"caf\\ufffd\\u0009\u00e9.wav\"");
  assert_contains(json, "\"text\": \"\\\"\\\\\",\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(words_span_their_tokens),
                                     SCRATCH_TEST(bytes_become_characters),
                                     SCRATCH_TEST(a_run_without_spaces_is_cut_into_words),
                                     SCRATCH_TEST(words_are_no_markup_in_subtitles),
                                     SCRATCH_TEST(any_bytes_make_a_json_string),
                                     SCRATCH_TEST(cues_end_at_pauses_and_after_two_lines),
                                     SCRATCH_TEST(json_keeps_any_text)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
