#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "ir/text_form.h"
#include "ir/text_words.h"

typedef struct {
  Text *text;
  const Module *module;
  Arena *arena;
  NodeMap labels;
  Map taken;  // The labels of the current entry point.
  int next_number;
  int depth;
  const char *separator;  // What goes before the next operand or attribute.
} Printer;

// ---- Labels

typedef void Labeller(Printer *printer, const Node *node);

static void label_values(Printer *printer, const Region *region, Labeller *label) {
  for (int index = 0; index < region->arguments.count; index++)
    label(printer, region->arguments.items[index]);
  FOR_EACH_NODE (node, region) {
    if (!has_trait(node, EFFECT | MANY_RESULTS)) label(printer, node);
    for (int index = 0; index < node->results.count; index++) label(printer, node->results.items[index]);
    for (int index = 0; index < node->body_count; index++) label_values(printer, node->bodies[index], label);
  }
}

static bool is_label(const char *word) {
  if (word == NULL || *word == '\0') return false;
  while (is_label_character(*word)) word++;
  return *word == '\0';
}

static void claim(Printer *printer, const Node *node, const char *label) {
  if (!is_label(label) || lookup_node(&printer->labels, node) != NULL) return;
  void **slot = map_slot(&printer->taken, label, strlen(label));
  if (*slot != NULL) return;
  *slot = (void *)label;
  map_node(&printer->labels, node, *slot);
}

static void claim_own_label(Printer *printer, const Node *node) { claim(printer, node, node->label); }

static void claim_new_label(Printer *printer, const Node *node) {
  claim(printer, node, node->attributes.name);
  while (lookup_node(&printer->labels, node) == NULL)
    claim(printer, node, format_string(printer->arena, "%d", printer->next_number++));
}

// A broken graph prints too, since that is when one wants to see it.
static const char *label_of(const Printer *printer, const Node *node) {
  const char *label = lookup_node(&printer->labels, node);
  return label != NULL ? label : format_string(printer->arena, "?%s", op_name(node->op));
}

// ---- Attributes

static void print_string(Text *text, const char *string) {
  text_print(text, "\"");
  while (*string != '\0') {
    size_t plain = 0;
    while (string[plain] != '"' && string[plain] != '\\' && !iscntrl((unsigned char)string[plain])) plain++;
    text_append(text, string, plain);
    string += plain;
    if (*string != '\0') text_print(text, "\\%02x", (unsigned char)*string++);
  }
  text_print(text, "\"");
}

// With the fewest digits that read back as the same number.
static void print_number(Text *text, double number, bool is_single) {
  char digits[32] = "nan";
  for (int precision = is_single ? 6 : 15; !isnan(number); precision++) {
    (void)snprintf(digits, sizeof digits, "%.*g", precision, number);
    double parsed = strtod(digits, NULL);
    if ((is_single ? (float)parsed : parsed) == number) break;
  }
  text_print(text, "%s", digits);
}

static void separate(Printer *printer) {
  text_print(printer->text, "%s", printer->separator);
  printer->separator = ", ";
}

static bool begin_attribute(Printer *printer, const char *name, bool is_present) {
  if (!is_present) return false;
  separate(printer);
  text_print(printer->text, "%s=", name);
  return true;
}

static void print_string_attribute(Printer *printer, const Node *node, const char *name, const char *value) {
  if (value != NULL && value == node->attributes.name && has_name(node->op)) {
    const Node *namesake = has_trait(node, EFFECT) ? operand(node, 0) : node;
    if (same_string(value, label_of(printer, namesake))) return;
  }
  if (begin_attribute(printer, name, value != NULL)) print_string(printer->text, value);
}

static void print_word(Printer *printer, const char *name, const char *const *words, int value) {
  if (begin_attribute(printer, name, value != 0)) text_print(printer->text, "%s", words[value]);
}

static void print_integer(Printer *printer, const char *name, int64_t value) {
  if (begin_attribute(printer, name, value != 0)) text_print(printer->text, "%" PRId64, value);
}

static void print_integers(Printer *printer, const char *name, Integers value) {
  if (!begin_attribute(printer, name, value.count > 0)) return;
  for (int index = 0; index < value.count; index++)
    text_print(printer->text, "%s%" PRId64, index > 0 ? ", " : "[", value.items[index]);
  text_print(printer->text, "]");
}

static void print_size_attribute(Printer *printer, const char *name, Size value) {
  if (begin_attribute(printer, name, value != 0)) print_size(printer->text, &printer->module->sizes, value);
}

static void print_number_attribute(Printer *printer, const Node *node, const char *name, double value) {
  bool is_the_point = is_splat(node) || node->op == OP_FILL_PADDING;
  if (begin_attribute(printer, name, is_the_point || value != 0 || signbit(value)))
    print_number(printer->text, value, false);
}

static void print_data(Printer *printer, const Node *node, const char *name, const float *value) {
  if (!begin_attribute(printer, name, value != NULL)) return;
  text_print(printer->text, "[");
  for (int64_t at = 0, count = element_count(&node->type); at < count; at++) {
    text_print(printer->text, "%s", at > 0 ? ", " : "");
    print_number(printer->text, value[at], true);
  }
  text_print(printer->text, "]");
}

