#include <float.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/runtime/image_builder.h"

static Text trace;

// Appends its argument's value to the trace.
static void note(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)begin, (void)end, (void)scratch;
  text_print(&trace, "%d ", *(int32_t *)arguments[0]);
}

static void count_down(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  *(int32_t *)arguments[0] -= (int32_t)(end - begin);
}

static const StapesCommand once = {.count = 1};

typedef struct {
  ImageBuilder builder;
  StapesArgument control, index;
} Sample;

static Sample begin_sample(void) {
  Sample sample = {.builder = image_begin()};
  image_entry(&sample.builder, "main", -1);
  sample.control = image_tensor(&sample.builder, "control", STAPES_INPUT, STAPES_I32, 0, 0);
  sample.index = image_tensor(&sample.builder, "index", STAPES_OUTPUT, STAPES_I32, 0, 0);
  return sample;
}

static void add_control(Sample *sample, StapesCommand command) {
  image_command(&sample->builder, "control", NULL, command, ARGUMENTS(sample->control, sample->index));
}

static StapesProgram *load(Sample *sample, const StapesHeader *image, StapesOptions options) {
  StapesProgram *program = NULL;
  assert_int_equal(stapes_load(image, sample->builder.kernels.items, options, &program, NULL), STAPES_OK);
  return program;
}

static void run(StapesProgram *program, const StapesHeader *image, int32_t control) {
  const StapesEntry *entry = stapes_find_entry(image, "main", 0);
  trace = text_create(test_arena);
  assert_int_equal(stapes_write(program, stapes_find_tensor(image, entry, "control"), &control, 4, NULL),
                   STAPES_OK);
  assert_int_equal(stapes_run(program, entry, NULL), STAPES_OK);
}

static const char *trace_of(Sample *sample, int32_t control) {
  const StapesHeader *image = image_finish(&sample->builder);
  StapesProgram *program = load(sample, image, (StapesOptions){.threads = 1});
  run(program, image, control);
  stapes_unload(program);
  return trace.bytes;
}

static void loops_clamp_their_bounds(void **state) {
  (void)state;
  Sample sample = begin_sample();
  for (int reverse = 0; reverse < 2; reverse++) {
    add_control(&sample, (StapesCommand){STAPES_LOOP, .count = 3, .reverse = reverse, .body_length = 1});
    image_command(&sample.builder, "note", note, once, ARGUMENTS(sample.index));
  }
  assert_string_equal(trace_of(&sample, 2), "0 1 1 0 ");
  assert_string_equal(trace_of(&sample, 9), "0 1 2 2 1 0 ");
  assert_string_equal(trace_of(&sample, 0), "");
  assert_string_equal(trace_of(&sample, -4), "");
}

static void aligned_constants_are_read_in_place(void **state) {
  (void)state;
  Sample sample = begin_sample();
  image_command(&sample.builder, "note", note, once,
                ARGUMENTS(image_constant(&sample.builder, &(int32_t){7}, 4)));
  const StapesHeader *built = image_finish(&sample.builder);
  char *room = NEW_ARRAY(test_arena, char, built->image_bytes + STAPES_IMAGE_ALIGNMENT + 8);
  room += -(uintptr_t)(room + built->constants.offset) % STAPES_IMAGE_ALIGNMENT;
  for (int shift = 0; shift <= 8; shift += 8) {
    const StapesHeader *image = memcpy(room + shift, built, (size_t)built->image_bytes);
    StapesProgram *program = load(&sample, image, (StapesOptions){.threads = 1});
    room[shift + image->constants.offset] = 9;
    run(program, image, 0);
    assert_string_equal(trace.bytes, shift == 0 ? "9 " : "7 ");
    stapes_unload(program);
  }
}

static void addresses_follow_loops_and_not_conditions(void **state) {
  (void)state;
  Sample sample = begin_sample();
  StapesArgument table = image_constant(&sample.builder, (int32_t[]){10, 11, 12, 13, 14, 15, 16, 17}, 32);
  table = (StapesArgument){table.offset + 16, {-16, 8, 4}};
  add_control(&sample, (StapesCommand){STAPES_LOOP, .count = 2, .body_length = 4});
  add_control(&sample, (StapesCommand){STAPES_IF, .body_length = 3});
  add_control(&sample, (StapesCommand){STAPES_LOOP, .count = 2, .reverse = 1, .body_length = 2});
  add_control(&sample, (StapesCommand){STAPES_WHILE, .count = 2, .body_length = 1});
  for (int use = 0; use < 2; use++) image_command(&sample.builder, "note", note, once, ARGUMENTS(table));
  assert_string_equal(trace_of(&sample, 2), "16 17 14 15 12 13 10 11 14 ");
}

static void while_rereads_its_condition(void **state) {
  (void)state;
  Sample sample = begin_sample();
  add_control(&sample, (StapesCommand){STAPES_WHILE, .count = 4, .body_length = 2});
  image_command(&sample.builder, "note", note, once, ARGUMENTS(sample.index));
  image_command(&sample.builder, "count", count_down, once, ARGUMENTS(sample.control));
  assert_string_equal(trace_of(&sample, 0), "");
  assert_string_equal(trace_of(&sample, 2), "0 1 ");
  assert_string_equal(trace_of(&sample, 7), "0 1 2 3 ");
}

static void one_branch_runs(void **state) {
  (void)state;
  Sample sample = begin_sample();
  for (int32_t reverse = 0; reverse < 2; reverse++) {
    add_control(&sample, (StapesCommand){STAPES_IF, .reverse = reverse, .body_length = 1});
    StapesArgument branch = image_constant(&sample.builder, &reverse, 4);
    image_command(&sample.builder, "note", note, once, ARGUMENTS(branch));
  }
  assert_string_equal(trace_of(&sample, 1), "0 ");
  assert_string_equal(trace_of(&sample, 0), "1 ");
}

