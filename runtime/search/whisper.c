#include "runtime/search/whisper.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "runtime/core/status.h"

enum { LONGEST_PROMPT = 4 };

// With their own token, they leave half of the positions free.
static int most_previous(const Whisper *whisper) { return whisper->decoder->positions / 2 - 1; }

Whisper open_whisper(const StapesHeader *image, Generator *generator, int beam, Blocks *blocks) {
  const WhisperSettings *settings = find_whisper_settings(image);
  const GeneratorSettings *decoder = find_generator_settings(image);
  return (Whisper){
      settings,
      decoder,
      generator,
      beam,
      .chosen_language = settings->language,
      .task = settings->task,
      .wants_timestamps = settings->has_timestamps,
      .language = settings->language,
      .previous = TAKE(blocks, int32_t, decoder->positions),
      .rules = {settings, generator_sizes(generator).vocabulary_size, .end_token = decoder->end_token},
      .tokens = TAKE(blocks, int32_t, decoder->positions + LONGEST_PROMPT),
      .scores = TAKE(blocks, float, generator_sizes(generator).vocabulary_size)};
}

// ---- Choices

static StapesStatus find_language(const WhisperSettings *settings, const char *name, int32_t *token,
                                  StapesError *error) {
  if (strcasecmp(name, "auto") == 0) {
    if (settings->name_count > 0) *token = NO_TOKEN;
    return STAPES_OK;
  }
  for (int index = 0; index < settings->name_count; index++) {
    if (strcasecmp(name, settings->names[index].name) != 0) continue;
    *token = settings->names[index].token;
    return STAPES_OK;
  }
  if (settings->name_count > 0)
    return stapes_fail(
        error, STAPES_INVALID_ARGUMENT,
        "the model has no language '%.40s'; give a code such as fr, a name such as french, or auto", name);
  if (strcasecmp(name, "en") == 0 || strcasecmp(name, "english") == 0) return STAPES_OK;
  return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the model knows English alone, not '%.40s'", name);
}

static StapesStatus find_task(const WhisperSettings *settings, const char *name, int32_t *token,
                              StapesError *error) {
  bool translates = strcmp(name, "translate") == 0;
  if (!translates && strcmp(name, "transcribe") != 0)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the task is transcribe or translate, not '%.40s'",
                       name);
  if (translates && settings->translate == NO_TOKEN)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the model knows English alone, and cannot translate");
  *token = translates ? settings->translate : settings->transcribe;
  return STAPES_OK;
}

static StapesStatus check_timestamps(const Whisper *whisper, const char *purpose, StapesError *error) {
  int32_t token = whisper->settings->no_timestamps;
  if (token != NO_TOKEN && token + 1 < whisper->rules.vocabulary_size) return STAPES_OK;
  return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                     "the model has no timestamps%s: its generation_config lacks no_timestamps_token_id",
                     purpose);
}

StapesStatus choose_whisper_prompt(Whisper *whisper, WhisperChoices choices, StapesError *error) {
  if (whisper == NULL && (choices.language != NULL || choices.task != NULL || choices.timestamps))
    return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                       "only a Whisper model takes a language, a task or timestamps");
  if (whisper == NULL) return STAPES_OK;
  const WhisperSettings *settings = whisper->settings;
  int32_t language = settings->language, task = settings->task;
  if (choices.language != NULL) RETURN_IF_FAILED(find_language(settings, choices.language, &language, error));
  if (choices.task != NULL) RETURN_IF_FAILED(find_task(settings, choices.task, &task, error));
  if (choices.timestamps) RETURN_IF_FAILED(check_timestamps(whisper, "", error));
  whisper->chosen_language = language;
  whisper->task = task == NO_TOKEN && language != NO_TOKEN ? settings->transcribe : task;
  whisper->wants_timestamps = choices.timestamps || settings->has_timestamps;
  start_whisper_recording(whisper);
  return STAPES_OK;
}

void start_whisper_recording(Whisper *whisper) {
  whisper->language = whisper->chosen_language;
  whisper->previous_count = 0;
}

const char *whisper_language(const Whisper *whisper) {
  const WhisperSettings *settings = whisper->settings;
  for (int index = 0; index < settings->name_count; index++)
    if (settings->names[index].token == whisper->language) return settings->names[index].name;
  return settings->name_count == 0 ? "en" : "";
}

