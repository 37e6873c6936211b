#include "frontend/template/render.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/template/loader.h"
#include "frontend/template/operators.h"

// Looking for a file takes as long as making that many bytes does.
enum { MOST_NESTED_FILES = 32, IMPORT_WORK = 4096 };

// Newest first. A scope ends by going back to an older binding.
typedef struct Binding Binding;
struct Binding {
  const char *name;
  Datum datum;
  Binding *older;
  bool was_read;
};

// One file, as it is being rendered.
typedef struct {
  Evaluator *evaluator;
  const char *repodir, *path;
  int nesting;
  Binding *bindings;
  Passage *output;
} Renderer;

static void bind_name(Renderer *renderer, const char *name, Datum datum) {
  evaluator_spend(renderer->evaluator, sizeof(Binding));
  Binding binding = {name, datum, renderer->bindings, false};
  renderer->bindings = arena_copy(renderer->evaluator->arena, &binding, sizeof binding);
}

static Datum look_up(const Renderer *renderer, const char *name) {
  for (Binding *binding = renderer->bindings; binding != NULL; binding = binding->older) {
    renderer->evaluator->work++;
    if (!same_string(binding->name, name)) continue;
    binding->was_read = true;
    return binding->datum;
  }
  if (evaluator_spend(renderer->evaluator, sizeof name))
    APPEND(renderer->evaluator->arena, renderer->evaluator->undefined_names, name);
  return (Datum){.variable = name};
}

// ---- Expressions ----

static Datum evaluate(Renderer *renderer, const Expression *expression);

static Datum make_dict(Arena *arena, const Datum *keys_and_values, int count) {
  Datum *keys = NEW_ARRAY(arena, Datum, count), *values = NEW_ARRAY(arena, Datum, count);
  for (int index = 0; index < count; index++, keys_and_values += 2) {
    keys[index] = keys_and_values[0];
    values[index] = keys_and_values[1];
  }
  return (Datum){.kind = DATUM_DICT, .keys = keys, .items = values, .count = count};
}

static Datum call_builtin(Evaluator *evaluator, const Builtin *builtin, const Datum *arguments) {
  for (int index = 0; index < MOST_PARAMETERS && !builtin->takes_undefined; index++)
    if (datum_missing_variable(arguments[index]) != NULL) return datum_unknown(arguments[index]);
  return builtin->call(evaluator, arguments);
}

// An expression that needs all of its operands.
static Datum evaluate_eagerly(Renderer *renderer, const Expression *expression) {
  Evaluator *evaluator = renderer->evaluator;
  int count = expression->operands.count;
  Datum *operands = NEW_ARRAY(evaluator->arena, Datum, count);
  for (int index = 0; index < count; index++)
    operands[index] = evaluate(renderer, expression->operands.items[index]);
  if (evaluator->failed) return (Datum){.variable = ""};
  evaluator->location.line = expression->line;
  switch (expression->kind) {
    case EXPRESSION_LIST: return datum_list((DatumList){operands, count, count});
    case EXPRESSION_DICT: return make_dict(evaluator->arena, operands, count / 2);
    case EXPRESSION_INDEX:
      return operator_index(evaluator, operands[0], operands[1],
                            expression->name ? expression->name : "value");
    case EXPRESSION_SLICE:
      return operator_slice(evaluator, operands[0], operands[1], operands[2], operands[3]);
    case EXPRESSION_CALL: return call_builtin(evaluator, expression->builtin, operands);
    case EXPRESSION_NOT: return datum_boolean(!datum_truth(evaluator, operands[0]));
    default: return operator_apply(evaluator, expression->name, operands[0], operands[1]);
  }
}

static Datum evaluate_choice(Renderer *renderer, const Expression *expression) {
  const Expression *const *operands = expression->operands.items;
  Datum first = evaluate(renderer, operands[0]);
  bool truth = datum_truth(renderer->evaluator, first);
  if (expression->kind == EXPRESSION_IF) return evaluate(renderer, operands[truth ? 1 : 2]);
  return truth == (expression->kind == EXPRESSION_OR) ? first : evaluate(renderer, operands[1]);
}

static Datum evaluate(Renderer *renderer, const Expression *expression) {
  if (expression == NULL) return (Datum){.kind = DATUM_NONE};
  if (!evaluator_descend(renderer->evaluator)) return (Datum){.variable = ""};
  Datum result;
  switch (expression->kind) {
    case EXPRESSION_CONSTANT: result = expression->constant; break;
    case EXPRESSION_NAME: result = look_up(renderer, expression->name); break;
    case EXPRESSION_AND:
    case EXPRESSION_OR:
    case EXPRESSION_IF: result = evaluate_choice(renderer, expression); break;
    default: result = evaluate_eagerly(renderer, expression);
  }
  // Whatever takes the text may go through all of it.
  if (result.passage != NULL)
    evaluator_spend(renderer->evaluator,
                    result.passage->text.length / 8 + (size_t)result.passage->spans.count);
  renderer->evaluator->depth--;
  return result;
}

static bool holds(Renderer *renderer, const Expression *condition) {
  return datum_truth(renderer->evaluator, evaluate(renderer, condition));
}

