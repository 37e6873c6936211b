// libyaml never sees a variable's value. It gets a plain word in its place, which is swapped back in each
// scalar, so a value cannot change the document's structure, whatever quotes, colons or newlines it holds.
#include "frontend/document/document.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "base/map.h"

enum { MOST_DEPTH = 64, MOST_ITEMS = 200000, MOST_TEXT_BYTES = 1 << 25 };

// What a value comes to, with each alias in it counted as what it stands for.
typedef struct {
  int items, depth;
  size_t text_bytes;
} Extent;

typedef struct {
  Item item;
  Extent extent;
} Anchor;

typedef struct {
  Span span;
  const char *value;
  int line;  // In the YAML, from 0.
  bool opens_line;
} StandIn;

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  Text yaml;
  LIST(Location) lines;  // Where each line of the YAML was written.
  const char *marker;    // A stand-in is the marker, its index and an underscore.
  LIST(StandIn) stand_ins;
  yaml_parser_t parser;
  yaml_event_t event;
  Map anchors;
  Extent extent;  // Of all so far. Its depth is the greatest within the value in hand.
} Loader;

// A line counts as written where its first visible character was.
static void note_lines(Loader *loader, const char *bytes, size_t length, Location location,
                       bool *line_is_blank) {
  for (size_t index = 0; index < length; index++) {
    if (*line_is_blank) loader->lines.items[loader->lines.count - 1] = location;
    if (bytes[index] == '\n') APPEND(loader->arena, loader->lines, location);
    if (bytes[index] != ' ') *line_is_blank = bytes[index] == '\n';
  }
}

// Each try is a pass over the text, so the serial numbers after the first come from all of its bytes, which
// no text can foresee.
static const char *unused_marker(Arena *arena, const char *text) {
  for (uint64_t serial = 0;; serial++) {
    const char *marker = format_string(arena, "stapes%" PRIu64 "variable", serial);
    if (strstr(text, marker) == NULL) return marker;
    for (const char *byte = text; *byte != '\0'; byte++) serial = (serial ^ (uint8_t)*byte) * 0x100000001b3U;
  }
}

static void write_yaml(Loader *loader, const Passage *passage) {
  loader->marker = unused_marker(loader->arena, passage->text.bytes);
  APPEND(loader->arena, loader->lines, NOWHERE);
  bool line_is_blank = true;
  const char *bytes = passage->text.bytes;
  for (int index = 0; index < passage->spans.count; index++) {
    Span span = passage->spans.items[index];
    size_t start = loader->yaml.length;
    if (span.kind == SPAN_WRITTEN) {
      text_append(&loader->yaml, bytes, span.length);
    } else {
      text_print(&loader->yaml, "%s%d_", loader->marker, loader->stand_ins.count);
      APPEND(loader->arena, loader->stand_ins,
             (StandIn){span, bytes, loader->lines.count - 1, line_is_blank});
    }
    note_lines(loader, loader->yaml.bytes + start, loader->yaml.length - start, span.location,
               &line_is_blank);
    bytes += span.length;
  }
}

static Location line_location(const Loader *loader, size_t line) {
  return loader->lines.items[line < (size_t)loader->lines.count ? line : (size_t)loader->lines.count - 1];
}

static bool report_encoding_error(const Loader *loader) {
  size_t line = 0;
  for (size_t index = 0; index < loader->parser.problem_offset && index < loader->yaml.length; index++)
    line += loader->yaml.bytes[index] == '\n';
  return report_error(loader->diagnostics, line_location(loader, line), "%s; save the config as UTF-8 text",
                      loader->parser.problem);
}

// A variable that opens a line stands where keys were expected, which is the likelier cause of an error near
// it.
static const StandIn *stand_in_opening(const Loader *loader, size_t first_line, size_t last_line) {
  for (int index = 0; index < loader->stand_ins.count; index++) {
    const StandIn *stand_in = &loader->stand_ins.items[index];
    if (stand_in->opens_line && (size_t)stand_in->line >= first_line && (size_t)stand_in->line <= last_line)
      return stand_in;
  }
  return NULL;
}

