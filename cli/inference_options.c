#include "cli/inference_options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/config.h"

enum { LONGEST_CHUNK_SECONDS = 60 };
static const char NAME_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

bool take_inference(OptionReader *reader, const char *value) {
  (void)value;
  reader->arguments->inference = true;
  return true;
}

bool take_weights(OptionReader *reader, const char *value) {
  reader->arguments->weights = value;
  return true;
}

bool take_streaming(OptionReader *reader, const char *value) {
  (void)value;
  reader->arguments->streaming = true;
  return true;
}

bool take_chunk(OptionReader *reader, const char *value) {
  char *end = NULL;
  double seconds = reader->arguments->chunk_seconds = strtod(value, &end);
  return (*end == '\0' && seconds > 0 && seconds <= LONGEST_CHUNK_SECONDS) ||
         report_error(reader->diagnostics, NOWHERE, "--chunk takes seconds, above 0 and at most %d; not '%s'",
                      LONGEST_CHUNK_SECONDS, value);
}

// A client could not link with libc or libm beside a library of the same name.
static bool is_library_name(const char *name) {
  return isalpha((unsigned char)name[0]) && name[strspn(name, NAME_CHARACTERS)] == '\0' &&
         !same_string(name, "c") && !same_string(name, "m");
}

bool take_name(OptionReader *reader, const char *value) {
  reader->arguments->name = value;
  return is_library_name(value) ||
         report_error(reader->diagnostics, NOWHERE,
                      "--name takes a letter and then letters, digits and _, other than c and m; not '%s'",
                      value);
}

static bool name_after_folder(const OptionReader *reader) {
  char *name = format_string(reader->arena, "%s", reader->arguments->output);
  while (ends_with(name, "/")) name[strlen(name) - 1] = '\0';
  if (strchr(name, '/') != NULL) name = strrchr(name, '/') + 1;
  for (char *mark = strpbrk(name, "-. "); mark != NULL; mark = strpbrk(mark, "-. ")) *mark = '_';
  reader->arguments->name = name;
  return is_library_name(name) ||
         report_error(reader->diagnostics, NOWHERE,
                      "a library cannot be named after the folder '%s'; give --name NAME",
                      reader->arguments->output);
}

bool has_own_weights(Arena *arena, const Arguments *arguments, const char *config) {
  ConfigSource source = {config, arguments->variables.items, arguments->variables.count,
                         arguments->overrides.items, .override_count = arguments->overrides.count};
  return config_has_folder(arena, &source);
}

// NULL if nothing is.
static const char *what_is_wrong(Arena *arena, const Arguments *arguments) {
  if (arguments->name != NULL && arguments->emit != EMIT_LIBRARY) return "--name is for --emit library";
  if (arguments->chunk_seconds > 0 && !arguments->streaming) return "--chunk needs --streaming";
  if (!arguments->inference) {
    for (int index = 0; index < arguments->buckets.count; index++)
      if (arguments->buckets.items[index].tokens == 0)
        return "a bucket for training needs its tokens, as in --buckets 4x30,8x60";
    if (arguments->weights != NULL)
      return "--weights needs --inference; a program that trains takes its weights when it runs";
    return arguments->streaming ? "--streaming needs --inference" : NULL;
  }
  if (arguments->memory > 0 || arguments->working_memory > 0)
    return "a memory limit does not go with --inference; for less memory, name shorter --buckets";
  if (arguments->emit == EMIT_MODEL)
    return arguments->weights != NULL ? "--weights has no bearing on --emit model" : NULL;
  if (arguments->weights != NULL || has_own_weights(arena, arguments, arguments->operands.items[0]))
    return NULL;
  return arguments->emit == EMIT_LIBRARY ? "--emit library needs --weights FILE"
                                         : "--inference needs --weights FILE";
}

bool check_inference_options(const OptionReader *reader) {
  Arguments *arguments = reader->arguments;
  arguments->inference |= arguments->emit == EMIT_LIBRARY;
  const char *problem = what_is_wrong(reader->arena, arguments);
  if (problem != NULL) return report_error(reader->diagnostics, NOWHERE, "%s", problem);
  return arguments->emit != EMIT_LIBRARY || arguments->name != NULL || name_after_folder(reader);
}
