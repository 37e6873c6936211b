// Starting on a GPU, moving data to it and back, and a program's commands there.
#include <pthread.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "tests/runtime/driver_spy.h"
#include "tests/runtime/twin_kernels.h"

enum { STATE_WORDS = 700001, WORDS = 3 * COPY_WORDS };

static StapesError error;

// "main" copies its input to its output, and then overwrites the input, as a run may.
static ImageBuilder echo_builder(void) {
  ImageBuilder builder = image_begin();
  StapesArgument weights = image_tensor(&builder, "weights", STAPES_WEIGHT, STAPES_I32, STATE_WORDS, 0);
  image_entry(&builder, "main", -1);
  StapesArgument input = image_tensor(&builder, "input", STAPES_INPUT, STAPES_I32, WORDS, 0);
  StapesArgument output = image_tensor(&builder, "output", STAPES_OUTPUT, STAPES_I32, WORDS, 0);
  StapesArgument total = image_tensor(&builder, "total", STAPES_OUTPUT, STAPES_I32, 0, 0);
  StapesCommand all = {.count = WORDS / COPY_WORDS};
  image_command(&builder, "copy", twin_copy, all, ARGUMENTS(output, input));
  image_command(&builder, "nothing", twin_copy, (StapesCommand){.count = 0}, ARGUMENTS(output, weights));
  image_command(&builder, "add", twin_add, (StapesCommand){.count = 1}, ARGUMENTS(total, input));
  image_command(&builder, "copy", twin_copy, all, ARGUMENTS(input, weights));
  return builder;
}

static StapesHeader *echo_image(const char *directives) {
  ImageBuilder builder = echo_builder();
  return image_finish_for_cuda(&builder, directives);
}

typedef struct {
  StapesProgram *program;
  const StapesEntry *entry;
  const StapesTensor *weights, *input, *output, *total;
} Echo;

static Echo load_echo(const StapesHeader *image, int device) {
  const StapesEntry *entry = stapes_find_entry(image, "main", -1);
  Echo echo = {NULL,
               entry,
               stapes_find_tensor(image, NULL, "weights"),
               stapes_find_tensor(image, entry, "input"),
               stapes_find_tensor(image, entry, "output"),
               stapes_find_tensor(image, entry, "total")};
  assert_ok(stapes_load(image, NULL, (StapesOptions){.device = device}, &echo.program, &error));
  return echo;
}

static int32_t *counting_from(int32_t first, int count) {
  int32_t *values = NEW_ARRAY(test_arena, int32_t, count);
  for (int index = 0; index < count; index++) values[index] = first + index;
  return values;
}

static void start_run(Echo echo, const int32_t *input) {
  assert_ok(stapes_write(echo.program, echo.input, input, sizeof(int32_t[WORDS]), &error));
  assert_ok(stapes_run(echo.program, echo.entry, &error));
}

static void prefetch(Echo echo, const int32_t *input) {
  assert_ok(stapes_prefetch(echo.program, echo.input, input, sizeof(int32_t[WORDS]), &error));
}

static void expect_tensor(Echo echo, const StapesTensor *tensor, const int32_t *expected) {
  void *values = arena_allocate(test_arena, (size_t)tensor->bytes);
  assert_ok(stapes_read(echo.program, tensor, values, (size_t)tensor->bytes, &error));
  assert_memory_equal(values, expected, (size_t)tensor->bytes);
}

static void state_starts_as_zeros_and_travels_in_pieces(void **state) {
  (void)state;
  Echo echo = load_echo(echo_image(PLAIN_PTX), 0);
  expect_tensor(echo, echo.weights, NEW_ARRAY(test_arena, int32_t, STATE_WORDS));
  const int32_t *weights = counting_from(5, STATE_WORDS);
  assert_ok(stapes_write(echo.program, echo.weights, weights, sizeof(int32_t[STATE_WORDS]), &error));
  start_run(echo, counting_from(-50, WORDS));
  expect_tensor(echo, echo.input, weights);
  expect_tensor(echo, echo.weights, weights);
  expect_tensor(echo, echo.output, counting_from(-50, WORDS));
  assert_int_equal(stapes_prefetch(echo.program, echo.weights, weights, sizeof(int32_t[STATE_WORDS]), &error),
                   STAPES_INVALID_ARGUMENT);
  stapes_unload(echo.program);
}

