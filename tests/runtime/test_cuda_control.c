// Loops and branches on a GPU, both unrolled into a graph and profiled, beside the CPU's interpreter.
#include <stdlib.h>

#include "tests/runtime/driver_spy.h"
#include "tests/runtime/twin_kernels.h"

enum { TRACE_WORDS = 2048, CONTROLS = 3 };

typedef struct {
  ImageBuilder builder;
  StapesArgument trace, controls[CONTROLS], indices[STAPES_MAX_LOOP_DEPTH];
  StapesArgument minus_one, table;  // The table holds 10, 11, 12 and so on.
} Sample;

static Sample begin_sample(void) {
  Sample sample = {.builder = image_begin()};
  ImageBuilder *builder = &sample.builder;
  image_entry(builder, "main", -1);
  sample.trace = image_tensor(builder, "trace", STAPES_OUTPUT, STAPES_I32, TRACE_WORDS, 0);
  StapesArgument controls = image_tensor(builder, "controls", STAPES_INPUT, STAPES_I32, CONTROLS, 0);
  for (int64_t index = 0; index < CONTROLS; index++)
    sample.controls[index].offset = controls.offset + 4 * index;
  for (int depth = 0; depth < STAPES_MAX_LOOP_DEPTH; depth++)
    sample.indices[depth] = image_tensor(builder, "index", STAPES_OUTPUT, STAPES_I32, 0, 0);
  sample.minus_one = image_constant(builder, &(int32_t){-1}, 4);
  sample.table = image_constant(builder, &(int32_t){10}, 4);
  for (int32_t value = 11; value < 50; value++) image_constant(builder, &value, 4);
  StapesArgument zeros = image_constant(builder, (int32_t[COPY_WORDS]){0}, sizeof(int32_t[COPY_WORDS]));
  image_command(builder, "clear", twin_copy, (StapesCommand){.count = 1}, ARGUMENTS(sample.trace, zeros));
  return sample;
}

static void note(Sample *sample, StapesArgument value) {
  image_command(&sample->builder, "note", twin_note, (StapesCommand){.count = 1},
                ARGUMENTS(sample->trace, value));
}

static void count_down(Sample *sample, StapesArgument value) {
  image_command(&sample->builder, "add", twin_add, (StapesCommand){.count = 1},
                ARGUMENTS(value, sample->minus_one));
}

// Returns what end_control needs. `depth` is the count of loops around it.
static int begin_control(Sample *sample, StapesCommand command, StapesArgument control, int depth) {
  image_command(&sample->builder, "control", NULL, command,
                ARGUMENTS(control, sample->indices[depth % STAPES_MAX_LOOP_DEPTH]));
  return sample->builder.commands.count;
}

static void end_control(Sample *sample, int body) {
  sample->builder.commands.items[body - 1].body_length = sample->builder.commands.count - body;
}

typedef struct {
  const char *trace, *calls;
} Outcome;

// A run with other controls comes first: a graph serves them all, and no gate may remember it.
static Outcome run_image(const Sample *sample, const StapesHeader *image, bool profile,
                         const int32_t *controls) {
  StapesProgram *program = NULL;
  StapesError error;
  const StapesEntry *entry = stapes_find_entry(image, "main", -1);
  int32_t trace[TRACE_WORDS];
  assert_ok(
      stapes_load(image, sample->builder.kernels.items, (StapesOptions){1, profile, 0}, &program, &error));
  for (int run = 0; run < 2; run++) {
    assert_ok(stapes_write(program, stapes_find_tensor(image, entry, "controls"),
                           run == 0 ? (int32_t[CONTROLS]){3, 1, 2} : controls, sizeof(int32_t[CONTROLS]),
                           &error));
    assert_ok(stapes_run(program, entry, &error));
  }
  assert_ok(stapes_read(program, stapes_find_tensor(image, entry, "trace"), trace, sizeof trace, &error));
  Text values = text_create(test_arena), calls = text_create(test_arena);
  assert_in_range(trace[0], 0, TRACE_WORDS - 1);
  for (int index = 1; index <= trace[0]; index++) text_print(&values, "%d ", trace[index]);
  for (int64_t index = 0; profile && index < image->commands.count; index++) {
    StapesTiming timing = stapes_profile(program)[index];
    text_print(&calls, "%d ", (int)timing.calls);
    if (stapes_is_for_cuda(image)) assert_int_equal(timing.nanoseconds > 0, timing.calls > 0);
  }
  stapes_unload(program);
  return (Outcome){values.bytes, calls.bytes};
}

// The trace that all three ways of running agree on.
static const char *trace_of(Sample *sample, int32_t first, int32_t second, int32_t third) {
  int32_t controls[CONTROLS] = {first, second, third};
  const StapesHeader *cuda = image_finish_for_cuda(&sample->builder, PLAIN_PTX);
  Outcome cpu = run_image(sample, image_finish(&sample->builder), true, controls);
  assert_string_equal(run_image(sample, cuda, false, controls).trace, cpu.trace);
  Outcome profiled = run_image(sample, cuda, true, controls);
  assert_string_equal(profiled.trace, cpu.trace);
  assert_string_equal(profiled.calls, cpu.calls);
  return cpu.trace;
}

