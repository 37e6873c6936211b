// --set KEY.PATH=VALUE
#include <stdlib.h>
#include <string.h>

#include "frontend/document/document.h"

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  Location location;
} Override;

static void mark_as_command_line(Item *item) {
  item->from_command_line = true;
  for (int index = 0; index < item->children.count; index++)
    if (!item->children.items[index].from_command_line) mark_as_command_line(&item->children.items[index]);
}

// Only lists, mappings, quoted text and null are read as YAML, so that a path needs no second level of
// quotes.
static bool parse_value(const Override *override, const char *text, Item *value) {
  *value = (Item){.kind = ITEM_SCALAR, .location = override->location, .text = text};
  if (strchr("[{\"'", text[0]) != NULL || same_string(text, "null") || same_string(text, "~")) {
    const Item *parsed =
        document_parse_text(override->arena, text, override->location, override->diagnostics);
    if (parsed == NULL) return false;
    *value = *parsed;
    value->location = override->location;
  }
  mark_as_command_line(value);
  return true;
}

// The child of this name, made if need be. The parent gets children of its own, since an alias may share
// them.
static Item *own_child(const Override *override, Item *parent, const char *name) {
  Item shared = *parent;
  parent->children.count = parent->children.capacity = 0;
  parent->children.items = NULL;
  for (int index = 0; index < shared.children.count; index++)
    APPEND(override->arena, parent->children, shared.children.items[index]);
  if (parent->kind == ITEM_LIST) {
    char *end;
    long index = strtol(name, &end, 10);
    if (*end == '\0' && index >= 0 && index < parent->children.count) return &parent->children.items[index];
    report_error(override->diagnostics, override->location,
                 "'%s' is not a position in this list of %d, counted from 0", name, parent->children.count);
    return NULL;
  }
  if (parent->kind == ITEM_SCALAR) {
    report_error(override->diagnostics, override->location, "'%s' cannot be set inside the single value '%s'",
                 name, parent->text);
    return NULL;
  }
  parent->kind = ITEM_MAPPING;
  if (document_find(parent, name) == NULL)
    APPEND(override->arena, parent->children, (Item){.key = name, .location = override->location});
  return (Item *)document_find(parent, name);
}

const Item *document_override(Arena *arena, const Item *root, const char *assignment,
                              Diagnostics *diagnostics) {
  Override override = {arena, diagnostics, {format_string(arena, "--set %s", assignment), 0}};
  Item *result = arena_copy(arena, root, sizeof *root), *target = result;
  const char *rest = assignment;
  do {
    size_t length = strcspn(rest, ".=");
    if (length == 0 || rest[length] == '\0') {
      report_error(diagnostics, override.location, "expected KEY.PATH=VALUE");
      return NULL;
    }
    target = own_child(&override, target, copy_string(arena, rest, length));
    if (target == NULL) return NULL;
    rest += length + 1;
  } while (rest[-1] == '.');
  const char *key = target->key;
  if (!parse_value(&override, rest, target)) return NULL;
  target->key = key;
  return result;
}
