// The forms that Whisper's folders come in, and their faults.
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "tests/frontend/fixture.h"

#define CONFIG "{\"model_type\": \"whisper\", \"vocab_size\": 14"
#define VOCABULARY "{\"a\": 0, \"b\": 1, \"ab\": 2, \"\": 3}"
#define CONTROLS                                                                                             \
  "{\"<|endoftext|>\": 4, \"<|startoftranscript|>\": 5, \"<|en|>\": 6, \"<|fr|>\": 7, \"<|translate|>\": 8," \
  "\"<|transcribe|>\": 9, \"<|nospeech|>\": 10, \"<|notimestamps|>\": 11, \"[laughs]\": 13}"
#define GENERATION "model_config.generation_config."

static void save_folder(const char *generation) {
  save("config.json", CONFIG ", \"forced_decoder_ids\": null, \"suppress_tokens\": [1, 99]}");
  save("vocab.json", VOCABULARY);
  save("merges.txt", "#version: 0.2\r\na b \r\n\r\n");
  save("added_tokens.json", CONTROLS);
  if (generation != NULL) save("generation_config.json", generation);
}

static const Spec *load_cleanly(const char *const *overrides) {
  const Spec *spec = load(".", NULL, overrides);
  assert_string_equal(take_messages(), "");
  assert_non_null(spec);
  return spec;
}

static void check_refusal(const char *override, const char *cause) {
  assert_null(load(".", NULL, override != NULL ? STRINGS(override) : NULL));
  assert_contains(take_messages(), cause);
}

// Without its spaces.
static const char *exported_generation(const Spec *spec) {
  assert_int_equal(spec->model.pretrained.changed_files.count, 1);
  Text text = text_create(fixture.arena);
  for (const char *byte = spec->model.pretrained.changed_files.items[0].text; *byte != '\0'; byte++)
    if (*byte > ' ') text_append(&text, byte, 1);
  return text.bytes;
}

static void an_old_folder_has_its_tokenizers_controls(void **state) {
  (void)state;
  save_folder(NULL);
  const Spec *spec = load_cleanly(STRINGS(GENERATION "is_multilingual=true", GENERATION "language=French"));
  const WhisperGenerationSpec *generation = &spec->search.whisper;
  assert_int_equal(spec->model.decoder.start_token, 5);
  assert_int_equal(spec->model.pretrained.buckets.count, 2);
  assert_int_equal(generation->language, 7);
  assert_int_equal(generation->task, 9);
  assert_int_equal(generation->suppressed.count, 1);
  assert_string_equal(
      spec->tokenizer.contents,
      "7 9 11 \n4\nplain\na\nb\nab\ncontrol \ncontrol <|endoftext|>\ncontrol <|startoftranscript|>\n"
      "control <|en|>\ncontrol <|fr|>\ncontrol <|translate|>\ncontrol <|transcribe|>\n"
      "control <|nospeech|>\ncontrol <|notimestamps|>\ncontrol \nadded [laughs]\n\na b\n");
  assert_string_equal(
      exported_generation(spec),
      "{\"is_multilingual\":true,\"language\":\"French\",\"suppress_tokens\":[1,99],"
      "\"decoder_start_token_id\":5,\"eos_token_id\":4,\"pad_token_id\":4,\"no_timestamps_token_id\":11,"
      "\"max_length\":448,\"lang_to_id\":{\"<|en|>\":6,\"<|fr|>\":7},"
      "\"task_to_id\":{\"transcribe\":9,\"translate\":8}}");
  save("generation_config.json", "{\"_from_model_config\": true}");
  assert_contains(exported_generation(load_cleanly(NULL)), "\"_from_model_config\":false");
}

