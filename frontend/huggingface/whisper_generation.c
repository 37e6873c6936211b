// Whisper's generation_config.json. An older folder has none: its config.json holds some of the keys, and its
// tokenizer names the control tokens.
#include <math.h>
#include <string.h>
#include <strings.h>

#include "frontend/huggingface/whisper.h"

enum { SMALLEST_MULTILINGUAL_VOCABULARY = 51865 };

typedef struct {
  Folder *folder;
  const PackedPairs *vocabulary;
  int size;
  WhisperGenerationSpec *spec;
  KeyNames *older_keys;  // That config.json has decided.
} Reader;

static bool has_value(Setting setting) { return setting.item->kind != ITEM_NULL; }

// The section that decides a key which both files may have.
static Section *home_of(const Reader *reader, const char *name) {
  Folder *folder = reader->folder;
  Setting old = section_get(&folder->config, name);
  section_get(&folder->generation, name);
  if (!section_has(&folder->generation, name) && folder_file(folder, "generation_config.json") == NULL) {
    APPEND(folder->reader->arena, *reader->older_keys, name);
    return &folder->config;
  }
  if (old.item->written_as != NULL)
    setting_error(old, "transformers takes this key from generation_config, so set it there");
  return &folder->generation;
}

static Setting shared_key(const Reader *reader, const char *name) {
  return section_get(home_of(reader, name), name);
}

// `fallback` if it is null or wrong.
static int token_of(const Reader *reader, Setting setting, int fallback) {
  const char *expected = format_string(setting.reader->arena, "a token's id, from 0 to %d", reader->size - 1);
  const Rule rule = {rule_read_integer, sizeof(int), expected, 0, reader->size - 1, NULL};
  if (has_value(setting)) rule.read(setting, &rule, &fallback);
  return fallback;
}

static int control_of(const Reader *reader, Setting setting, const char *name) {
  return token_of(reader, setting, find_control(reader->vocabulary, name));
}

// One that the model cannot write needs no suppressing.
static TokenList read_suppressed(const Reader *reader, const char *name) {
  Setting list = shared_key(reader, name);
  TokenList tokens = {0};
  if (has_value(list) && list.item->kind != ITEM_LIST) setting_mismatch(list, "a list of tokens' ids");
  for (int index = 0; list.item->kind == ITEM_LIST && index < list.item->children.count; index++) {
    int token = 0;
    if (step_rule.read(setting_element(list, index), &step_rule, &token) && token < reader->size)
      APPEND(list.reader->arena, tokens, token);
  }
  return tokens;
}

static int read_decoder_token(const Reader *reader, const char *name, const char *control) {
  Setting setting = section_get(&reader->folder->generation, name);
  Setting older = section_get(&reader->folder->config, name);
  if (!has_value(setting)) setting = older;
  if (setting.item->kind == ITEM_LIST && setting.item->children.count == 1)
    setting = setting_element(setting, 0);
  int token = control_of(reader, setting, control);
  if (token < 0 && !has_value(setting)) setting_error(setting, "this key is required");
  return token;
}

// ---- Languages and tasks

static void add_language(const Reader *reader, Setting setting, const char *control, int token) {
  size_t length = strlen(control);
  if (length <= 4 || length - 4 > LONGEST_LANGUAGE_NAME || !starts_with(control, "<|") ||
      !ends_with(control, "|>"))
    setting_error(setting, "expected a language's token such as <|en|>, found '%.80s'", control);
  else if (token >= 0)
    APPEND(setting.reader->arena, reader->spec->languages,
           (LanguageSpec){copy_string(setting.reader->arena, control + 2, length - 4), token});
}

static void read_languages(const Reader *reader, int start_token) {
  Section *file = &reader->folder->generation;
  WhisperGenerationSpec *spec = reader->spec;
  Section languages = section_open(section_get(file, "lang_to_id"));
  Section tasks = section_open(section_get(file, "task_to_id"));
  const Item *listed = languages.setting.item;
  bool is_multilingual = listed->children.count > 0 || reader->size >= SMALLEST_MULTILINGUAL_VOCABULARY;
  section_read(file, (const Key[]){{"is_multilingual", &flag_rule, "null", .size = sizeof(bool)}, {0}},
               &is_multilingual);
  spec->transcribe = spec->translate = -1;
  if (!is_multilingual) return;
  spec->transcribe = control_of(reader, section_get(&tasks, "transcribe"), "<|transcribe|>");
  spec->translate = control_of(reader, section_get(&tasks, "translate"), "<|translate|>");
  for (int index = 0; listed->kind == ITEM_MAPPING && index < listed->children.count; index++) {
    Setting language = section_get(&languages, listed->children.items[index].key);
    if (!has_value(language)) setting_mismatch(language, "a token's id");
    add_language(reader, language, language.item->key, token_of(reader, language, -1));
  }
  // The vocabulary has the languages between these two.
  for (int token = start_token + 1; listed->children.count == 0 && token < spec->translate; token++)
    if (reader->vocabulary->controls.items[token] != NULL)
      add_language(reader, languages.setting, reader->vocabulary->controls.items[token], token);
  add_language_names(file->setting.reader->arena, spec);
}

