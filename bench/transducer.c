// Measures the transducer's joint and loss, with all their gradients, and prints one line of JSON.
//
//   bench_transducer [--plan] [BATCH FRAMES TOKENS CLASSES WIDTH]
//
// The joint is tanh(encoded + predicted) times a matrix, plus a bias, all random. Inputs are state, so they
// count in full for as long as the step runs. It runs once with full lengths and once with half the frames
// and half the tokens; with --plan it only gives the planned memory.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "codegen/codegen.h"
#include "ir/ops.h"
#include "passes/schedule.h"
#include "runtime/core/stapes.h"

enum { BATCH, FRAMES, TOKENS, CLASSES, WIDTH, SIZE_COUNT, LARGEST_SIZE = 1 << 20 };
enum { ENCODED, PREDICTED, KERNEL, BIAS, INPUT_COUNT };

static Node *uniform_within(Builder *builder, Node *key, Type type, const void *limit) {
  return op_scale(builder, op_offset(builder, op_random(builder, key, type), -0.5),
                  2 * *(const double *)limit);
}

static Node *joint(Builder *builder, Node *encoded, Node *predicted, const void *context) {
  Node *const *inputs = context;
  Node *hidden = op_unary(builder, OP_TANH, op_add(builder, encoded, predicted));
  return op_add(builder, op_matmul(builder, hidden, inputs[KERNEL]), inputs[BIAS]);
}

static void build_step(Module *module, const int64_t *sizes) {
  static const char *const names[] = {"encoded", "predicted", "kernel", "bias"};
  Builder builder = builder_at_end(module, add_entry(module, "step", -1));
  Type types[] = {TENSOR(F32, sizes[BATCH], sizes[FRAMES], sizes[WIDTH]),
                  TENSOR(F32, sizes[BATCH], sizes[TOKENS] + 1, sizes[WIDTH]),
                  TENSOR(F32, sizes[WIDTH], sizes[CLASSES]), TENSOR(F32, sizes[CLASSES])};
  double glorot = sqrt(6 / (double)(sizes[WIDTH] + sizes[CLASSES])), limits[] = {1, 1, glorot, glorot};
  Node *inputs[INPUT_COUNT], *gradients[INPUT_COUNT], *lengths[2];
  for (int index = 0; index < INPUT_COUNT; index++)
    inputs[index] =
        op_variable(&builder, names[index], types[index], ROLE_WEIGHT, uniform_within, &limits[index]);
  for (int side = 0; side < 2; side++)
    lengths[side] =
        op_broadcast_rows(&builder, op_parameter(&builder, side == 0 ? "frames" : "tokens", SCALAR(I32)),
                          TENSOR(I32, sizes[BATCH]));
  Node *labels = op_random(&builder, op_integer(&builder, 0), TENSOR(F32, sizes[BATCH], sizes[TOKENS]));
  labels = op_convert(&builder, op_scale(&builder, labels, (double)sizes[CLASSES] - 1), I32);
  labels = op_mark_axis(&builder, op_offset(&builder, labels, 1), 1, lengths[1]);
  Node *encoded = op_mark_axis(&builder, inputs[ENCODED], 1, lengths[0]);
  Node *losses = op_transducer_loss(&builder, encoded, inputs[PREDICTED], labels, joint, inputs);
  Node *loss = op_reduce_mean(&builder, losses, INTEGERS(0));
  op_output(&builder, "loss", loss);
  op_gradient(&builder, loss, INPUT_COUNT, inputs, gradients);
  for (int index = 0; index < INPUT_COUNT; index++)
    op_output(&builder, format_string(module->arena, "d_%s", names[index]), gradients[index]);
}

static _Noreturn void fail(const char *cause) {
  fprintf(stderr, "bench_transducer: %s\n", cause);
  exit(EXIT_FAILURE);
}

static Program *program_for(Arena *arena, Diagnostics *diagnostics, const Target *target,
                            const int64_t *sizes) {
  Module *module = module_create(arena, diagnostics);
  build_step(module, sizes);
  PassOptions options = {.panel_width = target->panel_width, .is_for_gpu = target->capability > 0};
  Schedule *schedule = run_passes(module, &options) ? fuse(module, &options) : NULL;
  if (schedule == NULL) fail("the step does not compile");
  plan_memory(schedule);
  static const StapesBucket bucket = {1, 1, 1};
  return generate_program(arena, schedule,
                          &(ProgramOptions){.target = target, .buckets = &bucket, .bucket_count = 1});
}