// ---- Statements ----

static void run(Renderer *renderer, const Statement *statements);

// A span for each line, so that each knows its number.
static void run_text(Renderer *renderer, const Statement *statement) {
  Location location = {renderer->path, statement->line};
  for (const char *start = statement->text; *start != '\0'; location.line++) {
    const char *end = strchrnul(start, '\n');
    Span span = {.length = (size_t)(end - start) + (*end == '\n'), .location = location};
    if (!evaluator_spend(renderer->evaluator, span.length + sizeof span)) return;
    passage_append(renderer->output, start, span);
    start += span.length;
  }
}

static void bind_targets(Renderer *renderer, const Statement *statement, Datum datum) {
  int count = statement->names.count;
  if (count == 1) {
    bind_name(renderer, statement->names.items[0], datum);
    return;
  }
  Datum list = datum_items(renderer->evaluator, datum);
  if (list.count != count) {
    evaluator_fail(renderer->evaluator, "cannot unpack %d values into %d names", list.count, count);
    return;
  }
  for (int index = 0; index < count; index++)
    bind_name(renderer, statement->names.items[index], list.items[index]);
}

static void run_set(Renderer *renderer, const Statement *statement) {
  if (statement->value != NULL) {
    bind_targets(renderer, statement, evaluate(renderer, statement->value));
    return;
  }
  Renderer block = *renderer;
  block.output = passage_create(renderer->evaluator->arena);
  run(&block, statement->body);
  bind_targets(renderer, statement, datum_passage(block.output));
}

static const char *const loop_fields[] = {"index", "index0", "revindex", "revindex0",
                                          "first", "last",   "length"};

static Datum loop_variable(Arena *arena, const Datum *keys, int index, int count) {
  Datum values[COUNT_OF(loop_fields)] = {datum_integer(index + 1),     datum_integer(index),
                                         datum_integer(count - index), datum_integer(count - index - 1),
                                         datum_boolean(index == 0),    datum_boolean(index == count - 1),
                                         datum_integer(count)};
  const Datum *items = arena_copy(arena, values, sizeof values);
  return (Datum){.kind = DATUM_DICT, .keys = keys, .items = items, .count = COUNT_OF(values)};
}

// Each turn has a scope of its own.
static void run_for(Renderer *renderer, const Statement *statement) {
  Evaluator *evaluator = renderer->evaluator;
  Datum all = datum_items(evaluator, evaluate(renderer, statement->value));
  DatumList chosen = {0};
  for (int index = 0; index < all.count && evaluator_spend(evaluator, 10 * sizeof(Datum)); index++) {
    Renderer turn = *renderer;
    bind_targets(&turn, statement, all.items[index]);
    if (statement->filter == NULL || holds(&turn, statement->filter))
      APPEND(evaluator->arena, chosen, all.items[index]);
  }
  Datum *keys = NEW_ARRAY(evaluator->arena, Datum, COUNT_OF(loop_fields));
  for (int index = 0; index < COUNT_OF(loop_fields); index++)
    keys[index] = datum_string(evaluator->arena, loop_fields[index]);
  evaluator_spend(evaluator, sizeof(Span) * 8 * COUNT_OF(loop_fields));
  for (int index = 0; index < chosen.count && !evaluator->failed; index++) {
    Renderer turn = *renderer;
    bind_targets(&turn, statement, chosen.items[index]);
    bind_name(&turn, "loop", loop_variable(evaluator->arena, keys, index, chosen.count));
    run(&turn, statement->body);
  }
  Renderer otherwise = *renderer;
  if (chosen.count == 0) run(&otherwise, statement->alternative);
}

// NULL after an error, or for a missing file that the statement tolerates.
static const Template *load_named(Renderer *renderer, const Statement *statement) {
  Evaluator *evaluator = renderer->evaluator;
  Datum name = evaluate(renderer, statement->value);
  if (!datum_require(evaluator, name)) return NULL;
  const char *text = datum_text(evaluator, name)->text.bytes;
  if (!evaluator_spend(evaluator, IMPORT_WORK + 4 * strlen(text))) return NULL;
  const char *path = template_find(evaluator->arena, renderer->repodir, renderer->path, text);
  if (path == NULL && !statement->ignore_missing)
    evaluator_fail(evaluator,
                   "cannot find '%s' under repodir (%s) or beside this file; --var repodir=FOLDER sets it",
                   text, renderer->repodir);
  if (renderer->nesting == MOST_NESTED_FILES)
    evaluator_fail(evaluator, "imports nest more than %d files deep; does '%s' import itself?",
                   MOST_NESTED_FILES, text);
  return path == NULL || evaluator->failed ? NULL : template_load(evaluator, path);
}

