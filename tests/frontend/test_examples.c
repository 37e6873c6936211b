// The conformance cases and TensorFlowASR's own examples.
#include <string.h>

#include "base/files.h"
#include "tests/frontend/fixture.h"

static void loads_the_conformance_cases(void **state) {
  (void)state;
  static const struct {
    const char *name;
    EncoderType encoder;
    HeadType head;
  } cases[] = {
      {"rnnt", ENCODER_RNN, HEAD_TRANSDUCER},
      {"conformer_transducer", ENCODER_CONFORMER, HEAD_TRANSDUCER},
      {"conformer_transducer_streaming", ENCODER_CONFORMER, HEAD_TRANSDUCER},
      {"conformer_ctc", ENCODER_CONFORMER, HEAD_CTC},
      {"deepspeech2", ENCODER_DEEPSPEECH2, HEAD_CTC},
      {"deepspeech2_uni", ENCODER_DEEPSPEECH2, HEAD_CTC},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    const char *path =
        shared_path(format_string(fixture.arena, "conformance/%s/config.yml", cases[index].name));
    const Spec *spec = load(path, NULL, NULL);
    assert_string_equal(take_messages(), "");
    assert_int_equal(spec->model.encoder.type, cases[index].encoder);
    assert_int_equal(spec->model.head, cases[index].head);
    assert_true(path_exists(spec->tokenizer.vocabulary));
  }
}

// As TensorFlowASR's tutorial composes them.
static const Spec *load_example(const char *tokenizer, const char *model) {
  save("c.yml.j2",
       "{% import 'examples/datasets/' ~ tokenizer ~ '.yml.j2' as decoder_config with context "
       "%}\n{{decoder_config}}\n"
       "{% import 'examples/models/' ~ model ~ '.yml.j2' as config with context %}\n{{config}}\n");
  Arena *arena = fixture.arena;
  return load(
      "c.yml.j2",
      STRINGS(format_string(arena, "repodir=%s", shared_path("tfasr/v3")),
              format_string(arena, "tokenizer=%s", tokenizer), format_string(arena, "model=%s", model)),
      NULL);
}

static void loads_the_upstream_examples(void **state) {
  (void)state;
  static const char *const models[] = {
      "transducer/rnnt/small", "transducer/conformer/small",    "transducer/conformer/small-streaming",
      "ctc/conformer/small",   "ctc/conformer/small-streaming", "ctc/deepspeech2/base",
      "ctc/deepspeech2/uni",   "transducer/contextnet/small",   "ctc/jasper/base",
      "ctc/transformer/base",  "ctc/transformer/base-streaming"};
  static const struct {
    const char *name;
    int size;
  } tokenizers[] = {{"librispeech/sentencepiece/sp", 1000},
                    {"librispeech/characters/char", 29},
                    {"vietbud500/sentencepiece/sp.256", 256}};
  for (int model = 0; model < COUNT_OF(models); model++) {
    for (int tokenizer = 0; tokenizer < COUNT_OF(tokenizers); tokenizer++) {
      const Spec *spec = load_example(tokenizers[tokenizer].name, models[model]);
      const char *messages = take_messages();
      if (spec == NULL) fail_msg("%s", messages);
      assert_contains(messages, "warning: learning_config.callbacks");
      assert_int_equal(spec->model.vocab_size, tokenizers[tokenizer].size);
      assert_true(path_exists(spec->tokenizer.vocabulary));
      assert_string_equal(spec->data.train.manifests[0].undefined_variable, "datadir");
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(loads_the_conformance_cases), TEST(loads_the_upstream_examples)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
