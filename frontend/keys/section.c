#include "frontend/keys/section.h"

#include <assert.h>
#include <string.h>

#include "frontend/keys/rules.h"

static const char *describe_problem(Setting setting, const char *format, va_list arguments) {
  Text message = text_create(setting.reader->arena);
  if (setting.path[0] != '\0') text_print(&message, "%s: ", setting.path);
  text_print_list(&message, format, arguments);
  return message.bytes;
}

bool setting_error(Setting setting, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = describe_problem(setting, format, arguments);
  va_end(arguments);
  return report_error(setting.reader->diagnostics, setting.item->location, "%s", message);
}

void setting_warning(Setting setting, const char *format, ...) {
  if (setting.item->is_implied) return;
  va_list arguments;
  va_start(arguments, format);
  const char *message = describe_problem(setting, format, arguments);
  va_end(arguments);
  report_warning(setting.reader->diagnostics, setting.item->location, "%s", message);
}

bool setting_mismatch(Setting setting, const char *expected) {
  const Item *item = setting.item;
  const char *variable = item->undefined_variable;
  if (variable != NULL && strchr(variable, '.') != NULL)
    return setting_error(setting, "'%s' is undefined", variable);
  if (variable != NULL)
    return setting_error(setting, "'%s' is undefined; set it in the template or with --var %s=VALUE",
                         variable, variable);
  if (item->kind == ITEM_SCALAR)
    return setting_error(setting, "expected %s, found '%.80s'", expected, item->text);
  const char *found = item->kind == ITEM_NULL ? "no value" : item->kind == ITEM_LIST ? "a list" : "a mapping";
  return setting_error(setting, "expected %s, found %s", expected, found);
}

Setting setting_element(Setting list, int index) {
  const char *path = format_string(list.reader->arena, "%s.%d", list.path, index);
  const Item *element = &list.item->children.items[index];
  return (Setting){list.reader, element, element->written_as != NULL ? element->written_as : path};
}

Section section_open(Setting setting) {
  Section section = {.setting = setting, .earlier_errors = setting.reader->diagnostics->error_count};
  if (setting.item->kind == ITEM_SCALAR || setting.item->kind == ITEM_LIST)
    setting_mismatch(setting, "a mapping of keys");
  return section;
}

static const Item *parse_default(const Section *section, const char *yaml) {
  const ConfigReader *reader = section->setting.reader;
  const Item *item =
      document_parse_text(reader->arena, yaml, section->setting.item->location, reader->diagnostics);
  assert(item != NULL);
  return item;
}

void section_set_defaults(Section *section, const char *defaults) {
  section->defaults = parse_default(section, defaults);
}

bool section_has(const Section *section, const char *name) {
  return document_find(section->setting.item, name) != NULL;
}

static Setting child_setting(const Section *section, const char *name) {
  Setting parent = section->setting;
  Arena *arena = parent.reader->arena;
  const Item *item = document_find(parent.item, name);
  if (item == NULL)
    item = arena_copy(arena, &(Item){.key = name, .location = parent.item->location}, sizeof *item);
  if (item->written_as != NULL) return (Setting){parent.reader, item, item->written_as};
  return (Setting){parent.reader, item,
                   format_string(arena, "%s%s%s", parent.path, parent.path[0] ? "." : "", name)};
}

Setting section_get(Section *section, const char *name) {
  APPEND(section->setting.reader->arena, section->known_keys, name);
  return child_setting(section, name);
}

// The key's value or default. False if it has neither.
static bool find_value(Section *section, const Key *key, Setting *setting) {
  *setting = section_get(section, key->name);
  if (section_has(section, key->name)) return true;
  const Item *fallback = section->defaults != NULL ? document_find(section->defaults, key->name) : NULL;
  if (fallback == NULL && key->fallback != NULL) fallback = parse_default(section, key->fallback);
  if (fallback != NULL) {
    setting->item = fallback;
    return true;
  }
  // A section that is no mapping has had its error.
  ItemKind kind = section->setting.item->kind;
  return (kind == ITEM_MAPPING || kind == ITEM_NULL) && setting_error(*setting, "this key is required");
}

static bool read_value(Setting setting, const Key *key, void *field) {
  bool nullable = key->nullable || (key->fallback != NULL && same_string(key->fallback, "null"));
  if (!nullable || setting.item->kind != ITEM_NULL) return key->rule->read(setting, key->rule, field);
  setting_note(setting, "null");
  return true;
}

