// Tiled attention: its rules against the plain decomposition and against differences, and its code for
// CPUs and, under the stand-in driver, for GPUs, with lengths on either side of the tiles' edges and NaN in
// all padding.
#include "ir/tiled_attention.h"
#include "runtime/core/stapes.h"
#include "tests/support/compiled.h"
#include "tests/support/suite.h"

enum { HEADS = 2 };

typedef struct {
  int frames, lengths[2];
  int head_size;
  bool has_positions, has_dropout, causal;
  int chunk, history;
} Shape;

static const Shape shapes[] = {
    {1, {1, 0}, 4, .has_positions = true},
    {70, {64, 70}, 7, .has_positions = true, .has_dropout = true},
    {131, {129, 17}, 36, .has_positions = true},
    {67, {33, 65}, 44, .has_positions = true, .has_dropout = true, .causal = true},
    {97, {97, 32}, 64, .has_positions = true},
    {140, {128, 139}, 6, .has_positions = true, .chunk = 5, .history = 7},
    {135, {135, 63}, 16, .has_positions = true, .chunk = 48, .history = -1},
    {200, {193, 1}, 8, .has_positions = true, .causal = true, .chunk = 16, .history = 50},
    {130, {130, 31}, 7, .has_dropout = true},
    {66, {66, 16}, 64, .causal = true},
    {150, {15, 149}, 36, .chunk = 70, .history = 0},
    {270, {270, 257}, 5, .has_positions = true, .has_dropout = true},
    {40, {40, 35}, 128, .has_positions = true, .has_dropout = true},
    {9, {9, 2}, 1, .has_positions = true, .chunk = 1, .history = 2},
};

// Heads that leave room only for smaller tiles: each of those, and warps with and without a slice of the
// head.
typedef struct {
  const char *architecture;
  Precision precision;
  Shape shape;
} CodeCase;

static const CodeCase tight_cases[] = {
    {"sm_80", PRECISION_TF32, {70, {70, 33}, 128, .has_dropout = true}},
    {"sm_80", PRECISION_TF32, {37, {37, 17}, 128, .has_positions = true, .has_dropout = true}},
    {"sm_80", PRECISION_F32, {35, {35, 16}, 250, .causal = true}},
    {"sm_80", PRECISION_BF16, {40, {33, 40}, 256, .has_positions = true}},
    {"sm_61", PRECISION_F32, {70, {70, 47}, 36, .has_positions = true, .has_dropout = true}},
    {"sm_61", PRECISION_F32, {50, {49, 15}, 80, .has_positions = true, .chunk = 5, .history = 20}},
    {"sm_61", PRECISION_F32, {36, {36, 17}, 128, .has_dropout = true}},
};

// Two real rows, and a filler row whose length must not count.
static Sketch *sketch_of_shape(const Shape *shape, Precision precision) {
  Sketch *sketch = sketch_create((uint64_t)shape->frames);
  sketch->precision = precision;
  Axis rows = {3, GIVEN(sketch, SCALAR(I32), 2)};
  Axis frames = {shape->frames,
                 GIVEN(sketch, TENSOR(I32, 3), shape->lengths[0], shape->lengths[1], shape->frames)};
  Type type = SHAPED(F32, rows, frames, DENSE(HEADS), DENSE(shape->head_size));
  Attention attention = {.causal = shape->causal, .chunk = shape->chunk, .history = shape->history};
  // Scores this far apart make the running peak matter.
  attention.query = input_between(sketch, type, -4, 4);
  attention.key = real_input(sketch, type);
  attention.value = real_input(sketch, type);
  if (shape->has_positions) {
    attention.position_query = input_between(sketch, type, -4, 4);
    attention.positions = real_input(sketch, TENSOR(F32, 2 * shape->frames - 1, HEADS, shape->head_size));
  }
  if (shape->has_dropout) {
    attention.dropout_key = input_between(sketch, SCALAR(I32), -1000, 1000);
    attention.dropout_rate = 0.3;
  }
  Node *attended = op_attention(&sketch->builder, &attention);
  op_output(&sketch->builder, "attended", attended);
  output_gradients(sketch, weighted_sum(sketch, attended));
  return sketch;
}