void remember_tokens(Whisper *whisper, const int32_t *tokens, int count) {
  if (!whisper->settings->reads_previous_text) return;
  int room = most_previous(whisper), added = count < room ? count : room;
  int kept = whisper->previous_count < room - added ? whisper->previous_count : room - added;
  memmove(whisper->previous, whisper->previous + whisper->previous_count - kept,
          sizeof *tokens * (size_t)kept);
  memcpy(whisper->previous + kept, tokens + count - added, sizeof *tokens * (size_t)added);
  whisper->previous_count = kept + added;
}

// ---- A window

static void add_to_prompt(Whisper *whisper, int32_t token) {
  if (token != NO_TOKEN) whisper->tokens[whisper->prompt_count++] = token;
}

static int32_t likeliest_language(const WhisperSettings *settings, const float *scores) {
  int32_t best = settings->names[0].token;
  for (int index = 1; index < settings->name_count; index++)
    if (scores[settings->names[index].token] > scores[best]) best = settings->names[index].token;
  return best;
}

// What follows the start token tells both the language and how likely it is that nobody speaks.
static StapesStatus write_prompt(Whisper *whisper, float *no_speech, StapesError *error) {
  const WhisperSettings *settings = whisper->settings;
  whisper->prompt_count = 0;
  if (whisper->previous_count > 0) add_to_prompt(whisper, settings->previous_text);
  for (int index = 0; index < whisper->previous_count; index++)
    add_to_prompt(whisper, whisper->previous[index]);
  add_to_prompt(whisper, whisper->decoder->start_token);
  bool detects = whisper->language == NO_TOKEN && settings->name_count > 0;
  bool judges = !isnan(settings->no_speech_threshold);
  const float *scores = NULL;
  if (detects || judges)
    RETURN_IF_FAILED(
        generator_predict(whisper->generator, whisper->tokens, whisper->prompt_count, &scores, error));
  if (detects) whisper->language = likeliest_language(settings, scores);
  *no_speech = judges ? expf(scores[settings->no_timestamps - 1]) : 0;
  add_to_prompt(whisper, whisper->language);
  add_to_prompt(whisper, whisper->task);
  if (!whisper->rules.has_timestamps) add_to_prompt(whisper, settings->no_timestamps);
  return STAPES_OK;
}

// The mean log-probability of the best hypothesis's tokens, each among those that the rules allow. That is no
// less than the search's, so few windows need this second pass.
static StapesStatus is_unsure(Whisper *whisper, bool *unsure, StapesError *error) {
  Generation best = generation_at(whisper->generator, 0);
  int count = best.count + best.has_ended;
  double sum = best.log_probability, least = (double)whisper->settings->log_probability_threshold * count;
  int32_t *generated = whisper->tokens + whisper->prompt_count;
  memcpy(generated, best.tokens, sizeof *generated * (size_t)best.count);
  for (int index = 0; index < count && sum < least; index++) {
    const float *scores = NULL;
    RETURN_IF_FAILED(generator_predict(whisper->generator, whisper->tokens, whisper->prompt_count + index,
                                       &scores, error));
    memcpy(whisper->scores, scores, sizeof *scores * (size_t)whisper->rules.vocabulary_size);
    apply_whisper_rules(&whisper->rules, generated, index, whisper->scores);
    sum -= log_sum_exp(whisper->scores, whisper->rules.vocabulary_size);
  }
  *unsure = sum < least;
  return STAPES_OK;
}

StapesStatus search_whisper_window(Whisper *whisper, const float *frames, int64_t count, bool is_long,
                                   StapesError *error) {
  const WhisperSettings *settings = whisper->settings;
  if (is_long)
    RETURN_IF_FAILED(check_timestamps(whisper, ", which audio longer than its window needs", error));
  whisper->rules.has_timestamps = is_long || whisper->wants_timestamps;
  whisper->is_silent = false;
  int32_t known_language = whisper->language;
  float no_speech = 0;
  RETURN_IF_FAILED(generator_attend(whisper->generator, frames, count, error));
  RETURN_IF_FAILED(write_prompt(whisper, &no_speech, error));
  int room = whisper->decoder->positions - whisper->prompt_count;
  GenerationRequest request = {
      whisper->tokens, whisper->prompt_count, room < settings->most_tokens ? room : settings->most_tokens,
      whisper->beam,   apply_whisper_rules,   &whisper->rules};
  RETURN_IF_FAILED(generator_search(whisper->generator, request, error));
  if (no_speech > settings->no_speech_threshold)
    RETURN_IF_FAILED(is_unsure(whisper, &whisper->is_silent, error));
  if (whisper->is_silent) whisper->language = known_language;  // Silence tells nothing of it.
  return STAPES_OK;
}