// Tabs and no-break spaces look right in an editor, and libyaml's messages do not mention them.
// Returns whether there was one.
static bool report_odd_space(const Loader *loader, size_t first_line, size_t last_line) {
  const char *start = loader->yaml.bytes;
  for (size_t line = 0; line <= last_line && *start != '\0'; line++) {
    size_t length = strcspn(start, "\n");
    bool tab = start[strspn(start, " ")] == '\t', no_break = memmem(start, length, ":\xC2\xA0", 3) != NULL;
    if (line >= first_line && (tab || no_break)) {
      report_error(loader->diagnostics, line_location(loader, line),
                   "bad YAML: replace the %s with plain spaces",
                   tab ? "tab in this line's indentation" : "no-break space after the colon");
      return true;
    }
    start += length + (start[length] != '\0');
  }
  return false;
}

static bool report_syntax_error(const Loader *loader) {
  const yaml_parser_t *parser = &loader->parser;
  if (parser->error == YAML_READER_ERROR) return report_encoding_error(loader);
  size_t line = parser->problem_mark.line;
  size_t first_line = parser->context != NULL ? parser->context_mark.line : 0;
  if (report_odd_space(loader, line > 0 ? line - 1 : 0, line)) return false;
  const StandIn *culprit = stand_in_opening(loader, first_line, line);
  if (culprit != NULL)
    return report_error(loader->diagnostics, culprit->span.location,
                        culprit->span.kind == SPAN_UNDEFINED ? "'%s' is undefined"
                                                             : "'%s' is text, and cannot stand for keys",
                        culprit->span.variable);
  if (parser->context == NULL)
    return report_error(loader->diagnostics, line_location(loader, line), "bad YAML: %s", parser->problem);
  Location context = line_location(loader, first_line);
  return report_error(loader->diagnostics, line_location(loader, line),
                      "bad YAML: %s %s that starts at %s:%d", parser->problem, parser->context, context.file,
                      context.line);
}

static bool next_event(Loader *loader) {
  yaml_event_delete(&loader->event);
  return yaml_parser_parse(&loader->parser, &loader->event) || report_syntax_error(loader);
}

static bool spells_null(const char *text) {
  return text[0] == '\0' || same_string(text, "~") || same_string(text, "null") ||
         same_string(text, "Null") || same_string(text, "NULL");
}

static bool load_scalar(Loader *loader, Item *item) {
  const char *rest = (const char *)loader->event.data.scalar.value;
  if (strlen(rest) != loader->event.data.scalar.length)
    return report_error(loader->diagnostics, item->location, "text cannot hold a NUL character");
  item->kind = loader->event.data.scalar.plain_implicit && spells_null(rest) ? ITEM_NULL : ITEM_SCALAR;
  Text text = text_create(loader->arena);
  for (const char *found; (found = strstr(rest, loader->marker)) != NULL;) {
    char *end;
    long index = strtol(found + strlen(loader->marker), &end, 10);
    if (*end != '_' || index < 0 || index >= loader->stand_ins.count) break;
    const StandIn *stand_in = &loader->stand_ins.items[index];
    text_append(&text, rest, (size_t)(found - rest));
    if (text.length == 0) item->from_command_line = true;
    if (stand_in->span.kind == SPAN_UNDEFINED && item->undefined_variable == NULL)
      item->undefined_variable = stand_in->span.variable;
    text_append(&text, stand_in->value, stand_in->span.length);
    rest = end + 1;
  }
  text_append(&text, rest, strlen(rest));
  item->text = text.bytes;
  return true;
}

