// A mapping that is being rewritten.
#pragma once

#include "frontend/keys/rules.h"

// Its item has children of its own, which know the paths that they were written under.
typedef struct {
  ConfigReader *reader;
  Item item;
} Draft;

// Null counts as an empty mapping. Anything else that is no mapping is reported, and counts as one too.
Draft draft_open(Setting setting);
// An empty mapping, in the place of `origin`.
Draft draft_create(Setting origin);
// Valid until the draft changes.
Setting draft_setting(const Draft *draft);

bool draft_has(const Draft *draft, const char *key);
// An absent key gives a null. `draft_take` also removes it.
Setting draft_peek(const Draft *draft, const char *key);
Setting draft_take(Draft *draft, const char *key);
// Takes and opens a key's mapping, to be put back with `draft_put`.
Draft draft_take_section(Draft *draft, const char *key);

// A value that the key has already stays, and the new one draws a warning.
void draft_put(Draft *draft, const char *key, Item value);
// Does nothing if `from` lacks `old_key`.
void draft_move(Draft *from, const char *old_key, Draft *to, const char *new_key);
// Rows are old and new keys, up to a NULL.
void draft_move_all(Draft *from, Draft *to, const char *const (*keys)[2]);
// Adds those keys of a YAML mapping that the draft lacks.
void draft_fill(Draft *draft, const char *format, ...) PRINTF_LIKE(2);
// Removes a key. If it had a value, warns that this "has no effect: <reason>".
void draft_drop(Draft *draft, const char *key, const char *reason);

// These give `fallback` if the key is absent, null or bad. The first reports a bad one, and removes the key;
// the second leaves both to the key's reader.
bool draft_take_flag(Draft *draft, const char *key, bool fallback);
double draft_number(const Draft *draft, const char *key, double fallback);

// A setting's text, or "" if it has none.
const char *text_of(Setting setting);
// Other text, or a list of `count` times the value, in the setting's place.
Item with_text(Setting setting, const char *text);
Item repeated(Setting setting, int count);
// Keras's {class_name: ..., config: ...}.
Item class_item(const char *class_name, const Draft *config);
