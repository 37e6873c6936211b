#include "cli/whisper_settings.h"

#include "runtime/search/whisper_settings.h"

_Static_assert((int)LONGEST_LANGUAGE_NAME < (int)LANGUAGE_NAME_BYTES, "a name must fit with its end");

static void append_tokens(Text *bytes, TokenList tokens) {
  for (int index = 0; index < tokens.count; index++)
    text_append(bytes, &(int32_t){tokens.items[index]}, sizeof(int32_t));
}

Attachment describe_whisper(Arena *arena, const Spec *spec, const Model *model) {
  const WhisperGenerationSpec *generation = &spec->search.whisper;
  WhisperSettings settings = {.window_samples = spec->model.speech.window_samples,
                              .frame_samples = (int32_t)model->frame_samples,
                              .transcribe = generation->transcribe,
                              .translate = generation->translate,
                              .previous_text = generation->previous_text,
                              .no_timestamps = generation->no_timestamps,
                              .language = generation->language,
                              .task = generation->task,
                              .most_tokens = generation->most_tokens,
                              .latest_first_timestamp = generation->latest_first_timestamp,
                              .no_speech_threshold = (float)generation->no_speech_threshold,
                              .log_probability_threshold = (float)generation->log_probability_threshold,
                              .has_timestamps = generation->has_timestamps,
                              .reads_previous_text = generation->reads_previous_text,
                              .name_count = generation->languages.count,
                              .suppressed_count = generation->suppressed.count,
                              .first_suppressed_count = generation->first_suppressed.count};
  Text bytes = text_create(arena);
  text_append(&bytes, &settings, sizeof settings);
  for (int index = 0; index < generation->languages.count; index++) {
    LanguageName language = {.token = generation->languages.items[index].token};
    snprintf(language.name, sizeof language.name, "%s", generation->languages.items[index].name);
    text_append(&bytes, &language, sizeof language);
  }
  append_tokens(&bytes, generation->suppressed);
  append_tokens(&bytes, generation->first_suppressed);
  return (Attachment){WHISPER_ATTACHMENT, bytes.bytes, bytes.length};
}
