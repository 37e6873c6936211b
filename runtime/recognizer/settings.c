#include "runtime/recognizer/settings.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

static bool read_frame_rules(Arena *arena, json_t *rules, ProgramSettings *settings) {
  for (size_t index = 0; index < json_array_size(rules); index++) {
    json_int_t add = 0, divisor = 0;
    if (json_unpack(json_array_get(rules, index), "[II]", &add, &divisor) != 0 || divisor < 1) return false;
    APPEND(arena, settings->frame_rules, (FrameRule){add, divisor});
  }
  return json_is_array(rules);
}

static const char *optional_string(Arena *arena, json_t *root, const char *key) {
  const char *text = json_string_value(json_object_get(root, key));
  return text != NULL ? format_string(arena, "%s", text) : NULL;
}

static void read_training(Arena *arena, json_t *root, ProgramSettings *settings) {
  char *callbacks = json_dumps(json_object_get(root, "callbacks"), JSON_COMPACT);
  settings->callbacks = format_string(arena, "%s", callbacks != NULL ? callbacks : "{}");
  free(callbacks);
  settings->terminates_on_nan = json_is_true(json_object_get(root, "terminates_on_nan"));
  settings->config = optional_string(arena, root, "config");
  settings->compiler_version = optional_string(arena, root, "compiler_version");
  settings->pretrained = optional_string(arena, root, "pretrained");
  settings->pretrained_is_converted = json_is_true(json_object_get(root, "pretrained_is_converted"));
}

// Returns what is wrong, or NULL.
static const char *unpack(Arena *arena, json_t *root, ProgramSettings *settings) {
  json_error_t error;
  json_t *rules = NULL, *padding = json_object_get(root, "padding");
  int shuffle = 0;
  if (json_unpack_ex(root, &error, 0, "{s:s, s:s, s:s, s:s, s?s, s:i, s:i, s:i, s:i, s:b, s:o}", "model",
                     &settings->model, "decoder", &settings->decoder, "tokenizer", &settings->tokenizer,
                     "normalization_form", &settings->normalization_form, "fingerprint",
                     &settings->fingerprint, "sample_rate", &settings->sample_rate, "vocabulary_size",
                     &settings->vocabulary_size, "accumulation_steps", &settings->accumulation_steps,
                     "epochs", &settings->epochs, "shuffle", &shuffle, "frame_rule", &rules) != 0)
    return format_string(arena, "%s", error.text);
  const char **strings[] = {&settings->model, &settings->decoder, &settings->tokenizer,
                            &settings->normalization_form, &settings->fingerprint};
  for (int index = 0; index < COUNT_OF(strings); index++)
    *strings[index] = format_string(arena, "%s", *strings[index]);
  settings->shuffle = shuffle;
  settings->beam_width = (int)json_integer_value(json_object_get(root, "beam_width"));
  settings->most_samples = (int)json_integer_value(json_object_get(root, "most_samples"));
  settings->most_tokens = (int)json_integer_value(json_object_get(root, "most_tokens"));
  settings->text_rules = (TextRules){(int)json_integer_value(json_object_get(root, "blank")),
                                     json_is_true(json_object_get(root, "add_blank")),
                                     json_is_true(json_object_get(root, "keep_whitespace")),
                                     json_is_true(json_object_get(root, "keep_format_characters"))};
  settings->padding = json_is_number(padding) ? json_number_value(padding) : NAN;
  read_training(arena, root, settings);
  json_t *speeds = json_object_get(root, "speeds");
  for (size_t index = 0; index < json_array_size(speeds); index++) {
    APPEND(arena, settings->speeds, json_number_value(json_array_get(speeds, index)));
    if (settings->speeds.items[index] <= 0) return "a speed is not positive";
  }
  if (settings->sample_rate < 1 || settings->accumulation_steps < 1) return "a count is not positive";
  return read_frame_rules(arena, rules, settings) ? NULL : "frame_rule is not a list of [add, divisor]";
}

bool read_program_settings(Arena *arena, const StapesHeader *image, ProgramSettings *settings,
                           Diagnostics *diagnostics) {
  StapesError error;
  if (stapes_check_image(image, &error) != STAPES_OK)
    return report_error(diagnostics, NOWHERE, "%s", error.message);
  *settings = (ProgramSettings){.fingerprint = "",
                                .buckets = STAPES_TABLE(image, StapesBucket, buckets),
                                .bucket_count = (int)image->buckets.count};
  return parse_program_settings(arena, stapes_find_attachment(image, "settings", NULL), settings,
                                diagnostics);
}

bool parse_program_settings(Arena *arena, const char *text, ProgramSettings *settings,
                            Diagnostics *diagnostics) {
  json_t *root = text == NULL ? NULL : json_loads(text, 0, NULL);
  const char *problem = root == NULL ? "they are missing or not JSON" : unpack(arena, root, settings);
  json_decref(root);
  if (problem == NULL && settings->bucket_count == 0) problem = "there are no buckets";
  return problem == NULL ||
         report_error(diagnostics, NOWHERE, "the program's settings are damaged: %s", problem);
}

int64_t encoder_frames_of(const ProgramSettings *settings, int64_t sample_count) {
  int64_t count = sample_count;
  for (int index = 0; index < settings->frame_rules.count; index++) {
    FrameRule rule = settings->frame_rules.items[index];
    count = count + rule.add < 0 ? 0 : (count + rule.add) / rule.divisor;
  }
  return count;
}
