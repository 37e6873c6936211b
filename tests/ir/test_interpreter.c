// The interpreter's interface. test_ops.c and test_whole_ops.c check what it computes.
#include <math.h>

#include "tests/support/sketch.h"
#include "tests/support/suite.h"

static Interpreter *interpreter_of(Sketch *sketch, const char *text) {
  Module *module = parse_text(sketch, text);
  assert_string_equal(sketch->messages, "");
  return interpreter_create(module);
}

static void state_persists_and_changes_when_a_run_ends(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Interpreter *interpreter = interpreter_of(sketch,
                                            "slot \"total\" statistic : f32[]\n"
                                            "%x = parameter : f32[]\n"
                                            "%total = state : f32[]\n"
                                            "%sum = add %total, %x\n"
                                            "update_state %sum, name=\"total\"\n"
                                            "%before = state name=\"total\" : f32[]\n"
                                            "output %before\n");
  *interpreter_state(interpreter, "total", NULL) = 100;
  NamedValues inputs[] = {{"unused", NULL, 0}, {"x", (double[]){5}, 1}};
  for (int run = 0; run < 2; run++) assert_true(interpret(interpreter, "main", 3, inputs, 2));
  assert_true(*interpreter_output(interpreter, "before", NULL) == 105);
  assert_true(*interpreter_state(interpreter, "total", NULL) == 110);
  assert_null(interpreter_state(interpreter, "x", NULL));
  assert_null(interpreter_output(interpreter, "sum", NULL));
  interpreter_destroy(interpreter);
  sketch_destroy(sketch);
}

static void padding_is_poisoned(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Interpreter *interpreter = interpreter_of(sketch,
                                            "%length = parameter : i32[]\n"
                                            "%ones = constant value=1 : f32[n padded %length]\n"
                                            "%range = iota : i32[n padded %length]\n"
                                            "output %ones\n"
                                            "output %range\n");
  SizeBinding binding = {"n", 3};
  bind_sizes(interpreter, &binding, 1);
  assert_true(interpret(interpreter, "main", -1, &(NamedValues){"length", (double[]){2}, 1}, 1));
  int64_t count = 0;
  const double *ones = interpreter_output(interpreter, "ones", &count),
               *range = interpreter_output(interpreter, "range", NULL);
  assert_int_equal(count, 3);
  assert_true(ones[1] == 1 && isnan(ones[2]) && range[1] == 1 && fabs(range[2]) > 1e8);
  assert_memory_equal(interpreter_output_mask(interpreter, "ones"), ((bool[]){true, true, false}), 3);
  interpreter_destroy(interpreter);
  sketch_destroy(sketch);
}

static void what_cannot_run_is_reported(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Interpreter *interpreter = interpreter_of(sketch,
                                            "%x = parameter : f32[n]\n"
                                            "%loss = reduce_sum %x, axes=0\n"
                                            "%slope = gradient %loss, %x : f32[n]\n");
  NamedValues input = {"x", (double[]){1, 2}, 2}, short_input = {"x", input.values, 1};
  SizeBinding binding = {"n", 2};
  assert_false(interpret(interpreter, "train", 0, &input, 1));
  assert_false(interpret(interpreter, "main", 0, &input, 1));
  bind_sizes(interpreter, &binding, 1);
  assert_false(interpret(interpreter, "main", 0, NULL, 0));
  assert_false(interpret(interpreter, "main", 0, &short_input, 1));
  assert_false(interpret(interpreter, "main", 0, &input, 1));
  assert_string_equal(sketch->messages,
                      "error: there is no entry point train for bucket 0\n"
                      "text:1: error: cannot interpret parameter x: one of its sizes has no value\n"
                      "text:1: error: cannot interpret parameter x: no input has that name\n"
                      "text:1: error: cannot interpret parameter x: its input has 1 elements, not 2\n"
                      "text:3: error: cannot interpret gradient: the differentiate pass must run first\n");
  interpreter_destroy(interpreter);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  ADD_TEST(&suite, state_persists_and_changes_when_a_run_ends);
  ADD_TEST(&suite, padding_is_poisoned);
  ADD_TEST(&suite, what_cannot_run_is_reported);
  return run_suite(&suite, argument_count, arguments);
}