static int64_t resident_bytes(void) {
  char line[256];
  int64_t kilobytes = 0;
  FILE *status = fopen("/proc/self/status", "r");
  if (status == NULL) fail("cannot read /proc/self/status");
  while (fgets(line, sizeof line, status) != NULL)
    if (strncmp(line, "VmRSS:", strlen("VmRSS:")) == 0)
      kilobytes = strtoll(line + strlen("VmRSS:"), NULL, 10);
  fclose(status);
  return 1024 * kilobytes;
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

typedef struct {
  const StapesHeader *image;
  StapesProgram *program;
  StapesError error;
} Runner;

static void check(const Runner *runner, StapesStatus status) {
  if (status != STAPES_OK) fail(runner->error.message);
}

static void time_step(Runner *runner, const char *name, int64_t frames, int64_t tokens) {
  const StapesEntry *step = stapes_find_entry(runner->image, "step", 0);
  int32_t lengths[] = {(int32_t)frames, (int32_t)tokens};
  for (int side = 0; side < 2; side++) {
    const StapesTensor *input = stapes_find_tensor(runner->image, step, side == 0 ? "frames" : "tokens");
    check(runner, stapes_write(runner->program, input, &lengths[side], sizeof lengths[side], &runner->error));
  }
  double start = seconds_now();
  check(runner, stapes_run(runner->program, step, &runner->error));
  double seconds = seconds_now() - start;
  float loss = NAN;
  const StapesTensor *output = stapes_find_tensor(runner->image, step, "loss");
  check(runner, stapes_read(runner->program, output, &loss, sizeof loss, &runner->error));
  if (!isfinite(loss)) fail("the loss is not finite");
  printf(", \"%s_seconds\": %.4f, \"%s_loss\": %.3f", name, seconds, name, loss);
}

// The compiler is in this process too, so resident memory is what loading and running the program add.
static void run_steps(Arena *arena, Diagnostics *diagnostics, Program *program, const int64_t *sizes) {
  LoadedKernels *kernels =
      compile_kernels(arena, diagnostics, program, NULL) ? load_kernels(arena, diagnostics, program) : NULL;
  if (kernels == NULL) fail("the kernels do not compile");
  int64_t resident_before = resident_bytes();
  Runner runner = {.image = program->image};
  check(&runner, stapes_load(runner.image, loaded_kernel_table(kernels), (StapesOptions){0}, &runner.program,
                             &runner.error));
  check(&runner, stapes_run(runner.program, stapes_find_entry(runner.image, "init", 0), &runner.error));
  time_step(&runner, "half", ceil_divide(sizes[FRAMES], 2), sizes[TOKENS] / 2);
  time_step(&runner, "full", sizes[FRAMES], sizes[TOKENS]);
  printf(", \"resident_bytes\": %" PRId64, resident_bytes() - resident_before);
  stapes_unload(runner.program);
  unload_kernels(kernels);
}

int main(int argument_count, char **arguments) {
  int64_t sizes[SIZE_COUNT] = {30, 680, 151, 500, 512};
  bool only_plans = argument_count > 1 && same_string(arguments[1], "--plan");
  int given = argument_count - 1 - only_plans;
  bool is_understood = given == 0 || given == SIZE_COUNT;
  for (int index = 0; is_understood && index < given; index++) {
    char *end = NULL;
    sizes[index] = strtoll(arguments[1 + only_plans + index], &end, 10);
    is_understood = *end == '\0' && sizes[index] > 0 && sizes[index] <= LARGEST_SIZE;
  }
  if (!is_understood) {
    fprintf(stderr,
            "usage: bench_transducer [--plan] [BATCH FRAMES TOKENS CLASSES WIDTH], each from 1 to %d\n",
            LARGEST_SIZE);
    return 2;
  }
  Arena *arena = arena_create();
  Diagnostics diagnostics = {.stream = stderr};
  Program *program = program_for(arena, &diagnostics, find_target(NULL), sizes);
  const Program *for_gpu = program_for(arena, &diagnostics, find_target("sm_80"), sizes);
  printf("{\"batch\": %" PRId64 ", \"frames\": %" PRId64 ", \"tokens\": %" PRId64 ", \"classes\": %" PRId64
         ", \"width\": %" PRId64 ", \"planned_bytes\": %" PRId64 ", \"cuda_planned_bytes\": %" PRId64,
         sizes[BATCH], sizes[FRAMES], sizes[TOKENS], sizes[CLASSES], sizes[WIDTH],
         program->image->arena_bytes, stapes_gpu_bytes(for_gpu->image));
  if (!only_plans) run_steps(arena, &diagnostics, program, sizes);
  printf("}\n");
  arena_destroy(arena);
  return EXIT_SUCCESS;
}
