// Each GPU schedule, in a graph that is seen to take it: every tiling with every layout of its operands, each
// kind of reduction, and the rest. The linker sends the compiler's calls of choose_tiling here, so that a
// small product can have any tiling.
#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

#include "codegen/cuda/tiling.h"
#include "tests/support/cuda_cases.h"
#include "tests/support/op_cases.h"

Tiling real_tiling(const TilingProblem *problem) __asm__("__real_choose_tiling");
Tiling forced_tiling(const TilingProblem *problem) __asm__("__wrap_choose_tiling");

typedef struct {
  const CudaKind *kind;
  TilingProblem problem;
  Tiling tiling;
} TilingCase;

static const TilingCase *forced;
static int forced_count;

Tiling forced_tiling(const TilingProblem *problem) {
  if (forced == NULL) return real_tiling(problem);
  assert_int_equal(problem->precision, forced->problem.precision);
  assert_memory_equal(problem->has_term_lines, forced->problem.has_term_lines,
                      sizeof problem->has_term_lines);
  forced_count++;
  return forced->tiling;
}

// Eighths are exact in every precision, and their sums of products in f32.
static Node *eighths(Sketch *sketch, Type type) {
  double *values = NEW_ARRAY(sketch->arena, double, element_count(&type));
  for (int64_t at = 0; at < element_count(&type); at++) values[at] = random_integer(sketch, -8, 8) / 8.0;
  return given_input(sketch, type, values);
}

// Of the copies to shared memory and the loads of matrices from it.
static void check_main_loops(Sketch *sketch, const char *path, double least_sector_use) {
  json_t *report = json_load_file(path, 0, NULL), *kernel = NULL, *line = NULL;
  size_t kernel_number = 0, line_number = 0;
  int64_t wavefronts = 0, conflicts = 0;
  json_array_foreach(json_object_get(report, "kernels"), kernel_number, kernel) {
    double used = 0, loaded = 0;
    json_array_foreach(json_object_get(kernel, "lines"), line_number, line) {
      const char *opcode = json_string_value(json_object_get(line, "opcode"));
      if (!starts_with(opcode, "cp.async") && !starts_with(opcode, "ldmatrix")) continue;
      wavefronts += json_integer_value(json_object_get(line, "shared_wavefronts"));
      conflicts += json_integer_value(json_object_get(line, "shared_conflicts"));
      used += json_number_value(json_object_get(line, "global_load_bytes"));
      loaded += 32 * json_number_value(json_object_get(line, "global_load_sectors"));
    }
    if (used < least_sector_use * loaded)
      fail_sketch(sketch, "a kernel uses %.3f of its sectors", used / loaded);
  }
  json_decref(report);
  if (wavefronts == 0 || conflicts != 0)
    fail_sketch(sketch, "%d of the tiles' %d wavefronts are conflicts", (int)conflicts, (int)wavefronts);
}

static void check_with_counters(Sketch *sketch, Program *program, double tolerance, double least_sector_use) {
  char counters[] = P_tmpdir "/stapes-counters-XXXXXX";
  close(mkstemp(counters));
  setenv("STAPES_GPU_COUNTERS", counters, true);
  check_program(sketch, program, tolerance);
  unsetenv("STAPES_GPU_COUNTERS");
  if (program->target->capability >= 80) check_main_loops(sketch, counters, least_sector_use);
  unlink(counters);
}