// A key without a field.
static void check_unused(const Section *section, const Key *key, Setting setting) {
  ConfigReader *reader = setting.reader;
  bool matters = key->refusal != NULL || key->warning != NULL;
  if (!section_has(section, key->name) || setting.item->kind == ITEM_NULL) return;
  if (setting.item->undefined_variable != NULL && (!matters || setting.item->text[0] == '\0')) return;
  void *given = arena_allocate(reader->arena, key->rule->size),
       *usual = arena_allocate(reader->arena, key->rule->size);
  if (!read_value(setting, key, given) || !matters) return;
  read_value((Setting){reader, parse_default(section, key->fallback), setting.path}, key, usual);
  if (memcmp(given, usual, key->rule->size) == 0) return;
  if (key->refusal != NULL) {
    setting_error(setting, "%s", key->refusal);
    return;
  }
  void **warned = map_slot(&reader->warned, key->name, strlen(key->name));
  if (*warned == NULL) setting_warning(setting, "%s", key->warning);
  *warned = reader;
}

void section_read(Section *section, const Key *keys, void *target) {
  for (const Key *key = keys; key->name != NULL; key++) {
    assert(key->size == 0 || key->size == key->rule->size);
    Setting setting;
    if (!find_value(section, key, &setting)) continue;
    if (key->size > 0) {
      read_value(setting, key, (char *)target + key->offset);
      continue;
    }
    ConfigValues *values = setting.reader->values;
    setting.reader->values = NULL;
    check_unused(section, key, setting);
    setting.reader->values = values;
  }
}

void *section_read_columns(Section *section, const Key *keys, size_t struct_size, int *count,
                           const char *counted_by) {
  char *structs = NULL;
  for (const Key *key = keys; key->name != NULL; key++) {
    assert(key->size == key->rule->size);
    Setting list;
    if (!find_value(section, key, &list)) continue;
    int length = list.item->children.count;
    if (list.item->kind != ITEM_LIST || length == 0) {
      setting_mismatch(list, "a list of at least one value");
      continue;
    }
    if (*count == 0) *count = length;
    if (length != *count) {
      setting_error(list, "%s has %d value%s, but %s calls for %d",
                    section_has(section, key->name) ? "this list" : "the default", length,
                    length == 1 ? "" : "s", counted_by, *count);
      continue;
    }
    if (structs == NULL) structs = arena_allocate(list.reader->arena, struct_size * (size_t)length);
    for (int index = 0; index < length; index++)
      read_value(setting_element(list, index), key, structs + (size_t)index * struct_size + key->offset);
  }
  if (structs == NULL) *count = 0;
  return structs;
}

void section_close(Section *section) {
  const Item *mapping = section->setting.item;
  for (int index = 0; mapping->kind == ITEM_MAPPING && index < mapping->children.count; index++) {
    const char *name = mapping->children.items[index].key;
    bool known = false;
    for (int other = 0; other < section->known_keys.count && !known; other++)
      known = same_string(name, section->known_keys.items[other]);
    if (known) continue;
    const char *closest = closest_word(name, section->known_keys.items, section->known_keys.count);
    if (closest != NULL)
      setting_error(child_setting(section, name), "unknown key; did you mean '%s'?", closest);
    else
      setting_error(child_setting(section, name), "unknown key");
  }
}

bool section_is_sound(const Section *section) {
  return section->setting.reader->diagnostics->error_count == section->earlier_errors;
}

bool section_read_whole(Setting setting, const Key *keys, void *target) {
  Section section = section_open(setting);
  section_read(&section, keys, target);
  section_close(&section);
  return section_is_sound(&section);
}

int setting_class(Setting setting, const Choice *classes, Setting *config) {
  const Rule rule = CHOICE_RULE(classes);
  int chosen = NOT_SUPPORTED;
  if (setting.item->kind == ITEM_SCALAR) {
    rule.read(setting, &rule, &chosen);
    *config = child_setting(&(Section){.setting = setting}, "config");
    return chosen;
  }
  const Key keys[] = {
      {"class_name", &rule, NULL, .size = sizeof chosen},
      {"module", &any_rule, "null", NO_EFFECT},
      {"registered_name", &any_rule, "null", NO_EFFECT},
      {0},
  };
  Section section = section_open(setting);
  section_read(&section, keys, &chosen);
  *config = section_get(&section, "config");
  section_close(&section);
  return chosen;
}