static void a_step_waits_once_and_overlaps_the_next_copy(void **state) {
  (void)state;
  Echo echo = load_echo(echo_image(PLAIN_PTX), 0);
  assert_ok(stapes_prepare(echo.program, echo.entry, &error));
  assert_int_equal(spy.captures, 1);
  spy.waits = spy.allocations = spy.captures = 0;
  const int32_t *next = counting_from(100, WORDS);
  for (int step = 1; step <= 4; step++) {
    const int32_t *input = next;
    start_run(echo, input);
    prefetch(echo, next = counting_from(100 * (step + 1), WORDS));
    assert_int_equal(spy.waits, step - 1);
    assert_int_equal(spy.side_uploads, step);
    expect_tensor(echo, echo.output, input);
    expect_tensor(echo, echo.total, &(int32_t){50 * step * (step + 1)});
    assert_int_equal(spy.waits, step);
  }
  assert_int_equal(spy.allocations + spy.captures, 0);
  stapes_unload(echo.program);
}

static void a_prefetch_serves_only_its_own_write(void **state) {
  (void)state;
  Echo echo = load_echo(echo_image(PLAIN_PTX), 0);
  int32_t *first = counting_from(1, WORDS), *second = counting_from(20, WORDS),
          *third = counting_from(300, WORDS);
  prefetch(echo, first);
  prefetch(echo, second);
  start_run(echo, first);
  start_run(echo, second);
  prefetch(echo, third);
  start_run(echo, third);
  third[0] = 4000;
  start_run(echo, third);
  expect_tensor(echo, echo.total, &(int32_t){4321});
  stapes_unload(echo.program);
}

static void *run_on_thread(void *argument) {
  const Echo *echo = argument;
  return stapes_run(echo->program, echo->entry, &error) == STAPES_OK ? argument : NULL;
}

static void any_card_and_any_thread_will_do(void **state) {
  (void)state;
  setenv("STAPES_GPU_COUNT", "2", 1);
  Echo first = load_echo(echo_image(PLAIN_PTX), 0), second = load_echo(echo_image(PLAIN_PTX), 1);
  start_run(first, counting_from(1, WORDS));
  assert_ok(
      stapes_write(second.program, second.input, counting_from(2, WORDS), sizeof(int32_t[WORDS]), &error));
  pthread_t thread;
  void *result = NULL;
  assert_int_equal(pthread_create(&thread, NULL, run_on_thread, &second), 0);
  assert_int_equal(pthread_join(thread, &result), 0);
  assert_non_null(result);
  expect_tensor(first, first.output, counting_from(1, WORDS));
  expect_tensor(second, second.output, counting_from(2, WORDS));
  stapes_unload(first.program);
  stapes_unload(second.program);
}

// The stand-in refuses every cubin, as a driver does one that is too new for it.
static void cubins_that_fit_the_card_come_before_the_ptx(void **state) {
  (void)state;
  ImageBuilder builder = echo_builder();
  const char *names[] = {"sm_80", "sm_86", "sm_89", "sm_90"};
  for (int index = 0; index < COUNT_OF(names); index++)
    image_attach(&builder, format_string(test_arena, "cuda/%s", names[index]),
                 format_string(test_arena, "\177ELF%s", names[index]), 9);
  setenv("STAPES_GPU_CAPABILITY", "8.7", 1);
  stapes_unload(load_echo(image_finish_for_cuda(&builder, PLAIN_PTX), 0).program);
  assert_true(starts_with(spy.modules, "sm_86;sm_80;.version 7.0;"));
}

static void expect_refusal(const StapesHeader *image, int device, StapesStatus status, const char *message) {
  StapesProgram *program = NULL;
  assert_int_equal(stapes_load(image, NULL, (StapesOptions){.device = device}, &program, &error), status);
  assert_contains(error.message, message);
  assert_null(program);
}

