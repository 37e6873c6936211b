// Runs regions: control flow, inputs, outputs and state. ir/interpreter_ops.c has the other ops.
#include "ir/interpreter.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "ir/interpreter_value.h"
#include "ir/rewrite.h"

typedef struct {
  Value *value;
  const Node *last_user;  // In the value's own region; NULL if it must outlive that region's nodes.
  NodeList last_used;     // The values that are dead after this node.
} Cell;

typedef struct {
  const char *name;
  Value *value;
} Output;

struct Interpreter {
  Arena *arena;
  Module *module;
  const SizeBinding *bindings;
  int binding_count;
  Cell *cells;  // By node id.
  int cell_count;
  Map state;  // From a name to its elements.
  const NamedValues *inputs;
  int input_count;
  LIST(Output) outputs, updates;
};

typedef struct {
  double *elements;
  int64_t count;
} State;

// ---- Lifetimes

static void note_use(Interpreter *interpreter, const Node *value, const Region *region, const Node *user) {
  for (; region != value->region; region = user->region) user = region->owner;
  interpreter->cells[value->id].last_user = user;
}

static void note_lengths(Interpreter *interpreter, const Type *type, const Region *region, const Node *user) {
  for (int axis = 0; axis < type->rank; axis++)
    if (type->axes[axis].lengths != NULL) note_use(interpreter, type->axes[axis].lengths, region, user);
}

static void declare_state(Interpreter *interpreter, const char *name, const Type *type) {
  void **slot = map_slot(&interpreter->state, name, strlen(name));
  if (*slot != NULL) return;
  State state = {NEW_ARRAY(interpreter->arena, double, element_count(type)), element_count(type)};
  *slot = arena_copy(interpreter->arena, &state, sizeof state);
}

static void note_death(Interpreter *interpreter, Node *value) {
  const Node *user = interpreter->cells[value->id].last_user;
  if (user != NULL) APPEND(interpreter->arena, interpreter->cells[user->id].last_used, value);
}

static void prepare_region(Interpreter *interpreter, const Region *region) {
  for (int index = 0; index < region->arguments.count; index++)
    note_lengths(interpreter, &region->arguments.items[index]->type, region, NULL);
  FOR_EACH_NODE (node, region) {
    if (node->op == OP_VARIABLE) declare_state(interpreter, node->attributes.name, &node->type);
    note_lengths(interpreter, &node->type, region, node);
    for (int index = 0; index < node->operands.count; index++)
      note_use(interpreter, operand(node, index), region, node);
    for (int index = 0; index < node->body_count; index++) prepare_region(interpreter, node->bodies[index]);
    for (int index = 0; index < node->results.count; index++)
      note_lengths(interpreter, &node->results.items[index]->type, region, node);
  }
  for (int index = 0; index < region->yields.count; index++)
    note_use(interpreter, region->yields.items[index], region, NULL);
  FOR_EACH_NODE (node, region) {
    note_death(interpreter, node);
    for (int index = 0; index < node->results.count; index++)
      note_death(interpreter, node->results.items[index]);
  }
}

// ---- Values

static Value *value_of(const Interpreter *interpreter, const Node *node) {
  return interpreter->cells[node->id].value;
}

static void set_value(Interpreter *interpreter, const Node *node, Value *value) {
  destroy_value(value_of(interpreter, node));
  interpreter->cells[node->id].value = value;
}

static int64_t resolve_size(const Interpreter *interpreter, Size size) {
  return evaluate_size(&interpreter->module->sizes, size, interpreter->bindings, interpreter->binding_count);
}

// Gives the node a dense value of zeros.
static Value *define(Interpreter *interpreter, const Node *node) {
  Type type = node->type;
  for (int axis = 0; axis < type.rank; axis++)
    type.axes[axis].size = resolve_size(interpreter, size_of(node, axis));
  set_value(interpreter, node, create_value(type));
  return value_of(interpreter, node);
}

static void find_padding(const Interpreter *interpreter, const Node *node) {
  for (int axis = 0; axis < node->type.rank; axis++)
    if (node->type.axes[axis].lengths != NULL)
      set_lengths(value_of(interpreter, node), axis, value_of(interpreter, node->type.axes[axis].lengths));
}

// For arguments and results, which may hold one another's lengths.
static void pad_together(const Interpreter *interpreter, const NodeList *nodes) {
  for (int index = 0; index < nodes->count; index++) {
    find_padding(interpreter, nodes->items[index]);
    poison_padding(value_of(interpreter, nodes->items[index]));
  }
}

static void copy_elements(double *destination, const double *source, int64_t count) {
  memcpy(destination, source, (size_t)count * sizeof(double));
}

// ---- Control flow

static bool run_region(Interpreter *interpreter, const Region *region);

