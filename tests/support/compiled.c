#include "tests/support/compiled.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/map.h"
#include "codegen/content_name.h"
#include "ir/text_form.h"
#include "passes/schedule.h"
#include "runtime/core/host.h"
#include "tests/support/emulator.h"
#include "tests/support/memory_run.h"
#include "tests/support/recording.h"
#include "tests/support/suite.h"

bool can_run(const Target *target) {
  StapesError error;
  return stapes_check_architecture(target->name, &error) == STAPES_OK;
}

const Target *runnable_form(Arena *arena, const Target *target) {
  if (can_run(target)) return target;
  const Target *native = find_target(NULL);
  Target *imitation = arena_copy(arena, target, sizeof *target);
  imitation->name = native->name;
  imitation->triple = native->triple;
  imitation->processor = native->processor;
  return imitation;
}

static bool is_gpu(const Target *target) { return target->capability > 0; }

static PassOptions options_for(Sketch *sketch, const Target *target) {
  PassOptions options = pass_options(sketch, target->panel_width);
  options.is_for_gpu = is_gpu(target);
  options.has_small_blocks = target->capability < 80;
  return options;
}

Schedule *schedule_of_sketch(Sketch *sketch, const Target *target) {
  PassOptions options = options_for(sketch, target);
  Schedule *schedule = fuse(lowered_module(sketch, &options), &options);
  if (schedule == NULL) fail_sketch(sketch, "fusion failed");
  plan_memory(schedule);
  return schedule;
}

Program *program_of_schedule(Sketch *sketch, const Schedule *schedule, const Target *target) {
  static const StapesBucket buckets[SKETCH_BUCKETS] = {{1, 1, 1}, {2, 1, 1}};
  ProgramOptions options = {.target = target, .buckets = buckets, .bucket_count = bucket_count(sketch)};
  Program *program = generate_program(sketch->arena, schedule, &options);
  if (!compile_kernels(sketch->arena, &sketch->diagnostics, program, KERNEL_CACHE))
    fail_sketch(sketch, "the kernels for %s did not compile", target->name);
  if (is_gpu(target)) attach_cuda_module(sketch->arena, &sketch->diagnostics, program, NULL, 0, NULL);
  return program;
}

Program *program_of_sketch(Sketch *sketch, const Target *target) {
  return program_of_schedule(sketch, schedule_of_sketch(sketch, target), target);
}

// The runtime asks for libcuda.so.1 by name, and so gets the one that is loaded already.
static void use_stand_in_driver(Sketch *sketch, const Target *target) {
  if (dlopen(STAND_IN_DRIVER, RTLD_NOW) == NULL) fail_sketch(sketch, "%s", dlerror());
  // Of the cards that run code for sm_80, sm_86 has the least shared memory.
  int card = target->capability == 80 ? 86 : target->capability;
  setenv("STAPES_GPU_CAPABILITY", format_string(sketch->arena, "%d.%d", card / 10, card % 10), true);
}

Compiled compile_sketch(Sketch *sketch, const Target *target) {
  return load_program(sketch, program_of_sketch(sketch, target));
}

Compiled load_program(Sketch *sketch, Program *program) {
  const Target *target = program->target;
  Compiled compiled = {.sketch = sketch, .program = program};
  if (is_gpu(target)) return compiled;
  if (can_emulate(target)) {
    compiled.executable = link_for_emulator(sketch, compiled.program);
    return compiled;
  }
  compiled.kernels = load_kernels(sketch->arena, &sketch->diagnostics, compiled.program);
  if (compiled.kernels == NULL) fail_sketch(sketch, "the kernels for %s did not load", target->name);
  return compiled;
}

void unload_sketch(Compiled *compiled) {
  unload_kernels(compiled->kernels);
  if (compiled->executable != NULL) unlink(compiled->executable);
}

typedef struct {
  Sketch *sketch;
  const StapesHeader *image;
  Word *memory;  // A copy of the arena.
} Run;

static Word word_of(const StapesTensor *place, double value) {
  return place->element == STAPES_F32 ? (Word){.real = (float)value} : (Word){.integer = (int32_t)value};
}

// The entry's input or output of that name, or else the state, or NULL.
static const StapesTensor *find_place(const StapesHeader *image, const StapesEntry *entry, const char *name,
                                      StapesRole role) {
  const StapesTensor *place = stapes_find_tensor(image, entry, name);
  return place != NULL && place->role == role ? place : stapes_find_tensor(image, NULL, name);
}

static void write_tensor(Run *run, const StapesTensor *place, const Tensor *tensor) {
  if (tensor->count != stapes_element_count(place))
    fail_sketch(run->sketch, "%s has another size in the program", tensor->name);
  Word *words = &run->memory[place->offset / 4];
  for (int64_t at = 0; at < tensor->count; at++) words[at] = word_of(place, tensor->values[at]);
}