static void an_unfit_machine_is_told_what_it_lacks(void **state) {
  (void)state;
  const struct {
    const char *setting, *value, *directives, *message;
  } cases[] = {
      {"STAPES_GPU_DRIVER", "11.2", PLAIN_PTX, "for CUDA 11.4 or later, and this machine's is for CUDA 11.2"},
      {"STAPES_GPU_DRIVER", "11.7", ".version 7.8\n.target sm_80\n", "for CUDA 11.8 or later"},
      {"STAPES_GPU_DRIVER", "12.6", ".version 8.6\n.target sm_80\n", "for CUDA 12.7 or later"},
      {"STAPES_GPU_COUNT", "0", PLAIN_PTX, "needs an NVIDIA GPU, and the driver finds none"},
      {"STAPES_GPU_CAPABILITY", "6.1", PLAIN_PTX,
       "sm_80 or later, and the Stand-in GPU is sm_61; compile it with --arch sm_61 --precision f32"},
      {"STAPES_GPU_CAPABILITY", "8.6", PLAIN_PTX,
       "needs 102400 bytes of shared memory for a block, and the Stand-in GPU has 101376"}};
  for (int index = 0; index < COUNT_OF(cases); index++) {
    setenv(cases[index].setting, cases[index].value, 1);
    expect_refusal(echo_image(cases[index].directives), 0, STAPES_UNAVAILABLE, cases[index].message);
    unsetenv(cases[index].setting);
  }
  const StapesHeader *image = echo_image(PLAIN_PTX);
  expect_refusal(image, 1, STAPES_UNAVAILABLE, "there is no GPU 1: the driver finds 1");
  setenv("STAPES_GPU_MEMORY_MIB", "2", 1);
  expect_refusal(image, 0, STAPES_OUT_OF_MEMORY,
                 "needs 3 MB of GPU memory, and the Stand-in GPU has 2 MB free");
  setenv("STAPES_GPU_COUNT", "0", 1);
  setenv("CUDA_VISIBLE_DEVICES", "7", 1);
  expect_refusal(image, 0, STAPES_UNAVAILABLE, "finds none with CUDA_VISIBLE_DEVICES='7'");
  spy.missing_symbol = "cuGraphUpload";
  expect_refusal(image, 0, STAPES_UNAVAILABLE, "lacks the function cuGraphUpload");
  spy.library = "libabsent.so.1";
  expect_refusal(image, 0, STAPES_UNAVAILABLE, "found no driver (libabsent.so.1: cannot open");
}

static void damaged_programs_are_refused(void **state) {
  (void)state;
  expect_refusal(echo_image(""), 0, STAPES_INVALID_PROGRAM, "no .version");
  expect_refusal(echo_image(PLAIN_PTX "nonsense\n"), 0, STAPES_DEVICE_FAILED,
                 "cuModuleLoadDataEx failed with error 218, CUDA_ERROR_INVALID_PTX");
  assert_contains(error.message, "nonsense");
  StapesHeader *image = echo_image(PLAIN_PTX);
  ((StapesCudaKernel *)stapes_find_attachment(image, "cuda/kernels", NULL))->threads = 0;
  expect_refusal(image, 0, STAPES_INVALID_PROGRAM, "a CUDA kernel is out of bounds");
  image->kernel_count++;
  expect_refusal(image, 0, STAPES_INVALID_PROGRAM, "table of CUDA kernels");
}

static void a_later_failure_names_the_call_and_the_error(void **state) {
  (void)state;
  ImageBuilder builder = echo_builder();
  StapesArgument past_the_end = {.offset = builder.header.arena_bytes};
  image_command(&builder, "add", twin_add, (StapesCommand){.count = 1},
                ARGUMENTS(past_the_end, past_the_end));
  Echo echo = load_echo(image_finish_for_cuda(&builder, PLAIN_PTX), 0);
  start_run(echo, counting_from(0, WORDS));
  assert_int_equal(stapes_read(echo.program, echo.total, &(int32_t){0}, 4, &error), STAPES_DEVICE_FAILED);
  assert_contains(error.message, "cuStreamSynchronize failed with error 700, CUDA_ERROR_ILLEGAL_ADDRESS");
  stapes_unload(echo.program);
}

// ---- Commands

static StapesArgument add_step_outputs(ImageBuilder *builder) {
  StapesArgument loss = image_tensor(builder, "loss", STAPES_OUTPUT, STAPES_F32, 0, 0);
  const char *others[] = {"regularization", "learning_rate", "gradient_norm"};
  for (int other = 0; other < COUNT_OF(others); other++)
    image_tensor(builder, others[other], STAPES_OUTPUT, STAPES_F32, 0, 0);
  return loss;
}