// As [[1, language], [2, task], [3, <|notimestamps|>]], with null for a language that is to be detected.
static void read_forced_prompt(const Reader *reader, Setting forced) {
  WhisperGenerationSpec *spec = reader->spec;
  int *const places[] = {&spec->language, &spec->task, &spec->no_timestamps};
  bool is_sound = forced.item->kind != ITEM_SCALAR && forced.item->children.count <= COUNT_OF(places);
  for (int index = 0; is_sound && index < forced.item->children.count; index++) {
    Setting pair = setting_element(forced, index);
    is_sound = pair.item->children.count == 2 && token_of(reader, setting_element(pair, 0), -1) == index + 1;
    int token = is_sound ? token_of(reader, setting_element(pair, 1), -1) : -1;
    if (token >= 0 && token != spec->no_timestamps) *places[index] = token;
  }
  if (!is_sound)
    setting_error(forced, "only a language, a task and <|notimestamps|> can be forced, at places 1 to 3");
}

static void choose_language(const Reader *reader, Setting setting) {
  WhisperGenerationSpec *spec = reader->spec;
  const char *name = NULL;
  if (!has_value(setting) || !text_rule.read(setting, &text_rule, &name)) return;
  spec->language = find_language_token(spec, name);
  if (spec->language >= 0) return;
  if (spec->languages.count > 0)
    setting_error(setting,
                  "the model has no language '%.40s'; give a code such as fr, a name such as french, "
                  "or null to detect it",
                  name);
  else if (strcasecmp(name, "en") != 0 && strcasecmp(name, "english") != 0)
    setting_error(setting, "the model knows English alone, not '%.40s'", name);
}

static void read_prompt(const Reader *reader) {
  Section *file = &reader->folder->generation;
  WhisperGenerationSpec *spec = reader->spec;
  Setting language = section_get(file, "language"), task = section_get(file, "task");
  Setting forced = section_get(file, "forced_decoder_ids");
  Setting older = section_get(&reader->folder->config, "forced_decoder_ids");
  spec->language = spec->task = -1;
  if (!has_value(language) && !has_value(task))
    read_forced_prompt(reader, has_value(forced) ? forced : older);
  choose_language(reader, language);
  const Rule task_rule = CHOICES({"transcribe", false}, {"translate", true});
  int translates = false;
  if (has_value(task)) task_rule.read(task, &task_rule, &translates);
  if (has_value(language) || has_value(task)) spec->task = translates ? spec->translate : spec->transcribe;
  if (translates && spec->translate < 0)
    setting_error(task, "the model knows English alone, and cannot translate");
}

// ---- The search

static const char sampling[] = "sampling is not supported: the search is greedy or has a beam";
static const char unsupported[] = "this rule of generation is not supported";

static const Key unused_keys[] = {
    {"do_sample", &flag_rule, "false", .refusal = sampling},
    {"compression_ratio_threshold", &any_rule, "null",
     .warning = "has no effect, since no window is sampled again"},
    {"return_token_timestamps", &flag_rule, "false",
     .warning = "has no effect: words share their segment's time"},
    {"min_length", &step_rule, "0", .refusal = unsupported},
    {"min_new_tokens", &step_rule, "0", .refusal = unsupported},
    {"repetition_penalty", &real_rule, "1", .refusal = unsupported},
    {"encoder_repetition_penalty", &real_rule, "1", .refusal = unsupported},
    {"no_repeat_ngram_size", &step_rule, "0", .refusal = unsupported},
    {"encoder_no_repeat_ngram_size", &step_rule, "0", .refusal = unsupported},
    {"num_beam_groups", &step_rule, "1", .refusal = unsupported},
    {"bad_words_ids", &any_rule, "null", .refusal = unsupported},
    {"sequence_bias", &any_rule, "null", .refusal = unsupported},
    {"forced_bos_token_id", &any_rule, "null", .refusal = unsupported},
    {"forced_eos_token_id", &any_rule, "null", .refusal = unsupported},
    {"exponential_decay_length_penalty", &any_rule, "null", .refusal = unsupported},
    {0}};