// Renders the file, and keeps the variables that it set.
static Datum run_module(const Renderer *importer, const Template *source, bool with_context) {
  Arena *arena = importer->evaluator->arena;
  Binding *context = with_context ? importer->bindings : NULL;
  Renderer renderer = {importer->evaluator,   importer->repodir, source->path,
                       importer->nesting + 1, context,           passage_create(arena)};
  run(&renderer, source->body);
  int count = 0;
  for (Binding *binding = renderer.bindings; binding != context; binding = binding->older) count++;
  evaluator_spend(importer->evaluator, (size_t)count * 8 * sizeof(Span));
  Datum *keys = NEW_ARRAY(arena, Datum, count), *values = NEW_ARRAY(arena, Datum, count);
  Binding *binding = renderer.bindings;
  for (int index = count - 1; index >= 0; index--, binding = binding->older) {
    keys[index] = datum_string(arena, binding->name);
    values[index] = binding->datum;
  }
  return (Datum){
      .kind = DATUM_MODULE, .passage = renderer.output, .keys = keys, .items = values, .count = count};
}

static void run_import(Renderer *renderer, const Statement *statement) {
  Evaluator *evaluator = renderer->evaluator;
  const Template *source = load_named(renderer, statement);
  if (source == NULL) return;
  Datum module = run_module(renderer, source, statement->with_context);
  evaluator->location = (Location){renderer->path, statement->line};
  if (statement->kind == STATEMENT_INCLUDE)
    datum_print(evaluator, renderer->output, module, evaluator->location);
  if (statement->kind == STATEMENT_IMPORT) bind_targets(renderer, statement, module);
  for (int index = 0; statement->kind == STATEMENT_FROM && index < statement->names.count; index += 2) {
    const char *const *names = &statement->names.items[index];
    Datum datum = operator_index(evaluator, module, datum_string(evaluator->arena, names[0]), source->path);
    bind_name(renderer, names[1], datum);
  }
}

static void run(Renderer *renderer, const Statement *statements) {
  Evaluator *evaluator = renderer->evaluator;
  if (!evaluator_descend(evaluator)) return;
  for (const Statement *statement = statements; statement != NULL && !evaluator->failed;
       statement = statement->next) {
    Location location = evaluator->location = (Location){renderer->path, statement->line};
    switch (statement->kind) {
      case STATEMENT_TEXT: run_text(renderer, statement); break;
      case STATEMENT_PRINT:
        datum_print(evaluator, renderer->output, evaluate(renderer, statement->value), location);
        break;
      case STATEMENT_SET: run_set(renderer, statement); break;
      case STATEMENT_IF:
        run(renderer, holds(renderer, statement->value) ? statement->body : statement->alternative);
        break;
      case STATEMENT_FOR: run_for(renderer, statement); break;
      case STATEMENT_INCLUDE:
      case STATEMENT_IMPORT:
      case STATEMENT_FROM: run_import(renderer, statement); break;
    }
  }
  evaluator->depth--;
}

// ---- Variables from the command line ----

static void bind_variable(Renderer *renderer, const char *name, const char *value) {
  Passage *passage = passage_create(renderer->evaluator->arena);
  passage_append(passage, value, (Span){SPAN_VARIABLE, strlen(value), NOWHERE, name});
  bind_name(renderer, name, datum_passage(passage));
}

// These folders also serve to find imports and data, and to place results.
static bool serves_without_being_read(const char *name) {
  return same_string(name, "repodir") || same_string(name, "datadir") || same_string(name, "modeldir");
}

static void warn_of_unread(Evaluator *evaluator, const Binding *given) {
  for (; given != NULL; given = given->older) {
    if (given->was_read || serves_without_being_read(given->name)) continue;
    const char *meant =
        closest_word(given->name, evaluator->undefined_names.items, evaluator->undefined_names.count);
    bool is_misspelt = meant != NULL && !same_string(meant, given->name);
    report_warning(evaluator->diagnostics, NOWHERE, "--var %s has no effect: %s", given->name,
                   is_misspelt ? format_string(evaluator->arena, "did you mean '%s'?", meant)
                               : "the config does not read it, or sets it first; --set overrides any key");
  }
}

const Passage *template_render(Arena *arena, const char *path, const char *const *variables,
                               int variable_count, Diagnostics *diagnostics) {
  Evaluator evaluator = {.arena = arena, .diagnostics = diagnostics};
  Renderer renderer = {.evaluator = &evaluator, .path = path, .output = passage_create(arena)};
  for (int index = 0; index < variable_count; index++) {
    const char *variable = variables[index], *equals = strchr(variable, '=');
    if (equals == NULL || equals == variable) {
      evaluator_fail(&evaluator, "--var %s: expected NAME=VALUE", variable);
      return NULL;
    }
    bind_variable(&renderer, copy_string(arena, variable, (size_t)(equals - variable)), equals + 1);
    if (starts_with(variable, "repodir=")) renderer.repodir = equals[1] != '\0' ? equals + 1 : ".";
  }
  const Template *config = template_load(&evaluator, path);
  if (config == NULL) return NULL;
  if (renderer.repodir == NULL) {
    renderer.repodir = template_default_repodir(arena, config);
    const char *absolute = realpath(renderer.repodir, arena_allocate(arena, PATH_MAX));
    bind_variable(&renderer, "repodir", absolute != NULL ? absolute : renderer.repodir);
  }
  const Binding *given = renderer.bindings;
  run(&renderer, config->body);
  if (evaluator.failed) return NULL;
  warn_of_unread(&evaluator, given);
  return renderer.output;
}
