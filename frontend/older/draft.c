#include "frontend/older/draft.h"

#include <assert.h>
#include <string.h>

#include "frontend/document/number.h"

static const char *path_in(const Draft *draft, const char *key) {
  const char *parent = draft->item.written_as;
  return format_string(draft->reader->arena, "%s%s%s", parent, parent[0] != '\0' ? "." : "", key);
}

Draft draft_create(Setting origin) {
  return (Draft){origin.reader,
                 {.kind = ITEM_MAPPING, .location = origin.item->location, .written_as = origin.path}};
}

Draft draft_open(Setting setting) {
  Draft draft = draft_create(setting);
  section_open(setting);
  for (int index = 0; setting.item->kind == ITEM_MAPPING && index < setting.item->children.count; index++) {
    Item child = setting.item->children.items[index];
    if (child.written_as == NULL) child.written_as = path_in(&draft, child.key);
    APPEND(draft.reader->arena, draft.item.children, child);
  }
  return draft;
}

Setting draft_setting(const Draft *draft) {
  return (Setting){draft->reader, &draft->item, draft->item.written_as};
}

bool draft_has(const Draft *draft, const char *key) { return document_find(&draft->item, key) != NULL; }

Setting draft_peek(const Draft *draft, const char *key) {
  const Item *found = document_find(&draft->item, key);
  Item item = found != NULL ? *found : (Item){.key = key, .location = draft->item.location};
  if (item.written_as == NULL) item.written_as = path_in(draft, key);
  return (Setting){draft->reader, arena_copy(draft->reader->arena, &item, sizeof item), item.written_as};
}

Setting draft_take(Draft *draft, const char *key) {
  Setting taken = draft_peek(draft, key);
  int kept = 0;
  Item *children = draft->item.children.items;
  for (int index = 0; index < draft->item.children.count; index++)
    if (!same_string(children[index].key, key)) children[kept++] = children[index];
  draft->item.children.count = kept;
  return taken;
}

Draft draft_take_section(Draft *draft, const char *key) { return draft_open(draft_take(draft, key)); }

void draft_put(Draft *draft, const char *key, Item value) {
  if (draft_has(draft, key)) {
    Setting earlier = draft_peek(draft, key);
    if (!earlier.item->from_command_line)
      setting_warning((Setting){draft->reader, &value, value.written_as}, "has no effect beside %s",
                      earlier.path);
    return;
  }
  value.key = key;
  APPEND(draft->reader->arena, draft->item.children, value);
}

void draft_move(Draft *from, const char *old_key, Draft *to, const char *new_key) {
  if (draft_has(from, old_key)) draft_put(to, new_key, *draft_take(from, old_key).item);
}

void draft_move_all(Draft *from, Draft *to, const char *const (*keys)[2]) {
  for (; (*keys)[0] != NULL; keys++) draft_move(from, (*keys)[0], to, (*keys)[1]);
}

void draft_fill(Draft *draft, const char *format, ...) {
  Arena *arena = draft->reader->arena;
  Text yaml = text_create(arena);
  va_list arguments;
  va_start(arguments, format);
  text_print_list(&yaml, format, arguments);
  va_end(arguments);
  const Item *defaults =
      document_parse_text(arena, yaml.bytes, draft->item.location, draft->reader->diagnostics);
  assert(defaults != NULL);
  for (int index = 0; index < defaults->children.count; index++) {
    Item value = defaults->children.items[index];
    value.is_implied = true;
    if (!draft_has(draft, value.key)) APPEND(arena, draft->item.children, value);
  }
}

void draft_drop(Draft *draft, const char *key, const char *reason) {
  Setting dropped = draft_take(draft, key);
  if (dropped.item->kind != ITEM_NULL) setting_warning(dropped, "has no effect: %s", reason);
}

bool draft_take_flag(Draft *draft, const char *key, bool fallback) {
  Setting setting = draft_take(draft, key);
  if (setting.item->kind != ITEM_NULL) flag_rule.read(setting, &flag_rule, &fallback);
  return fallback;
}

double draft_number(const Draft *draft, const char *key, double fallback) {
  const char *text = text_of(draft_peek(draft, key));
  double number = 0;
  return parse_config_number(text, &number) && number >= 0 && number <= size_rule.most ? number : fallback;
}

const char *text_of(Setting setting) { return setting.item->kind == ITEM_SCALAR ? setting.item->text : ""; }

Item with_text(Setting setting, const char *text) {
  return (Item){
      .kind = ITEM_SCALAR, .location = setting.item->location, .text = text, .written_as = setting.path};
}

Item repeated(Setting setting, int count) {
  Item list = {.kind = ITEM_LIST, .location = setting.item->location, .written_as = setting.path};
  for (int index = 0; index < count; index++) APPEND(setting.reader->arena, list.children, *setting.item);
  return list;
}

Item class_item(const char *class_name, const Draft *config) {
  Draft whole = draft_create(draft_setting(config));
  draft_put(&whole, "class_name", with_text(draft_setting(config), class_name));
  draft_put(&whole, "config", config->item);
  return whole.item;
}
