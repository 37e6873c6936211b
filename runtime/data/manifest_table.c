// Tables with tabs, commas, semicolons or bars between their columns.
//
// A quote opens a field only if another closes it, as a spreadsheet would have written the two. Any other
// quote is text. Common Voice has many of those, so a strict CSV parser would run its rows together.
#include <math.h>
#include <string.h>

#include "base/files.h"
#include "runtime/data/manifest_reader.h"

enum { MAX_COLUMNS = 1024, MAX_TITLE_LINES = 32 };

static const struct {
  char stops[4];  // The separator, and what ends a line.
  const char *name;
} separators[] = {{"\t\r\n", "tab"}, {",\r\n", "comma"}, {";\r\n", "semicolon"}, {"|\r\n", "bar"}};

typedef struct {
  int separator;
  int count;
  int width;                // With the columns at the end that have no name.
  int places[FIELD_COUNT];  // -1 for a column that is not there.
} Columns;

typedef struct {
  char *fields[MAX_COLUMNS];
  int count;
  int filled_count;        // Without the empty fields at its end.
  const char *last_start;  // In the file, of the field in the last column...
  const char *filled_end;  // ...and where the last field that is not empty ends.
  bool runs_on;            // Its last column ends as a clause does.
  const char *next;        // The following record.
} Record;

static bool names_audio(const char *text, const char *end) {
  static const char *const extensions[] = {".wav", ".flac", ".mp3", ".ogg", ".opus",
                                           ".sph", ".aif",  ".oga", ".m4a", ".nist"};
  for (; (text = memchr(text, '.', (size_t)(end - text))) != NULL; text++)
    for (int index = 0; index < COUNT_OF(extensions); index++)
      if (strncasecmp(text, extensions[index], strlen(extensions[index])) == 0) return true;
  return false;
}

// NULL if the quote at `start` is only text: nothing closes it, or it would take in other rows or columns.
static const char *find_closing_quote(const char *start, const char *stops, bool is_last_column) {
  const char *close = strchr(start + 1, '"');
  while (close != NULL && close[1] == '"') close = strchr(close + 2, '"');
  if (close == NULL || strchr(stops, close[1 + strspn(close + 1, " ")]) == NULL) return NULL;
  size_t length = (size_t)(close - start);
  bool has_tab = stops[0] == '\t' && memchr(start, '\t', length) != NULL;
  if (memchr(start, '\n', length) == NULL && memchr(start, '\r', length) == NULL)
    return has_tab && !is_last_column ? NULL : close;
  return has_tab || length > TEXT_LOOKAHEAD / 2 || names_audio(start, close) ? NULL : close;
}

static bool is_padding(char character) { return character == ' ' || character == '\t' || character == 0x1a; }

// Copies the field at `*text` to `*buffer` as a string, and moves both past it.
static void take_field(const char **text, const char *stops, bool is_last_column, char **buffer) {
  const char *start = *text;
  while (is_padding(*start) && *start != stops[0]) start++;
  const char *close = *start == '"' ? find_closing_quote(start, stops, is_last_column) : NULL;
  char *end = *buffer;
  if (close != NULL) {
    for (const char *at = start + 1; at < close; at += *at == '"' ? 2 : 1) *end++ = *at;
    *text = close + strcspn(close, stops);
  } else {
    size_t length = strcspn(start, stops);
    *text = start + length;
    while (length > 0 && is_padding(start[length - 1])) length--;
    end = mempcpy(end, start, length);
  }
  *end = '\0';
  *buffer = end + 1;
}

// No quote starts the field, a comma or a semicolon follows its last word, and a space follows that.
static bool is_clause(const char *start, const char *end) {
  return (end[0] == ',' || end[0] == ';') && end[1] == ' ' && end > start && end[-1] != ' ' &&
         start[strspn(start, " \t")] != '"';
}

static void split_record(const char *text, const Columns *columns, char *buffer, Record *record) {
  const char *stops = separators[columns->separator].stops;
  record->count = record->filled_count = 0;
  text = after_mark(text);
  for (bool has_more = true; has_more; text += has_more) {
    char *field = buffer;
    bool is_last_column = record->count == columns->count - 1;
    if (is_last_column) record->last_start = text;
    take_field(&text, stops, is_last_column, &buffer);
    if (is_last_column) record->runs_on = is_clause(record->last_start, text);
    if (record->count < MAX_COLUMNS) record->fields[record->count] = field;
    record->count++;
    if (field[0] != '\0') {
      record->filled_count = record->count;
      record->filled_end = text;
    }
    has_more = *text == stops[0];
  }
  record->next = after_line(text);
}

static Columns no_columns(int separator, int count, int width) {
  Columns columns = {separator, count, .width = width};
  for (int kind = 0; kind < FIELD_COUNT; kind++) columns.places[kind] = -1;
  return columns;
}

static bool parse_header(const Record *record, Columns *columns) {
  Columns found = no_columns(columns->separator, record->filled_count, record->count);
  int ranks[FIELD_COUNT] = {0};
  if (found.count > MAX_COLUMNS) return false;
  for (int index = 0; index < found.count; index++) {
    FieldName name = field_named(record->fields[index]);
    if (name.kind == FIELD_COUNT || (found.places[name.kind] >= 0 && name.rank >= ranks[name.kind])) continue;
    ranks[name.kind] = name.rank;
    found.places[name.kind] = index;
  }
  if (found.places[FIELD_PATH] < 0 || found.places[FIELD_TRANSCRIPT] < 0) return false;
  *columns = found;
  return true;
}