// Aliases cost nothing here, but whatever walks the document pays for each in full.
static bool count_extent(Loader *loader, const Item *item, Extent more) {
  Extent *all = &loader->extent;
  all->items += more.items;
  all->text_bytes += more.text_bytes;
  if (more.depth > all->depth) all->depth = more.depth;
  const char *note = loader->anchors.count > 0 ? ", with its aliases written out" : "";
  if (all->depth > MOST_DEPTH)
    return report_error(loader->diagnostics, item->location, "the config nests more than %d levels deep%s",
                        MOST_DEPTH, note);
  if (all->items > MOST_ITEMS)
    return report_error(loader->diagnostics, item->location, "the config has more than %d values%s",
                        MOST_ITEMS, note);
  return all->text_bytes <= MOST_TEXT_BYTES ||
         report_error(loader->diagnostics, item->location, "the config has more than %d MiB of text%s",
                      MOST_TEXT_BYTES >> 20, note);
}

static bool load_item(Loader *loader, Item *item, int depth);

static bool load_list(Loader *loader, Item *list, int depth) {
  list->kind = ITEM_LIST;
  while (next_event(loader)) {
    if (loader->event.type == YAML_SEQUENCE_END_EVENT) return true;
    Item child;
    if (!load_item(loader, &child, depth + 1)) return false;
    APPEND(loader->arena, list->children, child);
  }
  return false;
}

// The mapping's own keys win, and then those of earlier sources.
static bool merge(Loader *loader, Item *mapping, Map *keys, const Item *sources) {
  bool is_list = sources->kind == ITEM_LIST;
  for (int index = 0; index < (is_list ? sources->children.count : 1); index++) {
    const Item *source = is_list ? &sources->children.items[index] : sources;
    if (source->kind != ITEM_MAPPING)
      return report_error(loader->diagnostics, sources->location,
                          "'<<' needs a mapping or a list of mappings");
    for (int position = 0; position < source->children.count; position++) {
      Item *child = &source->children.items[position];
      void **slot = map_slot(keys, child->key, strlen(child->key));
      if (*slot != NULL) continue;
      *slot = child;
      APPEND(loader->arena, mapping->children, *child);
    }
  }
  return true;
}

// Reads a key and its value. Returns NULL after an error.
static Item *load_entry(Loader *loader, Map *keys, int depth) {
  Item key, *value = NEW(loader->arena, Item);
  if (!load_item(loader, &key, depth + 1) || !next_event(loader) || !load_item(loader, value, depth + 1))
    return NULL;
  const Item *earlier = key.text == NULL ? NULL : map_find(keys, key.text, strlen(key.text));
  if (key.text == NULL) {
    report_error(loader->diagnostics, key.location, "a key must be text");
  } else if (key.undefined_variable != NULL) {
    report_error(loader->diagnostics, key.location, "'%s' is undefined", key.undefined_variable);
  } else if (earlier != NULL) {
    report_error(loader->diagnostics, key.location, "the key '%s' is given twice; the first is at %s:%d",
                 key.text, earlier->location.file, earlier->location.line);
  } else {
    value->key = key.text;
    value->location = key.location;
    return *map_slot(keys, key.text, strlen(key.text)) = value;
  }
  return NULL;
}

static bool load_mapping(Loader *loader, Item *mapping, int depth) {
  mapping->kind = ITEM_MAPPING;
  Map keys = {.arena = loader->arena};
  const Item *merged = NULL;
  while (next_event(loader)) {
    if (loader->event.type == YAML_MAPPING_END_EVENT)
      return merged == NULL || merge(loader, mapping, &keys, merged);
    const Item *entry = load_entry(loader, &keys, depth);
    if (entry == NULL) return false;
    if (same_string(entry->key, "<<"))
      merged = entry;
    else
      APPEND(loader->arena, mapping->children, *entry);
  }
  return false;
}

static bool load_alias(Loader *loader, Item *item, int depth) {
  const char *anchor = (const char *)loader->event.data.alias.anchor;
  const Anchor *original = map_find(&loader->anchors, anchor, strlen(anchor));
  if (original == NULL)
    return report_error(loader->diagnostics, item->location, "no anchor '&%s' is complete before this alias",
                        anchor);
  Extent extent = original->extent;
  extent.depth += depth;
  if (!count_extent(loader, item, extent)) return false;
  *item = original->item;
  return true;
}