static int count_tiled(const Module *module) {
  int count = 0;
  FOR_EACH_NODE (node, module->entries.items[0].body) count += has_trait(node, TILED);
  return count;
}

static void check_rules(void **state) {
  Sketch *sketch = sketch_of_shape(*state, PRECISION_F32);
  Tensors inputs = draw_inputs(sketch, 0);
  Tensors plain = run_interpreter(sketch, reference_module(sketch), SKETCH_ENTRY, 0, &inputs);
  decompose(sketch->module, &(PassOptions){.is_for_gpu = true});
  assert_int_equal(count_tiled(sketch->module), 1);
  Tensors tiled = run_interpreter(sketch, reference_module(sketch), SKETCH_ENTRY, 0, &inputs);
  expect_close(sketch, "tiled", &plain, &tiled, 1e-12);
  if (((const Shape *)*state)->frames <= 70) check_gradients(sketch);
  sketch_destroy(sketch);
}

static void check_code(void **state) {
  const CodeCase *test = *state;
  Sketch *sketch = sketch_of_shape(&test->shape, test->precision);
  // The loss is a sum that cancels, so it is no measure of its terms' errors; they are compared one by one.
  Node *loss = sketch->builder.region->first;
  while (loss->op != OP_OUTPUT || !same_string(loss->attributes.name, "loss")) loss = loss->next;
  unlink_node(loss);
  const Target *target = find_target(test->architecture);
  (target->capability > 0 || target == find_target(NULL) ? check_generated_code : check_schedules)(sketch,
                                                                                                   target);
  sketch_destroy(sketch);
}

static int count_tiled_for(int head_size, PassOptions options) {
  Sketch *sketch = sketch_of_shape(&(Shape){9, {9, 4}, head_size, .has_positions = true}, options.precision);
  options.buckets = &(BucketSizes){0};
  options.bucket_count = 1;
  options.panel_width = 16;
  int count = count_tiled(lowered_module(sketch, &options));
  sketch_destroy(sketch);
  return count;
}

static void tiles_are_used_where_they_fit(void **state) {
  (void)state;
  const struct {
    PassOptions options;
    int widest;
  } limits[] = {{{.is_for_gpu = true}, 192},
                {{.is_for_gpu = true, .precision = PRECISION_BF16}, 256},
                {{.is_for_gpu = true, .has_small_blocks = true}, 88}};
  for (int index = 0; index < COUNT_OF(limits); index++) {
    assert_int_equal(count_tiled_for(limits[index].widest, limits[index].options), 4);
    assert_int_equal(count_tiled_for(limits[index].widest + 1, limits[index].options), 0);
  }
  assert_int_equal(count_tiled_for(300, (PassOptions){0}), 2);
}

static void expect_refusal(const char *node, const char *message) {
  Sketch *sketch = sketch_create(0);
  const char *text =
      format_string(sketch->arena,
                    "%%heads = parameter : f32[2, 5, 3, 4]\n%%rows = parameter : f32[2, 3, 5]\n"
                    "%%lengths = parameter : i32[2]\n%%result = %s\n",
                    node);
  assert_null(parse_text(sketch, text));
  assert_contains(sketch->messages, message);
  sketch_destroy(sketch);
}

static void wrong_operands_are_named(void **state) {
  (void)state;
  expect_refusal("tiled_attention %heads, %heads, %heads, %rows, %lengths",
                 "operand 3 of tiled_attention must be i32[2, 3, 5], not f32[2, 3, 5]");
  expect_refusal("tiled_attention %heads, %heads, %heads, %heads, %heads, %lengths",
                 "attention needs the positions f32[9, 3, 4]");
  expect_refusal("attention_gradient %heads, %heads, %heads, %heads, %rows, %rows, %lengths, axis=2",
                 "no operand along that axis");
}

