#include "runtime/data/manifest_reader.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "runtime/text/unicode.h"

enum { STORE_BYTES = 32 * 1024 - 64, ROWS_FOR_SINK = 16384, LONGEST_NUMBER = 63 };

static void *store_bytes(StringStore *store, const void *original, size_t bytes, size_t alignment) {
  if (bytes > STORE_BYTES / 8) return arena_copy(store->arena, original, bytes);
  if (bytes + alignment > store->free_bytes)
    *store = (StringStore){store->arena, arena_allocate(store->arena, STORE_BYTES), STORE_BYTES};
  size_t gap = -(uintptr_t)store->free_space & (alignment - 1);
  void *copy = memcpy(store->free_space + gap, original, bytes);
  store->free_space += gap + bytes;
  store->free_bytes -= gap + bytes;
  return copy;
}

const char *store_string(StringStore *store, const char *string) {
  return store_bytes(store, string, strlen(string) + 1, 1);
}

void open_manifest_file(ManifestReader *reader, TextFile *file, const char *path) {
  reader->location = (Location){store_string(&reader->lasting, path), 0};
  text_file_open(file, path);
}

bool close_manifest_file(ManifestReader *reader, TextFile *file) {
  text_file_close(file);
  Location location = {reader->location.file, file->line > 1 ? file->line : 0};
  return file->problem == NULL ||
         report_error(reader->diagnostics, location, "cannot read the manifest: %s", file->problem);
}

void set_audio_folder(ManifestReader *reader, const char *folder) {
  AudioPlace place = {.folder = store_string(&reader->lasting, folder)};
  reader->place = arena_copy(reader->lasting.arena, &place, sizeof place);
}

bool read_keyed_line(ManifestReader *reader, TextFile *file, char **key, char **value) {
  while (*file->rest != '\0') {
    const char *start = after_mark(file->rest);
    start += strspn(start, " \t\x1a");
    size_t length = strcspn(start, "\r\n");
    const char *next = after_line(start + length);
    while (length > 0 && (start[length - 1] == ' ' || start[length - 1] == '\t')) length--;
    *(char *)mempcpy(reader->buffer, start, length) = '\0';
    reader->location.line = file->line;
    text_file_advance(file, next);
    if (length == 0) continue;
    char *key_end = reader->buffer + strcspn(reader->buffer, " \t");
    *key = reader->buffer;
    *value = key_end + strspn(key_end, " \t");
    *key_end = '\0';
    return true;
  }
  return false;
}

// In any case, and with or without spaces, hyphens or underscores between its words.
static bool is_name(const char *text, const char *name) {
  for (; *text != '\0'; text++) {
    if (*text == *name)
      name++;
    else if (*text != ' ' && *text != '_' && *text != '-' && tolower((unsigned char)*text) != *name++)
      return false;
  }
  return *name == '\0';
}

FieldName field_named(const char *name) {
  static const struct {
    const char *name;
    FieldKind kind;
  } names[] = {{"path", FIELD_PATH},
               {"audiofilepath", FIELD_PATH},  // NeMo
               {"wavfilename", FIELD_PATH},    // DeepSpeech
               {"filename", FIELD_PATH},       // Hugging Face
               {"transcript", FIELD_TRANSCRIPT},
               {"text", FIELD_TRANSCRIPT},
               {"sentence", FIELD_TRANSCRIPT},  // Common Voice
               {"transcription", FIELD_TRANSCRIPT},
               {"duration", FIELD_DURATION},
               {"offset", FIELD_OFFSET},
               {"audiofilename", FIELD_PATH},
               {"audiopath", FIELD_PATH},
               {"audiofile", FIELD_PATH},
               {"filepath", FIELD_PATH},
               {"wavpath", FIELD_PATH},
               {"file", FIELD_PATH},
               {"wav", FIELD_PATH},
               {"audio", FIELD_PATH},
               {"normalizedtext", FIELD_TRANSCRIPT}};
  int initial = tolower((unsigned char)name[0]);
  for (int index = 0; index < COUNT_OF(names); index++)
    if (initial == names[index].name[0] && is_name(name, names[index].name))
      return (FieldName){names[index].kind, index};
  static const struct {
    const char *prefix;
    FieldKind kind;
  } hints[] = {{"start", FIELD_START}, {"begin", FIELD_START}, {"offset", FIELD_START},
               {"onset", FIELD_START}, {"end", FIELD_END},     {"stop", FIELD_END},
               {"dur", FIELD_END}};
  for (int index = 0; index < COUNT_OF(hints); index++)
    if (initial == hints[index].prefix[0] &&
        strncasecmp(name, hints[index].prefix, strlen(hints[index].prefix)) == 0)
      return (FieldName){hints[index].kind, index};
  return (FieldName){FIELD_COUNT, 0};
}