// Starts at the item's first event and ends at its last.
static bool load_item(Loader *loader, Item *item, int depth) {
  const yaml_event_t *event = &loader->event;
  *item = (Item){.location = line_location(loader, event->start_mark.line)};
  if (event->type == YAML_ALIAS_EVENT) return load_alias(loader, item, depth);
  Extent before = loader->extent;
  loader->extent.depth = 0;
  size_t text_bytes = event->type == YAML_SCALAR_EVENT ? event->data.scalar.length : 0;
  if (!count_extent(loader, item, (Extent){1, depth, text_bytes})) return false;
  // The three kinds of event that are left all begin with an anchor and a tag.
  const char *tag = (const char *)event->data.scalar.tag, *anchor = (const char *)event->data.scalar.anchor;
  if (tag != NULL && (!starts_with(tag, "tag:yaml.org,2002:") || strchr(tag, '/') != NULL))
    return report_error(loader->diagnostics, item->location, "the YAML tag '%s' is not supported", tag);
  if (anchor != NULL) anchor = copy_string(loader->arena, anchor, strlen(anchor));
  bool loaded = event->type == YAML_SCALAR_EVENT           ? load_scalar(loader, item)
                : event->type == YAML_SEQUENCE_START_EVENT ? load_list(loader, item, depth)
                                                           : load_mapping(loader, item, depth);
  Extent *after = &loader->extent;
  Anchor own = {*item,
                {after->items - before.items, after->depth - depth, after->text_bytes - before.text_bytes}};
  if (anchor != NULL)
    *map_slot(&loader->anchors, anchor, strlen(anchor)) = arena_copy(loader->arena, &own, sizeof own);
  if (before.depth > after->depth) after->depth = before.depth;
  return loaded;
}

// Empty documents, such as a closing "---" makes, do not count.
static bool load_stream(Loader *loader, Item *root) {
  while (next_event(loader)) {
    if (loader->event.type == YAML_STREAM_END_EVENT) return true;
    if (loader->event.type != YAML_DOCUMENT_START_EVENT) continue;
    Item document;
    if (!next_event(loader) || !load_item(loader, &document, 0)) return false;
    if (document.kind == ITEM_NULL) continue;
    if (root->kind != ITEM_NULL)
      return report_error(loader->diagnostics, document.location,
                          "a config is one YAML document; remove the '---' above this line");
    *root = document;
  }
  return false;
}

const Item *document_parse(Arena *arena, const Passage *passage, Diagnostics *diagnostics) {
  Loader loader = {
      .arena = arena, .diagnostics = diagnostics, .yaml = text_create(arena), .anchors = {.arena = arena}};
  write_yaml(&loader, passage);
  if (!yaml_parser_initialize(&loader.parser)) {
    report_error(diagnostics, NOWHERE, "out of memory");
    return NULL;
  }
  yaml_parser_set_input_string(&loader.parser, (const unsigned char *)loader.yaml.bytes, loader.yaml.length);
  Item *root = NEW(arena, Item);
  root->location = loader.lines.items[0];
  bool loaded = load_stream(&loader, root);
  yaml_event_delete(&loader.event);
  yaml_parser_delete(&loader.parser);
  return loaded ? root : NULL;
}

const Item *document_parse_text(Arena *arena, const char *text, Location location, Diagnostics *diagnostics) {
  Passage *passage = passage_create(arena);
  passage_append(passage, text, (Span){.length = strlen(text), .location = location});
  return document_parse(arena, passage, diagnostics);
}

const Item *document_find(const Item *mapping, const char *key) {
  for (int index = 0; mapping->kind == ITEM_MAPPING && index < mapping->children.count; index++)
    if (same_string(mapping->children.items[index].key, key)) return &mapping->children.items[index];
  return NULL;
}
