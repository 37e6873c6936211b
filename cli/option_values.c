#include "cli/option_values.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/vocab_options.h"
#include "codegen/codegen.h"
#include "passes/passes.h"

enum { MOST_BUCKETS = 256, MOST_TOKENS = 1 << 20, LARGEST_SIZE = 1 << 30 };

const char *suggest_name(Arena *arena, const char *word, const char *prefix, const char *const *names,
                         int count) {
  const char *closest = closest_word(word, names, count);
  return closest == NULL ? "" : format_string(arena, "; did you mean %s%s?", prefix, closest);
}

bool bad_value(OptionReader *reader, const char *wanted, const char *value) {
  return report_error(reader->diagnostics, NOWHERE, "--%s takes %s, not '%s'", reader->option, wanted, value);
}

int choose_name(OptionReader *reader, const char *value, const char *const *names, int count) {
  Text wanted = text_create(reader->arena);
  for (int index = 0; index < count; index++) {
    if (same_string(value, names[index])) return index;
    text_print(&wanted, "%s%s", index == 0 ? "" : index + 1 < count ? ", " : " or ", names[index]);
  }
  bad_value(reader, wanted.bytes, value);
  return -1;
}

int positive_number(const char *text, int most) {
  char *end = NULL;
  long long number = strtoll(text, &end, 10);
  return isdigit((unsigned char)text[0]) && *end == '\0' && number <= most ? (int)number : 0;
}

static Words split_at_commas(Arena *arena, const char *text) {
  Words parts = {0};
  do {
    size_t length = strcspn(text, ",");
    APPEND(arena, parts, copy_string(arena, text, length));
    text += length;
  } while (*text++ == ',');
  return parts;
}

static bool append_assignment(OptionReader *reader, Words *list, const char *form, const char *value) {
  if (value[0] == '=' || strchr(value, '=') == NULL) return bad_value(reader, form, value);
  APPEND(reader->arena, *list, value);
  return true;
}

bool take_output(OptionReader *reader, const char *value) {
  reader->arguments->output = value;
  return true;
}

bool take_variable(OptionReader *reader, const char *value) {
  return append_assignment(reader, &reader->arguments->variables, "NAME=VALUE", value);
}

bool take_override(OptionReader *reader, const char *value) {
  return append_assignment(reader, &reader->arguments->overrides, "KEY.PATH=VALUE", value);
}

bool take_data(OptionReader *reader, const char *value) {
  APPEND(reader->arena, reader->arguments->manifests, value);
  return true;
}

static bool parse_bucket(Arena *arena, const char *text, BucketRequest *bucket) {
  size_t length = strspn(text, "0123456789.");  // strtod alone would read "0x30" as hexadecimal.
  char *end = NULL;
  bucket->seconds = strtod(copy_string(arena, text, length), &end);
  bucket->tokens = text[length] == 'x' ? positive_number(text + length + 1, MOST_TOKENS) : 0;
  return *end == '\0' && bucket->seconds > 0 && (bucket->tokens > 0 || same_string(text + length, "s"));
}

bool take_buckets(OptionReader *reader, const char *value) {
  Arguments *arguments = reader->arguments;
  arguments->bucket_count = positive_number(value, MOST_BUCKETS);
  if (arguments->bucket_count > 0) return true;
  const char *wanted = format_string(
      reader->arena,
      "a count from 1 to %d, or as many SECONDSxTOKENS above 0 and of up to %d tokens, as in 4x30,8x60",
      MOST_BUCKETS, MOST_TOKENS);
  Words parts = split_at_commas(reader->arena, value);
  for (int index = 0; index < parts.count; index++) {
    BucketRequest bucket;
    if (index == MOST_BUCKETS || !parse_bucket(reader->arena, parts.items[index], &bucket))
      return bad_value(reader, wanted, value);
    APPEND(reader->arena, arguments->buckets, bucket);
  }
  return true;
}

bool take_batch_size(OptionReader *reader, const char *value) {
  reader->arguments->batch_size = positive_number(value, MOST_ROWS);
  return reader->arguments->batch_size > 0 ||
         bad_value(reader, format_string(reader->arena, "a whole number from 1 to %d", MOST_ROWS), value);
}

bool take_bytes(OptionReader *reader, const char *value, int64_t *result) {
  static const char units[] = "KMGT";
  size_t length = strspn(value, "0123456789.");
  char *end = NULL;
  double bytes = strtod(copy_string(reader->arena, value, length), &end);
  const char *rest = value + length,
             *unit = *rest != '\0' ? strchr(units, toupper((unsigned char)*rest)) : NULL;
  if (unit != NULL) bytes *= pow(1000, (double)(unit - units + 1));
  rest += unit != NULL;
  if (*end != '\0' || (*rest != '\0' && !same_string(rest, "B")) || bytes < 1 || bytes > 1e18)
    return bad_value(reader, "a number of bytes, as in 500M or 1.5G", value);
  *result = (int64_t)bytes;
  return true;
}

bool take_memory(OptionReader *reader, const char *value) {
  return take_bytes(reader, value, &reader->arguments->memory);
}

