#include "tests/support/compiled.h"

#include <inttypes.h>
#include <string.h>

#include "passes/schedule.h"
#include "runtime/core/host.h"
#include "runtime/core/stapes.h"

bool can_run(const Target *target) {
  StapesError error;
  return stapes_check_architecture(target->name, &error) == STAPES_OK;
}

Compiled compile_sketch(Sketch *sketch, const Target *target) {
  PassOptions pass = pass_options(sketch, target->panel_width);
  Schedule *schedule = fuse(lowered_module(sketch, &pass));
  if (schedule == NULL) fail_sketch(sketch, "fusion failed");
  plan_memory(schedule);
  static const StapesBucket buckets[SKETCH_BUCKETS] = {{1, 1, 1}, {2, 1, 1}};
  ProgramOptions options = {.target = target, .buckets = buckets, .bucket_count = bucket_count(sketch)};
  Compiled compiled = {sketch, generate_program(sketch->arena, schedule, &options), NULL};
  if (compile_kernels(sketch->arena, &sketch->diagnostics, compiled.program, KERNEL_CACHE))
    compiled.kernels = load_kernels(sketch->arena, &sketch->diagnostics, compiled.program);
  if (compiled.kernels == NULL)
    fail_sketch(sketch, "the kernels for %s did not compile and load", target->name);
  return compiled;
}

void unload_sketch(Compiled *compiled) { unload_kernels(compiled->kernels); }

typedef union {
  float real;
  int32_t integer;
} Word;

typedef struct {
  Sketch *sketch;
  const StapesHeader *image;
  StapesProgram *program;
  StapesError error;
} Run;

static void expect_ok(const Run *run, StapesStatus status) {
  if (status != STAPES_OK) fail_sketch(run->sketch, "the runtime says: %s", run->error.message);
}

static void spoil_working_memory(Run *run, int32_t garbage) {
  int64_t start = run->image->constants_offset + run->image->constants.count,
          count = (run->image->arena_bytes - start) / 4;
  int32_t *words = NEW_ARRAY(run->sketch->arena, int32_t, count);
  for (int64_t at = 0; at < count; at++) words[at] = garbage;
  StapesTensor everything = {.rank = 1, .sizes = {count}, .offset = start, .bytes = 4 * count};
  expect_ok(run, stapes_write(run->program, &everything, words, 4 * (size_t)count, &run->error));
}

static void write_tensor(Run *run, const StapesTensor *place, const Tensor *tensor) {
  Word *words = NEW_ARRAY(run->sketch->arena, Word, tensor->count);
  for (int64_t at = 0; at < tensor->count; at++)
    words[at] = place->element == STAPES_F32 ? (Word){.real = (float)tensor->values[at]}
                                             : (Word){.integer = (int32_t)tensor->values[at]};
  expect_ok(run, stapes_write(run->program, place, words, 4 * (size_t)tensor->count, &run->error));
}

static void read_tensors(Run *run, int64_t first, int64_t count, Tensors *tensors) {
  for (int64_t index = first; index < first + count; index++) {
    const StapesTensor *place = &STAPES_TABLE(run->image, StapesTensor, tensors)[index];
    if (place->role == STAPES_INPUT) continue;
    Tensor tensor = {.name = stapes_name(run->image, place->name),
                     .count = stapes_element_count(place),
                     .is_integral = place->element != STAPES_F32};
    Word *words = NEW_ARRAY(run->sketch->arena, Word, tensor.count);
    expect_ok(run, stapes_read(run->program, place, words, 4 * (size_t)tensor.count, &run->error));
    tensor.values = NEW_ARRAY(run->sketch->arena, double, tensor.count);
    for (int64_t at = 0; at < tensor.count; at++)
      tensor.values[at] = tensor.is_integral ? (double)words[at].integer : words[at].real;
    APPEND(run->sketch->arena, *tensors, tensor);
  }
}

static Tensors run_on_threads(const Compiled *compiled, const char *entry_name, int bucket,
                              const Tensors *inputs, int threads) {
  Run run = {.sketch = compiled->sketch, .image = compiled->program->image};
  expect_ok(&run, stapes_load(run.image, loaded_kernel_table(compiled->kernels),
                              (StapesOptions){.threads = threads}, &run.program, &run.error));
  const StapesEntry *entry = stapes_find_entry(run.image, entry_name, bucket);
  if (entry == NULL) fail_sketch(run.sketch, "the program has no entry point %s", entry_name);
  // Two NaNs, and a number that would win any maximum.
  spoil_working_memory(&run, (int32_t[]){0x7fc00000, -1, 0x7f000000}[threads - 1]);
  for (int index = 0; index < inputs->count; index++) {
    const StapesTensor *place = stapes_find_tensor(run.image, entry, inputs->items[index].name);
    if (place == NULL || place->role != STAPES_INPUT)
      place = stapes_find_tensor(run.image, NULL, inputs->items[index].name);
    if (place != NULL) write_tensor(&run, place, &inputs->items[index]);
  }
  expect_ok(&run, stapes_run(run.program, entry, &run.error));
  Tensors results = {0};
  read_tensors(&run, entry->first_tensor, entry->tensor_count, &results);
  read_tensors(&run, 0, run.image->state_count, &results);
  stapes_unload(run.program);
  return results;
}

static void expect_same_bits(Sketch *sketch, const Tensor *first, const Tensor *other, const bool *is_real,
                             int threads) {
  for (int64_t at = 0; at < first->count; at++) {
    union {
      double value;
      uint64_t bits;
    } left = {first->values[at]}, right = {other->values[at]};
    if ((is_real == NULL || is_real[at]) && left.bits != right.bits)
      fail_sketch(sketch, "element %" PRId64 " of %s is %.9g on one thread and %.9g on %d", at, first->name,
                  left.value, right.value, threads);
  }
}

Tensors run_compiled(const Compiled *compiled, const char *entry, int bucket, const Tensors *inputs,
                     const Tensors *expected) {
  Tensors results = run_on_threads(compiled, entry, bucket, inputs, 1);
  for (int threads = 2; threads <= 3; threads++) {
    Tensors others = run_on_threads(compiled, entry, bucket, inputs, threads);
    for (int index = 0; index < results.count; index++) {
      const Tensor *known = expected != NULL ? find_tensor(expected, results.items[index].name) : NULL;
      expect_same_bits(compiled->sketch, &results.items[index], &others.items[index],
                       known != NULL ? known->is_real : NULL, threads);
    }
  }
  return results;
}

void check_generated_code(Sketch *sketch, const Target *target) {
  Compiled compiled = compile_sketch(sketch, target);
  Module *reference = reference_module(sketch);
  for (int bucket = 0; bucket < bucket_count(sketch); bucket++) {
    Tensors inputs = draw_inputs(sketch, bucket);
    Tensors expected = run_interpreter(sketch, reference, SKETCH_ENTRY, bucket, &inputs);
    Tensors actual = run_compiled(&compiled, SKETCH_ENTRY, bucket, &inputs, &expected);
    expect_close(sketch, format_string(sketch->arena, "code for %s, bucket %d", target->name, bucket),
                 &expected, &actual, 1e-4);
  }
  unload_sketch(&compiled);
}