// A whole block and a ragged one each way, and terms enough to go round the stages.
static void check_tiling(void **state) {
  const TilingCase *test = *state;
  Sketch *sketch = sketch_create(0);
  sketch->precision = test->kind->precision;
  const bool *has_term_lines = test->problem.has_term_lines;
  int rows = test->tiling.rows + 3, columns = test->tiling.columns + 5;
  // Past 8 lines, the steps of a line are unrolled, and before that they are a loop.
  int lines = (has_term_lines[0] == has_term_lines[1] ? 8 : 4);
  int terms = lines * LINE_CHUNKS * chunk_elements(sketch->precision) + 7;
  Node *left = eighths(sketch, has_term_lines[0] ? TENSOR(F32, terms, rows) : TENSOR(F32, rows, terms));
  Node *right =
      eighths(sketch, has_term_lines[1] ? TENSOR(F32, terms, columns) : TENSOR(F32, columns, terms));
  const char *equation = format_string(sketch->arena, "%s,%s->mn", has_term_lines[0] ? "km" : "mk",
                                       has_term_lines[1] ? "kn" : "nk");
  op_output(&sketch->builder, "product", op_dot(&sketch->builder, equation, left, right));

  forced = test;
  forced_count = 0;
  Program *program = program_of_sketch(sketch, find_target(test->kind->architecture));
  forced = NULL;
  assert_true(forced_count > 0);
  check_with_counters(sketch, program, 0, 0);
  sketch_destroy(sketch);
}

// A test for each tiling that some shape gets.
static void add_tiling_tests(Suite *suite, const CudaKind *kind, bool left_lines, bool right_lines) {
  static const int64_t sizes[] = {1, 8, 16, 32, 48, 64, 96, 128, 256, 1000, 4096, 100000};
  enum { SIZES = COUNT_OF(sizes) };
  int first = suite->tests.count;
  for (int shape = 0; shape < SIZES * SIZES * SIZES; shape++) {
    TilingProblem problem = {.outer_count = sizes[shape % SIZES],
                             .extents = {sizes[shape / SIZES % SIZES], sizes[shape / SIZES / SIZES]},
                             .has_term_lines = {left_lines, right_lines},
                             .precision = kind->precision};
    TilingCase test = {kind, problem, real_tiling(&problem)};
    const char *name = format_string(suite->arena, "%s/%s/tiling/%dx%d/%s,%s", kind->architecture,
                                     precision_name(kind->precision), test.tiling.rows, test.tiling.columns,
                                     left_lines ? "km" : "mk", right_lines ? "kn" : "nk");
    int known = first;
    while (known < suite->tests.count && !same_string(suite->tests.items[known].name, name)) known++;
    if (known == suite->tests.count)
      add_test(suite, name, check_tiling, arena_copy(suite->arena, &test, sizeof test));
  }
}

// What a compiled graph can be seen to have.
typedef enum {
  MAP = 1 << 0,
  SCATTER = 1 << 1,
  PRODUCT = 1 << 2,
  REDUCES = 1 << 3,
  PHASES = 1 << 4,
  SHARED_LAUNCH = 1 << 5,
  WAVEFRONT = 1 << 6,
  SHUFFLES = 1 << 7,
  BARRIERS = 1 << 8,
  ATTENTION = 1 << 9,
  VOTES = 1 << 10,
} Sign;

typedef struct {
  const char *name;
  Node *(*build)(Sketch *sketch, Builder *builder, Type type);
  Size rows, columns;
  Sign present, absent;
} ScheduleCase;

static Node *swish(Sketch *sketch, Builder *builder, Type type) {
  Node *input = real_input(sketch, type);
  return op_multiply(builder, input, op_unary(builder, OP_SIGMOID, input));
}

static Node *row_sums(Sketch *sketch, Builder *builder, Type type) {
  return op_reduce_sum(builder, real_input(sketch, type), INTEGERS(1));
}

static Node *column_sums(Sketch *sketch, Builder *builder, Type type) {
  return op_reduce_sum(builder, real_input(sketch, type), INTEGERS(0));
}

static Node *softmax(Sketch *sketch, Builder *builder, Type type) {
  return op_scale(builder, op_softmax(builder, real_input(sketch, type), 1), 100);
}

