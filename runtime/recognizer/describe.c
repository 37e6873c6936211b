#include "runtime/recognizer/describe.h"

#include <string.h>

static int32_t add_string(Text *bytes, const char *string) {
  int32_t offset = (int32_t)bytes->length;
  text_append(bytes, string, strlen(string) + 1);
  return offset;
}

Text write_description(Arena *arena, const ProgramSettings *settings, const Tokenizer *tokenizer,
                       int64_t parameters) {
  size_t head_bytes = sizeof(ModelDescription) + sizeof(int32_t) * (size_t)settings->vocabulary_size;
  ModelDescription *head = arena_allocate(arena, head_bytes);
  Text bytes = text_create(arena);
  text_append(&bytes, head, head_bytes);
  head->parameters = parameters;
  head->sample_rate = settings->sample_rate;
  head->frame_samples = 1;
  for (int index = 0; index < settings->frame_rules.count; index++)
    head->frame_samples *= (int32_t)settings->frame_rules.items[index].divisor;
  head->beam = settings->beam_width > 1 ? settings->beam_width : 1;
  head->blank = tokenizer_id_of(tokenizer, 0);
  head->model = add_string(&bytes, settings->model);
  head->decoder = add_string(&bytes, settings->decoder);
  head->tokenizer = add_string(&bytes, settings->tokenizer);
  head->label_count = settings->vocabulary_size;
  for (int32_t label = 0; label < head->label_count; label++) {
    const char *spelling = tokenizer_spelling(tokenizer, arena, label);
    head->spellings[label] = add_string(&bytes, spelling);
    if ((int32_t)strlen(spelling) > head->longest_spelling)
      head->longest_spelling = (int32_t)strlen(spelling);
  }
  memcpy(bytes.bytes, head, head_bytes);
  return bytes;
}
