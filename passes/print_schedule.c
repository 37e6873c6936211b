#include <inttypes.h>

#include "ir/cost.h"
#include "passes/schedule.h"

static void print_value(Text *text, const Node *value) {
  text_print(text, " %s.%d", op_name(value->op), value->id);
}

static void print_kernel(Text *text, const Module *module, const Kernel *kernel) {
  const Node *named = naming_node(kernel);
  text_print(text, "%s %s", kernel->anchor != NULL ? op_name(kernel->anchor->op) : "map",
             describe_type(&module->sizes, &kernel->domain));
  if (named->op == OP_DOT) text_print(text, " \"%s\"", named->attributes.equation);
  if (kernel->groups > 0) text_print(text, " as %d groups", kernel->groups);
  if (*named->scope != '\0') text_print(text, " in %s", named->scope);
  text_print(text, ": loads");
  for (int index = 0; index < kernel->loads.count; index++)
    print_value(text, kernel->loads.items[index].value);
  text_print(text, "; stores");
  for (int index = 0; index < kernel->stores.count; index++)
    print_value(text, kernel->stores.items[index].value);
  text_print(text, "\n");
}

static void print_steps(Text *text, const Module *module, const StepList *steps, int indent) {
  for (int position = 0; position < steps->count; position++) {
    const Step *step = steps->items[position];
    text_print(text, "%*s", indent, "");
    if (step->kind == STEP_KERNEL)
      print_kernel(text, module, step->kernel);
    else if (step->kind == STEP_TOGETHER)
      text_print(text, "together\n");
    else if (step->kind == STEP_ALL_REDUCE)
      text_print(text, "all_reduce %d: %d values in %" PRId64 " bytes\n", step->collective->number,
                 step->collective->nodes.count, step->collective->buffer->bytes);
    else if (step->kind == STEP_AWAIT)
      text_print(text, "await %d\n", step->collective->number);
    else if (step->kind == STEP_IF)
      text_print(text, "%s\n", step->reverse ? "else" : "if");
    else
      text_print(text, "%s, at most %" PRId64 " rounds%s\n",
                 step->is_wavefront        ? "wavefront"
                 : step->kind == STEP_LOOP ? "loop"
                                           : "while",
                 step->bound, step->reverse ? ", backwards" : "");
    print_steps(text, module, &step->body, indent + 2);
  }
}

void print_schedule(Text *text, const Schedule *schedule) {
  for (int index = 0; index < schedule->entries.count; index++) {
    const ScheduledEntry *entry = &schedule->entries.items[index];
    text_print(text, "entry %s", entry->entry->name);
    if (entry->entry->bucket >= 0) text_print(text, ", bucket %d", entry->entry->bucket);
    text_print(text, ", %" PRId64 " working bytes\n", entry->working_bytes);
    print_steps(text, schedule->module, &entry->steps, 2);
  }
}