// A batch's loss is its first sample. Its rows' losses are its first samples, and their tokens its labels.
static void add_model_entries(ImageBuilder *builder, int index, StapesArgument sum) {
  StapesBucket bucket = builder->buckets.items[index];
  StapesCommand once = {.count = 1};
  image_entry(builder, "train", index);
  StapesArgument audio =
      image_tensor(builder, "audio", STAPES_INPUT, STAPES_F32, bucket.batch, bucket.samples);
  StapesArgument loss = add_step_outputs(builder);
  image_command(builder, "copy model", twin_copy, once, ARGUMENTS(loss, audio));
  image_command(builder, "add model", twin_add, once, ARGUMENTS(sum, loss));
  image_entry(builder, "evaluate", index);
  audio = image_tensor(builder, "audio", STAPES_INPUT, STAPES_F32, bucket.batch, bucket.samples);
  StapesArgument labels = image_tensor(builder, "labels", STAPES_INPUT, STAPES_I32, bucket.batch, 1);
  StapesArgument losses = image_tensor(builder, "losses", STAPES_OUTPUT, STAPES_F32, bucket.batch, 0);
  StapesArgument tokens = image_tensor(builder, "tokens", STAPES_OUTPUT, STAPES_I32, bucket.batch, 1);
  image_command(builder, "copy model", twin_copy, once, ARGUMENTS(losses, audio));
  image_command(builder, "copy model", twin_copy, once, ARGUMENTS(tokens, labels));
}

// Its loss is the sum of the bits of every batch's loss so far, so that none may be lost or seen twice.
static void add_update_entry(ImageBuilder *builder, StapesArgument sum) {
  image_entry(builder, "update", -1);
  image_tensor(builder, "step", STAPES_INPUT, STAPES_I32, 0, 0);
  StapesArgument loss = add_step_outputs(builder);
  image_command(builder, "copy model", twin_copy, (StapesCommand){.count = 1}, ARGUMENTS(loss, sum));
}

// Also writes m.tsv, whose rows make two batches in each of the first two buckets, and none in the third.
// The second bucket's audio has `samples` samples a row.
static ImageBuilder model_builder(int accumulation_steps, int samples) {
  const char *settings = format_string(
      test_arena,
      "{\"model\": \"echo\", \"decoder\": \"ctc\", \"sample_rate\": 100, \"tokenizer\": \"characters\", "
      "\"normalization_form\": \"NFKC\", \"vocabulary_size\": 29, \"accumulation_steps\": %d, \"epochs\": 2, "
      "\"shuffle\": true, \"frame_rule\": [], \"padding\": null, \"fingerprint\": \"\"}",
      accumulation_steps);
  ImageBuilder builder = image_begin();
  image_attach(&builder, "vocabulary", ENGLISH, strlen(ENGLISH));
  image_attach(&builder, "settings", settings, strlen(settings));
  StapesArgument sum = image_tensor(&builder, "weight", STAPES_WEIGHT, STAPES_F32, COPY_WORDS, 0);
  image_entry(&builder, "init", -1);
  if (accumulation_steps > 1) add_update_entry(&builder, sum);
  for (int index = 0; index < 3; index++) {
    APPEND(test_arena, builder.buckets, (StapesBucket){index == 0 ? 8 : samples + index - 1, 1, COPY_WORDS});
    add_model_entries(&builder, index, sum);
  }
  Text manifest = text_create(test_arena);
  for (int row = 0; row < 14; row++) {
    float audio[16] = {(float)(row + 1) / 16};
    put_audio(format_string(test_arena, "%d.wav", row), SF_FORMAT_WAV | SF_FORMAT_FLOAT, 100, 1, audio,
              row + 2);
    text_print(&manifest, "%d.wav\t1\t%c\n", row, 'a' + row);
  }
  put_text("m.tsv", manifest.bytes);
  return builder;
}

// Each step's line, up to the time that it took.
static const char *steps_in(const char *path) {
  Text steps = text_create(test_arena);
  char *rest = read_file(test_arena, path, NULL);
  for (char *line = strsep(&rest, "\n"); *line != '\0'; line = strsep(&rest, "\n"))
    text_append(&steps, line, (size_t)(strstr(line, "step_seconds") - line));
  return steps.bytes;
}

