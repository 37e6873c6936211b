// Reads a config's mappings into structs, as tables of keys direct.
//
// Reading goes on after an error, so that one run reports every bad key. A field whose key was bad keeps
// the value that it had; checks that compare fields first ask `section_is_sound`.
#pragma once

#include "base/map.h"
#include "frontend/document/document.h"
#include "frontend/spec/values.h"

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  const char *config_path;
  Map warned;              // Keys whose lack of effect has been reported.
  bool builds_vocabulary;  // So its file need not exist.
  ConfigValues *values;    // Where what is read is noted, or NULL.
} ConfigReader;

// A value and its place.
typedef struct {
  ConfigReader *reader;
  const Item *item;  // Never NULL: an absent key has a null item at its section's location.
  const char *path;  // As in "learning_config.batch_size".
} Setting;

// Both name the setting's file, line and path. `setting_error` returns false.
bool setting_error(Setting setting, const char *format, ...) PRINTF_LIKE(2);
void setting_warning(Setting setting, const char *format, ...) PRINTF_LIKE(2);

// Notes a value that has been read, for checkpoints.
void setting_note(Setting setting, const char *format, ...) PRINTF_LIKE(2);

// Reports that the setting is not what `expected` describes, or needs an undefined variable. Returns false.
bool setting_mismatch(Setting setting, const char *expected);

Setting setting_element(Setting list, int index);

enum { NOT_SUPPORTED = -1 };

typedef struct {
  const char *name;
  int value;  // NOT_SUPPORTED for a name that TensorFlowASR knows and stapes does not implement.
} Choice;

// What a value may be.
typedef struct Rule Rule;
struct Rule {
  bool (*read)(Setting setting, const Rule *rule, void *field);
  size_t size;           // Of the field.
  const char *expected;  // For messages.
  double least, most;
  const Choice *choices;  // Ends in a NULL name.
};

typedef struct {
  const char *name;
  const Rule *rule;
  const char *fallback;  // The default, as YAML. NULL for a required key.
  size_t offset, size;   // From FIELD. Without one, the value is checked and dropped.
  bool nullable;         // Null leaves the field as it is. A default of "null" implies this.
  const char *refusal;   // Any value but the default is an error, with this message...
  const char *warning;   // ...or draws this warning, once in a config.
} Key;

#define FIELD(type, member) .offset = offsetof(type, member), .size = sizeof(((type *)0)->member)

// A key that cannot change any result.
#define NO_EFFECT .size = 0

typedef struct {
  Setting setting;
  const Item *defaults;  // These replace the tables' own.
  LIST(const char *) known_keys;
  int earlier_errors;
} Section;

// Null counts as an empty mapping.
Section section_open(Setting setting);

// `defaults` is a YAML mapping, for tables that several classes share.
void section_set_defaults(Section *section, const char *defaults);

// For a key that no table reads.
Setting section_get(Section *section, const char *name);
bool section_has(const Section *section, const char *name);

// `keys` ends in a NULL name.
void section_read(Section *section, const Key *keys, void *target);

// Keys whose values are lists of one length, with an element for each struct in the array that this returns.
// That length is `*count` or, if that is 0, the first list's. `counted_by` is the key that it comes from.
void *section_read_columns(Section *section, const Key *keys, size_t struct_size, int *count,
                           const char *counted_by);

// Reports the keys that nothing asked for.
void section_close(Section *section);

// Opens, reads and closes. Returns whether all was well.
bool section_read_whole(Setting setting, const Key *keys, void *target);

// Whether no error has been reported since the section was opened.
bool section_is_sound(const Section *section);

// Keras's notation: a class's name alone, or {class_name: ..., config: {...}}.
// Returns the value of the chosen class and its config, or NOT_SUPPORTED after an error.
int setting_class(Setting setting, const Choice *classes, Setting *config);
