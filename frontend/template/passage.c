#include "frontend/template/passage.h"

#include <string.h>

Passage *passage_create(Arena *arena) {
  Passage *passage = NEW(arena, Passage);
  passage->text = text_create(arena);
  return passage;
}

void passage_append(Passage *passage, const char *bytes, Span span) {
  text_append(&passage->text, bytes, span.length);
  APPEND(passage->text.arena, passage->spans, span);
}

void passage_write(Passage *passage, const char *string) {
  passage_append(passage, string, (Span){.length = strlen(string)});
}

void passage_extend(Passage *passage, const Passage *source, Location location) {
  const char *bytes = source->text.bytes;
  for (int index = 0; index < source->spans.count; index++) {
    Span span = source->spans.items[index];
    if (span.location.file == NULL) span.location = location;
    passage_append(passage, bytes, span);
    bytes += span.length;
  }
}

const char *passage_variable(const Passage *passage, SpanKind kind) {
  for (int index = 0; index < passage->spans.count; index++)
    if (passage->spans.items[index].kind == kind) return passage->spans.items[index].variable;
  return NULL;
}
