// The module and its functions. An entry point's inputs and the state that it reads become arguments, and its
// outputs and the state that it updates results. Each says what it is in its attributes.
#include <inttypes.h>

#include "codegen/stablehlo/stablehlo.h"
#include "codegen/stablehlo/writer.h"

enum { FORMAT_VERSION = 1 };

// Of an entry point's nodes, those of the first op and then those of the second.
static NodeList nodes_of(Writer *writer, const Entry *entry, Opcode first, Opcode second) {
  NodeList nodes = {0};
  for (int round = 0; round < 2; round++)
    FOR_EACH_NODE (node, entry->body)
      if (node->op == (round == 0 ? first : second)) APPEND(writer->arena, nodes, node);
  return nodes;
}

static const char *describe(Writer *writer, const Node *node) {
  static const char *const roles[] = {
      [ROLE_WEIGHT] = "weight", [ROLE_STATISTIC] = "statistic", [ROLE_SLOT] = "slot", [ROLE_CACHE] = "cache"};
  const char *name = node->attributes.name;
  const char *role = node->op == OP_PARAMETER ? "input"
                     : node->op == OP_OUTPUT  ? "output"
                                              : roles[find_state(writer->module, name)->role];
  return format_string(writer->arena, "stapes.name = %s, stapes.role = \"%s\"", quoted(writer, name), role);
}

// Lets XLA update the state in place.
static const char *alias_of(Writer *writer, const Node *argument, NodeList results) {
  for (int index = 0; argument->op == OP_STATE && index < results.count; index++)
    if (results.items[index]->op == OP_UPDATE_STATE &&
        same_string(results.items[index]->attributes.name, argument->attributes.name))
      return format_string(writer->arena, ", tf.aliasing_output = %d : i32", index);
  return "";
}

static const char *function_name(Writer *writer, const Entry *entry, const ModelFacts *facts) {
  if (writer->module->entries.count == 1) return "main";
  bool is_numbered = entry->bucket >= 0 && (facts == NULL || facts->bucket_count > 1);
  return is_numbered ? format_string(writer->arena, "%s_%d", entry->name, entry->bucket) : entry->name;
}

static void write_function(Writer *writer, const Entry *entry, const ModelFacts *facts) {
  NodeList arguments = nodes_of(writer, entry, OP_PARAMETER, OP_STATE);
  NodeList results = nodes_of(writer, entry, OP_OUTPUT, OP_UPDATE_STATE);
  write_line(writer, "func.func public @%s(", function_name(writer, entry, facts));
  for (int index = 0; index < arguments.count; index++) {
    const Node *node = arguments.items[index];
    HloValue value = new_value(writer, node->type);
    bind_node(writer, node, value);
    write_line(writer, "    %s: %s {%s%s}%s", value.name, type_name(writer, value), describe(writer, node),
               alias_of(writer, node, results), index + 1 < arguments.count ? "," : "");
  }
  write_line(writer, ") -> (");
  for (int index = 0; index < results.count; index++)
    write_line(writer, "    %s {%s}%s", type_name(writer, hlo_operand(writer, results.items[index], 0)),
               describe(writer, results.items[index]), index + 1 < results.count ? "," : "");
  const char *bucket =
      entry->bucket >= 0 ? format_string(writer->arena, ", stapes.bucket = %d", entry->bucket) : "";
  write_line(writer, ") attributes {stapes.entry = %s%s} {", quoted(writer, entry->name), bucket);
  writer->depth++;
  write_nodes(writer, entry->body);
  HloValues values = {0};
  for (int index = 0; index < results.count; index++)
    APPEND(writer->arena, values, hlo_operand(writer, results.items[index], 0));
  write_line(writer, "return %s%s%s", list_names(writer, values), values.count > 0 ? " : " : "",
             list_types(writer, values));
  writer->depth--;
  write_line(writer, "}");
}

static void write_facts(Writer *writer, const ModelFacts *facts) {
  Text *text = writer->text;
  text_print(text, ",\n  stapes.sample_rate = %d,\n  stapes.accumulation_steps = %d,\n", facts->sample_rate,
             facts->accumulation_steps);
  text_print(text, "  stapes.replicated = %s,\n  stapes.buckets = [",
             facts->is_replicated ? "true" : "false");
  for (int index = 0; index < facts->bucket_count; index++) {
    StapesBucket bucket = facts->buckets[index];
    text_print(text, "%s{batch = %" PRId64 ", samples = %" PRId64 ", tokens = %" PRId64 "}",
               index > 0 ? ", " : "", bucket.batch, bucket.samples, bucket.tokens);
  }
  text_print(text, "],\n  stapes.tokenizer = %s,\n  stapes.spellings = [", quoted(writer, facts->tokenizer));
  for (int label = 0; label < facts->label_count; label++)
    text_print(text, "%s%s", label > 0 ? ", " : "", quoted(writer, facts->spellings[label]));
  text_print(text, "]");
}

bool print_stablehlo(Text *text, Module *module, const ModelFacts *facts) {
  Arena *lasting = arena_create();
  Writer writer = {.module = module,
                   .arena = lasting,
                   .text = text,
                   .depth = 1,
                   .location = "",
                   .table_names = {.arena = lasting},
                   .layer_names = {.arena = lasting},
                   .tables = text_create(lasting),
                   .layers = text_create(lasting)};
  text_print(text, "module @stapes attributes {\n  stapes.version = %d", FORMAT_VERSION);
  if (facts != NULL) write_facts(&writer, facts);
  text_print(text, "\n} {\n");
  for (int index = 0; index < module->entries.count; index++) {
    writer.arena = arena_create();
    writer.names = writer.varying_axes = (NodeMap){.arena = writer.arena};
    writer.value_count = 0;
    write_function(&writer, &module->entries.items[index], facts);
    arena_destroy(writer.arena);
  }
  text_append(text, writer.tables.bytes, writer.tables.length);
  text_print(text, "}\n%s", writer.layers.bytes);
  arena_destroy(lasting);
  return !module->failed;
}
