// decoder_config: the tokenizer and the search.
#include "frontend/keys/parts.h"
#include "frontend/keys/vocabulary_file.h"

typedef struct {
  TokenizerSpec spec;
  int form, model_type, blank;
  const char *unknown_token, *pad_token;
} TokenizerOptions;

static const Rule type_rule =
    CHOICES({"characters", TOKENIZER_CHARACTERS}, {"sentencepiece", TOKENIZER_SENTENCEPIECE},
            {"wordpiece", TOKENIZER_WORDPIECE}, {"subwords", TOKENIZER_SUBWORDS});
static const Rule form_rule = CHOICES({"NFC", 0}, {"NFD", 1}, {"NFKC", 2}, {"NFKD", 3});

static const Key tokenizer_keys[] = {
    {"type", &type_rule, "null", FIELD(TokenizerOptions, spec.type)},
    {"vocabulary", &path_rule, "null", FIELD(TokenizerOptions, spec.vocabulary)},
    {"vocab_size", &size_rule, "null", FIELD(TokenizerOptions, spec.recipe.vocab_size)},
    {"normalization_form", &form_rule, "NFKC", FIELD(TokenizerOptions, form)},
    {"unknown_token", &text_rule, "<unk>", FIELD(TokenizerOptions, unknown_token), .nullable = true},
    {"pad_token", &text_rule, "<pad>", FIELD(TokenizerOptions, pad_token), .nullable = true},
    {"blank_index", &blank_rule, "null", FIELD(TokenizerOptions, blank)},
    {"add_blank", &flag_rule, "false", FIELD(TokenizerOptions, spec.add_blank)},
    {"keep_format_characters", &flag_rule, "false", FIELD(TokenizerOptions, spec.keep_format_characters)},
    {"keep_whitespace", &flag_rule, "false", FIELD(TokenizerOptions, spec.keep_whitespace)},
    {0},
};

static const Rule model_type_rule = CHOICES({"unigram", 0}, {"bpe", 1}, {"word", 2}, {"char", 3});
static const Rule piece_index_rule = INTEGER_RULE(-1, 1000000);
static const Rule coverage_rule = REAL_RULE("a number from 0.98 to 1", 0.98, 1);

static const Key recipe_keys[] = {
    {"model_type", &model_type_rule, "unigram", FIELD(TokenizerOptions, model_type), .nullable = true},
    {"unknown_index", &piece_index_rule, "0", FIELD(TokenizerOptions, spec.recipe.unknown_index)},
    {"bos_index", &piece_index_rule, "-1", FIELD(TokenizerOptions, spec.recipe.bos_index)},
    {"eos_index", &piece_index_rule, "-1", FIELD(TokenizerOptions, spec.recipe.eos_index)},
    {"pad_index", &piece_index_rule, "-1", FIELD(TokenizerOptions, spec.recipe.pad_index)},
    {"character_coverage", &coverage_rule, "1", FIELD(TokenizerOptions, spec.recipe.character_coverage)},
    {"max_sentence_length", &(const Rule)INTEGER_RULE(10, 1073741824), "1048576",
     FIELD(TokenizerOptions, spec.recipe.max_sentence_length)},
    {"max_sentencepiece_length", &(const Rule)INTEGER_RULE(1, 512), "16",
     FIELD(TokenizerOptions, spec.recipe.max_sentencepiece_length)},
    // TensorFlowASR reads the first two nowhere, and the rest only to build a WordPiece vocabulary.
    {"bos_token", &any_rule, "null", NO_EFFECT},
    {"eos_token", &any_rule, "null", NO_EFFECT},
    {"reserved_tokens", &any_rule, "null", NO_EFFECT},
    {"num_iterations", &any_rule, "null", NO_EFFECT},
    {"max_token_length", &any_rule, "null", NO_EFFECT},
    {"max_unique_chars", &any_rule, "null", NO_EFFECT},
    {0},
};

// Only `stapes vocab` needs these files, so a variable in their paths may be undefined: that leaves none.
static void read_train_files(Setting files, VocabularyRecipe *recipe) {
  if (files.item->kind == ITEM_NULL) return;
  bool is_list = files.item->kind == ITEM_LIST;
  int count = is_list ? files.item->children.count : 1;
  const char **paths = NEW_ARRAY(files.reader->arena, const char *, count);
  for (int index = 0; index < count; index++) {
    Setting file = is_list ? setting_element(files, index) : files;
    if (file.item->undefined_variable != NULL || !path_rule.read(file, &path_rule, &paths[index])) return;
  }
  recipe->train_files = paths;
  recipe->train_file_count = count;
}

static void check_deleted_token(Section *section, const char *key, const char *given, const char *deleted) {
  if (given != NULL && !same_string(given, deleted))
    setting_warning(section_get(section, key), "has no effect: it is %s that is deleted from transcripts",
                    deleted);
}