static bool flushes_denormals(void) {
  volatile float smallest = FLT_MIN, denormal = FLT_TRUE_MIN;
  volatile float result = smallest / 4, operand = denormal * 0x1p100f;
  return result == 0 && operand == 0;
}

static atomic_int arrived, flushed;

// Waits for the other tasks, so that each is on a thread of its own.
static void try_denormals(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)begin, (void)end, (void)scratch;
  arrived++;
  while (arrived < *(int32_t *)arguments[0]) sched_yield();
  flushed += flushes_denormals();
}

static void denormals_are_flushed_during_a_run_alone(void **state) {
  (void)state;
  Sample sample = begin_sample();
  image_command(&sample.builder, "try", try_denormals, (StapesCommand){.count = 3},
                ARGUMENTS(sample.control));
  const StapesHeader *image = image_finish(&sample.builder);
  StapesProgram *program = load(&sample, image, (StapesOptions){.threads = 3});
  run(program, image, 3);
  assert_int_equal(flushed, 3);
  assert_false(flushes_denormals());
  assert_null(stapes_profile(program));
  stapes_unload(program);
}

static void a_profile_counts_calls_and_copies_check_sizes(void **state) {
  (void)state;
  Sample sample = begin_sample();
  add_control(&sample, (StapesCommand){STAPES_LOOP, .count = 5, .body_length = 1});
  image_command(&sample.builder, "note", note, once, ARGUMENTS(sample.index));
  const StapesHeader *image = image_finish(&sample.builder);
  StapesProgram *program = load(&sample, image, (StapesOptions){.profile = true});
  run(program, image, 4);
  run(program, image, 3);
  assert_int_equal(stapes_profile(program)[1].calls, 7);
  const StapesTensor *index = stapes_find_tensor(image, stapes_find_entry(image, "main", -1), "index");
  int32_t values[2];
  StapesError error;
  assert_int_equal(stapes_read(program, index, values, 4, &error), STAPES_OK);
  assert_int_equal(values[0], 2);
  assert_int_equal(stapes_read(program, index, values, 8, &error), STAPES_INVALID_ARGUMENT);
  assert_string_equal(error.message, "the tensor 'index' has 4 bytes, not 8");
  assert_int_equal(stapes_run(program, stapes_find_entry(image, "other", -1), &error),
                   STAPES_INVALID_ARGUMENT);
  stapes_unload(program);
}

static int count_huge_page_mappings(void) {
  FILE *file = fopen("/proc/self/smaps", "r");
  assert_non_null(file);
  int count = 0;
  for (char line[512]; fgets(line, sizeof line, file) != NULL;)
    count += starts_with(line, "VmFlags:") && strstr(line, " hg") != NULL;
  fclose(file);
  return count;
}

static void the_arena_asks_for_huge_pages(void **state) {
  (void)state;
  if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0) skip();
  Sample sample = begin_sample();
  const StapesHeader *image = image_finish(&sample.builder);
  int before = count_huge_page_mappings();
  StapesProgram *program = load(&sample, image, (StapesOptions){.threads = 1});
  assert_int_equal(count_huge_page_mappings(), before + 1);
  stapes_unload(program);
}

static void expect_refusal(const StapesHeader *image, int64_t *field, int64_t value, StapesStatus status,
                           const char *message) {
  int64_t before = *field;
  *field = value;
  StapesProgram *program = NULL;
  StapesError error;
  assert_int_equal(stapes_load(image, NULL, (StapesOptions){0}, &program, &error), status);
  assert_contains(error.message, message);
  assert_null(program);
  *field = before;
}

static void unfit_programs_are_refused(void **state) {
  (void)state;
  Sample sample = begin_sample();
  add_control(&sample, (StapesCommand){STAPES_LOOP, .count = 5, .body_length = 1});
  image_command(&sample.builder, "note", note, once, ARGUMENTS(sample.index));
  StapesHeader *image = image_finish(&sample.builder);
  StapesCommand *commands = (StapesCommand *)STAPES_TABLE(image, StapesCommand, commands);
  StapesTensor *tensors = (StapesTensor *)STAPES_TABLE(image, StapesTensor, tensors);
  expect_refusal(image, &image->version, 99, STAPES_INVALID_PROGRAM, "format version 99");
  expect_refusal(image, &image->architecture, commands[1].name, STAPES_UNAVAILABLE, "compiled for note");
  expect_refusal(image, &image->arena_bytes, INT64_C(1) << 60, STAPES_OUT_OF_MEMORY, "smaller --batch-size");
  expect_refusal(image, &image->commands.count, INT64_MAX, STAPES_INVALID_PROGRAM, "header");
  expect_refusal(image, &commands[0].body_length, 2, STAPES_INVALID_PROGRAM, "command 0");
  expect_refusal(image, &commands[1].kernel, image->kernel_count, STAPES_INVALID_PROGRAM, "command 1");
  expect_refusal(image, &tensors[1].offset, image->arena_bytes, STAPES_INVALID_PROGRAM, "tensor 1");
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(loops_clamp_their_bounds),
                                     SCRATCH_TEST(addresses_follow_loops_and_not_conditions),
                                     SCRATCH_TEST(while_rereads_its_condition),
                                     SCRATCH_TEST(one_branch_runs),
                                     SCRATCH_TEST(aligned_constants_are_read_in_place),
                                     SCRATCH_TEST(denormals_are_flushed_during_a_run_alone),
                                     SCRATCH_TEST(a_profile_counts_calls_and_copies_check_sizes),
                                     SCRATCH_TEST(the_arena_asks_for_huge_pages),
                                     SCRATCH_TEST(unfit_programs_are_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
