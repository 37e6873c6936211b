#include "base/layer_names.h"

#include <stdlib.h>
#include <string.h>

enum { LAYER_DEPTH = 3, MOST_DIGITS = 4 };

// Keras keeps sublayers in lists such as "layers" and "blocks", and a recurrent layer's weights in its
// "cell".
static bool is_container(const char *part, size_t length) {
  bool is_last = part[length] == '\0';
  return (!is_last && length > 0 && part[length - 1] == 's') ||
         (length == strlen("cell") && starts_with(part, "cell"));
}

const char *layer_of(Arena *arena, const char *scope, const char **rest) {
  Text halves[2] = {text_create(arena), text_create(arena)};
  for (int depth = 0; *scope != '\0';) {
    size_t length = strcspn(scope, "/");
    if (!is_container(scope, length)) {
      Text *half = &halves[depth++ >= LAYER_DEPTH];
      if (half->length > 0) text_append(half, ".", 1);
      text_append(half, scope, length);
    }
    scope += length + (scope[length] == '/');
  }
  if (rest != NULL) *rest = halves[1].bytes;
  return halves[0].length > 0 ? halves[0].bytes : "other";
}

bool is_within_layer(const char *layer, const char *outer) {
  return starts_with(layer, outer) && (layer[strlen(outer)] == '\0' || layer[strlen(outer)] == '.');
}

NumberedName split_at_number(Arena *arena, const char *layer) {
  for (const char *mark = strchr(layer, '_'); mark != NULL; mark = strchr(mark + 1, '_')) {
    size_t digits = strspn(mark + 1, "0123456789");
    const char *tail = mark + 1 + digits;
    if (digits > 0 && digits <= MOST_DIGITS && mark[1] != '0' && (*tail == '\0' || *tail == '.'))
      return (NumberedName){copy_string(arena, layer, (size_t)(mark - layer)), tail,
                            (int)strtol(mark + 1, NULL, 10)};
  }
  return (NumberedName){layer, "", 0};
}

const char *layer_family(Arena *arena, const char *layer) {
  NumberedName name = split_at_number(arena, layer);
  return name.index == 0 ? layer : layer_family(arena, format_string(arena, "%s%s", name.stem, name.tail));
}
