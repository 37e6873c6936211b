#include "tests/support/sketch.h"

#include <math.h>
#include <stdlib.h>

#include "ir/text_form.h"
#include "ir/verify.h"
#include "tests/support/suite.h"

Sketch *sketch_create(uint64_t seed) {
  Arena *arena = arena_create();
  Sketch *sketch = NEW(arena, Sketch);
  sketch->arena = arena;
  sketch->diagnostics.stream = open_memstream(&sketch->messages, &sketch->message_bytes);
  (void)fflush(sketch->diagnostics.stream);
  sketch->module = module_create(arena, &sketch->diagnostics);
  sketch->builder = builder_at_end(sketch->module, add_entry(sketch->module, SKETCH_ENTRY, -1));
  sketch->random_state = seed;
  return sketch;
}

void sketch_destroy(Sketch *sketch) {
  (void)fclose(sketch->diagnostics.stream);
  free(sketch->messages);
  arena_destroy(sketch->arena);
}

// SplitMix64.
double random_real(Sketch *sketch, double low, double high) {
  uint64_t bits = sketch->random_state += 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return low + (high - low) * 0x1p-53 * (double)((bits ^ (bits >> 31)) >> 11);
}

int random_integer(Sketch *sketch, int64_t low, int64_t high) {
  return (int)floor(random_real(sketch, (double)low, (double)high + 1));
}

bool one_in(Sketch *sketch, int chances) { return random_integer(sketch, 1, chances) == 1; }

static const char *next_name(const Sketch *sketch) {
  return format_string(sketch->arena, "x%d", sketch->inputs.count);
}

static Node *add_input(Sketch *sketch, Type type, Input input) {
  input.node = op_parameter(&sketch->builder, next_name(sketch), type);
  APPEND(sketch->arena, sketch->inputs, input);
  return input.node;
}

Node *input_between(Sketch *sketch, Type type, double low, double high) {
  return add_input(sketch, type, (Input){.low = low, .high = high});
}

Node *real_input(Sketch *sketch, Type type) { return input_between(sketch, with_element(type, F32), -1, 1); }

Node *given_input(Sketch *sketch, Type type, const double *values) {
  size_t bytes = sizeof(double) * (size_t)element_count(&type);
  return add_input(sketch, type, (Input){.values = arena_copy(sketch->arena, values, bytes)});
}

static Node *uniform_initializer(Builder *builder, Node *key, Type type, const void *context) {
  (void)context;
  return op_random(builder, key, type);
}

Node *real_variable(Sketch *sketch, Builder *builder, Type type) {
  Node *variable = op_variable(builder, next_name(sketch), type, ROLE_WEIGHT, uniform_initializer, NULL);
  APPEND(sketch->arena, sketch->inputs, (Input){.node = variable, .low = -1, .high = 1});
  return variable;
}

Size symbolic_size(Sketch *sketch, int64_t first, int64_t second) {
  const char *name = format_string(sketch->arena, "n%d", sketch->bindings[0].count);
  APPEND(sketch->arena, sketch->bindings[0], (SizeBinding){name, first});
  APPEND(sketch->arena, sketch->bindings[1], (SizeBinding){name, second});
  return size_symbol(&sketch->module->sizes, name);
}

int bucket_count(const Sketch *sketch) { return sketch->bindings[0].count > 0 ? SKETCH_BUCKETS : 1; }

int64_t size_in_bucket(const Sketch *sketch, Size size, int bucket) {
  return evaluate_size(&sketch->module->sizes, size, sketch->bindings[bucket].items,
                       sketch->bindings[bucket].count);
}

Axis batch_axis(Sketch *sketch) { return (Axis){4, GIVEN(sketch, SCALAR(I32), 3)}; }

Axis padded_axis(Sketch *sketch, Size size, int shortest) {
  return (Axis){size,
                add_input(sketch, SCALAR(I32), (Input){.low = shortest, .is_lengths = true, .bound = size})};
}

Axis ragged_axis(Sketch *sketch, Axis rows, Size size, int shortest) {
  Input lengths = {.low = shortest, .is_lengths = true, .bound = size, .row_count = rows.lengths};
  return (Axis){size, add_input(sketch, TENSOR(I32, rows.size), lengths)};
}

Node *weighted_sum(Sketch *sketch, Node *value) {
  Node *weighted = op_multiply(&sketch->builder, value, real_input(sketch, without_padding(value->type)));
  return op_reduce_sum(&sketch->builder, weighted, integer_range(0, value->type.rank));
}

Node **output_gradients(Sketch *sketch, Node *loss) {
  const Input *inputs = sketch->inputs.items;
  NodeList reals = {0};
  for (int index = 0; index < sketch->inputs.count; index++)
    if (inputs[index].node->type.element == F32 && inputs[index].node->region->owner == NULL)
      APPEND(sketch->arena, reals, inputs[index].node);
  Node **found = NEW_ARRAY(sketch->arena, Node *, reals.count);
  Node **gradients = NEW_ARRAY(sketch->arena, Node *, sketch->inputs.count);
  op_output(&sketch->builder, "loss", loss);
  op_gradient(&sketch->builder, loss, reals.count, reals.items, found);
  for (int index = 0; index < sketch->inputs.count; index++) {
    int position = position_in_list(&reals, inputs[index].node);
    if (position < 0) continue;
    gradients[index] = found[position];
    op_output(&sketch->builder, format_string(sketch->arena, "d_%s", inputs[index].node->attributes.name),
              gradients[index]);
  }
  return gradients;
}

Module *parse_text(Sketch *sketch, const char *text) {
  return parse_module(sketch->arena, &sketch->diagnostics, (Location){"text", 1}, text, strlen(text));
}

const char *module_text(Arena *arena, const Module *module) {
  Text text = text_create(arena);
  print_module(&text, module);
  return text.bytes;
}

Module *copy_module(Sketch *sketch, const Module *module) {
  if (!verify_module((Module *)module)) fail_sketch(sketch, "the module is not sound");
  const char *text = module_text(sketch->arena, module);
  Module *copy = parse_text(sketch, text);
  if (copy == NULL) fail_sketch(sketch, "this does not parse:\n%s", text);
  if (!same_string(text, module_text(sketch->arena, copy)))
    fail_sketch(sketch, "this parses to another text:\n%s", text);
  return copy;
}

void fail_sketch(Sketch *sketch, const char *format, ...) {
  Text report = text_create(sketch->arena);
  print_module(&report, sketch->module);
  for (int bucket = 0; bucket < SKETCH_BUCKETS; bucket++)
    for (int index = 0; index < sketch->bindings[bucket].count; index++)
      text_print(&report, "// bucket %d: %s = %d\n", bucket, sketch->bindings[bucket].items[index].name,
                 (int)sketch->bindings[bucket].items[index].value);
  text_print(&report, "%sFAULT: ", sketch->messages);
  va_list arguments;
  va_start(arguments, format);
  text_print_list(&report, format, arguments);
  va_end(arguments);
  (void)fflush(stdout);
  (void)fprintf(stderr, "%s\n", report.bytes);
  fail();
  abort();
}
