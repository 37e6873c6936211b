#include "base/files.h"
#include "ir/text_form.h"
#include "tests/support/op_cases.h"
#include "tests/support/random_graph.h"

static const char *read_sample(Sketch *sketch) {
  const char *sample = read_file(sketch->arena, "tests/ir/sample.ir", NULL);
  assert_non_null(sample);
  return sample;
}

static void expect_printed(Sketch *sketch, const char *text, const char *expected) {
  Module *module = parse_text(sketch, text);
  assert_string_equal(sketch->messages, "");
  assert_string_equal(module_text(sketch->arena, module), expected);
}

static void the_sample_prints_as_it_is_written(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  expect_printed(sketch, read_sample(sketch), read_sample(sketch));
  Module *module = parse_text(sketch, read_sample(sketch));
  assert_int_equal(module->stream_count, 1);
  assert_string_equal(find_entry(module, "train", 1)->body->first->next->attributes.name,
                      "sample \"counts\"\n");
  sketch_destroy(sketch);
}

static void layout_and_shorthand_change_nothing(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  expect_printed(sketch,
                 "\xef\xbb\xbf// A comment.\r\n\r\n\t%x=parameter:f32[ 2,3 ] // Another.\r\n%y = reduce_sum "
                 "%x , axes=1\r\noutput %y",
                 "%x = parameter : f32[2, 3]\n%y = reduce_sum %x, axes=[1] : f32[2]\noutput %y\n");
  expect_printed(sketch, "", "");
  sketch_destroy(sketch);
}

static void new_values_get_labels_that_are_free(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Module *module = parse_text(sketch, "%1 = parameter name=\"x\" : f32[]\n%y = negate %1\n");
  Builder builder = builder_at_end(module, module->entries.items[0].body);
  Node *copy = op_unary(&builder, OP_EXP, op_parameter(&builder, "y", SCALAR(F32)));
  copy->label = "y";
  op_parameter(&builder, "z", SCALAR(F32));
  assert_string_equal(
      module_text(sketch->arena, module),
      "%1 = parameter name=\"x\" : f32[]\n%y = negate %1 : f32[]\n%0 = parameter name=\"y\" : f32[]\n"
      "%2 = exp %0 : f32[]\n%z = parameter : f32[]\n");
  sketch_destroy(sketch);
}

// However a size was derived, it reads back as that very size.
static void sizes_read_back(void **state) {
  Sketch *sketch = sketch_create(*(uint64_t *)*state);
  Size size = symbolic_size(sketch, 0, 100), other = symbolic_size(sketch, 0, 37);
  for (int step = 0; step < 6; step++) {
    int factor = RANDOM_ITEM(sketch, 1, 1, 2), offset = random_integer(sketch, -4, 4);
    if (one_in(sketch, 4)) other = size_of_piece(&sketch->module->sizes, other, 7);
    if (step == 3 && one_in(sketch, 2)) size = size_product(&sketch->module->sizes, other, size);
    size = one_in(sketch, 5)
               ? size_sum(&sketch->module->sizes, other, size)
               : size_formula(&sketch->module->sizes, size, factor, offset, random_integer(sketch, 1, 3));
  }
  real_input(sketch, TENSOR(F32, size));
  Module *copy = copy_module(sketch, sketch->module);
  assert_int_equal(evaluate_size(&copy->sizes, size_of(copy->entries.items[0].body->first, 0),
                                 sketch->bindings[1].items, 2),
                   size_in_bucket(sketch, size, 1));
  sketch_destroy(sketch);
}

#define X "%x = parameter : f32[2]\n"
#define COND "%c = parameter : bool[]\n%r = cond %c : f32[] {\n%a = constant : f32[]\nyield %a\n} {\n"