// The model and the tokenizer each have a key for it, and one is enough.
static void settle_blank(Section *section, int blank, ModelSpec *model) {
  Setting setting = section_get(section, "blank_index");
  if (setting.item->kind != ITEM_NULL) {
    if (model->blank != 0 && model->blank != blank)
      setting_error(setting, "%d differs from the model's blank, %d", blank, model->blank);
    model->blank = blank;
  }
  if (model->vocab_size > 0 && model->blank >= model->vocab_size)
    setting_error(setting, "the blank, %d, is not among the model's %d outputs", model->blank,
                  model->vocab_size);
}

static void settle_vocabulary(Section *section, TokenizerSpec *tokenizer) {
  Setting vocabulary = section_get(section, "vocabulary");
  ConfigReader *reader = vocabulary.reader;
  tokenizer->vocabulary_location = vocabulary.item->location;
  if (section->setting.item->kind == ITEM_NULL)
    tokenizer->vocabulary = find_vocabulary_beside(section->setting);
  else if (tokenizer->vocabulary != NULL)
    tokenizer->vocabulary = find_moved_vocabulary(vocabulary, tokenizer->vocabulary);
  if (section_get(section, "type").item->kind == ITEM_NULL)
    tokenizer->type = guess_vocabulary_type(reader->arena, tokenizer->vocabulary);
  if (!section_is_sound(section) || tokenizer->type == TOKENIZER_CHARACTERS) return;
  if (tokenizer->vocabulary == NULL && !reader->builds_vocabulary)
    setting_error(vocabulary, "a file is required; only characters have a default, the English alphabet");
  if (tokenizer->add_blank)
    setting_warning(section_get(section, "add_blank"), "has no effect but for characters");
}

static const Rule stopping_rule = CHOICES({"false", 0}, {"true", 1}, {"never", 2});

void config_read_search(Section *section, const ModelSpec *model, SearchSpec *search) {
  static const Rule beam_rule = INTEGER_RULE(0, 4096);
  static const Key keys[] = {
      {"beam_width", &beam_rule, "0", FIELD(SearchSpec, beam_width), .nullable = true},
      {"norm_score", &flag_rule, "false", FIELD(SearchSpec, norm_score), .nullable = true},
      {0}};
  static const Key weight_keys[] = {{"alpha", &nonnegative_rule, "0.5", FIELD(SearchSpec, alpha)},
                                    {"beta", &real_rule, "1", FIELD(SearchSpec, beta)},
                                    {0}};
  static const Key attention_keys[] = {
      {"length_penalty", &length_penalty_rule, "null", FIELD(SearchSpec, length_penalty)},
      {"early_stopping", &stopping_rule, "null", FIELD(SearchSpec, early_stopping)},
      {0}};
  section_read(section, keys, search);
  if (model->head == HEAD_ATTENTION) section_read(section, attention_keys, search);
  if (model->head == HEAD_ATTENTION && search->norm_score)
    setting_warning(section_get(section, "norm_score"),
                    "has no effect: an attention decoder has length_penalty");
  Section language = section_open(section_get(section, "lm_config"));
  search->language_model = config_read_path(section_get(&language, "model_path"));
  section_read(&language, weight_keys, search);
  section_close(&language);
  search->norm_score &=
      model->head == HEAD_TRANSDUCER;  // As in TensorFlowASR, whose CTC configs all have it.
}

void config_read_tokenizer(Section *section, Spec *spec) {
  ModelSpec *model = &spec->model;
  TokenizerSpec *tokenizer = &spec->tokenizer;
  TokenizerOptions options = {0};
  section_read(section, tokenizer_keys, &options);
  section_read(section, recipe_keys, &options);
  read_train_files(section_get(section, "train_files"), &options.spec.recipe);
  check_deleted_token(section, "unknown_token", options.unknown_token, "<unk>");
  check_deleted_token(section, "pad_token", options.pad_token, "<pad>");
  int vocab_size = options.spec.recipe.vocab_size;
  if (vocab_size > 0 && model->vocab_size > 0 && vocab_size != model->vocab_size)
    setting_warning(section_get(section, "vocab_size"),
                    "%d differs from the model's vocab_size, %d, which is the one in force", vocab_size,
                    model->vocab_size);
  *tokenizer = options.spec;
  tokenizer->recipe.model_type = model_type_rule.choices[options.model_type].name;
  tokenizer->normalization_form = form_rule.choices[options.form].name;
  settle_blank(section, options.blank, model);
  settle_vocabulary(section, tokenizer);
}

void config_read_decoder(Setting setting, Spec *spec) {
  if (spec->model.head == HEAD_ATTENTION) {
    config_read_byte_decoder(setting, spec);
    return;
  }
  Section section = section_open(setting);
  config_read_search(&section, &spec->model, &spec->search);
  config_read_tokenizer(&section, spec);
  section_close(&section);
}
