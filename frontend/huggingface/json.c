#include "frontend/huggingface/json.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/files.h"
#include "frontend/document/number.h"

enum { MOST_FILE_BYTES = 200 * 1000 * 1000 };

// Returns what is wrong, or NULL.
static const char *read_text_file(Arena *arena, const char *path, const char **text) {
  struct stat status;
  if (stat(path, &status) != 0)
    return errno == ENOENT && lstat(path, &status) == 0
               ? "it is a link to a file that is gone; a copy of the hub's cache must follow links (cp -L)"
               : strerror(errno);
  if (!S_ISREG(status.st_mode)) return "it is not a regular file";
  if (status.st_size > MOST_FILE_BYTES) return "it is larger than 200 MB";
  size_t length = 0;
  const char *bytes = read_file(arena, path, &length);
  if (bytes == NULL) return strerror(errno);
  *text = text_from_bytes(arena, bytes, length);
  if (*text == NULL) return "it is not text";
  return starts_with(*text, "version https://git-lfs") ? "it is only a Git LFS pointer; run `git lfs pull`"
                                                       : NULL;
}

const char *read_folder_text(Arena *arena, const char *path, Diagnostics *diagnostics) {
  const char *text = NULL, *problem = read_text_file(arena, path, &text);
  if (problem == NULL) return text;
  report_error(diagnostics, (Location){path, 0}, "cannot read the file: %s", problem);
  return NULL;
}

// Python's integers have no bound, and transformers writes 10^30 for a length that has none. Jansson takes
// such a number only as a real, so it gets a fraction.
static json_t *parse_text(Arena *arena, const char **text, json_error_t *error) {
  enum { MOST_HUGE_INTEGERS = 8 };
  json_t *root = json_loads(*text, JSON_REJECT_DUPLICATES, error);
  for (int count = 0; root == NULL && starts_with(error->text, "too big") && count < MOST_HUGE_INTEGERS;
       count++) {
    *text = format_string(arena, "%.*s.0%s", error->position, *text, *text + error->position);
    root = json_loads(*text, JSON_REJECT_DUPLICATES, error);
  }
  return root;
}

static json_t *parse_file(Arena *arena, const char *path, const char **text, Diagnostics *diagnostics) {
  *text = read_folder_text(arena, path, diagnostics);
  if (*text == NULL) return NULL;
  json_error_t error;
  json_t *root = parse_text(arena, text, &error);
  if (json_is_object(root)) return root;
  if (root == NULL)
    report_error(diagnostics, (Location){path, error.line > 0 ? error.line : 0}, "bad JSON: %s", error.text);
  else
    report_error(diagnostics, (Location){path, 1}, "expected a JSON object, found a list");
  json_decref(root);
  return NULL;
}

json_t *read_json_file(Arena *arena, const char *path, Diagnostics *diagnostics) {
  const char *text = NULL;
  return parse_file(arena, path, &text, diagnostics);
}

// Jansson keeps no places, but it keeps the keys' order. So the text, now known to be sound, is walked beside
// it.
typedef struct {
  Arena *arena;
  const char *rest;
  Location location;
} KeyWalk;

static Location next_key(KeyWalk *walk) {
  while (*walk->rest != '\0') {
    char character = *walk->rest++;
    walk->location.line += character == '\n';
    if (character != '"') continue;
    while (*walk->rest != '"') walk->rest += *walk->rest == '\\' ? 2 : 1;
    walk->rest++;
    if (walk->rest[strspn(walk->rest, " \t\r\n")] == ':') break;
  }
  return walk->location;
}

static const char *scalar_text(Arena *arena, const json_t *value) {
  if (json_is_string(value)) return copy_string(arena, json_string_value(value), json_string_length(value));
  if (json_is_boolean(value)) return json_is_true(value) ? "true" : "false";
  const char *brief = format_string(arena, "%.15g", json_number_value(value));
  return strtod(brief, NULL) == json_number_value(value)
             ? brief
             : format_string(arena, "%.17g", json_number_value(value));
}

static Item item_of(KeyWalk *walk, json_t *value, Location location) {
  Item item = {.location = location};
  if (json_is_object(value)) {
    item.kind = ITEM_MAPPING;
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach(value, key, member) {
      Item child = item_of(walk, member, next_key(walk));
      child.key = copy_string(walk->arena, key, strlen(key));
      APPEND(walk->arena, item.children, child);
    }
  } else if (json_is_array(value)) {
    item.kind = ITEM_LIST;
    for (size_t index = 0; index < json_array_size(value); index++)
      APPEND(walk->arena, item.children, item_of(walk, json_array_get(value, index), location));
  } else if (!json_is_null(value)) {
    item.kind = ITEM_SCALAR;
    item.text = scalar_text(walk->arena, value);
  }
  return item;
}

const Item *read_json_document(Arena *arena, const char *path, Diagnostics *diagnostics) {
  KeyWalk walk = {arena, .location = {path, 1}};
  json_t *root = parse_file(arena, path, &walk.rest, diagnostics);
  if (root == NULL) return NULL;
  Item item = item_of(&walk, root, (Location){path, 0});
  json_decref(root);
  return arena_copy(arena, &item, sizeof item);
}

static json_t *json_from_text(const char *text) {
  if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
    return json_boolean(strcasecmp(text, "true") == 0);
  double number = 0;
  if (!parse_config_number(text, &number)) return json_string(text);
  bool is_whole = number == floor(number) && fabs(number) < 0x1p53 && strchr(text, '.') == NULL;
  return is_whole ? json_integer((json_int_t)number) : json_real(number);
}

json_t *json_from_item(const Item *item) {
  if (item->kind == ITEM_NULL) return json_null();
  if (item->kind == ITEM_SCALAR) return json_from_text(item->text);
  json_t *container = item->kind == ITEM_LIST ? json_array() : json_object();
  for (int index = 0; index < item->children.count; index++) {
    const Item *child = &item->children.items[index];
    if (item->kind == ITEM_LIST)
      json_array_append_new(container, json_from_item(child));
    else
      json_object_set_new(container, child->key, json_from_item(child));
  }
  return container;
}

const char *json_file_text(Arena *arena, json_t *root) {
  char *text = json_dumps(root, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
  if (text == NULL) exit_out_of_memory(0);
  const char *kept = format_string(arena, "%s\n", text);
  free(text);
  json_decref(root);
  return kept;
}