static void loops_run_up_and_down_to_their_real_bounds(void **state) {
  (void)state;
  Sample sample = begin_sample();
  for (int reverse = 0; reverse < 2; reverse++) {
    begin_control(&sample, (StapesCommand){STAPES_LOOP, .count = 3, .reverse = reverse, .body_length = 1},
                  sample.controls[0], 0);
    note(&sample, sample.indices[0]);
  }
  assert_string_equal(trace_of(&sample, 2, 0, 0), "0 1 1 0 ");
  assert_string_equal(trace_of(&sample, 9, 0, 0), "0 1 2 2 1 0 ");
  assert_string_equal(trace_of(&sample, 0, 0, 0), "");
  assert_string_equal(trace_of(&sample, -4, 0, 0), "");
}

static void a_loop_reads_its_bound_once(void **state) {
  (void)state;
  Sample sample = begin_sample();
  begin_control(&sample, (StapesCommand){STAPES_LOOP, .count = 4, .body_length = 2}, sample.controls[0], 0);
  count_down(&sample, sample.controls[0]);
  note(&sample, sample.controls[0]);
  assert_string_equal(trace_of(&sample, 3, 0, 0), "2 1 0 ");
}

static void inner_loops_see_the_outer_index(void **state) {
  (void)state;
  Sample sample = begin_sample();
  int outer = begin_control(&sample, (StapesCommand){STAPES_LOOP, .count = 5}, sample.controls[0], 0);
  int inner =
      begin_control(&sample, (StapesCommand){STAPES_LOOP, .count = 4, .reverse = 1}, sample.indices[0], 1);
  note(&sample, sample.indices[0]);
  note(&sample, (StapesArgument){sample.table.offset, {40, 4}});
  end_control(&sample, inner);
  end_control(&sample, outer);
  assert_string_equal(trace_of(&sample, 3, 0, 0), "1 20 2 31 2 30 ");
}

static void a_long_loop_has_every_index(void **state) {
  (void)state;
  Sample sample = begin_sample();
  begin_control(&sample, (StapesCommand){STAPES_LOOP, .count = 600, .body_length = 1}, sample.controls[0], 0);
  note(&sample, sample.indices[0]);
  assert_true(ends_with(trace_of(&sample, 600, 0, 0), " 597 598 599 "));
}

static void while_rereads_its_condition(void **state) {
  (void)state;
  Sample sample = begin_sample();
  begin_control(&sample, (StapesCommand){STAPES_WHILE, .count = 4, .body_length = 2}, sample.controls[0], 0);
  note(&sample, sample.indices[0]);
  count_down(&sample, sample.controls[0]);
  assert_string_equal(trace_of(&sample, 0, 0, 0), "");
  assert_string_equal(trace_of(&sample, 2, 0, 0), "0 1 ");
  assert_string_equal(trace_of(&sample, 7, 0, 0), "0 1 2 3 ");
}

static void one_branch_runs(void **state) {
  (void)state;
  Sample sample = begin_sample();
  for (int64_t reverse = 0; reverse < 2; reverse++) {
    begin_control(&sample, (StapesCommand){STAPES_IF, .reverse = reverse, .body_length = 1},
                  sample.controls[0], 0);
    note(&sample, (StapesArgument){.offset = sample.table.offset + 4 * reverse});
  }
  assert_string_equal(trace_of(&sample, 1, 0, 0), "10 ");
  assert_string_equal(trace_of(&sample, 0, 0, 0), "11 ");
}

static unsigned short seed[3];
static int pick(int count) { return (int)(nrand48(seed) % count); }

static StapesArgument pick_value(const Sample *sample, int loop_depth) {
  return loop_depth > 0 && pick(2) ? sample->indices[pick(loop_depth)] : sample->controls[pick(CONTROLS)];
}

static void add_random_commands(Sample *sample, int depth, int loop_depth) {
  for (int count = 1 + pick(3); count > 0; count--) {
    int kind = depth < 4 ? pick(4) : STAPES_LAUNCH;
    if (kind == STAPES_LAUNCH || (kind != STAPES_IF && loop_depth == STAPES_MAX_LOOP_DEPTH)) {
      note(sample,
           pick(2) ? pick_value(sample, loop_depth) : (StapesArgument){sample->table.offset, {36, 12, 4}});
      if (pick(3) == 0) count_down(sample, sample->controls[pick(CONTROLS)]);
      continue;
    }
    int body = begin_control(sample, (StapesCommand){kind, .count = pick(4), .reverse = pick(2)},
                             pick_value(sample, loop_depth), loop_depth);
    add_random_commands(sample, depth + 1, loop_depth + (kind != STAPES_IF));
    end_control(sample, body);
  }
}

static void random_nests_run_as_on_the_cpu(void **state) {
  (void)state;
  int traced = 0;
  for (int trial = 0; trial < 100; trial++) {
    Sample sample = begin_sample();
    add_random_commands(&sample, 0, 0);
    int32_t first = pick(5), second = pick(3);
    traced += *trace_of(&sample, first, second, pick(9)) != '\0';
  }
  assert_true(traced > 50);
}

int main(void) {
  const struct CMUnitTest tests[] = {GPU_TEST(loops_run_up_and_down_to_their_real_bounds),
                                     GPU_TEST(a_loop_reads_its_bound_once),
                                     GPU_TEST(inner_loops_see_the_outer_index),
                                     GPU_TEST(a_long_loop_has_every_index),
                                     GPU_TEST(while_rereads_its_condition),
                                     GPU_TEST(one_branch_runs),
                                     GPU_TEST(random_nests_run_as_on_the_cpu)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
