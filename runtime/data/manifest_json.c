// JSON lines, as NeMo and Hugging Face have them, or a JSON list of the same objects.
//
// Jansson would take most of the time that a million rows may, and refuses the NaN that Python writes. This
// copies the few fields that a row needs, and only steps over the others.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "runtime/data/manifest_reader.h"

enum { DEEPEST_NESTING = 32 };

typedef struct {
  const char *at;
  char *buffer;          // Where the next string goes.
  const char *expected;  // What was missing at `at`, after a failure.
  const char *fields[FIELD_COUNT];
  int ranks[FIELD_COUNT];
} Parser;

static bool expect(Parser *parser, const char *what) {
  parser->expected = what;
  return false;
}

static char peek(Parser *parser) {
  while (*parser->at == ' ' || *parser->at == '\t' || *parser->at == '\n' || *parser->at == '\r')
    parser->at++;
  return *parser->at;
}

static bool take(Parser *parser, char mark) {
  if (peek(parser) != mark) return false;
  parser->at++;
  return true;
}

// The value of \uXXXX, or -1.
static int32_t code_unit_at(const char *text) {
  if (text[0] != '\\' || text[1] != 'u') return -1;
  for (int index = 2; index < 6; index++)
    if (!isxdigit((unsigned char)text[index])) return -1;
  return (int32_t)strtol((char[]){text[2], text[3], text[4], text[5], '\0'}, NULL, 16);
}

// Half a surrogate pair becomes bytes that are not UTF-8, so it spoils only a field that is used.
static bool read_escape(Parser *parser) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  const char *letter = memchr(letters, parser->at[1], sizeof letters - 1);
  if (letter != NULL) {
    *parser->buffer++ = meanings[letter - letters];
    parser->at += 2;
    return true;
  }
  int32_t character = code_unit_at(parser->at);
  if (character < 0) return expect(parser, "an escape such as \\\\ or \\u00e9");
  parser->at += 6;
  int32_t low = character >> 10 == 0xd800 >> 10 ? code_unit_at(parser->at) : -1;
  if (low >= 0xdc00 && low <= 0xdfff) {
    character = 0x10000 + (character - 0xd800) * 0x400 + (low - 0xdc00);
    parser->at += 6;
  }
  parser->buffer += utf8proc_encode_char(character != 0 ? character : ' ', (uint8_t *)parser->buffer);
  return true;
}

// From just after its opening quote.
static bool read_string(Parser *parser) {
  for (;;) {
    size_t length = strcspn(parser->at, "\"\\\r\n");
    parser->buffer = mempcpy(parser->buffer, parser->at, length);
    parser->at += length;
    if (*parser->at == '"') break;
    if (*parser->at != '\\') return expect(parser, "a closing quote");
    if (!read_escape(parser)) return false;
  }
  parser->at++;
  *parser->buffer++ = '\0';
  return true;
}

// A number, true, false, null or NaN, as it is written.
static bool read_word(Parser *parser) {
  const char *start = parser->at;
  while (isalnum((unsigned char)*parser->at) || *parser->at == '.' || *parser->at == '-' ||
         *parser->at == '+')
    *parser->buffer++ = *parser->at++;
  *parser->buffer++ = '\0';
  return parser->at > start || expect(parser, "a value");
}

// As JSON writes it, or Python within a format string.
static bool is_nothing(const char *word) {
  return same_string(word, "null") || same_string(word, "None") || strcasecmp(word, "nan") == 0;
}

static bool read_value(Parser *parser, FieldName name, int depth);

// Below the row itself, only the path in {"audio": {"path": ...}} counts.
static bool read_members(Parser *parser, FieldName owner, int depth) {
  while (!take(parser, '}')) {
    char *key = parser->buffer;
    if (!take(parser, '"')) return expect(parser, "a key in double quotes");
    if (!read_string(parser)) return false;
    if (!take(parser, ':')) return expect(parser, "a colon");
    FieldName name = field_named(key);
    if (depth > 0)
      name = owner.kind == FIELD_PATH && name.kind == FIELD_PATH ? owner : (FieldName){FIELD_COUNT, 0};
    parser->buffer = key;
    if (!read_value(parser, name, depth + 1)) return false;
    if (!take(parser, ',') && peek(parser) != '}') return expect(parser, "a comma or a closing brace");
  }
  return true;
}

static bool read_elements(Parser *parser, int depth) {
  while (!take(parser, ']')) {
    if (!read_value(parser, (FieldName){FIELD_COUNT, 0}, depth + 1)) return false;
    if (!take(parser, ',') && peek(parser) != ']') return expect(parser, "a comma or a closing bracket");
  }
  return true;
}

static bool read_value(Parser *parser, FieldName name, int depth) {
  if (depth > DEEPEST_NESTING) return expect(parser, "less nesting");
  if (take(parser, '{')) return read_members(parser, name, depth);
  if (take(parser, '[')) return read_elements(parser, depth);
  char *value = parser->buffer;
  bool is_string = take(parser, '"');
  if (!(is_string ? read_string(parser) : read_word(parser))) return false;
  bool is_given = is_string || !is_nothing(value);
  if (is_given && name.kind != FIELD_COUNT &&
      (parser->fields[name.kind] == NULL || name.rank < parser->ranks[name.kind])) {
    parser->fields[name.kind] = value;
    parser->ranks[name.kind] = name.rank;
  } else {
    parser->buffer = value;
  }
  return true;
}

// Returns where the next row may start. After a fault, that is the next line.
static const char *read_row(ManifestReader *reader, const char *start) {
  Parser parser = {start, .buffer = reader->buffer};
  if (!(take(&parser, '{') ? read_members(&parser, (FieldName){FIELD_COUNT, 0}, 0)
                           : expect(&parser, "an opening brace"))) {
    int shown = (int)strcspn(parser.at, "\r\n");
    if (shown == 0 || parser.at >= after_line(start))
      add_bad_row(reader, "the row is not JSON: expected %s", parser.expected);
    else
      add_bad_row(reader, "the row is not JSON: expected %s at '%.*s'", parser.expected,
                  shown < 20 ? shown : 20, parser.at);
    return after_line(start);
  }
  if (parser.fields[FIELD_PATH] == NULL)
    add_bad_row(reader, "the row has no audio_filepath, file_name or path");
  else if (parser.fields[FIELD_TRANSCRIPT] == NULL)
    add_bad_row(reader, "the row has no text, transcript, transcription or sentence");
  else
    add_fields(reader, parser.fields);
  return parser.at;
}

void read_json_lines(ManifestReader *reader, TextFile *file) {
  while (*file->rest != '\0') {
    const char *start = after_mark(file->rest + strspn(file->rest, " \t\r\n,[]\x1a"));
    reader->location.line = file->line;
    text_file_advance(file, start > file->rest ? start : read_row(reader, start));
  }
}