static bool run_round(Interpreter *interpreter, const Node *loop, int64_t round) {
  const Region *body = loop->bodies[0];
  int carry_count = (int)loop->attributes.count;
  define(interpreter, body->arguments.items[0])->elements[0] = (double)round;
  for (int index = 1; index < body->arguments.count; index++) {
    Value *argument = define(interpreter, body->arguments.items[index]);
    const Value *source =
        value_of(interpreter, index <= carry_count ? loop->results.items[index - 1] : operand(loop, index));
    if (index <= carry_count)
      copy_elements(argument->elements, source->elements, argument->count);
    else if (round < length_in_row(source, 0, 0))  // Past a sequence's length, its slices are zeros.
      copy_elements(argument->elements, source->elements + round * argument->count, argument->count);
  }
  pad_together(interpreter, &body->arguments);
  if (!run_region(interpreter, body)) return false;
  for (int index = 0; index < body->yields.count; index++) {
    const Value *item = value_of(interpreter, body->yields.items[index]);
    double *result = value_of(interpreter, loop->results.items[index])->elements;
    copy_elements(index < carry_count ? result : result + round * item->count, item->elements, item->count);
  }
  return true;
}

// The loop's results hold its carries between rounds.
static bool run_loop(Interpreter *interpreter, const Node *loop) {
  for (int index = 0; index < loop->results.count; index++) {
    Value *result = define(interpreter, loop->results.items[index]);
    if (index < loop->attributes.count)
      copy_elements(result->elements, value_of(interpreter, operand(loop, 1 + index))->elements,
                    result->count);
    else
      for (int64_t at = 0; at < result->count; at++) result->elements[at] = poison(result->type.element, at);
  }
  int64_t rounds = smaller((int64_t)value_of(interpreter, operand(loop, 0))->elements[0],
                           resolve_size(interpreter, loop->attributes.size));
  for (int64_t round = 0; round < rounds; round++) {
    if (loop->op == OP_WHILE && value_of(interpreter, loop->results.items[0])->elements[0] == 0) break;
    if (!run_round(interpreter, loop, loop->attributes.reverse ? rounds - 1 - round : round)) return false;
  }
  pad_together(interpreter, &loop->results);
  return true;
}

static bool run_cond(Interpreter *interpreter, const Node *cond) {
  const Region *body = cond->bodies[value_of(interpreter, operand(cond, 0))->elements[0] != 0 ? 0 : 1];
  if (!run_region(interpreter, body)) return false;
  for (int index = 0; index < cond->results.count; index++)
    set_value(interpreter, cond->results.items[index],
              copy_value(value_of(interpreter, body->yields.items[index])));
  pad_together(interpreter, &cond->results);
  return true;
}

// ---- Nodes

static bool refuse(const Interpreter *interpreter, const Node *node, const char *cause) {
  const char *name = node->attributes.name != NULL ? node->attributes.name : "";
  return report_error(interpreter->module->diagnostics, node->location, "cannot interpret %s%s%s: %s",
                      op_name(node->op), *name != '\0' ? " " : "", name, cause);
}

static bool read_input(const Interpreter *interpreter, const Node *node, Value *result) {
  for (int index = 0; index < interpreter->input_count; index++) {
    const NamedValues *input = &interpreter->inputs[index];
    if (!same_string(input->name, node->attributes.name)) continue;
    if (input->count != result->count)
      return refuse(interpreter, node,
                    format_string(interpreter->arena, "its input has %" PRId64 " elements, not %" PRId64,
                                  input->count, result->count));
    copy_elements(result->elements, input->values, result->count);
    return true;
  }
  return refuse(interpreter, node, "no input has that name");
}

static bool write_state(Interpreter *interpreter, const char *name, const Value *value) {
  int64_t count = 0;
  double *elements = interpreter_state(interpreter, name, &count);
  if (elements == NULL || count != value->count)
    return report_error(interpreter->module->diagnostics, NOWHERE,
                        "there is no variable %s of %" PRId64 " elements to assign", name, value->count);
  copy_elements(elements, value->elements, count);
  return true;
}

static bool run_effect(Interpreter *interpreter, const Node *node) {
  const Value *source = value_of(interpreter, operand(node, 0));
  if (node->op == OP_ASSIGN) return write_state(interpreter, node->attributes.name, source);
  Output output = {node->attributes.name, copy_value(source)};
  if (node->op == OP_UPDATE_STATE) {
    APPEND(interpreter->arena, interpreter->updates, output);
    return true;
  }
  output.value->is_real = allocate_elements(source->count, sizeof(bool));
  for (int64_t at = 0; at < source->count; at++) output.value->is_real[at] = is_real(source, at);
  APPEND(interpreter->arena, interpreter->outputs, output);
  return true;
}

static bool compute(Interpreter *interpreter, const Node *node, Value *result) {
  if (node->op == OP_PARAMETER) return read_input(interpreter, node, result);
  if (node->op == OP_STATE || node->op == OP_VARIABLE) {
    copy_elements(result->elements, interpreter_state(interpreter, node->attributes.name, NULL),
                  result->count);
    return true;
  }
  if (node->op == OP_EXTENT) {
    result->elements[0] = (double)resolve_size(interpreter, node->attributes.size);
    return true;
  }
  Value **operands = allocate_elements(node->operands.count, sizeof(Value *));
  for (int index = 0; index < node->operands.count; index++)
    operands[index] = value_of(interpreter, operand(node, index));
  bool is_known = evaluate_op(node, operands, result);
  free(operands);
  return is_known || refuse(interpreter, node, "it has not been decomposed");
}

