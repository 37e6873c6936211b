#include "tests/support/runs.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ir/interpreter_value.h"
#include "ir/verify.h"

Tensor *tensor_named(const Tensors *tensors, const char *name) {
  for (int index = 0; index < tensors->count; index++)
    if (same_string(tensors->items[index].name, name)) return &tensors->items[index];
  return NULL;
}

const double *values_of(Sketch *sketch, const Tensors *tensors, const char *name) {
  const Tensor *tensor = tensor_named(tensors, name);
  if (tensor == NULL) fail_sketch(sketch, "there is no tensor %s", name);
  return tensor->values;
}

static Tensor keep_tensor(Sketch *sketch, const char *name, Element element, const double *values,
                          int64_t count, const bool *is_real) {
  return (Tensor){name, arena_copy(sketch->arena, values, sizeof(double) * (size_t)count), count,
                  is_real != NULL ? arena_copy(sketch->arena, is_real, (size_t)count) : NULL, element != F32};
}

static double draw_element(Sketch *sketch, const Input *input, int bucket, const Tensors *earlier,
                           int64_t at) {
  if (input->values != NULL) return input->values[at];
  if (input->node->type.element == F32) return (float)random_real(sketch, input->low, input->high);
  if (!input->is_lengths) return random_integer(sketch, (int64_t)input->low, (int64_t)input->high);
  if (input->row_count != NULL &&
      (double)at >= values_of(sketch, earlier, input->row_count->attributes.name)[0])
    return 0;
  int64_t size = size_in_bucket(sketch, input->bound, bucket);
  return random_integer(sketch, smaller((int64_t)input->low, size), size);
}

Tensors draw_inputs(Sketch *sketch, int bucket) {
  Tensors tensors = {0};
  for (int index = 0; index < sketch->inputs.count; index++) {
    const Input *input = &sketch->inputs.items[index];
    Type type = input->node->type;
    for (int axis = 0; axis < type.rank; axis++)
      type.axes[axis].size = size_in_bucket(sketch, type.axes[axis].size, bucket);
    Value *value = create_value(type);
    for (int64_t at = 0; at < value->count; at++)
      value->elements[at] = draw_element(sketch, input, bucket, &tensors, at);
    for (int axis = 0; axis < type.rank; axis++) {
      const Node *lengths = type.axes[axis].lengths;
      if (lengths == NULL) continue;
      double *elements = (double *)values_of(sketch, &tensors, lengths->attributes.name);
      set_lengths(value, axis, &(Value){.type = lengths->type, .elements = elements});
    }
    poison_padding(value);
    APPEND(sketch->arena, tensors,
           keep_tensor(sketch, input->node->attributes.name, type.element, value->elements, value->count,
                       value->is_real));
    destroy_value(value);
  }
  return tensors;
}

static bool has_gradient(const Region *region) {
  FOR_EACH_NODE (node, region) {
    for (int index = 0; index < node->body_count; index++)
      if (has_gradient(node->bodies[index])) return true;
    if (node->op == OP_GRADIENT) return true;
  }
  return false;
}

PassOptions pass_options(Sketch *sketch, int64_t panel_width) {
  BucketSizes *buckets = NEW_ARRAY(sketch->arena, BucketSizes, SKETCH_BUCKETS);
  for (int bucket = 0; bucket < SKETCH_BUCKETS; bucket++)
    buckets[bucket] = (BucketSizes){sketch->bindings[bucket].items, sketch->bindings[bucket].count};
  return (PassOptions){.buckets = buckets,
                       .bucket_count = bucket_count(sketch),
                       .panel_width = panel_width,
                       .memory_budget = sketch->memory_budget,
                       .precision = sketch->precision};
}

Module *reference_module(Sketch *sketch) {
  Module *module = copy_module(sketch, sketch->module);
  if (!has_gradient(module->entries.items[0].body)) return module;
  Pass *passes[] = {lift_variables, decompose, differentiate};
  for (int index = 0; index < COUNT_OF(passes); index++) {
    passes[index](module, &(PassOptions){0});
    if (!verify_module(module)) fail_sketch(sketch, "the gradients were not expanded");
  }
  return module;
}