#define PRINT_STRING(name, value) print_string_attribute(printer, node, name, value)
#define PRINT_ROLE(name, value) print_word(printer, name, ROLE_WORDS, (int)(value))
#define PRINT_ALIGNMENT(name, value) print_word(printer, name, ALIGNMENT_WORDS, (int)(value))
#define PRINT_FLAG(name, value) print_word(printer, name, FLAG_WORDS, value)
#define PRINT_INTEGER(name, value) print_integer(printer, name, value)
#define PRINT_INTEGERS(name, value) print_integers(printer, name, value)
#define PRINT_SIZE(name, value) print_size_attribute(printer, name, value)
#define PRINT_NUMBER(name, value) print_number_attribute(printer, node, name, value)
#define PRINT_DATA(name, value) print_data(printer, node, name, value)

static void print_attributes(Printer *printer, const Node *node) {
#define ATTRIBUTE(name, kind) PRINT_##kind(#name, node->attributes.name);
#include "ir/attributes.def"
#undef ATTRIBUTE
}

// ---- Nodes and regions

static void print_type(const Printer *printer, const Type *type) {
  text_print(printer->text, "%s[", element_name(type->element));
  for (int axis = 0; axis < type->rank; axis++) {
    text_print(printer->text, "%s", axis > 0 ? ", " : "");
    print_size(printer->text, &printer->module->sizes, type->axes[axis].size);
    if (type->axes[axis].lengths != NULL)
      text_print(printer->text, " padded %%%s", label_of(printer, type->axes[axis].lengths));
  }
  text_print(printer->text, "]");
}

static void print_labels(Printer *printer, const NodeList *nodes, const char *before) {
  printer->separator = before;
  for (int index = 0; index < nodes->count; index++) {
    separate(printer);
    text_print(printer->text, "%%%s", label_of(printer, nodes->items[index]));
  }
}

static void print_types(const Printer *printer, const NodeList *nodes) {
  for (int index = 0; index < nodes->count; index++) {
    text_print(printer->text, "%s", index > 0 ? ", " : " : ");
    print_type(printer, &nodes->items[index]->type);
  }
}

static void indent(const Printer *printer) { text_print(printer->text, "%*s", 2 * printer->depth, ""); }

static void print_body(Printer *printer, const Region *body);

static void print_node(Printer *printer, Node *node) {
  NodeList values = has_trait(node, EFFECT | MANY_RESULTS) ? node->results : (NodeList){&node, 1, 1};
  indent(printer);
  print_labels(printer, &values, "");
  text_print(printer->text, "%s%s", values.count > 0 ? " = " : "", op_name(node->op));
  print_labels(printer, &node->operands, " ");
  print_attributes(printer, node);
  print_types(printer, &values);
  if (*node->scope != '\0') {
    text_print(printer->text, " in ");
    print_string(printer->text, node->scope);
  }
  for (int index = 0; index < node->body_count; index++) print_body(printer, node->bodies[index]);
  text_print(printer->text, "\n");
}

static void print_body(Printer *printer, const Region *body) {
  text_print(printer->text, " {\n");
  printer->depth++;
  if (body->arguments.count > 0) {
    indent(printer);
    print_labels(printer, &body->arguments, "");
    text_print(printer->text, " = %s", op_name(OP_ARGUMENT));
    print_types(printer, &body->arguments);
    text_print(printer->text, "\n");
  }
  FOR_EACH_NODE (node, body) print_node(printer, node);
  if (body->yields.count > 0) {
    indent(printer);
    print_labels(printer, &body->yields, "yield ");
    text_print(printer->text, "\n");
  }
  printer->depth--;
  indent(printer);
  text_print(printer->text, "}");
}

static void print_entry(Printer *printer, const Entry *entry) {
  printer->taken = (Map){.arena = printer->arena};
  printer->next_number = 0;
  label_values(printer, entry->body, claim_own_label);
  label_values(printer, entry->body, claim_new_label);
  if (printer->module->entries.count == 1 && entry->bucket == -1 && entry->body->first != NULL &&
      same_string(entry->name, DEFAULT_ENTRY)) {
    FOR_EACH_NODE (node, entry->body) print_node(printer, node);
    return;
  }
  text_print(printer->text, "entry ");
  print_string(printer->text, entry->name);
  if (entry->bucket != -1) text_print(printer->text, " bucket %d", entry->bucket);
  print_body(printer, entry->body);
  text_print(printer->text, "\n");
}

void print_module(Text *text, const Module *module) {
  Arena *arena = arena_create();
  Printer printer = {.text = text, .module = module, .arena = arena, .labels = {.arena = arena}};
  for (int index = 0; index < module->state.count; index++) {
    const StateSlot *slot = &module->state.items[index];
    text_print(text, "slot ");
    print_string(text, slot->name);
    text_print(text, " %s : ", ROLE_WORDS[slot->role]);
    print_type(&printer, &slot->type);
    text_print(text, "\n");
  }
  for (int index = 0; index < module->entries.count; index++)
    print_entry(&printer, &module->entries.items[index]);
  arena_destroy(arena);
}
