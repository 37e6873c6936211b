// decoder_config: the tokenizer.
#include "frontend/keys/parts.h"

typedef struct {
  TokenizerSpec spec;
  int form;
  int vocab_size;
  const char *unknown_token, *pad_token;
} TokenizerOptions;

static const Rule type_rule =
    CHOICES({"characters", TOKENIZER_CHARACTERS}, {"sentencepiece", TOKENIZER_SENTENCEPIECE},
            {"wordpiece", NOT_SUPPORTED});
static const Rule form_rule = CHOICES({"NFC", 0}, {"NFD", 1}, {"NFKC", 2}, {"NFKD", 3});

static const Key tokenizer_keys[] = {
    {"type", &type_rule, NULL, FIELD(TokenizerOptions, spec.type)},
    {"vocabulary", &path_rule, NULL, FIELD(TokenizerOptions, spec.vocabulary)},
    {"vocab_size", &size_rule, "null", FIELD(TokenizerOptions, vocab_size)},
    {"normalization_form", &form_rule, "NFKC", FIELD(TokenizerOptions, form)},
    {"unknown_token", &text_rule, "<unk>", FIELD(TokenizerOptions, unknown_token), .nullable = true},
    {"pad_token", &text_rule, "<pad>", FIELD(TokenizerOptions, pad_token), .nullable = true},
    {"blank_index", &integer_rule, "0", .refusal = "the blank must be token 0"},
    {"beam_width", &optional_size_rule, "0", .warning = "has no effect: decoding is greedy"},
    {"lm_config", &any_rule, "null", .warning = "has no effect: decoding uses no language model"},
    {"norm_score", &flag_rule, "true", NO_EFFECT},
    // The rest only tell TensorFlowASR how to build a vocabulary.
    {"model_type", &any_rule, "null", NO_EFFECT},
    {"unknown_index", &any_rule, "null", NO_EFFECT},
    {"pad_index", &any_rule, "null", NO_EFFECT},
    {"bos_token", &any_rule, "null", NO_EFFECT},
    {"bos_index", &any_rule, "null", NO_EFFECT},
    {"eos_token", &any_rule, "null", NO_EFFECT},
    {"eos_index", &any_rule, "null", NO_EFFECT},
    {"reserved_tokens", &any_rule, "null", NO_EFFECT},
    {"keep_whitespace", &any_rule, "null", NO_EFFECT},
    {"character_coverage", &any_rule, "null", NO_EFFECT},
    {"num_iterations", &any_rule, "null", NO_EFFECT},
    {"max_token_length", &any_rule, "null", NO_EFFECT},
    {"max_unique_chars", &any_rule, "null", NO_EFFECT},
    {"max_sentence_length", &any_rule, "null", NO_EFFECT},
    {"max_sentencepiece_length", &any_rule, "null", NO_EFFECT},
    {0},
};

static void check_deleted_token(Section *section, const char *key, const char *given, const char *deleted) {
  if (given != NULL && !same_string(given, deleted))
    setting_warning(section_get(section, key), "has no effect: it is %s that is deleted from transcripts",
                    deleted);
}

void config_read_tokenizer(Setting setting, const ModelSpec *model, TokenizerSpec *tokenizer) {
  TokenizerOptions options = {0};
  Section section = section_open(setting);
  section_read(&section, tokenizer_keys, &options);
  section_close(&section);
  check_deleted_token(&section, "unknown_token", options.unknown_token, "<unk>");
  check_deleted_token(&section, "pad_token", options.pad_token, "<pad>");
  if (options.vocab_size > 0 && model->vocab_size > 0 && options.vocab_size != model->vocab_size)
    setting_warning(section_get(&section, "vocab_size"),
                    "%d differs from the model's vocab_size, %d, which is the one in force",
                    options.vocab_size, model->vocab_size);
  *tokenizer = options.spec;
  tokenizer->vocabulary_location = section_get(&section, "vocabulary").item->location;
  tokenizer->normalization_form = form_rule.choices[options.form].name;
}
