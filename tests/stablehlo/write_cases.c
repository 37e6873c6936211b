// Writes each op case and some random graphs into $STAPES_RECORD, as "f32/case/dot/3.mlir". Beside it, the
// file "3.0" has a line for each input and result of bucket 0: which of those it is, its name, the error that
// is allowed, and its elements. A result's padding is "nan".
#include <math.h>
#include <stdlib.h>

#include "base/files.h"
#include "codegen/stablehlo/stablehlo.h"
#include "tests/support/compiled.h"
#include "tests/support/op_cases.h"
#include "tests/support/random_graph.h"

enum { RANDOM_GRAPHS = 60 };

static void save(Sketch *sketch, const char *suffix, const Text *text) {
  const char *path = format_string(sketch->arena, "%s/%s/%s.%s", getenv("STAPES_RECORD"),
                                   precision_name(sketch->precision), running_test_name(), suffix);
  if (!make_folders(sketch->arena, folder_of(sketch->arena, path)) ||
      !write_file(sketch->arena, path, text->bytes, text->length))
    fail_sketch(sketch, "cannot write %s", path);
}

static void print_tensors(Text *text, const Tensors *tensors, bool are_results, double tolerance) {
  for (const Tensor *tensor = tensors->items; tensor < tensors->items + tensors->count; tensor++) {
    text_print(text, "%s %s %g", are_results ? "result" : "input", tensor->name,
               allowed_error(tensor, tolerance));
    for (int64_t at = 0; at < tensor->count; at++) {
      bool is_padding = are_results && tensor->is_real != NULL && !tensor->is_real[at];
      text_print(text, " %.10g", is_padding ? NAN : tensor->values[at]);
    }
    text_print(text, "\n");
  }
}

static void write_sketch(Sketch *sketch) {
  PassOptions options = pass_options(sketch, 0);
  Module *module = copy_module(sketch, sketch->module), *reference = reference_module(sketch);
  Text text = text_create(sketch->arena);
  if (!run_portable_passes(module, &options) || !print_stablehlo(&text, module, NULL))
    fail_sketch(sketch, "the export failed");
  save(sketch, "mlir", &text);
  for (int bucket = 0; bucket < bucket_count(sketch); bucket++) {
    Tensors inputs = draw_inputs(sketch, bucket);
    Tensors expected = run_interpreter(sketch, reference, SKETCH_ENTRY, bucket, &inputs);
    if (sketch->precision != PRECISION_F32)
      take_values(sketch, &expected, run_interpreter(sketch, module, SKETCH_ENTRY, bucket, &inputs));
    text.length = 0;
    print_tensors(&text, &inputs, false, 0);
    print_tensors(&text, &expected, true, tolerance_of(sketch->precision));
    save(sketch, format_string(sketch->arena, "%d", bucket), &text);
  }
}

static void write_in_each_precision(Sketch *sketch) {
  write_sketch(sketch);
  sketch->precision = PRECISION_BF16;
  if (has_matrix_product(sketch)) write_sketch(sketch);
  sketch_destroy(sketch);
}

static void write_case(void **state) { write_in_each_precision(sketch_of_case(*state)); }

static void write_random_graph(void **state) {
  uint64_t seed = *(uint64_t *)*state;
  write_in_each_precision(random_sketch(seed, seed % 2 == 1));
}

int main(int argument_count, char **arguments) {
  if (getenv("STAPES_RECORD") == NULL) {
    (void)fputs("error: STAPES_RECORD must name a folder\n", stderr);
    return 2;
  }
  Suite suite = suite_create();
  add_op_case_tests(&suite, "case", write_case);
  add_case_tests(&suite, "large", write_case, large_op_cases);
  add_seeded_tests(&suite, "random", write_random_graph, RANDOM_GRAPHS);
  return run_suite(&suite, argument_count, arguments);
}