bool take_working_memory(OptionReader *reader, const char *value) {
  return take_bytes(reader, value, &reader->arguments->working_memory);
}

bool take_target(OptionReader *reader, const char *value) {
  static const char *const names[] = {"cpu", "cuda"};
  reader->arguments->device.target_name = value;
  return choose_name(reader, value, names, COUNT_OF(names)) >= 0;
}

static Words architecture_names(Arena *arena) {
  Words names = {0};
  APPEND(arena, names, "native");
  for (int family = 0; family < 2; family++) {
    int count = 0;
    const Target *targets = family == 0 ? all_targets(&count) : all_gpu_targets(&count);
    for (int index = 0; index < count; index++) APPEND(arena, names, targets[index].name);
  }
  return names;
}

bool take_arch(OptionReader *reader, const char *value) {
  Words names = architecture_names(reader->arena), chosen = split_at_commas(reader->arena, value);
  for (int index = 0; index < chosen.count; index++) {
    if (choose_name(reader, chosen.items[index], names.items, names.count) < 0) return false;
    APPEND(reader->arena, reader->arguments->device.architectures, chosen.items[index]);
  }
  return true;
}

bool take_precision(OptionReader *reader, const char *value) {
  static const char *const names[] = {"f32", "tf32", "bf16"};
  reader->arguments->device.precision_name = value;
  return choose_name(reader, value, names, COUNT_OF(names)) >= 0;
}

bool take_collectives(OptionReader *reader, const char *value) {
  static const char *const names[] = {"mpi", "nccl"};
  reader->arguments->collectives = value;
  return choose_name(reader, value, names, COUNT_OF(names)) >= 0;
}

bool take_local_batch_norm(OptionReader *reader, const char *value) {
  (void)value;
  reader->arguments->local_batch_norm = true;
  return true;
}

static const char *const emit_names[] = {"program", "library", "model", "ir",       "schedule",
                                         "mlir",    "llvm",    "ptx",   "stablehlo"};

bool take_emit(OptionReader *reader, const char *value) {
  int index = choose_name(reader, value, emit_names, COUNT_OF(emit_names));
  if (index >= 0) reader->arguments->emit = (Emit)index;
  return index >= 0;
}

bool take_entry(OptionReader *reader, const char *value) {
  reader->arguments->entry = value;
  return true;
}

bool take_json(OptionReader *reader, const char *value) {
  (void)value;
  reader->arguments->json = true;
  return true;
}

bool take_passes(OptionReader *reader, const char *value) {
  int count = 0;
  const char *const *names = pass_names(reader->arena, &count);
  Words passes = reader->arguments->passes = split_at_commas(reader->arena, value);
  for (int index = 0; index < passes.count; index++)
    if (choose_name(reader, passes.items[index], names, count) < 0) return false;
  return true;
}

bool take_disable(OptionReader *reader, const char *value) {
  enum { BY_LAYER = 2 };
  Words names = {0};
  APPEND(reader->arena, names, FUSION);
  APPEND(reader->arena, names, BUFFER_REUSE);
  int count = 0;
  const char *const *passes = pass_names(reader->arena, &count);
  for (int index = 0; index < count; index++)
    if (is_optional_pass(passes[index])) APPEND(reader->arena, names, passes[index]);
  size_t length = strcspn(value, ":");
  Disabled disabled = {copy_string(reader->arena, value, length),
                       value[length] == ':' ? value + length + 1 : NULL};
  int index = choose_name(reader, disabled.name, names.items, names.count);
  if (index >= BY_LAYER && disabled.layer != NULL)
    return report_error(reader->diagnostics, NOWHERE, "--disable %s cannot be limited to a layer",
                        disabled.name);
  APPEND(reader->arena, reader->arguments->disabled, disabled);
  return index >= 0;
}

bool take_size(OptionReader *reader, const char *value) {
  size_t length = strcspn(value, "=");
  SizeBinding size = {copy_string(reader->arena, value, length), 0};
  if (length > 0 && value[length] == '=') size.value = positive_number(value + length + 1, LARGEST_SIZE);
  if (size.value == 0) return bad_value(reader, "NAME=N, with a whole number above 0", value);
  for (int index = 0; index < reader->arguments->sizes.count; index++)
    if (same_string(reader->arguments->sizes.items[index].name, size.name))
      return report_error(reader->diagnostics, NOWHERE, "--size gives %s twice", size.name);
  APPEND(reader->arena, reader->arguments->sizes, size);
  return true;
}

const char *choices_of(Arena *arena, ReadOption *read) {
  int count = 0;
  const char *const *names = NULL;
  if (read == take_arch) {
    Words architectures = architecture_names(arena);
    names = architectures.items, count = architectures.count;
  }
  if (read == take_emit) names = emit_names, count = COUNT_OF(emit_names);
  if (read == take_passes) names = pass_names(arena, &count);
  if (read == take_vocabulary_type) names = vocabulary_types(&count);
  Text choices = text_create(arena);
  for (int index = 0; index < count; index++)
    text_print(&choices, "%s%s", index > 0 ? "|" : "", names[index]);
  return count > 0 ? choices.bytes : NULL;
}