static void read_tensors(Run *run, int64_t first, int64_t count, Tensors *tensors) {
  for (int64_t index = first; index < first + count; index++) {
    const StapesTensor *place = &STAPES_TABLE(run->image, StapesTensor, tensors)[index];
    if (place->role == STAPES_INPUT) continue;
    Tensor tensor = {.name = stapes_name(run->image, place->name),
                     .count = stapes_element_count(place),
                     .is_integral = place->element != STAPES_F32};
    const Word *words = &run->memory[place->offset / 4];
    tensor.values = NEW_ARRAY(run->sketch->arena, double, tensor.count);
    for (int64_t at = 0; at < tensor.count; at++)
      tensor.values[at] = tensor.is_integral ? (double)words[at].integer : words[at].real;
    APPEND(run->sketch->arena, *tensors, tensor);
  }
}

// The memory of the run that has `threads` threads. All the runs' lie end to end.
static Run run_of(const Compiled *compiled, char *memories, int threads) {
  const StapesHeader *image = compiled->program->image;
  return (Run){compiled->sketch, image, (Word *)(memories + (threads - 1) * image->arena_bytes)};
}

static void prepare_run(Run run, const StapesEntry *entry, const Tensors *inputs, int threads) {
  spoil_working_memory(run.image, run.memory, threads - 1);
  for (int index = 0; index < inputs->count; index++) {
    const StapesTensor *place = find_place(run.image, entry, inputs->items[index].name, STAPES_INPUT);
    if (place != NULL) write_tensor(&run, place, &inputs->items[index]);
  }
}

static void execute(const Compiled *compiled, const StapesEntry *entry, int count, char *memories) {
  const StapesHeader *image = compiled->program->image;
  const StapesKernel *kernels = compiled->kernels != NULL ? loaded_kernel_table(compiled->kernels) : NULL;
  if (stapes_is_for_cuda(image)) use_stand_in_driver(compiled->sketch, compiled->program->target);
  StapesError error;
  if (compiled->executable != NULL)
    run_in_emulator(compiled->sketch, compiled->executable, image, entry, count, memories);
  else if (run_on_more_threads(image, kernels, entry, count, memories, &error) != STAPES_OK)
    fail_sketch(compiled->sketch, "the runtime says: %s", error.message);
}

static Tensors results_of(Run run, const StapesEntry *entry) {
  Tensors results = {0};
  read_tensors(&run, entry->first_tensor, entry->tensor_count, &results);
  read_tensors(&run, 0, run.image->state_count, &results);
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
      fail_sketch(sketch, "element %" PRId64 " of %s is %.9g in run 1 and %.9g in run %d", at, first->name,
                  left.value, right.value, threads);
  }
}

Tensors run_compiled(const Compiled *compiled, const char *entry, int bucket, const Tensors *inputs,
                     const Tensors *expected) {
  const StapesHeader *image = compiled->program->image;
  const StapesEntry *found = stapes_find_entry(image, entry, bucket);
  if (found == NULL) fail_sketch(compiled->sketch, "the program has no entry point %s", entry);
  int count = is_gpu(compiled->program->target) ? 2 : 3;
  char *memories = arena_allocate(compiled->sketch->arena, (size_t)(count * image->arena_bytes));
  for (int threads = 1; threads <= count; threads++)
    prepare_run(run_of(compiled, memories, threads), found, inputs, threads);
  execute(compiled, found, count, memories);
  Tensors results = results_of(run_of(compiled, memories, 1), found);
  for (int threads = 2; threads <= count; threads++) {
    Tensors others = results_of(run_of(compiled, memories, threads), found);
    for (int index = 0; index < results.count; index++) {
      const Tensor *known = expected != NULL ? tensor_named(expected, results.items[index].name) : NULL;
      expect_same_bits(compiled->sketch, &results.items[index], &others.items[index],
                       known != NULL ? known->is_real : NULL, threads);
    }
  }
  return results;
}

static bool has_product(const Region *region) {
  FOR_EACH_NODE (node, region) {
    for (int index = 0; index < node->body_count; index++)
      if (has_product(node->bodies[index])) return true;
    if (node->op == OP_DOT || node->op == OP_CONVOLUTION || node->op == OP_ATTENTION) return true;
  }
  return false;
}

bool has_matrix_product(Sketch *sketch) {
  return has_product(reference_module(sketch)->entries.items[0].body);
}

double tolerance_of(Precision precision) {
  return precision == PRECISION_BF16 ? 0x1p-6 : precision == PRECISION_TF32 ? 0x1p-8 : 1e-4;
}

static Tensors copy_tensors(Arena *arena, const Tensors *tensors) {
  Tensors copies = {0};
  for (int index = 0; index < tensors->count; index++) {
    Tensor copy = tensors->items[index];
    copy.name = format_string(arena, "%s", copy.name);
    copy.values = arena_copy(arena, copy.values, sizeof(double) * (size_t)copy.count);
    if (copy.is_real != NULL) copy.is_real = arena_copy(arena, copy.is_real, (size_t)copy.count);
    APPEND(arena, copies, copy);
  }
  return copies;
}