// These matter only to sampling, to other searches, or to what a call returns.
static const char idle_keys[] =
    "bos_token_id pad_token_id alignment_heads temperature top_k top_p typical_p epsilon_cutoff eta_cutoff "
    "diversity_penalty num_return_sequences output_scores return_dict_in_generate remove_invalid_values "
    "num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold assistant_lookbehind "
    "target_lookbehind cache_implementation use_scan prompt_condition_type num_frames";

static void read_search(const Reader *reader, Spec *spec) {
  const Rule stopping_rule = CHOICES({"false", 0}, {"true", 1}, {"never", 2});
  const Key keys[] = {{"num_beams", &depth_rule, "null", FIELD(SearchSpec, beam_width)},
                      {"length_penalty", &length_penalty_rule, "null", FIELD(SearchSpec, length_penalty)},
                      {"early_stopping", &stopping_rule, "null", FIELD(SearchSpec, early_stopping)},
                      {"max_length", &count_rule, "null", FIELD(SearchSpec, whisper.most_tokens)},
                      {"max_new_tokens", &count_rule, "null", FIELD(SearchSpec, whisper.most_tokens)}};
  spec->search.length_penalty = 1;
  reader->spec->most_tokens = spec->model.decoder.positions;
  for (int index = 0; index < COUNT_OF(keys); index++)
    section_read(home_of(reader, keys[index].name), (const Key[]){keys[index], {0}}, &spec->search);
  for (const Key *key = unused_keys; key->name != NULL; key++)
    section_read(home_of(reader, key->name), (const Key[]){*key, {0}}, NULL);
  ignore_keys(&reader->folder->config, idle_keys);
  ignore_keys(&reader->folder->generation, idle_keys);
}

// The thresholds are OpenAI's unless the folder has its own, and null turns them off.
static void read_window_rules(const Reader *reader) {
  Section *file = &reader->folder->generation;
  WhisperGenerationSpec *spec = reader->spec;
  static const Key keys[] = {
      {"return_timestamps", &flag_rule, "null", FIELD(WhisperGenerationSpec, has_timestamps)},
      {"max_initial_timestamp_index", &step_rule, "null",
       FIELD(WhisperGenerationSpec, latest_first_timestamp)},
      {"condition_on_prev_tokens", &flag_rule, "null", FIELD(WhisperGenerationSpec, reads_previous_text)},
      {"no_speech_threshold", &probability_rule, "0.6", FIELD(WhisperGenerationSpec, no_speech_threshold),
       .nullable = true},
      {"logprob_threshold", &real_rule, "-1", FIELD(WhisperGenerationSpec, log_probability_threshold),
       .nullable = true},
      {0}};
  spec->latest_first_timestamp = reader->size;
  spec->no_speech_threshold = NAN;
  spec->log_probability_threshold = INFINITY;
  section_read(file, keys, spec);
  if (spec->no_timestamps > 0 && spec->no_timestamps + 1 < reader->size) return;
  spec->no_speech_threshold = NAN;
  if (spec->has_timestamps)
    setting_error(section_get(file, "return_timestamps"),
                  "the model has no tokens after no_timestamps_token_id");
}

void read_whisper_generation(Folder *folder, const PackedPairs *vocabulary, Spec *spec) {
  WhisperGenerationSpec *generation = &spec->search.whisper;
  AttentionDecoderSpec *decoder = &spec->model.decoder;
  KeyNames older_keys = {0};
  Reader reader = {folder, vocabulary, spec->model.vocab_size, generation, &older_keys};
  decoder->start_token = read_decoder_token(&reader, "decoder_start_token_id", "<|startoftranscript|>");
  decoder->pad_token = decoder->end_token = read_decoder_token(&reader, "eos_token_id", "<|endoftext|>");
  generation->no_timestamps =
      control_of(&reader, section_get(&folder->generation, "no_timestamps_token_id"), "<|notimestamps|>");
  generation->previous_text =
      control_of(&reader, section_get(&folder->generation, "prev_sot_token_id"), "<|startofprev|>");
  generation->suppressed = read_suppressed(&reader, "suppress_tokens");
  generation->first_suppressed = read_suppressed(&reader, "begin_suppress_tokens");
  read_languages(&reader, decoder->start_token);
  read_prompt(&reader);
  read_search(&reader, spec);
  read_window_rules(&reader);
  if (section_is_sound(&folder->generation)) complete_whisper_generation(folder, older_keys, spec);
}