static void commands_give_what_they_do_on_a_cpu(void **state) {
  (void)state;
  ImageBuilder builder = model_builder(1, 16);
  const StapesHeader *cuda = image_finish_for_cuda(&builder, PLAIN_PTX), *cpu = image_finish(&builder);
  const StapesKernel *kernels = builder.kernels.items;
  assert_int_equal(run_command_line(cpu, kernels, "train --data m.tsv --out cpu").status, 0);
  CommandResult result = run_command_line(cuda, NULL, "train --data m.tsv --out gpu --threads 3 --device 0");
  assert_int_equal(result.status, 0);
  assert_contains(result.messages, "device: Stand-in GPU");
  assert_string_equal(steps_in("gpu/metrics.jsonl"), steps_in("cpu/metrics.jsonl"));
  assert_int_equal(spy.captures, 3);
  assert_int_equal(spy.side_uploads, 7);

  result = run_command_line(cuda, NULL, "train --data m.tsv --eval m.tsv --out both --profile trace.json");
  assert_contains(result.output, "copy model\n");
  assert_string_equal(steps_in("both/metrics.jsonl"), steps_in("cpu/metrics.jsonl"));

  const char *eval = "eval --data m.tsv --weights gpu/last.safetensors --json --threads 2";
  result = run_command_line(cuda, NULL, eval);
  assert_int_equal(result.status, 0);
  assert_string_equal(result.output, run_command_line(cpu, kernels, eval).output);

  result = run_command_line(cpu, kernels, "train --data m.tsv --out cpu --device 0");
  assert_int_equal(result.status, 1);
  assert_contains(result.messages, "this program is for a CPU");
}

static int waits_in(const StapesHeader *image, const char *command_line) {
  int before = spy.waits;
  assert_int_equal(run_command_line(image, NULL, command_line).status, 0);
  return spy.waits - before;
}

// The long bucket's batches are each as large as the least pinned memory.
static void a_step_of_several_batches_waits_once(void **state) {
  (void)state;
  ImageBuilder builder = model_builder(5, 1 << 16);
  const StapesHeader *cuda = image_finish_for_cuda(&builder, PLAIN_PTX), *cpu = image_finish(&builder);
  int after_one = waits_in(cuda, "train --data m.tsv --out one --steps 1");
  assert_int_equal(waits_in(cuda, "train --data m.tsv --out gpu --steps 4") - after_one, 3);
  assert_int_equal(spy.side_uploads, 4 + 19);
  CommandResult result =
      run_command_line(cpu, builder.kernels.items, "train --data m.tsv --out cpu --steps 4");
  assert_int_equal(result.status, 0);
  assert_string_equal(steps_in("gpu/metrics.jsonl"), steps_in("cpu/metrics.jsonl"));
}

static void only_info_works_without_a_driver(void **state) {
  (void)state;
  ImageBuilder builder = model_builder(1, 16);
  const StapesHeader *image = image_finish_for_cuda(&builder, PLAIN_PTX);
  spy.library = "libabsent.so.1";
  CommandResult result = run_command_line(image, builder.kernels.items, "info --json");
  assert_int_equal(result.status, 0);
  // Beside the arena: the largest audio, two integers, and a gate for each of 12 commands.
  assert_contains(result.output, format_string(test_arena, "\"gpu_bytes\": %d,",
                                               (int)image->arena_bytes + 4 * (4 * 17 + 2 + 12)));
  result = run_command_line(image, builder.kernels.items, "train --data m.tsv --out run");
  assert_int_equal(result.status, 1);
  assert_contains(result.messages, "found no driver");
  assert_string_equal(strchr(result.messages, '\n'), "\n");
  assert_false(path_exists("run"));
}

int main(void) {
  const struct CMUnitTest tests[] = {GPU_TEST(state_starts_as_zeros_and_travels_in_pieces),
                                     GPU_TEST(a_step_waits_once_and_overlaps_the_next_copy),
                                     GPU_TEST(a_prefetch_serves_only_its_own_write),
                                     GPU_TEST(any_card_and_any_thread_will_do),
                                     GPU_TEST(cubins_that_fit_the_card_come_before_the_ptx),
                                     GPU_TEST(an_unfit_machine_is_told_what_it_lacks),
                                     GPU_TEST(damaged_programs_are_refused),
                                     GPU_TEST(a_later_failure_names_the_call_and_the_error),
                                     GPU_TEST(commands_give_what_they_do_on_a_cpu),
                                     GPU_TEST(a_step_of_several_batches_waits_once),
                                     GPU_TEST(only_info_works_without_a_driver)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