// Many tests give one graph the same inputs on several targets, and the interpreter is slower than the code.
static Tensors reference_results(Sketch *sketch, int bucket, const Tensors *inputs) {
  static Map known;
  if (known.arena == NULL) known.arena = arena_create();
  Text run = text_create(sketch->arena);
  print_module(&run, sketch->module);
  for (int index = 0; index < sketch->bindings[bucket].count; index++)
    text_print(&run, "%" PRId64 " ", sketch->bindings[bucket].items[index].value);
  for (const Tensor *input = inputs->items; input < inputs->items + inputs->count; input++)
    text_print(&run, "%s %s ", input->name,
               content_name_of_bytes(sketch->arena, input->values, sizeof(double) * (size_t)input->count));
  const char *key = content_name(sketch->arena, run.bytes);
  const Tensors *earlier = map_find(&known, key, strlen(key));
  if (earlier != NULL) return copy_tensors(sketch->arena, earlier);
  Tensors results = run_interpreter(sketch, reference_module(sketch), SKETCH_ENTRY, bucket, inputs);
  Tensors kept = copy_tensors(known.arena, &results);
  *map_slot(&known, key, strlen(key)) = arena_copy(known.arena, &kept, sizeof kept);
  return results;
}

Tensors expected_results(Sketch *sketch, const Target *target, int bucket, const Tensors *inputs) {
  Tensors expected = reference_results(sketch, bucket, inputs);
  if (sketch->precision == PRECISION_F32) return expected;
  PassOptions options = options_for(sketch, target);
  take_values(sketch, &expected,
              run_interpreter(sketch, lowered_module(sketch, &options), SKETCH_ENTRY, bucket, inputs));
  return expected;
}

static void record_tensors(Text *file, const StapesHeader *image, int bucket, const Tensors *tensors,
                           StapesRole role, double tolerance) {
  for (const Tensor *tensor = tensors->items; tensor < tensors->items + tensors->count; tensor++) {
    const StapesTensor *place =
        find_place(image, stapes_find_entry(image, SKETCH_ENTRY, bucket), tensor->name, role);
    if (place == NULL) continue;
    RecordedTensor heading = {place - STAPES_TABLE(image, StapesTensor, tensors), role == STAPES_OUTPUT,
                              allowed_error(tensor, tolerance)};
    text_append(file, &heading, sizeof heading);
    for (int64_t at = 0; at < tensor->count; at++) {
      Word word = word_of(place, tensor->values[at]);
      text_append(file, &word, sizeof word);
    }
    for (int64_t at = 0; at < tensor->count; at++)
      text_append(file, &(bool){tensor->is_real == NULL || tensor->is_real[at]}, 1);
  }
}

// If $STAPES_RECORD names a folder, runs on a GPU are kept there under their tests' names.
static void record_run(const Compiled *compiled, int bucket, const Tensors *inputs, const Tensors *expected,
                       double tolerance) {
  static int count = 0;
  const char *folder = getenv("STAPES_RECORD");
  if (folder == NULL || !is_gpu(compiled->program->target)) return;
  Arena *arena = compiled->sketch->arena;
  const StapesHeader *image = compiled->program->image;
  Text file = text_create(arena);
  text_append(&file, &(int64_t){bucket}, sizeof(int64_t));
  text_append(&file, image, (size_t)image->image_bytes);
  record_tensors(&file, image, bucket, inputs, STAPES_INPUT, 0);
  record_tensors(&file, image, bucket, expected, STAPES_OUTPUT, tolerance);
  const char *path = format_string(arena, "%s/%s.%d", folder, running_test_name(), count++);
  if (!make_folders(arena, folder_of(arena, path)) || !write_file(arena, path, file.bytes, file.length))
    fail_sketch(compiled->sketch, "cannot write %s", path);
}

void check_program(Sketch *sketch, Program *program, double tolerance) {
  const Target *target = program->target;
  Compiled compiled = load_program(sketch, program);
  for (int bucket = 0; bucket < bucket_count(sketch); bucket++) {
    Tensors inputs = draw_inputs(sketch, bucket);
    Tensors expected = expected_results(sketch, target, bucket, &inputs);
    Tensors actual = run_compiled(&compiled, SKETCH_ENTRY, bucket, &inputs, &expected);
    const char *what = format_string(sketch->arena, "code for %s with %d lanes in %s, bucket %d",
                                     target->name, target->lanes, precision_name(sketch->precision), bucket);
    expect_close(sketch, what, &expected, &actual, tolerance);
    record_run(&compiled, bucket, &inputs, &expected, tolerance);
  }
  unload_sketch(&compiled);
}

void check_generated_code(Sketch *sketch, const Target *target) {
  check_program(sketch, program_of_sketch(sketch, target), tolerance_of(sketch->precision));
}

void check_schedules(Sketch *sketch, const Target *target) {
  setenv("STAPES_QUICK_COMPILE", "1", true);
  check_generated_code(sketch, runnable_form(sketch->arena, target));
  unsetenv("STAPES_QUICK_COMPILE");
}
