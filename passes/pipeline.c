#include "ir/rewrite.h"
#include "ir/verify.h"
#include "passes/passes.h"

// Ops without a gradient rule are differentiated through their decomposition.
void decompose(Module *module, const PassOptions *options) {
  (void)options;
  decompose_ops(module, true);
}

// A convolution stays whole until here because its own gradient beats that of its windows, a scatter.
void lower_convolutions(Module *module, const PassOptions *options) {
  (void)options;
  decompose_ops(module, false);
}

#define EACH_PASS(X)                                                                                         \
  X(lift_variables)                                                                                          \
  X(decompose) X(hoist_projections) X(differentiate) X(lower_convolutions) X(move_loop_work) X(mask_padding) \
      X(lower_padding) X(simplify) X(resolve_buckets) X(choose_layouts) X(hoist_loop_invariants)             \
          X(split_reductions)
#define AS_NAME(pass) #pass,
#define AS_FUNCTION(pass) pass,

static const char *const names[] = {EACH_PASS(AS_NAME)};
static Pass *const functions[] = {EACH_PASS(AS_FUNCTION)};

static Pass *const pipeline[] = {
    lift_variables, decompose,      hoist_projections,     differentiate,    lower_convolutions,
    move_loop_work, mask_padding,   lower_padding,         simplify,         resolve_buckets,
    simplify,       choose_layouts, hoist_loop_invariants, split_reductions, simplify};

Pass *find_pass(const char *name) {
  for (int index = 0; index < COUNT_OF(names); index++)
    if (same_string(names[index], name)) return functions[index];
  return NULL;
}

const char *const *pass_names(int *count) {
  *count = COUNT_OF(names);
  return names;
}

bool run_passes(Module *module, const PassOptions *options) {
  for (int index = 0; index < COUNT_OF(pipeline); index++) {
    if (module->failed || !verify_module(module)) return false;
    pipeline[index](module, options);
  }
  return !module->failed && verify_module(module);
}