static bool are_sizes_bound(const Interpreter *interpreter, const Node *node) {
  for (int axis = 0; axis < node->type.rank; axis++)
    if (resolve_size(interpreter, size_of(node, axis)) < 0) return false;
  return resolve_size(interpreter, node->attributes.size) >= 0;
}

static bool run_node(Interpreter *interpreter, const Node *node) {
  if (!are_sizes_bound(interpreter, node)) return refuse(interpreter, node, "one of its sizes has no value");
  if (node->op == OP_GRADIENT) return refuse(interpreter, node, "the differentiate pass must run first");
  if (node->op == OP_SCAN || node->op == OP_WHILE) return run_loop(interpreter, node);
  if (node->op == OP_COND) return run_cond(interpreter, node);
  if (has_trait(node, EFFECT)) return run_effect(interpreter, node);
  Value *result = define(interpreter, node);
  find_padding(interpreter, node);
  if (!compute(interpreter, node, result)) return false;
  poison_padding(result);
  return true;
}

static bool run_region(Interpreter *interpreter, const Region *region) {
  FOR_EACH_NODE (node, region) {
    if (!run_node(interpreter, node)) return false;
    const NodeList *dead = &interpreter->cells[node->id].last_used;
    for (int index = 0; index < dead->count; index++) set_value(interpreter, dead->items[index], NULL);
  }
  return true;
}

// ---- The interface

static bool is_evaluated_whole(const Node *node) { return node->op == OP_CONVOLUTION; }

Interpreter *interpreter_create(Module *module) {
  if (!module->failed) decompose_ops(module, is_evaluated_whole);
  if (module->failed) return NULL;
  Arena *arena = arena_create();
  Interpreter *interpreter = NEW(arena, Interpreter);
  *interpreter = (Interpreter){.arena = arena,
                               .module = module,
                               .cells = NEW_ARRAY(arena, Cell, module->node_count),
                               .cell_count = module->node_count,
                               .state = {.arena = arena}};
  for (int index = 0; index < module->state.count; index++)
    declare_state(interpreter, module->state.items[index].name, &module->state.items[index].type);
  for (int index = 0; index < module->entries.count; index++)
    prepare_region(interpreter, module->entries.items[index].body);
  return interpreter;
}

static void forget_outputs(Interpreter *interpreter) {
  while (interpreter->outputs.count > 0)
    destroy_value(interpreter->outputs.items[--interpreter->outputs.count].value);
}

void interpreter_destroy(Interpreter *interpreter) {
  if (interpreter == NULL) return;
  forget_outputs(interpreter);
  arena_destroy(interpreter->arena);
}

void bind_sizes(Interpreter *interpreter, const SizeBinding *bindings, int binding_count) {
  interpreter->bindings = bindings;
  interpreter->binding_count = binding_count;
}

double *interpreter_state(Interpreter *interpreter, const char *name, int64_t *count) {
  const State *state = map_find(&interpreter->state, name, strlen(name));
  if (state == NULL) return NULL;
  if (count != NULL) *count = state->count;
  return state->elements;
}

bool interpret(Interpreter *interpreter, const char *entry, int bucket, const NamedValues *inputs,
               int input_count) {
  const Entry *found = find_entry(interpreter->module, entry, bucket);
  if (found == NULL) found = find_entry(interpreter->module, entry, -1);
  if (found == NULL)
    return report_error(interpreter->module->diagnostics, NOWHERE, "there is no entry point %s for bucket %d",
                        entry, bucket);
  forget_outputs(interpreter);
  interpreter->inputs = inputs;
  interpreter->input_count = input_count;
  bool succeeded = run_region(interpreter, found->body);
  while (interpreter->updates.count > 0) {
    Output update = interpreter->updates.items[--interpreter->updates.count];
    succeeded = succeeded && write_state(interpreter, update.name, update.value);
    destroy_value(update.value);
  }
  for (int id = 0; id < interpreter->cell_count; id++) {
    destroy_value(interpreter->cells[id].value);
    interpreter->cells[id].value = NULL;
  }
  return succeeded;
}

static const Value *find_output(const Interpreter *interpreter, const char *name) {
  for (int index = 0; index < interpreter->outputs.count; index++)
    if (same_string(interpreter->outputs.items[index].name, name))
      return interpreter->outputs.items[index].value;
  return NULL;
}

const double *interpreter_output(const Interpreter *interpreter, const char *name, int64_t *count) {
  const Value *output = find_output(interpreter, name);
  if (output == NULL) return NULL;
  if (count != NULL) *count = output->count;
  return output->elements;
}

const bool *interpreter_output_mask(const Interpreter *interpreter, const char *name) {
  const Value *output = find_output(interpreter, name);
  return output != NULL ? output->is_real : NULL;
}