Module *lowered_module(Sketch *sketch, const PassOptions *options) {
  Module *module = copy_module(sketch, sketch->module);
  if (!run_passes(module, options)) fail_sketch(sketch, "the passes failed");
  return module;
}

Tensors run_interpreter(Sketch *sketch, Module *module, const char *entry, int bucket,
                        const Tensors *inputs) {
  Interpreter *interpreter = interpreter_create(module);
  if (interpreter == NULL) fail_sketch(sketch, "the module cannot be interpreted");
  bind_sizes(interpreter, sketch->bindings[bucket].items, sketch->bindings[bucket].count);
  NamedValues *named = NEW_ARRAY(sketch->arena, NamedValues, inputs->count);
  for (int index = 0; index < inputs->count; index++) {
    const Tensor *input = &inputs->items[index];
    named[index] = (NamedValues){input->name, input->values, input->count};
    double *state = interpreter_state(interpreter, input->name, NULL);
    if (state != NULL) memcpy(state, input->values, sizeof(double) * (size_t)input->count);
  }
  if (!interpret(interpreter, entry, bucket, named, inputs->count))
    fail_sketch(sketch, "the interpreter failed");

  Tensors results = {0};
  int64_t count = 0;
  const Entry *found = find_entry(module, entry, bucket);
  FOR_EACH_NODE (node, (found != NULL ? found : find_entry(module, entry, -1))->body) {
    if (node->op != OP_OUTPUT) continue;
    const char *name = node->attributes.name;
    const double *values = interpreter_output(interpreter, name, &count);
    APPEND(sketch->arena, results,
           keep_tensor(sketch, name, operand(node, 0)->type.element, values, count,
                       interpreter_output_mask(interpreter, name)));
  }
  for (int index = 0; index < inputs->count + module->state.count; index++) {
    bool is_input = index < inputs->count;
    const char *name = is_input ? inputs->items[index].name : module->state.items[index - inputs->count].name;
    const double *values = interpreter_state(interpreter, name, &count);
    if (values != NULL && tensor_named(&results, name) == NULL)
      APPEND(sketch->arena, results, keep_tensor(sketch, name, F32, values, count, NULL));
  }
  interpreter_destroy(interpreter);
  return results;
}

void take_values(Sketch *sketch, Tensors *tensors, Tensors source) {
  for (Tensor *tensor = tensors->items; tensor < tensors->items + tensors->count; tensor++)
    tensor->values = (double *)values_of(sketch, &source, tensor->name);
}

static bool counts(const Tensor *tensor, int64_t at) {
  return tensor->is_real == NULL || tensor->is_real[at];
}

Evaluation evaluate_sketch(Sketch *sketch) {
  int bucket = bucket_count(sketch) - 1;
  Tensors inputs = draw_inputs(sketch, bucket);
  return (Evaluation){sketch, inputs,
                      run_interpreter(sketch, reference_module(sketch), SKETCH_ENTRY, bucket, &inputs)};
}

const double *input_values(const Evaluation *evaluation, const Node *input) {
  return values_of(evaluation->sketch, &evaluation->inputs, input->attributes.name);
}

void expect_element(const Evaluation *evaluation, const char *output, int64_t at, double expected,
                    double tolerance) {
  double value = values_of(evaluation->sketch, &evaluation->outputs, output)[at];
  bool is_real = counts(tensor_named(&evaluation->outputs, output), at);
  if (isnan(expected) ? is_real : !is_real || !(value == expected || fabs(value - expected) <= tolerance))
    fail_sketch(evaluation->sketch, "element %" PRId64 " of %s is %.12g%s, not %.12g", at, output, value,
                is_real ? "" : " (padding)", expected);
}

void expect_output(const Evaluation *evaluation, const char *output, const double *expected, int64_t count) {
  const Tensor *tensor = tensor_named(&evaluation->outputs, output);
  if (tensor == NULL || tensor->count != count)
    fail_sketch(evaluation->sketch, "%s is missing, or has another size", output);
  for (int64_t at = 0; at < count; at++) expect_element(evaluation, output, at, expected[at], 1e-12);
}