static void an_english_model_has_no_language_or_task(void **state) {
  (void)state;
  save_folder(
      "{\"is_multilingual\": false, \"forced_decoder_ids\": [[1, 11]], \"no_timestamps_token_id\": 11}");
  const Spec *spec = load_cleanly(NULL);
  assert_int_equal(spec->search.whisper.languages.count, 0);
  assert_int_equal(spec->search.whisper.language, -1);
  assert_int_equal(spec->search.whisper.suppressed.count, 0);
  assert_true(starts_with(spec->tokenizer.contents, "11 \n4\n"));
  assert_true(isnan(load_cleanly(STRINGS(GENERATION "language=en", GENERATION "no_speech_threshold=null"))
                        ->search.whisper.no_speech_threshold));
  assert_contains(exported_generation(load_cleanly(STRINGS(GENERATION "language=en"))), "\"language\":null");
  check_refusal(GENERATION "language=fr", "knows English alone, not 'fr'");
  check_refusal(GENERATION "task=translate", "cannot translate");
}

static void tokenizer_json_has_merges_in_two_forms(void **state) {
  (void)state;
  save_folder("{\"decoder_start_token_id\": 5, \"eos_token_id\": [4]}");
  const char *const merges[] = {"\"a b\"", "[\"a\", \"b\"]"};
  for (int index = 0; index < COUNT_OF(merges); index++) {
    save("tokenizer.json",
         format_string(
             fixture.arena,
             "{\"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"normalizer\": null, \"added_tokens\": "
             "[{\"id\": 13, \"content\": \"<x>\", \"special\": true}], \"model\": {\"vocab\": " VOCABULARY
             ", \"merges\": [%s]}}",
             merges[index]));
    assert_true(ends_with(load_cleanly(NULL)->tokenizer.contents, "control <x>\n\na b\n"));
  }
  save("tokenizer.json", "{\"pre_tokenizer\": {\"type\": \"Metaspace\"}}");
  check_refusal(NULL, "tokenizer.json: error: this is not Whisper's kind of tokenizer");
}

static void faults_name_their_keys(void **state) {
  (void)state;
  save_folder("{\"lang_to_id\": {\"<|en|>\": 6, \"<|fr|>\": 7}}");
  check_refusal(GENERATION "language=de", "generation_config.language: the model has no language 'de'");
  check_refusal(GENERATION "length_penalty=1e30", "a number from -10 to 10");
  check_refusal(GENERATION "do_sample=true", "sampling is not supported");
  check_refusal(GENERATION "eos_token_id=14", "a token's id, from 0 to 13");
  check_refusal(GENERATION "forced_decoder_ids=[[2, 9]]", "only a language, a task and");
  check_refusal(GENERATION "lang_to_id={en: 6}", "such as <|en|>, found 'en'");
  check_refusal("model_config.config.suppress_tokens=[]", "takes this key from generation_config");
  check_refusal("model_config.config.encoder_attention_heads=5", "5 does not divide d_model");
  check_refusal("model_config.config.vocab_size=13",
                "'[laughs]' has the id 13, but config.json's vocab_size is 13");
  check_refusal("model_config.preprocessor_config.feature_size=128",
                "128 differs from config.json's num_mel_bins");
  check_refusal("model_config.preprocessor_config.chunk_length=10", "10 s differs from the 30 s");
  check_refusal(GENERATION "lang_to_id={<|en|>: null}", "expected a token's id");
  check_refusal("model_config.tokenizer_config.language=fr", "the labels follow generation_config.language");
  assert_non_null(load(".", NULL, STRINGS(GENERATION "temperature=0.2")));
  assert_contains(take_messages(), "generation_config.temperature: has no effect");
  save("merges.txt", "");
  assert_non_null(load(".", NULL, NULL));
  assert_contains(take_messages(), "0 merges for 1 tokens");
  save("vocab.json", "{\"a\": 0, \"b\": 0}");
  check_refusal(NULL, "vocab.json: error: 'a' and 'b' both have the id 0");
  assert_int_equal(truncate("vocab.json", 200000001), 0);
  check_refusal(NULL, "it is larger than 200 MB");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(an_old_folder_has_its_tokenizers_controls), TEST(an_english_model_has_no_language_or_task),
      TEST(tokenizer_json_has_merges_in_two_forms), TEST(faults_name_their_keys)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
