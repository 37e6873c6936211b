#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "ir/op_table.h"
#include "ir/text_form.h"
#include "ir/text_reader.h"
#include "ir/text_words.h"
#include "ir/verify.h"

typedef struct {
  Reader reader;
  Module *module;
  Arena *arena;
  Map values;  // The current entry point's, by label.
  Region *region;
  LIST(float) data;  // The current node's.
} Parser;

typedef LIST(const char *) Labels;

// ---- Values

static bool is_open(const Parser *parser, const Region *region) {
  const Region *open = parser->region;
  while (open != region && open->owner != NULL) open = open->owner->region;
  return open == region;
}

// NULL after an error.
static Node *parse_use(Parser *parser) {
  const char *label = read_label(&parser->reader);
  Node *value = map_find(&parser->values, label, strlen(label));
  if (value == NULL)
    syntax_error(&parser->reader, "%%%s is not defined", label);
  else if (!is_open(parser, value->region))
    syntax_error(&parser->reader, "%%%s belongs to a body that has ended", label);
  return parser->module->failed ? NULL : value;
}

static void define(Parser *parser, Node *value, const char *label) {
  void **slot = map_slot(&parser->values, label, strlen(label));
  if (*slot != NULL)
    syntax_error(&parser->reader, "%%%s is defined already, on line %d", label,
                 ((Node *)*slot)->location.line);
  *slot = value;
  value->label = label;
}

// type = element "[" [size ["padded" value] {"," ...}] "]"
static Type parse_type(Parser *parser) {
  Reader *reader = &parser->reader;
  const char *elements[] = {element_name(F32), element_name(I32), element_name(BOOL)};
  Type type = {.element = (Element)read_choice(reader, "an element type", elements, COUNT_OF(elements))};
  expect_token(reader, "[");
  if (accept_token(reader, "]")) return type;
  double count = 1;
  do {
    Axis axis = {.size = read_size(reader)};
    if (accept_token(reader, "padded")) axis.lengths = parse_use(parser);
    count *= (double)larger(axis.size, 1);
    if (count > 0x1p48) syntax_error(reader, "a tensor has more than 2^48 elements");
    if (type.rank == MAX_RANK) syntax_error(reader, "a tensor has more than %d axes", MAX_RANK);
    if (!parser->module->failed) type.axes[type.rank++] = axis;
  } while (accept_token(reader, ","));
  expect_token(reader, "]");
  return type;
}

// ":" type {"," type}, for arguments or results. They are defined first, since one may be another's lengths.
static void parse_parts(Parser *parser, const Labels *labels, const NodeList *parts) {
  for (int index = 0; index < labels->count; index++) {
    parts->items[index]->location = parser->reader.location;
    define(parser, parts->items[index], labels->items[index]);
  }
  for (int index = 0; index < parts->count; index++) {
    expect_token(&parser->reader, index == 0 ? ":" : ",");
    parts->items[index]->type = parse_type(parser);
  }
}

// ---- Attributes

// integers = integer | "[" [integer {"," integer}] "]"
static Integers parse_integers(Reader *reader) {
  if (!accept_token(reader, "[")) return INTEGERS(read_integer(reader));
  Integers list = {0};
  if (accept_token(reader, "]")) return list;
  do {
    if (list.count == MAX_RANK)
      syntax_error(reader, "a list has more than %d integers", MAX_RANK);
    else
      append_integer(&list, read_integer(reader));
  } while (accept_token(reader, ","));
  expect_token(reader, "]");
  return list;
}

static const float *parse_data(Parser *parser) {
  memset(&parser->data, 0, sizeof parser->data);
  expect_token(&parser->reader, "[");
  if (accept_token(&parser->reader, "]")) return NEW(parser->arena, float);
  do APPEND(parser->arena, parser->data, (float)read_number(&parser->reader));
  while (accept_token(&parser->reader, ","));
  expect_token(&parser->reader, "]");
  return parser->data.items;
}

#define READ_WORD(wanted, words) read_choice(&parser->reader, wanted, words, COUNT_OF(words))
#define READ_STRING read_string(&parser->reader)
#define READ_ROLE (Role) READ_WORD("a role", ROLE_WORDS)
#define READ_ALIGNMENT (Alignment) READ_WORD("an alignment", ALIGNMENT_WORDS)
#define READ_FLAG READ_WORD("true or false", FLAG_WORDS)
#define READ_INTEGER read_integer(&parser->reader)
#define READ_INTEGERS parse_integers(&parser->reader)
#define READ_SIZE read_size(&parser->reader)
#define READ_NUMBER read_number(&parser->reader)
#define READ_DATA parse_data(parser)