double allowed_error(const Tensor *expected, double tolerance) {
  double scale = 0.1;
  for (int64_t at = 0; at < expected->count; at++)
    if (counts(expected, at) && isfinite(expected->values[at]))
      scale = fmax(scale, fabs(expected->values[at]));
  return expected->is_integral ? 0 : tolerance * scale;
}

void expect_close(Sketch *sketch, const char *what, const Tensors *expected, const Tensors *actual,
                  double tolerance) {
  if (expected->count == 0) fail_sketch(sketch, "%s: there is nothing to compare", what);
  for (int index = 0; index < expected->count; index++) {
    const Tensor *wanted = &expected->items[index], *got = tensor_named(actual, wanted->name);
    if (got == NULL || got->count != wanted->count)
      fail_sketch(sketch, "%s: %s is missing, or has another size", what, wanted->name);
    double allowed = allowed_error(wanted, tolerance);
    // A NaN on either side fails: among real elements, it is padding that has leaked.
    for (int64_t at = 0; at < wanted->count; at++)
      if (counts(wanted, at) && got->values[at] != wanted->values[at] &&
          !(fabs(got->values[at] - wanted->values[at]) <= allowed))
        fail_sketch(sketch, "%s: element %" PRId64 " of %s is %.9g, not %.9g (within %.3g)", what, at,
                    wanted->name, got->values[at], wanted->values[at], allowed);
  }
}

// Along a random direction, which an error in any one element would spoil.
static void check_slope(Sketch *sketch, Module *module, int bucket, const Tensors *inputs, Tensor *input,
                        const double *gradient) {
  const double step = 1e-6;
  double *origin = input->values, *direction = NEW_ARRAY(sketch->arena, double, input->count);
  double slope = 0, magnitude = 0.1, losses[2];
  for (int64_t at = 0; at < input->count; at++) {
    if (!counts(input, at)) continue;
    direction[at] = random_real(sketch, -1, 1);
    slope += gradient[at] * direction[at];
    magnitude += fabs(gradient[at] * direction[at]);
  }
  input->values = NEW_ARRAY(sketch->arena, double, input->count);
  for (int side = 0; side < 2; side++) {
    for (int64_t at = 0; at < input->count; at++)
      input->values[at] = origin[at] + (side == 0 ? step : -step) * direction[at];
    Tensors results = run_interpreter(sketch, module, SKETCH_ENTRY, bucket, inputs);
    losses[side] = values_of(sketch, &results, "loss")[0];
  }
  input->values = origin;
  double difference = (losses[0] - losses[1]) / (2 * step);
  // The second term is the rounding of the losses themselves.
  if (!(fabs(difference - slope) <= 1e-6 * magnitude + 1e-14 * fabs(losses[0]) / step))
    fail_sketch(sketch, "the gradient by %s gives the slope %.9g, but differences give %.9g", input->name,
                slope, difference);
}

void check_gradients(Sketch *sketch) {
  Module *module = reference_module(sketch);
  int bucket = bucket_count(sketch) - 1;
  Tensors inputs = draw_inputs(sketch, bucket);
  Tensors results = run_interpreter(sketch, module, SKETCH_ENTRY, bucket, &inputs);
  if (!isfinite(values_of(sketch, &results, "loss")[0])) fail_sketch(sketch, "the loss is not finite");
  for (int index = 0; index < inputs.count; index++) {
    const Tensor *gradient =
        tensor_named(&results, format_string(sketch->arena, "d_%s", inputs.items[index].name));
    if (gradient != NULL)
      check_slope(sketch, module, bucket, &inputs, &inputs.items[index], gradient->values);
  }
}

void check_passes(Sketch *sketch) {
  PassOptions options = pass_options(sketch, 16);
  Module *before = reference_module(sketch), *after = copy_module(sketch, lowered_module(sketch, &options));
  for (int bucket = 0; bucket < bucket_count(sketch); bucket++) {
    Tensors inputs = draw_inputs(sketch, bucket);
    Tensors expected = run_interpreter(sketch, before, SKETCH_ENTRY, bucket, &inputs);
    Tensors actual = run_interpreter(sketch, after, SKETCH_ENTRY, bucket, &inputs);
    // Folding rounds constants to f32.
    expect_close(sketch, format_string(sketch->arena, "after the passes, bucket %d", bucket), &expected,
                 &actual, 1e-6);
  }
}