static bool ends_as_audio(const char *path) {
  const char *dot = strrchr(path, '.');
  return dot != NULL && strpbrk(dot, " )]") == NULL && names_audio(dot, dot + strlen(dot));
}

// A path, a duration and a transcript. A title may have commas and a year in it, speak of .wav files, and be
// padded with empty cells.
static bool is_plain_row(const Record *record, const Columns *columns) {
  if (record->count < 3 || record->filled_count > 3) return false;
  const char *path = record->fields[0], *duration = record->fields[1];
  if (parse_decimal(duration) > 0) return columns->separator == 0 || ends_as_audio(path);
  return ends_as_audio(path) && record->filled_count == 3 &&
         (duration[0] == '\0' || !isnan(parse_decimal(duration)));
}

// Common Voice names its files as they are in clips/.
static void look_in_clips(ManifestReader *reader, const Record *header, const Columns *columns) {
  const char *clips = join_path(reader->lasting.arena, reader->place->folder, "clips");
  if (strcasecmp(header->fields[columns->places[FIELD_TRANSCRIPT]], "sentence") == 0 && is_folder(clips))
    set_audio_folder(reader, clips);
}

typedef enum { TITLE_LINE, BLANK_LINE, HEADER_LINE, PLAIN_ROW } LineKind;

static LineKind classify_line(ManifestReader *reader, const char *line, Record *record, Columns *columns) {
  for (int separator = 0; separator < COUNT_OF(separators); separator++) {
    *columns = no_columns(separator, 3, 3);
    columns->places[FIELD_PATH] = 0;
    columns->places[FIELD_DURATION] = 1;
    columns->places[FIELD_TRANSCRIPT] = 2;
    split_record(line, columns, reader->buffer, record);
    if (record->filled_count == 0) return BLANK_LINE;
    if (parse_header(record, columns)) return HEADER_LINE;
    columns->width = record->count;
    if (is_plain_row(record, columns)) return PLAIN_ROW;
  }
  return TITLE_LINE;
}

// Moves past the header and any title above it. A file that starts with a plain row needs no header.
static bool find_columns(ManifestReader *reader, TextFile *file, Record *record, Columns *columns) {
  for (int titles = 0; *file->rest != '\0' && titles < MAX_TITLE_LINES;) {
    LineKind kind = classify_line(reader, file->rest, record, columns);
    if (kind == PLAIN_ROW) return titles == 0;
    if (kind == HEADER_LINE) look_in_clips(reader, record, columns);
    text_file_advance(file, kind == HEADER_LINE ? record->next : after_line(file->rest));
    if (kind == HEADER_LINE) return true;
    titles += kind == TITLE_LINE;
  }
  return false;
}

// A transcript in the last column needs no quotes around its separators. But in a.wav,1,5,words the extra
// field may as well be half of a duration.
static bool extend_transcript(ManifestReader *reader, Record *record, const Columns *columns) {
  int last = columns->count - 1;
  if (columns->places[FIELD_TRANSCRIPT] != last) return false;
  const char *first_part = record->fields[last];
  if (separators[columns->separator].stops[0] == ',' && !isnan(parse_decimal(first_part))) return false;
  char *field = reader->buffer + (first_part - reader->buffer);
  size_t length = (size_t)(record->filled_end - record->last_start);
  *(char *)mempcpy(field, record->last_start, length) = '\0';
  record->fields[last] = field + strspn(field, " ");
  return true;
}

static void add_record(ManifestReader *reader, Record *record, const Columns *columns) {
  const char *fields[FIELD_COUNT] = {0}, *separator = separators[columns->separator].name;
  // A spreadsheet makes every row as wide as the header, so its notes beside the table are no transcript's.
  bool overflows =
      record->filled_count > columns->count && (record->count != columns->width || record->runs_on);
  if (overflows && !extend_transcript(reader, record, columns)) {
    add_bad_row(reader,
                "the row has %d %s-separated columns and the header %d; put quotes around a field with a %s",
                record->filled_count, separator, columns->count, separator);
    return;
  }
  for (int kind = 0; kind < FIELD_COUNT; kind++)
    if (columns->places[kind] >= 0 && columns->places[kind] < record->count)
      fields[kind] = record->fields[columns->places[kind]];
  if (fields[FIELD_PATH] != NULL && fields[FIELD_TRANSCRIPT] != NULL)
    add_fields(reader, fields);
  else
    add_bad_row(reader, "the row has %d of the %d %s-separated columns", record->count, columns->count,
                separator);
}

// Manifests that were joined have a header each.
static bool is_another_header(const Record *record, Columns *columns) {
  int path = columns->places[FIELD_PATH];
  return (path >= record->count || strchr(record->fields[path], '.') == NULL) &&
         parse_header(record, columns);
}

bool read_table(ManifestReader *reader, TextFile *file) {
  Record record = {0};
  Columns columns;
  if (!find_columns(reader, file, &record, &columns))
    return file->problem == NULL &&
           report_error(
               reader->diagnostics, reader->location,
               "the manifest must start with the header, which names a column of paths (PATH, "
               "audio_filepath, wav_filename or file_name) and one of transcripts (TRANSCRIPT, text, "
               "sentence or transcription), separated by tabs, commas or semicolons");
  while (*file->rest != '\0') {
    reader->location.line = file->line;
    split_record(file->rest, &columns, reader->buffer, &record);
    if (record.filled_count > 0 && !is_another_header(&record, &columns))
      add_record(reader, &record, &columns);
    text_file_advance(file, record.next);
  }
  return true;
}
