// The emitted elementary functions against libm, over their range and at special values, on every target
// that this machine runs or emulates.
#include <float.h>
#include <math.h>

#include "ir/op_table.h"
#include "tests/support/compiled.h"
#include "tests/support/emulator.h"
#include "tests/support/suite.h"

enum { SAMPLES = 20001 };

// An error may be `relative` to the result, or `absolute`, whichever is more.
typedef struct {
  Opcode op;
  double largest;  // Of the arguments' magnitudes.
  double relative, absolute;
} Function;

// Kernels flush denormals, so a result may be off by the smallest normal number.
static const Function functions[] = {
    {OP_EXP, FLT_MAX, 4 * FLT_EPSILON, 2 * FLT_MIN},
    {OP_LOG, FLT_MAX, 4 * FLT_EPSILON, 0},
    {OP_TANH, FLT_MAX, 4 * FLT_EPSILON, 2 * FLT_MIN},
    {OP_SIGMOID, FLT_MAX, 4 * FLT_EPSILON, 2 * FLT_MIN},
    {OP_SIN, 1e5, 0, 4 * FLT_EPSILON},
    {OP_COS, 1e5, 0, 4 * FLT_EPSILON},
    {OP_SQRT, FLT_MAX, FLT_EPSILON, 0},
    {OP_RSQRT, FLT_MAX, 2 * FLT_EPSILON, 0},
    {OP_FLOOR, FLT_MAX, 0, 0},
    {OP_ABS, FLT_MAX, 0, 0},
};

static const double special_values[] = {
    0,    -0.0, 1,     -1,    NAN,  INFINITY, -INFINITY, FLT_MIN, -FLT_MIN, 1 + FLT_EPSILON, 1 - FLT_EPSILON,
    88.7, 88.8, -87.3, -87.4, -104, -1e30,    M_PI,      M_PI / 2};

// Evenly where the functions bend, evenly up to where exp ends, and over all magnitudes.
static double draw_argument(Sketch *sketch, const Function *function, int at) {
  if (at < COUNT_OF(special_values))
    return isfinite(special_values[at]) && fabs(special_values[at]) > function->largest ? 0
                                                                                        : special_values[at];
  if (at % 4 < 2) return random_real(sketch, -1, 1) * (at % 4 == 0 ? 4 : 100);
  return (at % 4 == 2 ? 1 : -1) *
         exp(random_real(sketch, log(2.0 * FLT_MIN), log(function->largest / 1.001)));
}

// What a GPU's exp adds to the relative error: it multiplies its argument by log2(e), and rounds.
static double argument_error(const Function *function, const Target *target, double argument) {
  bool has_exp = function->op == OP_EXP || function->op == OP_SIGMOID;
  return target->capability > 0 && has_exp ? FLT_EPSILON / 2 * fmin(fabs(argument), 104) : 0;
}

static bool is_close(const Function *function, double got, double wanted, double more_error) {
  if (isnan(wanted) || isinf((float)wanted)) return isnan(wanted) ? isnan(got) : got == (float)wanted;
  return fabs(got - wanted) <= fmax((function->relative + more_error) * fabs(wanted), function->absolute);
}

static void check_function(const Function *function, const Target *target) {
  Sketch *sketch = sketch_create(function->op);
  double *arguments = NEW_ARRAY(sketch->arena, double, SAMPLES);
  for (int at = 0; at < SAMPLES; at++) arguments[at] = (float)draw_argument(sketch, function, at);
  Node *result =
      op_unary(&sketch->builder, function->op, given_input(sketch, TENSOR(F32, SAMPLES), arguments));
  op_output(&sketch->builder, "result", result);
  Compiled compiled = compile_sketch(sketch, target);
  Tensors inputs = draw_inputs(sketch, 0), outputs = run_compiled(&compiled, SKETCH_ENTRY, 0, &inputs, NULL);
  for (int at = 0; at < SAMPLES; at++) {
    double got = values_of(sketch, &outputs, "result")[at],
           wanted = evaluate_elementwise(result, &arguments[at]);
    if (!is_close(function, got, wanted, argument_error(function, target, arguments[at])))
      fail_sketch(sketch, "on %s, %s(%.9g) is %.9g, not %.9g", target->name, op_name(function->op),
                  arguments[at], got, wanted);
  }
  unload_sketch(&compiled);
  sketch_destroy(sketch);
}

static void check_on_targets(void **state) {
  int count = 0;
  const Target *targets = all_targets(&count);
  assert_true(can_run(find_target(NULL)));
  for (int index = 0; index < count; index++)
    if (can_run(&targets[index]) || can_emulate(&targets[index])) check_function(*state, &targets[index]);
  check_function(*state, find_target("sm_61"));
  check_function(*state, find_target("sm_80"));
}

// Every pair of troublesome values, through the ops whose meaning ir/ops.h gives for them.
static void special_values_pass_through_plain_ops(void **state) {
  static const double reals[] = {0, -1.5, 2.5, NAN, INFINITY, -INFINITY, 3e9, -3e9};
  static const double integers[] = {0, -1, 1, 31, 32, -7, INT32_MIN, INT32_MAX};
  static const Opcode ops[] = {OP_MAXIMUM, OP_MINIMUM, OP_LESS,      OP_LESS_EQUAL,
                               OP_EQUAL,   OP_DIVIDE,  OP_REMAINDER, OP_SHIFT_RIGHT};
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  for (Element element = F32; element <= I32; element++) {
    Node *values = given_input(sketch, TENSOR(element, 8), element == F32 ? reals : integers);
    Node *left = op_broadcast(builder, values, TENSOR(element, 8, 8), INTEGERS(0));
    for (int index = 0; index < (element == F32 ? 5 : COUNT_OF(ops)); index++)
      op_output(builder, format_string(sketch->arena, "%s_%s", element_name(element), op_name(ops[index])),
                op_binary(builder, ops[index], left, values));
    op_output(builder, format_string(sketch->arena, "%s_to_i32", element_name(element)),
              op_convert(builder, left, I32));
    op_output(builder, format_string(sketch->arena, "%s_to_bool", element_name(element)),
              op_convert(builder, left, BOOL));
  }
  Evaluation expected = evaluate_sketch(sketch);
  Compiled compiled = compile_sketch(sketch, find_target(*state));
  Tensors outputs = run_compiled(&compiled, SKETCH_ENTRY, 0, &expected.inputs, NULL);
  for (int index = 0; index < expected.outputs.count; index++) {
    const Tensor *wanted = &expected.outputs.items[index];
    const double *got = values_of(sketch, &outputs, wanted->name);
    for (int at = 0; at < wanted->count; at++)
      if (isnan(wanted->values[at]) ? !isnan(got[at]) : got[at] != wanted->values[at])
        fail_sketch(sketch, "element %d of %s is %g, not %g", at, wanted->name, got[at], wanted->values[at]);
  }
  unload_sketch(&compiled);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  for (int index = 0; index < COUNT_OF(functions); index++)
    add_test(&suite, op_name(functions[index].op), check_on_targets, &functions[index]);
  add_test(&suite, "special_values/native", special_values_pass_through_plain_ops, "native");
  add_test(&suite, "special_values/sm_80", special_values_pass_through_plain_ops, "sm_80");
  return run_suite(&suite, argument_count, arguments);
}