static Node *embedding_gradient(Sketch *sketch, Builder *builder, Type type) {
  Node *table = real_input(sketch, type), *gradient = NULL;
  Node *rows = op_take(builder, table, input_between(sketch, TENSOR(I32, 50), -1, (double)size_of(table, 0)));
  op_gradient(builder, weighted_sum(sketch, rows), 1, &table, &gradient);
  return gradient;
}

// Each line has its own positions, as the labels of a CTC loss do.
static Node *scatter_along(Sketch *sketch, Builder *builder, Type type, int axis) {
  Size size = type.axes[axis].size;
  type.axes[axis].size = 70;
  Node *updates = real_input(sketch, type);
  return op_scatter(builder, updates, axis, 1,
                    input_between(sketch, with_element(type, I32), -2, (double)size + 2), size);
}

static Node *scatter_in_rows(Sketch *sketch, Builder *builder, Type type) {
  return scatter_along(sketch, builder, type, 1);
}

static Node *scatter_in_columns(Sketch *sketch, Builder *builder, Type type) {
  return scatter_along(sketch, builder, type, 0);
}

static Node *added_rows(Sketch *sketch, Builder *builder, Type type) {
  Node *table = real_input(sketch, type),
       *rows = input_between(sketch, TENSOR(I32, 70), -1, (double)size_of(table, 0) + 1);
  return op_add_rows(builder, table, rows, real_input(sketch, TENSOR(F32, 70, size_of(table, 1))));
}

static Node *weight_gradient(Sketch *sketch, Builder *builder, Type type) {
  Node *left = eighths(sketch, type);
  return op_dot(builder, "km,kn->mn", left, eighths(sketch, type));
}

static Node *three_kernels(Sketch *sketch, Builder *builder, Type type) {
  op_output(builder, "sums", column_sums(sketch, builder, type));
  op_output(builder, "product", weight_gradient(sketch, builder, type));
  return swish(sketch, builder, type);
}

static Node *lattice(Sketch *sketch, Builder *builder, Type type) {
  Axis rows = type.axes[0], frames = ragged_axis(sketch, rows, type.axes[1].size, 9);
  Node *logits = real_input(sketch, SHAPED(F32, rows, frames, DENSE(5)));
  return op_ctc_loss(builder, logits, input_between(sketch, TENSOR(I32, rows.size, 4), 1, 4));
}

// Takes all four of its kernels.
static Node *attention(Sketch *sketch, Builder *builder, Type type) {
  Size frames = type.axes[0].size, size = type.axes[1].size;
  Node *inputs[] = {real_input(sketch, TENSOR(F32, 1, frames, 2, size)), NULL}, *gradients[2];
  inputs[1] = real_input(sketch, TENSOR(F32, 2 * frames - 1, 2, size));
  Attention parts = {.query = inputs[0],
                     .key = inputs[0],
                     .value = inputs[0],
                     .position_query = inputs[0],
                     .positions = inputs[1]};
  Node *attended = op_attention(builder, &parts);
  op_gradient(builder, weighted_sum(sketch, attended), 2, inputs, gradients);
  op_output(builder, "d_positions", gradients[1]);
  return op_add(builder, attended, gradients[0]);
}

static void narrow_heads_fill_sectors_without_bank_conflicts(void **state) {
  (void)state;
  for (int is_bf16 = 0; is_bf16 < 2; is_bf16++) {
    Sketch *sketch = sketch_create(0);
    sketch->precision = is_bf16 ? PRECISION_BF16 : PRECISION_TF32;
    op_output(&sketch->builder, "value", attention(sketch, &sketch->builder, TENSOR(F32, 70, 36)));
    check_with_counters(sketch, program_of_sketch(sketch, find_target("sm_80")),
                        tolerance_of(sketch->precision), is_bf16 ? 0.9 : 0);
    sketch_destroy(sketch);
  }
}

