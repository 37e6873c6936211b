// A recurrent layer costs one launch a round, forward and backward, and still gives the right
// values.
#include "models/layers/recurrent.h"
#include "passes/schedule.h"
#include "runtime/core/stapes.h"
#include "tests/support/compiled.h"
#include "tests/support/suite.h"

typedef struct {
  const char *name;
  RnnType type;
  Precision precision;
  int directions, rows, units;
  bool reverse, uses_last_state;
  int forward_launches;  // Backward there is always one.
} Recurrence;

static const Recurrence recurrences[] = {
    {"lstm_f32", RNN_LSTM, PRECISION_F32, 1, 3, 12, false, false, 1},
    {"lstm_bf16", RNN_LSTM, PRECISION_BF16, 1, 18, 32, false, true, 1},
    {"long_lstm_bf16", RNN_LSTM, PRECISION_BF16, 1, 2, 144, false, false, 1},
    {"lstm_two_way_f32", RNN_LSTM, PRECISION_F32, 2, 2, 4, true, true, 1},
    {"lstm_two_way_bf16", RNN_LSTM, PRECISION_BF16, 2, 3, 16, false, false, 1},
    {"gru_f32", RNN_GRU, PRECISION_F32, 1, 3, 20, true, false, 1},
    {"gru_bf16", RNN_GRU, PRECISION_BF16, 1, 1, 8, true, true, 1},
    {"gru_two_way_f32", RNN_GRU, PRECISION_F32, 2, 3, 8, false, true, 1},
    {"gru_two_way_tf32", RNN_GRU, PRECISION_TF32, 2, 3, 16, false, false, 1},
    {"gru_two_way_bf16", RNN_GRU, PRECISION_BF16, 2, 3, 32, false, false, 1},
    // Gates that are not whole chunks have a launch of their own.
    {"odd_lstm_f32", RNN_LSTM, PRECISION_F32, 2, 3, 5, false, true, 2},
    {"odd_gru_bf16", RNN_GRU, PRECISION_BF16, 2, 3, 12, true, false, 2},
};

// Returns the weighted sum of what the direction outputs.
static Node *add_direction(Sketch *sketch, const Recurrence *recurrence, Node *frames, Node *rounds) {
  Builder *builder = &sketch->builder;
  bool is_lstm = recurrence->type == RNN_LSTM;
  int64_t units = recurrence->units, width = units * (is_lstm ? 4 : 3);
  RnnCell cell = {.type = recurrence->type, .units = units};
  cell.kernel = real_input(sketch, TENSOR(F32, size_of(frames, 2), width));
  cell.recurrent_kernel = input_between(sketch, TENSOR(F32, units, width), -0.2, 0.2);
  cell.bias = real_input(sketch, TENSOR(F32, width));
  if (!is_lstm) cell.recurrent_bias = real_input(sketch, TENSOR(F32, width));

  Node *scan = begin_scan(builder, size_of(frames, 0), rounds);
  scan->attributes.reverse = recurrence->reverse;
  RnnState state = {.count = is_lstm ? 2 : 1};
  for (int part = 0; part < state.count; part++) {
    Type type = TENSOR(F32, size_of(frames, 1), units);
    state.parts[part] =
        add_carry(builder, scan,
                  recurrence->uses_last_state ? real_input(sketch, type) : op_constant(builder, type, 0));
  }
  Builder body = builder_in_body(builder, scan, 0);
  RnnState next = rnn_step(&body, &cell, add_slice(builder, scan, frames), state), last = next;
  for (int part = 0; part < state.count; part++)
    last.parts[part] = set_next(scan, state.parts[part], next.parts[part]);
  Node *outputs = add_stack(builder, scan, next.parts[0]);
  finish_node(builder, scan);
  op_output(builder, format_string(sketch->arena, "outputs_%d", scan->id), outputs);
  Node *sum = weighted_sum(sketch, outputs);
  for (int part = 0; recurrence->uses_last_state && part < state.count; part++)
    sum = op_add(builder, sum, weighted_sum(sketch, last.parts[part]));
  return sum;
}

// Of at most 5 rounds.
static Sketch *sketch_of(const Recurrence *recurrence, int rounds) {
  Sketch *sketch = sketch_create((uint64_t)recurrence->units);
  sketch->precision = recurrence->precision;
  Node *length = GIVEN(sketch, SCALAR(I32), rounds), *loss = op_real(&sketch->builder, 0);
  Size rows = symbolic_size(sketch, 2, recurrence->rows);
  Node *frames = real_input(sketch, TENSOR(F32, 5, rows, 3));
  for (int direction = 0; direction < recurrence->directions; direction++)
    loss = op_add(&sketch->builder, loss, add_direction(sketch, recurrence, frames, length));
  output_gradients(sketch, loss);
  return sketch;
}

static void check_launches(void **state) {
  const Recurrence *recurrence = *state;
  Sketch *sketch = sketch_of(recurrence, 5);
  const Schedule *schedule = schedule_of_sketch(sketch, find_target("sm_80"));
  Text text = text_create(sketch->arena);
  print_schedule(&text, schedule);
  const StepList *steps = &schedule->entries.items[1].steps;
  int loops = 0;
  for (int position = 0; position < steps->count; position++) {
    const Step *step = steps->items[position];
    if (step->kind != STEP_LOOP) continue;
    int launches = loops++ == 0 ? recurrence->forward_launches : 1;
    if (step->body.count != launches)
      fail_msg("loop %d should have %d launches:\n%s", loops, launches, strstr(text.bytes, "  loop"));
  }
  assert_int_equal(loops, 2);
  sketch_destroy(sketch);
}

