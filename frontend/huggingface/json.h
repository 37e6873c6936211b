// A folder's JSON files. Each function returns NULL once it has reported an error.
#pragma once

#include <jansson.h>

#include "frontend/document/document.h"

// Any text file of the folder.
const char *read_folder_text(Arena *arena, const char *path, Diagnostics *diagnostics);

// The caller owns the object.
json_t *read_json_file(Arena *arena, const char *path, Diagnostics *diagnostics);

// The same as a config's tree, in which each key has its line.
const Item *read_json_document(Arena *arena, const char *path, Diagnostics *diagnostics);

// A config's value. Its scalars are only text, so those that spell a number or a truth value become one.
json_t *json_from_item(const Item *item);

// Indented as transformers does. Takes the caller's reference.
const char *json_file_text(Arena *arena, json_t *root);
