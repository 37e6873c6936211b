// What a checkpoint refuses, what it accepts, and what it says of each.
#include <string.h>

#include "base/files.h"
#include "tests/recovery/toy_run.h"

#define TRAIN "train --data m.tsv --out a --threads 1"
#define EVAL "eval --data m.tsv --threads 1 --weights a/last.safetensors"

static void compile(const char *version, const char *fingerprint, const char *features, const char *model,
                    const char *training) {
  use_toy((ToyOptions){
      .fingerprint = fingerprint,
      .more_settings = format_string(
          test_arena,
          "'compiler_version': '%s', 'config': '{`features`: {%s}, `model`: {%s}, `training`: {%s}}'",
          version, features, model, training)});
}

static void no_changed_byte_goes_unnoticed(void **state) {
  (void)state;
  compile("1", "", "`nfft`: `512`", "", "");
  assert_int_equal(run_toy(TRAIN " --steps 3"), 0);
  size_t length = 0;
  char *bytes = read_file(test_arena, "a/last.safetensors", &length);
  for (size_t place = 0; place < length; place++) {
    char bit = (char)(1 << place % 3);
    bytes[place] = (char)(bytes[place] ^ bit);
    assert_true(write_file(test_arena, "a/last.safetensors", bytes, length));
    if (run_toy(TRAIN " --steps 3") != 1) fail_msg("byte %zu, in %.30s", place, bytes + place);
    assert_contains(toy_messages, "a/last.safetensors: error: ");
    bytes[place] = (char)(bytes[place] ^ bit);
  }
  strstr(bytes + 8, "\"step\":\"3\"")[strlen("\"step\":\"")] = '2';
  assert_true(write_file(test_arena, "a/last.safetensors", bytes, length));
  assert_says(1, "is damaged, or was edited: its metadata do not match", EVAL);
  assert_contains(read_file(test_arena, "a/metrics.jsonl", NULL), "{\"step\": 3,");
}

static void pretrained_weights_are_checked_too(void **state) {
  (void)state;
  assert_int_equal(run_toy(TRAIN " --steps 1"), 0);
  size_t length = 0;
  char *bytes = read_file(test_arena, "a/last.safetensors", &length);
  bytes[length - 4] ^= 1;
  assert_true(write_file(test_arena, "w", bytes, length));
  use_toy((ToyOptions){.more_settings = "'pretrained': 'w'"});
  assert_says(1, "its tensors do not match its weights_checksum", "train --data m.tsv --out b");
}

static void another_vocabulary_is_named_by_its_first_difference(void **state) {
  (void)state;
  assert_int_equal(run_toy(TRAIN " --steps 1"), 0);
  char *swapped = format_string(test_arena, ENGLISH), *pair = strstr(swapped, "\nb\nc\n");
  pair[1] = 'c';
  pair[3] = 'b';
  use_toy((ToyOptions){.vocabulary = swapped});
  assert_says(1, "another vocabulary (label 3 is 'b' there and 'c' here)", TRAIN);
  assert_says(1, "another vocabulary than this program's: label 3 is 'b' there and 'c' here", EVAL);
  use_toy((ToyOptions){.vocabulary = ENGLISH "-\n"});
  assert_says(1, "it has 29 tokens, and this program 30", EVAL);
}

static void other_settings_are_named(void **state) {
  (void)state;
  compile("1", "x", "`nfft`: `512`", "`act`: `relu`", "`rate`: `0.1`");
  assert_int_equal(run_toy(TRAIN " --steps 1"), 0);
  compile("1", "y", "`nfft`: `400`", "`act`: `relu`", "`rate`: `0.1`");
  assert_says(1, "trained on other features: nfft is 512 there and 400 here", EVAL);
  compile("1", "y", "`nfft`: `512`", "`act`: `gelu`", "`rate`: `0.2`, `noise`: `1`");
  assert_says(0, "other options of the model: act is relu there and gelu here\n", EVAL);
  assert_says(
      1,
      "config (act is relu there and gelu here, rate is 0.1 there and 0.2 here, noise is not set there "
      "and 1 here)",
      TRAIN);
}

static void a_later_stapes_resumes_by_the_config(void **state) {
  (void)state;
  compile("1", "x", "", "`act`: `relu`", "");
  assert_int_equal(run_toy(TRAIN " --steps 1"), 0);
  compile("1", "y", "", "`act`: `relu`", "");
  assert_says(1, "another model or config;", TRAIN);
  compile("2", "y", "", "`act`: `gelu`", "");
  assert_says(1, "act is relu there and gelu here", TRAIN);
  compile("2", "y", "", "`act`: `relu`, `new`: `0`", "");
  assert_says(0, "the checkpoint is from stapes 1, so", TRAIN);
  assert_contains(toy_messages, "resuming");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TOY_TEST(no_changed_byte_goes_unnoticed), TOY_TEST(pretrained_weights_are_checked_too),
      TOY_TEST(another_vocabulary_is_named_by_its_first_difference), TOY_TEST(other_settings_are_named),
      TOY_TEST(a_later_stapes_resumes_by_the_config)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