// The first kernel's windows are stored whole, and the second's along the bins alone.
static void windows_of_one_channel_fill_sectors(void **state) {
  (void)state;
  const struct { Size bins, frame_taps, bin_taps, filters; } cases[] = {{80, 3, 3, 16}, {32, 5, 9, 32}};
  for (int index = 0; index < COUNT_OF(cases); index++) {
    Sketch *sketch = sketch_create(0);
    Builder *builder = &sketch->builder;
    sketch->precision = PRECISION_BF16;
    Axis rows = DENSE(2), frames = ragged_axis(sketch, rows, 16, 11);
    Node *input = real_input(sketch, SHAPED(F32, rows, frames, DENSE(cases[index].bins), DENSE(1)));
    Node *kernel = real_input(
        sketch, TENSOR(F32, cases[index].frame_taps, cases[index].bin_taps, 1, cases[index].filters));
    Node *output = op_convolution(builder, input, kernel, INTEGERS(2, 2), INTEGERS(1, 1), ALIGN_SAME),
         *gradient = NULL;
    op_gradient(builder, weighted_sum(sketch, output), 1, &kernel, &gradient);
    op_output(builder, "output", output);
    op_output(builder, "gradient", gradient);
    check_with_counters(sketch, program_of_sketch(sketch, find_target("sm_80")), tolerance_of(PRECISION_BF16),
                        0.9);
    sketch_destroy(sketch);
  }
}

// By a map, and by sums of rows and of columns, none of which stores bf16.
static void bf16_is_loaded_16_bytes_at_a_time(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *product = op_unary(builder, OP_ROUND, weight_gradient(sketch, builder, TENSOR(F32, 8, 72)));
  op_output(builder, "rows", op_reduce_sum(builder, product, INTEGERS(1)));
  Node *columns = op_reduce_sum(builder, product, INTEGERS(0));
  op_output(builder, "centred",
            op_subtract(builder, product, op_broadcast(builder, columns, product->type, INTEGERS(1))));
  Program *program = program_of_sketch(sketch, find_target("sm_80"));
  const char *ptx = program_ptx(sketch->arena, program);
  assert_non_null(strstr(ptx, "ld.global.v4.b32"));
  assert_null(strstr(ptx, "ld.global.v2.b32"));
  assert_null(strstr(ptx, "b16 \t{"));
  check_program(sketch, program, tolerance_of(PRECISION_F32));
  sketch_destroy(sketch);
}

static const ScheduleCase schedule_cases[] = {
    {"map_of_vectors", swish, 70, 24, MAP, BARRIERS},
    {"map_of_scalars", swish, 70, 7, MAP, BARRIERS},
    {"row_for_a_thread", row_sums, 300, 3, REDUCES, SHUFFLES | BARRIERS},
    {"row_for_part_of_a_warp", row_sums, 70, 36, REDUCES | SHUFFLES, BARRIERS},
    {"row_for_a_warp", row_sums, 11, 333, REDUCES | SHUFFLES, BARRIERS},
    {"row_for_a_block", row_sums, 3, 4100, REDUCES | SHUFFLES | BARRIERS, 0},
    {"column_for_a_thread", column_sums, 3, 1100, REDUCES, SHUFFLES | BARRIERS},
    {"column_for_a_team", column_sums, 150, 44, REDUCES | BARRIERS, SHUFFLES},
    {"phases_for_a_warp", softmax, 11, 333, PHASES | SHUFFLES, MAP},
    {"phases_for_a_block", softmax, 3, 4100, PHASES | SHUFFLES, MAP},
    {"scatter_of_rows", embedding_gradient, 30, 140, SCATTER | VOTES, 0},
    {"scatter_in_rows", scatter_in_rows, 5, 140, SCATTER | VOTES, 0},
    {"scatter_in_columns", scatter_in_columns, 9, 6, SCATTER, VOTES},
    {"added_rows", added_rows, 30, 140, VOTES, 0},
    {"split_sum", weight_gradient, 2048, 9, PRODUCT | REDUCES, 0},
    {"shared_launch", three_kernels, 40, 20, SHARED_LAUNCH | MAP | PRODUCT | REDUCES, 0},
    {"attention", attention, 70, 36, ATTENTION, PRODUCT},
    {"wavefront", lattice, 3, 12, WAVEFRONT, 0},
};