// Digits with at most one point, and few enough that they and their scale are exact: one division then rounds
// as strtod does.
static bool parse_plain_decimal(const char *text, double *value) {
  enum { EXACT_DIGITS = 15 };
  int64_t digits = 0, scale = 0;
  int count = 0;
  for (; *text != '\0'; text++) {
    if (*text == '.' && scale == 0) {
      scale = 1;
      continue;
    }
    if (*text < '0' || *text > '9' || ++count > EXACT_DIGITS) return false;
    digits = 10 * digits + (*text - '0');
    scale *= 10;
  }
  *value = (double)digits / (double)(scale > 0 ? scale : 1);
  return count > 0;
}

// Without what groups its digits: spaces, and of points and commas the kind that is not the last.
double parse_decimal(const char *text) {
  double value = 0;
  if (parse_plain_decimal(text, &value)) return value;
  char number[LONGEST_NUMBER + 1], *end = number;
  if (strlen(text) > LONGEST_NUMBER) return NAN;
  const char *point = strrchr(text, '.'), *comma = strrchr(text, ',');
  char grouping = comma != NULL && (point == NULL || comma > point) ? '.' : ',';
  for (const char *at = text; *at != '\0'; at++) {
    int mark = *at == grouping || *at == ' ' ? 1
               : starts_with(at, "\u00a0")   ? 2
               : starts_with(at, "\u202f")   ? 3
                                             : 0;
    if (mark == 0)
      *end++ = (char)(*at == ',' ? '.' : *at);
    else if (at == text || strspn(at + mark, "0123456789") != 3)
      return NAN;
    else
      at += mark - 1;
  }
  *end = '\0';
  value = strtod(number, &end);
  return end > number && *end == '\0' && isfinite(value) ? value : NAN;
}

static void keep_row(ManifestReader *reader, ManifestRow row) {
  append_row(reader->of_rows.arena, reader->rows, row);
  reader->row_count++;
}

// Only when another row comes, since that may yet show the last one to be bad.
static void feed_sink(ManifestReader *reader) {
  if (reader->sink.take == NULL || reader->rows->count < ROWS_FOR_SINK) return;
  reader->sink.take(reader->sink.context, *reader->rows);
  arena_destroy(reader->of_rows.arena);
  reader->of_rows = (StringStore){.arena = arena_create()};
  *reader->rows = (Manifest){0};
}

void add_bad_row(ManifestReader *reader, const char *format, ...) {
  feed_sink(reader);
  Text problem = text_create(reader->of_rows.arena);
  va_list arguments;
  va_start(arguments, format);
  text_print_list(&problem, format, arguments);
  va_end(arguments);
  const char *text = is_utf8(problem.bytes) ? problem.bytes : repair_utf8(problem.arena, problem.bytes);
  keep_row(reader, (ManifestRow){reader->location, .problem = text});
}

// The segments of a recording mostly follow one another.
static const char *store_path(ManifestReader *reader, NewRow row) {
  if (row.path_is_stored) return row.path;
  const Manifest *rows = reader->rows;
  const char *before = rows->count > 0 ? rows->items[rows->count - 1].path : NULL;
  return before != NULL && same_string(before, row.path) ? before : store_string(&reader->of_rows, row.path);
}

static void settle_audio_folder(ManifestReader *reader, const char *path) {
  if (reader->has_relative_path || path[0] == '/') return;
  reader->has_relative_path = true;
  reader->place->has_first_file = path_exists(join_path(reader->lasting.arena, reader->place->folder, path));
}

void add_manifest_row(ManifestReader *reader, NewRow row) {
  if (!is_utf8(row.path) || !is_utf8(row.transcript)) {
    add_bad_row(reader, "the row is not UTF-8; save the manifest in that encoding");
    return;
  }
  feed_sink(reader);
  settle_audio_folder(reader, row.path);
  AudioPlace *place = reader->place;
  if (row.segment != NULL) {
    place = store_bytes(&reader->of_rows, place, sizeof *place, _Alignof(AudioPlace));
    place->segment = *row.segment;
  }
  ManifestRow kept = {reader->location, .place = place, .seconds = row.seconds > 0 ? row.seconds : 0};
  kept.path = store_path(reader, row);
  kept.transcript = store_string(&reader->of_rows, row.transcript);
  keep_row(reader, kept);
}

bool has_extension(const char *path, const char *extension) {
  size_t length = strlen(path), wanted = strlen(extension);
  return length >= wanted && strcasecmp(path + length - wanted, extension) == 0;
}
