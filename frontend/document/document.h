// A rendered config as a tree. Scalars stay text, since only their key knows what type they should have.
#pragma once

#include "frontend/template/passage.h"

typedef enum { ITEM_NULL, ITEM_SCALAR, ITEM_LIST, ITEM_MAPPING } ItemKind;

// Aliases share their children, so an item is not changed once it is built.
typedef struct Item Item;
struct Item {
  ItemKind kind;
  const char *key;         // In a mapping.
  Location location;       // Of the key, if there is one.
  const char *written_as;  // The path that a translated key has in its file, or NULL.
  const char *text;
  const char *undefined_variable;  // One that the text needs, or NULL.
  bool from_command_line;          // The text, or its beginning.
  bool is_implied;                 // By an older version's defaults. Nobody wrote it, so it draws no warning.
  LIST(Item) children;
};

// Expands anchors and merge keys. NULL once an error has been reported.
const Item *document_parse(Arena *arena, const Passage *passage, Diagnostics *diagnostics);

// The same for plain YAML, all of it at one location.
const Item *document_parse_text(Arena *arena, const char *text, Location location, Diagnostics *diagnostics);

// The mapping's item with this key, or NULL.
const Item *document_find(const Item *mapping, const char *key);

// The document with "KEY.PATH=VALUE" applied. NULL once an error has been reported.
const Item *document_override(Arena *arena, const Item *root, const char *assignment,
                              Diagnostics *diagnostics);
