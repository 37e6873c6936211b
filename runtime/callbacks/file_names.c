#include "runtime/callbacks/file_names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/callbacks/callback.h"

// The part of Python's format that names use: [0][width][.precision][type].
typedef struct {
  bool pads_with_zeros;
  int width, precision;  // The precision is -1 if there is none.
  char type;             // Or 0.
} Format;

static bool parse_format(const char *text, Format *format) {
  char *rest = NULL;
  if (text[strspn(text, "0123456789.dfeg")] != '\0') return false;
  long width = strtol(text, &rest, 10), precision = *rest == '.' ? strtol(rest + 1, &rest, 10) : -1;
  *format = (Format){text[0] == '0', (int)width, (int)precision, *rest};
  return width < 100 && precision < 100 && (*rest == '\0' || (*rest != '.' && rest[1] == '\0'));
}

static void print_number(Text *name, Format format, double value) {
  int precision = format.type == 'd' ? 0 : format.precision;
  const char *digits = format_string(name->arena,
                                     format.type == 'd' || format.type == 'f' ? "%.*f"
                                     : format.type == 'e'                     ? "%.*e"
                                                                              : "%.*g",
                                     precision, value);
  for (int length = (int)strlen(digits); length < format.width; length++)
    text_append(name, format.pads_with_zeros ? "0" : " ", 1);
  text_print(name, "%s", digits);
}

static const char *print_field(Text *name, char *field, const Standing *standing) {
  static const char *const keys[] = {"epoch", "batch", "step", "loss", "val_loss", "val_wer", "val_cer"};
  const int64_t counts[] = {standing->epoch, standing->step_in_epoch, standing->step};
  const char *whole = format_string(name->arena, "{%s}", field), *key = strsep(&field, ":");
  int index = 0;
  while (index < COUNT_OF(keys) && !same_string(keys[index], key)) index++;
  if (index == COUNT_OF(keys))
    return format_string(name->arena, "%s is not epoch, batch, step, loss, val_loss, val_wer or val_cer",
                         whole);
  if (starts_with(key, "val_") && !standing->is_evaluated)
    return format_string(name->arena, "%s needs evaluation data, and save_freq: epoch", whole);
  bool is_count = index < COUNT_OF(counts);
  Format format;
  if (!parse_format(field != NULL ? field : "", &format) || (format.type == 'd' && !is_count))
    return format_string(name->arena, "%s has no format like {epoch:02d} or {val_loss:.2f}", whole);
  if (is_count && format.type == '\0') format.type = 'd';
  print_number(name, format, is_count ? (double)counts[index] : metric_value(standing, key));
  return NULL;
}

const char *fill_name_pattern(Arena *arena, const char *pattern, const Standing *standing,
                              const char **name) {
  Text text = text_create(arena);
  while (*pattern != '\0') {
    bool is_brace = *pattern == '{' || *pattern == '}';
    if (!is_brace || pattern[1] == *pattern) {
      text_append(&text, pattern, 1);
      pattern += 1 + is_brace;
      continue;
    }
    size_t length = strcspn(pattern, "}");
    if (*pattern == '}' || pattern[length] == '\0') return "a brace has no partner";
    const char *problem = print_field(&text, copy_string(arena, pattern + 1, length - 1), standing);
    if (problem != NULL) return problem;
    pattern += length + 1;
  }
  *name = text.bytes;
  return NULL;
}