static const char *const attribute_names[] = {
#define ATTRIBUTE(name, kind) #name,
#include "ir/attributes.def"
#undef ATTRIBUTE
};

enum {
#define ATTRIBUTE(name, kind) ATTRIBUTE_##name,
#include "ir/attributes.def"
#undef ATTRIBUTE
  ATTRIBUTE_COUNT
};

// attribute = name "=" (string | word | integer | integers | size | number | "[" numbers "]")
static void parse_attribute(Parser *parser, Attributes *attributes, bool *is_given) {
  int which = read_choice(&parser->reader, "an operand or attribute", attribute_names, ATTRIBUTE_COUNT);
  if (is_given[which])
    syntax_error(&parser->reader, "the attribute %s is given twice", attribute_names[which]);
  is_given[which] = true;
  expect_token(&parser->reader, "=");
#define ATTRIBUTE(name, kind) \
  if (which == ATTRIBUTE_##name) attributes->name = READ_##kind;
#include "ir/attributes.def"
#undef ATTRIBUTE
}

static void parse_operands_and_attributes(Parser *parser, Node *node) {
  char next = peek(&parser->reader);
  if (next == ':' || next == '\n' || next == '\0') return;
  bool is_given[ATTRIBUTE_COUNT] = {0};
  do {
    if (peek(&parser->reader) == '%')
      APPEND(parser->arena, node->operands, parse_use(parser));
    else
      parse_attribute(parser, &node->attributes, is_given);
  } while (accept_token(&parser->reader, ","));
}

static void check_data(Parser *parser, const Node *node) {
  if (node->attributes.data == NULL) return;
  if (node->op != OP_CONSTANT || !is_static(&node->type))
    syntax_error(&parser->reader, "only a constant of static sizes can have data");
  else if (element_count(&node->type) != parser->data.count)
    syntax_error(&parser->reader, "data has %d numbers for %" PRId64 " elements", parser->data.count,
                 element_count(&node->type));
}

// ---- Nodes

static void parse_body(Parser *parser, Region *body);

static void parse_value_types(Parser *parser, Node *node, const Labels *labels, bool *has_type) {
  if (has_trait(node, MANY_RESULTS)) {
    for (int index = 0; index < labels->count; index++) add_result(parser->module, node, INFERRED);
    parse_parts(parser, labels, &node->results);
  } else if (labels->count != !has_trait(node, EFFECT)) {
    syntax_error(&parser->reader, "%s has %s, but the line names %d", op_name(node->op),
                 has_trait(node, EFFECT) ? "no value" : "one value", labels->count);
  } else if (labels->count == 1 && (peek(&parser->reader) == ':' || node->operands.count == 0)) {
    expect_token(&parser->reader, ":");
    node->type = parse_type(parser);
    *has_type = true;
  }
}

static const char *default_name(const Node *node, const Labels *labels) {
  if (labels->count > 0) return labels->items[0];
  return node->operands.count > 0 ? operand(node, 0)->label : NULL;
}

// node = [values "="] op [operands and attributes] [":" types] ["in" string] {body}
static void parse_node(Parser *parser, Opcode op, const Labels *labels) {
  Reader *reader = &parser->reader;
  Node *node = create_node(parser->module, op, INFERRED);
  node->region = parser->region;
  node->location = reader->location;
  parse_operands_and_attributes(parser, node);
  bool has_type = false;
  parse_value_types(parser, node, labels, &has_type);
  check_data(parser, node);
  if (accept_token(reader, "in")) node->scope = read_string(reader);
  while (node->body_count < body_count_of(op)) parse_body(parser, add_body(parser->module, node));
  if (parser->module->failed) return;

  if (has_name(op) && node->attributes.name == NULL) node->attributes.name = default_name(node, labels);
  parser->module->stream_count = larger(parser->module->stream_count, node->attributes.stream);
  link_node(parser->region, NULL, node);
  if (!(has_type ? verify_shape : check_node)(parser->module, node)) return;
  if (!has_trait(node, EFFECT | MANY_RESULTS)) define(parser, node, labels->items[0]);
}

static void parse_arguments(Parser *parser, const Labels *labels) {
  Region *body = parser->region;
  if (body->owner == NULL || body->first != NULL || body->arguments.count > 0 || labels->count == 0) {
    syntax_error(&parser->reader, "arguments are named on the first line of an op's body");
    return;
  }
  for (int index = 0; index < labels->count; index++) add_argument(parser->module, body, INFERRED);
  parse_parts(parser, labels, &body->arguments);
}

static void parse_line(Parser *parser) {
  Reader *reader = &parser->reader;
  Labels labels = {0};
  if (peek(reader) == '%') {
    do APPEND(parser->arena, labels, read_label(reader));
    while (accept_token(reader, ","));
    expect_token(reader, "=");
  }
  const char *names[OP_COUNT];
  for (int op = 0; op < OP_COUNT; op++) names[op] = op_name((Opcode)op);
  Opcode op = (Opcode)read_choice(reader, "an op", names, OP_COUNT);
  if (op == OP_RESULT) syntax_error(reader, "results are named before their op");
  if (op == OP_ARGUMENT)
    parse_arguments(parser, &labels);
  else
    parse_node(parser, op, &labels);
  expect_line_end(reader);
}

// body = "{" [values "=" "argument" ":" types] {node} ["yield" values] "}", each on a line
static void parse_body(Parser *parser, Region *body) {
  Reader *reader = &parser->reader;
  Region *around = parser->region;
  parser->region = body;
  enter_nesting(reader);
  expect_token(reader, "{");
  expect_line_end(reader);
  while (peek(reader) != '}' && peek(reader) != '\0') {
    if (body->owner != NULL && accept_token(reader, "yield")) {
      do APPEND(parser->arena, body->yields, parse_use(parser));
      while (accept_token(reader, ","));
      expect_line_end(reader);
      break;
    }
    parse_line(parser);
  }
  expect_token(reader, "}");
  leave_nesting(reader);
  parser->region = around;
}

// ---- The module

// slot = "slot" string role ":" type
static void parse_slot(Parser *parser) {
  StateSlot slot = {.name = READ_STRING};
  slot.role = READ_ROLE;
  expect_token(&parser->reader, ":");
  slot.type = parse_type(parser);
  if (!is_static(&slot.type) || padded_axes(&slot.type).count > 0)
    syntax_error(&parser->reader, "state slot %s is not static and dense", slot.name);
  if (find_state(parser->module, slot.name) != NULL)
    syntax_error(&parser->reader, "state slot %s appears twice", slot.name);
  APPEND(parser->arena, parser->module->state, slot);
  expect_line_end(&parser->reader);
}

// entry = "entry" string ["bucket" integer] body
static void parse_entry(Parser *parser) {
  Reader *reader = &parser->reader;
  const char *name = read_string(reader);
  int bucket = accept_token(reader, "bucket") ? (int)read_integer(reader) : -1;
  if (bucket < -1) syntax_error(reader, "buckets are numbered from 0");
  if (find_entry(parser->module, name, bucket) != NULL)
    syntax_error(reader, "entry point %s appears twice for one bucket", name);
  parser->values = (Map){.arena = parser->arena};
  parse_body(parser, add_entry(parser->module, name, bucket));
  expect_line_end(reader);
}

// module = {slot} ({entry} | {node})
static void parse_all(Parser *parser) {
  Reader *reader = &parser->reader;
  skip_blank_lines(reader);
  while (accept_token(reader, "slot")) parse_slot(parser);
  while (accept_token(reader, "entry")) parse_entry(parser);
  if (peek(reader) == '\0') return;
  if (parser->module->entries.count > 0) unexpected(reader, "'entry'");
  parser->region = add_entry(parser->module, DEFAULT_ENTRY, -1);
  while (peek(reader) != '\0') parse_line(parser);
}

Module *parse_module(Arena *arena, Diagnostics *diagnostics, Location origin, const char *text,
                     size_t length) {
  Module *module = module_create(arena, diagnostics);
  origin.line = (int)larger(origin.line, 1);
  Parser parser = {.reader = {.module = module, .at = copy_string(arena, text, length), .location = origin},
                   .module = module,
                   .arena = arena,
                   .values = {.arena = arena}};
  if (memchr(text, '\0', length) != NULL) {
    for (; *text != '\0'; text++) parser.reader.location.line += *text == '\n';
    syntax_error(&parser.reader, "the text has a NUL byte; is it UTF-8?");
  }
  accept_token(&parser.reader, "\xef\xbb\xbf");  // A byte order mark.
  parse_all(&parser);
  return verify_module(module) ? module : NULL;
}
