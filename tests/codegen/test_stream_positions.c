// A stream's absolute positions, in generated f32 code, however long it has run.
#include <math.h>

#include "passes/streaming/streaming.h"
#include "tests/support/compiled.h"
#include "tests/support/suite.h"

enum { CHUNK = 5, WIDTH = 4 };
static const float rates[WIDTH] = {1, 0.87F, 0.01F, 1.3e-4F};

// Each sample, plus the sines of its position.
static Sketch *sketch_of_positions(void) {
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Size batch = symbolic_size(sketch, 1, 1), samples = symbolic_size(sketch, CHUNK, CHUNK);
  Type type = TENSOR(F32, batch, samples, WIDTH);
  Node *audio = op_broadcast_along(builder, op_parameter(builder, "audio", TENSOR(F32, batch, samples)), type,
                                   INTEGERS(2));
  Node *positions = op_convert(builder, op_iota(builder, type, 1), F32);
  Node *angles = op_multiply(builder, positions, op_table_of(builder, TENSOR(F32, WIDTH), rates));
  op_output(builder, "frames", op_add(builder, audio, op_unary(builder, OP_SIN, angles)));
  add_stream_entry(trace_stream(sketch->module, SKETCH_ENTRY, "frames"), CHUNK);
  return sketch;
}

static void positions_stay_accurate(void **state) {
  static const double indices[] = {0, 1, 18000, 432001, 98765432, INT32_MAX};
  Sketch *sketch = sketch_of_positions();
  Compiled compiled = compile_sketch(sketch, find_target(*state));
  for (int run = 0; run < COUNT_OF(indices); run++) {
    Tensor ports[] = {{.name = "samples", .values = (double[CHUNK]){0}, .count = CHUNK},
                      {.name = "chunk_index", .values = (double[]){indices[run]}, .count = 1},
                      {.name = "sample_count", .values = (double[]){CHUNK}, .count = 1}};
    Tensors outputs = run_compiled(&compiled, "stream", 0, &(Tensors){ports, COUNT_OF(ports), 0}, NULL);
    assert_int_equal(values_of(sketch, &outputs, "frame_count")[0], CHUNK);
    for (int at = 0; at < CHUNK * WIDTH; at++) {
      int row = at / WIDTH;
      double got = values_of(sketch, &outputs, "frames")[at];
      double wanted = (double)sinl((long double)(indices[run] * CHUNK + row) * rates[at % WIDTH]);
      if (!(fabs(got - wanted) < 5e-6))
        fail_sketch(sketch, "element %d of chunk %.0f is %.9g, not %.9g", at, indices[run], got, wanted);
    }
  }
  unload_sketch(&compiled);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  add_test(&suite, "native", positions_stay_accurate, "native");
  add_test(&suite, "sm_80", positions_stay_accurate, "sm_80");
  return run_suite(&suite, argument_count, arguments);
}