static void check_values(const Recurrence *recurrence, int rounds) {
  Sketch *sketch = sketch_of(recurrence, rounds);
  check_generated_code(sketch, find_target("sm_80"));
  check_generated_code(sketch, find_target(NULL));
  sketch_destroy(sketch);
}

static void check_some_rounds(void **state) { check_values(*state, 4); }

static void no_rounds_and_all_rounds(void **state) {
  (void)state;
  for (const Recurrence *each = recurrences; each < recurrences + COUNT_OF(recurrences); each++) {
    if (!each->uses_last_state || each->precision != PRECISION_F32) continue;
    check_values(each, 0);
    check_values(each, 5);
  }
}

// The directions' weights would evict each other from the cache.
static void a_cpu_keeps_directions_apart(void **state) {
  (void)state;
  Sketch *sketch = sketch_of(&(Recurrence){.type = RNN_LSTM, .directions = 2, .rows = 3, .units = 64}, 5);
  const StepList *steps = &schedule_of_sketch(sketch, find_target(NULL))->entries.items[0].steps;
  int loops = 0;
  for (int position = 0; position < steps->count; position++) {
    if (steps->items[position]->kind != STEP_LOOP) continue;
    assert_int_equal(steps->items[position]->body.count, 1);
    loops++;
  }
  assert_int_equal(loops, 4);
  sketch_destroy(sketch);
}

static void expect_groups(Sketch *sketch, const Target *target, int groups) {
  const StepList *steps = &schedule_of_sketch(sketch, target)->entries.items[0].steps;
  assert_int_equal(steps->items[steps->count - 1]->kernel->groups, groups);
  check_generated_code(sketch, target);
}

static int count_reversible_launches(const StapesHeader *image) {
  const StapesCommand *commands = STAPES_TABLE(image, StapesCommand, commands);
  int count = 0;
  for (const StapesCommand *loop = commands; loop < commands + image->commands.count; loop++)
    for (int64_t inside = 1; loop->kind == STAPES_LOOP && inside <= loop->body_length; inside++)
      count += loop[inside].kind == STAPES_LAUNCH && loop[inside].reverse;
  return count;
}

// Wide enough to be shared out in uneven tasks, and to be prefetched. With few rows, the second round runs
// its tasks backwards.
static void a_cpu_cuts_wide_gates_alike(void **state) {
  const Recurrence *recurrence = *state;
  for (int version = 3; version <= 4; version++) {
    Sketch *sketch = sketch_of(recurrence, 2);
    const Target *target = find_target(format_string(sketch->arena, "x86-64-v%d", version));
    Program *program = program_of_sketch(sketch, runnable_form(sketch->arena, target));
    // Forward and backward, in each bucket that has few rows.
    assert_int_equal(count_reversible_launches(program->image), recurrence->rows <= 12 ? 4 : 2);
    check_program(sketch, program, tolerance_of(PRECISION_F32));
    sketch_destroy(sketch);
  }
}

// Outside a loop and in larger blocks, with a last block that is partly empty.
static void any_product_takes_its_gates(void **state) {
  (void)state;
  for (int groups = 2; groups <= MAX_GROUPS; groups++) {
    Sketch *sketch = sketch_create((uint64_t)groups);
    sketch->precision = groups == 3 ? PRECISION_TF32 : PRECISION_BF16;
    Builder *builder = &sketch->builder;
    const int64_t width = 80;
    Node *input = real_input(sketch, TENSOR(F32, 2500, 8));
    Node *gates = op_matmul(builder, input, real_input(sketch, TENSOR(F32, 8, groups * width)));
    Node *gated = op_slice(builder, gates, 1, 0, width);
    for (int group = 1; group < groups; group++)
      gated = op_multiply(builder, gated,
                          op_unary(builder, OP_SIGMOID, op_slice(builder, gates, 1, group * width, width)));
    op_output(builder, "gated", gated);
    op_output(builder, "gates", gates);
    expect_groups(sketch, find_target("sm_80"), groups);
    sketch->precision = PRECISION_F32;
    expect_groups(sketch, runnable_form(sketch->arena, find_target("x86-64-v3")), groups);
    sketch_destroy(sketch);
  }
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  for (const Recurrence *each = recurrences; each < recurrences + COUNT_OF(recurrences); each++) {
    add_test(&suite, format_string(suite.arena, "launches/%s", each->name), check_launches, each);
    add_test(&suite, format_string(suite.arena, "values/%s", each->name), check_some_rounds, each);
  }
  ADD_TEST(&suite, any_product_takes_its_gates);
  static const Recurrence wide[] = {
      {.name = "wide/lstm", .type = RNN_LSTM, .directions = 1, .rows = 4, .units = 320},
      {.name = "wide/gru", .type = RNN_GRU, .directions = 1, .rows = 13, .units = 192}};
  for (int index = 0; index < COUNT_OF(wide); index++)
    add_test(&suite, wide[index].name, a_cpu_cuts_wide_gates_alike, &wide[index]);
  ADD_TEST(&suite, no_rounds_and_all_rounds);
  ADD_TEST(&suite, a_cpu_keeps_directions_apart);
  return run_suite(&suite, argument_count, arguments);
}