static Sign signs_of_kernel(const Kernel *kernel) {
  const Node *anchor = kernel->anchor;
  Sign signs = anchor == NULL             ? MAP
               : anchor->op == OP_DOT     ? PRODUCT
               : anchor->op == OP_SCATTER ? SCATTER
               : has_trait(anchor, TILED) ? ATTENTION
                                          : REDUCES;
  for (int index = 0; index < kernel->phases.count; index++)
    if (kernel->phases.items[index] > 0) signs |= PHASES;
  return signs;
}

// A kernel's offsets are 64-bit if one of its buffers is huge, so one is said to be. Nothing more is touched.
static void widen_offsets(Arena *arena, Kernel *kernel) {
  Address *address = &kernel->stores.items[0].address;
  if (address->buffer->bytes <= ELEMENT_BYTES) return;
  address->buffer = arena_copy(arena, address->buffer, sizeof(Buffer));
  address->buffer->bytes = 1L << 33;
}

static Sign visit_steps(Arena *arena, const StepList *steps, bool widens) {
  Sign signs = 0;
  for (int index = 0; index < steps->count; index++) {
    const Step *step = steps->items[index];
    signs |= visit_steps(arena, &step->body, widens) | (step->kind == STEP_TOGETHER ? SHARED_LAUNCH : 0) |
             (step->is_wavefront ? WAVEFRONT : 0);
    if (step->kind != STEP_KERNEL) continue;
    signs |= signs_of_kernel(step->kernel);
    if (widens) widen_offsets(arena, step->kernel);
  }
  return signs;
}

// With 32-bit offsets, and then with 64-bit ones.
static void check_schedule(void **state) {
  const ScheduleCase *test = *state;
  const Target *target = find_target("sm_80");
  Sketch *sketch = sketch_create(0);
  op_output(&sketch->builder, "value",
            test->build(sketch, &sketch->builder, TENSOR(F32, test->rows, test->columns)));
  const char *ptx[2];
  for (int widens = 0; widens < 2; widens++) {
    Schedule *schedule = schedule_of_sketch(sketch, target);
    Sign signs = visit_steps(sketch->arena, &schedule->entries.items[0].steps, widens);
    Program *program = program_of_schedule(sketch, schedule, target);
    ptx[widens] = program_ptx(sketch->arena, program);
    signs |= (strstr(ptx[widens], "shfl.sync") != NULL ? SHUFFLES : 0) |
             (strstr(ptx[widens], "vote.sync") != NULL ? VOTES : 0) |
             (strstr(ptx[widens], "bar.sync") != NULL ? BARRIERS : 0);
    assert_int_equal(signs & (test->present | test->absent), test->present);
    check_program(sketch, program, tolerance_of(PRECISION_F32));
  }
  assert_false(same_string(ptx[0], ptx[1]));
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  for (int index = 0; index < COUNT_OF(schedule_cases); index++)
    add_test(&suite, schedule_cases[index].name, check_schedule, &schedule_cases[index]);
  for (const CudaKind *kind = cuda_kinds; kind < cuda_kinds + CUDA_KIND_COUNT; kind++)
    for (int layouts = 0; layouts < 4; layouts++) add_tiling_tests(&suite, kind, layouts / 2, layouts % 2);
  ADD_TEST(&suite, narrow_heads_fill_sectors_without_bank_conflicts);
  ADD_TEST(&suite, windows_of_one_channel_fill_sectors);
  ADD_TEST(&suite, bf16_is_loaded_16_bytes_at_a_time);
  return run_suite(&suite, argument_count, arguments);
}