static int64_t working_bytes_for(int frames, const char *target) {
  Shape shape = {frames, {frames, frames}, 36, .has_positions = true, .has_dropout = true};
  Sketch *sketch = sketch_of_shape(&shape, target != NULL ? PRECISION_TF32 : PRECISION_F32);
  int64_t bytes = schedule_of_sketch(sketch, find_target(target))->entries.items[0].working_bytes;
  sketch_destroy(sketch);
  return bytes;
}

static void memory_grows_linearly(void **state) {
  (void)state;
  static const char *const targets[] = {"sm_80", NULL};
  for (int index = 0; index < COUNT_OF(targets); index++) {
    int64_t short_bytes = working_bytes_for(1024, targets[index]);
    assert_in_range(working_bytes_for(16 * 1024, targets[index]), 15 * short_bytes, 17 * short_bytes);
  }
}

// The forward kernel has 3 products, and the gradients by queries, keys and offsets have 5, 5 and 4.
static void the_gradients_share_a_launch_and_count_their_flops(void **state) {
  (void)state;
  Sketch *sketch = sketch_of_shape(&shapes[1], PRECISION_BF16);
  const StapesHeader *image = program_of_sketch(sketch, find_target("sm_86"))->image;
  int64_t product = 2L * 3 * HEADS * 70 * 70 * 7, flops[3] = {0};
  int count = 0;
  for (int64_t index = 0; index < image->commands.count && count < COUNT_OF(flops); index++) {
    flops[count] = STAPES_TABLE(image, StapesCommand, commands)[index].flops;
    count += flops[count] > 0;
  }
  assert_int_equal(count, 2);
  assert_int_equal(flops[0], 3 * product);
  assert_int_equal(flops[1], 14 * product);
  sketch_destroy(sketch);
}

// This machine's code takes every shape, and each other tile shape and bf16 a share.
static void add_cpu_tests(Suite *suite) {
  int count = 0;
  const Target *targets = all_targets(&count);
  for (int number = 0; number < COUNT_OF(shapes); number++) {
    CodeCase tests[] = {
        {NULL, PRECISION_F32, shapes[number]},
        {targets[number % count].name, number % 3 == 0 ? PRECISION_BF16 : PRECISION_F32, shapes[number]}};
    for (int index = 0; index < COUNT_OF(tests); index++)
      add_test(suite, format_string(suite->arena, "%s/%d", index == 0 ? "cpu" : "other_cpu", number),
               check_code, arena_copy(suite->arena, &tests[index], sizeof(CodeCase)));
  }
}

int main(int argument_count, char **arguments) {
  static const Precision precisions[] = {PRECISION_F32, PRECISION_TF32, PRECISION_BF16};
  Suite suite = suite_create();
  for (int number = 0; number < COUNT_OF(shapes); number++) {
    bool needs_bf16 = shapes[number].head_size > 64;
    if (!needs_bf16)
      add_test(&suite, format_string(suite.arena, "rules/%d", number), check_rules, &shapes[number]);
    for (int index = 0; index < COUNT_OF(precisions); index++) {
      if (needs_bf16 && precisions[index] != PRECISION_BF16) continue;
      CodeCase test = {"sm_80", precisions[index], shapes[number]};
      add_test(&suite, format_string(suite.arena, "%s/%d", precision_name(test.precision), number),
               check_code, arena_copy(suite.arena, &test, sizeof test));
    }
  }
  for (int number = 0; number < COUNT_OF(tight_cases); number++)
    add_test(&suite, format_string(suite.arena, "tight/%d", number), check_code, &tight_cases[number]);
  add_cpu_tests(&suite);
  ADD_TEST(&suite, tiles_are_used_where_they_fit);
  ADD_TEST(&suite, wrong_operands_are_named);
  ADD_TEST(&suite, memory_grows_linearly);
  ADD_TEST(&suite, the_gradients_share_a_launch_and_count_their_flops);
  return run_suite(&suite, argument_count, arguments);
}
