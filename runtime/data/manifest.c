#include "runtime/data/manifest.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "runtime/text/unicode.h"

enum { MAX_COLUMNS = 256, MAX_TITLE_LINES = 16 };

// Positions; `duration` is -1 if there is none.
typedef struct {
  int path, duration, transcript, count;
} Columns;

// Trims a field, and takes off the quotes that a spreadsheet puts around it. Other quotes are text.
static char *clean_field(char *field) {
  field += strspn(field, " ");
  size_t length = strlen(field);
  while (length > 0 && (field[length - 1] == ' ' || field[length - 1] == '\t')) field[--length] = '\0';
  if (length < 2 || field[0] != '"' || field[length - 1] != '"') return field;
  for (size_t index = 1; index < length - 1; index++)
    if (field[index] == '"' && (++index == length - 1 || field[index] != '"')) return field;
  char *end = field;
  for (size_t index = 1; index < length - 1; index += field[index] == '"' ? 2 : 1) *end++ = field[index];
  *end = '\0';
  return field;
}

// The last field takes the rest of the line.
static int split_fields(char *line, char **fields, int limit) {
  int count = 0;
  while (line != NULL && count < limit - 1) fields[count++] = clean_field(strsep(&line, "\t"));
  if (line != NULL) fields[count++] = clean_field(line);
  return count;
}

static double parse_seconds(char *field) {
  char *comma = strchr(field, ','), *end = NULL;
  if (comma != NULL) *comma = '.';
  double seconds = strtod(field, &end);
  return *end == '\0' && isfinite(seconds) && seconds > 0 ? seconds : 0;
}

static bool parse_header(char *line, Columns *columns) {
  char *fields[MAX_COLUMNS];
  *columns = (Columns){-1, -1, -1, split_fields(line, fields, MAX_COLUMNS)};
  for (int index = columns->count - 1; index >= 0; index--) {
    if (strcasecmp(fields[index], "PATH") == 0) columns->path = index;
    if (strcasecmp(fields[index], "DURATION") == 0) columns->duration = index;
    if (strcasecmp(fields[index], "TRANSCRIPT") == 0) columns->transcript = index;
  }
  return columns->path >= 0 && columns->transcript >= 0;
}

static bool is_plain_row(char *line) {
  char *fields[4];
  return split_fields(line, fields, 4) == 3 && parse_seconds(fields[1]) > 0;
}

// Moves `*rest` past the header and any title above it. A file that starts with a plain row needs no header.
static bool find_columns(Arena *arena, char **rest, Location *location, Columns *columns) {
  for (bool at_start = true; **rest != '\0' && location->line < MAX_TITLE_LINES; location->line++) {
    size_t length = strcspn(*rest, "\r\n");
    if (is_plain_row(copy_string(arena, *rest, length))) {
      *columns = (Columns){0, 1, 2, 3};
      return at_start;
    }
    at_start = at_start && length == 0;
    if (!parse_header(next_line(rest), columns)) continue;
    location->line++;
    return true;
  }
  return false;
}

static ManifestRow parse_row(Arena *arena, char *line, Columns columns, Location location) {
  ManifestRow row = {.location = location};
  char *fields[MAX_COLUMNS] = {0};
  bool is_text = is_utf8(line);
  int count = split_fields(line, fields, columns.count);
  if (!is_text)
    row.problem = "the row is not UTF-8; save the manifest in that encoding";
  else if (count <= columns.path || count <= columns.transcript)
    row.problem =
        format_string(arena, "the row has %d of the %d tab-separated columns", count, columns.count);
  else if (fields[columns.path][0] == '\0')
    row.problem = "the row has no PATH";
  if (row.problem != NULL) return row;
  row.path = fields[columns.path];
  row.audio_file = resolve_path(arena, location.file, row.path);
  row.transcript = fields[columns.transcript];
  if (columns.duration >= 0 && columns.duration < count)
    row.seconds = parse_seconds(fields[columns.duration]);
  return row;
}

bool read_manifest(Arena *arena, const char *path, Manifest *manifest, Diagnostics *diagnostics) {
  Location whole_file = {copy_string(arena, path, strlen(path)), 0}, location = whole_file;
  Arena *scratch = arena_create();
  size_t length = 0;
  const char *bytes = read_file(scratch, path, &length);
  int cause = bytes == NULL ? errno : 0;
  char *rest = bytes == NULL ? NULL : text_from_bytes(arena, bytes, length);
  arena_destroy(scratch);
  if (rest == NULL)
    return report_error(diagnostics, whole_file, "cannot read the manifest: %s",
                        cause != 0 ? strerror(cause) : "it is not a text file");
  Columns columns;
  if (!find_columns(arena, &rest, &location, &columns))
    return report_error(
        diagnostics, whole_file,
        "the manifest must start with the header PATH, DURATION, TRANSCRIPT, separated by tabs");
  int count_before = manifest->count;
  for (char *line = next_line(&rest); line != NULL; line = next_line(&rest)) {
    location.line++;
    if (line[strspn(line, " \t")] != '\0')
      APPEND(arena, *manifest, parse_row(arena, line, columns, location));
  }
  return manifest->count > count_before || report_error(diagnostics, whole_file, "the manifest has no rows");
}