static const struct {
  const char *text, *message;
} mistakes[] = {
    {X "%y = tanhh %x", "text:2: error: expected an op, found 'tanhh'; did you mean 'tanh'?"},
    {X "\n%y = exp %z", "text:3: error: %z is not defined"},
    {X "%x = exp %x", "text:2: error: %x is defined already, on line 1"},
    {X "%y = exp %x : f32[3]", "text:2: error: exp has the type f32[3], but its operands give f32[2]"},
    {X "%y = add %x", "text:2: error: add cannot take 1 operands"},
    {X "%y = reduce_sum %x, axs=[0]", "found 'axs'; did you mean"},
    {X "%y = reduce_sum %x, axes=[0], axes=[0]", "text:2: error: the attribute axes is given twice"},
    {X "%y = reduce_sum %x, axes=[0, 1, 2, 3, 4, 5, 6, 7, 8]", "a list has more than 8 integers"},
    {X "exp %x", "text:2: error: exp has one value, but the line names 0"},
    {X "%y = output %x", "output has no value, but the line names 1"},
    {X "%y = exp %x %x", "expected the end of the line, found '%x'"},
    {X "output %x", "text:2: error: output x has the name of another input or output"},
    {X "%y = argument : f32[]", "arguments are named on the first line of an op's body"},
    {X "update_state %x", "text:2: error: update_state x names no state slot"},
    {"%x = parameter", "text:1: error: expected ':', found the end of the text"},
    {"%x = parameter : f64[2]", "expected an element type, found 'f64'"},
    {"%x = parameter : f32[-2]", "expected a size, found '-2'"},
    {"%x = parameter : f32[(n+1)/0]", "a size's factor and divisor must be positive"},
    {"%x = parameter : f32[99999999999999999999]", "the integer 99999999999999999999 is out of range"},
    {"%x = parameter : f32[2000000000, 2000000000]", "a tensor has more than 2^48 elements"},
    {"%x = parameter : f32[1, 1, 1, 1, 1, 1, 1, 1, 1]", "a tensor has more than 8 axes"},
    {"%x = parameter : i32[2 padded %x]", "%x is not defined"},
    {"%x = parameter name=\"x : f32[]\n", "text:1: error: a string has no closing quote"},
    {"%x = parameter name=\"\\n\" : f32[]", "a backslash needs two hexadecimal digits"},
    {"%x = constant data=[1, 2] : f32[3]", "data has 2 numbers for 3 elements"},
    {"%x = constant data=[1] : f32[n]", "only a constant of static sizes can have data"},
    {"%x = constant value=one : f32[]", "expected a number, found 'one'"},
    {"%x = \x80", "expected an op, found the byte 0x80"},
    {COND "yield %a\n}", "text:6: error: %a belongs to a body that has ended"},
    {COND "%p = parameter : f32[]\nyield %p\n}", "text:6: error: parameter p is inside a body"},
    {COND "}", "text:2: error: cond needs two bodies without arguments, with a yield for each result"},
    {COND, "text:6: error: expected '}', found the end of the text"},
    {"entry \"a\" {\n}\nentry \"a\" {\n}", "text:3: error: entry point a appears twice"},
    {"entry \"a\" {\n" X "}\nentry \"b\" {\noutput %x\n}", "text:5: error: %x is not defined"},
    {"entry \"a\" {\n}\n" X, "text:3: error: expected 'entry', found '%x'"},
    {"slot \"s\" weight : f32[n]", "text:1: error: state slot s is not static and dense"},
};

static void mistakes_name_their_line_and_cause(void **state) {
  (void)state;
  for (int index = 0; index < COUNT_OF(mistakes); index++) {
    Sketch *sketch = sketch_create(0);
    assert_null(parse_text(sketch, mistakes[index].text));
    assert_contains(sketch->messages, mistakes[index].message);
    assert_int_equal(sketch->diagnostics.error_count, 1);
    sketch_destroy(sketch);
  }
}

static void deep_or_binary_text_is_refused(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  const char *parts[][2] = {{"%x = parameter : f32[", "("}, {"%c = parameter : bool[]\n", "cond %c {\n"}};
  for (int index = 0; index < COUNT_OF(parts); index++) {
    Text text = text_create(sketch->arena);
    text_print(&text, "%s", parts[index][0]);
    for (int depth = 0; depth < 100000; depth++) text_print(&text, "%s", parts[index][1]);
    assert_null(parse_text(sketch, text.bytes));
  }
  assert_null(
      parse_module(sketch->arena, &sketch->diagnostics, (Location){"text", 1}, X "\0junk", sizeof X + 4));
  assert_string_equal(
      sketch->messages,
      "text:1: error: this is nested more than 64 deep\ntext:66: error: this is nested more than 64 deep\n"
      "text:2: error: the text has a NUL byte; is it UTF-8?\n");
  sketch_destroy(sketch);
}

// Replaces a few characters by nothing, by a troublesome token, or by a stretch from elsewhere.
static const char *damage(Sketch *sketch, const char *text) {
  static const char *const tokens[] = {"",   "0", "-1", "9",           "2147483647", ", 1",      "n",
                                       "\n", "}", "[]", " padded %x0", ", %x1",      ", axis=7", ", count=3"};
  int length = (int)strlen(text), at = random_integer(sketch, 0, length);
  if (one_in(sketch, 2)) at += (int)strcspn(text + at, "0123456789");
  int end = (int)smaller(length, at + RANDOM_ITEM(sketch, 0, 1, 1, 1, 3, 12));
  const char *other = one_in(sketch, 4) ? text + random_integer(sketch, 0, length)
                                        : tokens[random_integer(sketch, 0, COUNT_OF(tokens) - 1)];
  return format_string(sketch->arena, "%.*s%.12s%s", at, text, other, text + end);
}

static void damaged_text_parses_or_gives_one_error(void **state) {
  uint64_t seed = *(uint64_t *)*state;
  Sketch *sketch = random_sketch(seed, seed % 2);
  const char *text =
      seed % 8 == 0 ? read_sample(sketch) : module_text(sketch->arena, copy_module(sketch, sketch->module));
  for (int round = 0; round < 100; round++) {
    const char *damaged = damage(sketch, text);
    sketch->diagnostics.error_count = 0;
    Module *module = parse_text(sketch, damaged);
    assert_int_equal(sketch->diagnostics.error_count, module == NULL);
    if (module == NULL) continue;
    copy_module(sketch, module);
    text = damaged;
  }
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  ADD_TEST(&suite, the_sample_prints_as_it_is_written);
  ADD_TEST(&suite, layout_and_shorthand_change_nothing);
  ADD_TEST(&suite, new_values_get_labels_that_are_free);
  ADD_TEST(&suite, mistakes_name_their_line_and_cause);
  ADD_TEST(&suite, deep_or_binary_text_is_refused);
  add_seeded_tests(&suite, "sizes", sizes_read_back, 40);
  add_seeded_tests(&suite, "damaged", damaged_text_parses_or_gives_one_error, 40);
  return run_suite(&suite, argument_count, arguments);
}
