// The passes, in order.
#include "ir/verify.h"
#include "passes/passes.h"

#define PASS(name) \
  { #name, name, false }
#define OPTIONAL_PASS(name) \
  { #name, name, true }
static const struct {
  const char *name;
  Pass *run;
  bool is_optional;
} pipeline[] = {
    PASS(lift_variables),
    PASS(decompose),
    OPTIONAL_PASS(hoist_projections),
    OPTIONAL_PASS(transform_convolutions),
    OPTIONAL_PASS(share_taps),
    PASS(differentiate),
    PASS(lower_convolutions),
    OPTIONAL_PASS(move_loop_work),
    OPTIONAL_PASS(skip_padded_rows),
    PASS(mask_padding),
    PASS(lower_padding),
    PASS(simplify),
    PASS(choose_precision),
    PASS(resolve_buckets),  // From here on, each bucket is worked on by itself.
    PASS(simplify),
    PASS(choose_layouts),
    OPTIONAL_PASS(hoist_loop_invariants),
    OPTIONAL_PASS(rotate_loops),
    OPTIONAL_PASS(merge_loops),
    OPTIONAL_PASS(split_reductions),
    PASS(simplify),
    OPTIONAL_PASS(combine_collectives),
    PASS(recompute),
    OPTIONAL_PASS(keep_layouts),
};

Pass *find_pass(const char *name) {
  for (int index = 0; index < COUNT_OF(pipeline); index++)
    if (same_string(pipeline[index].name, name)) return pipeline[index].run;
  return NULL;
}

const char *const *pass_names(Arena *arena, int *count) {
  LIST(const char *) names = {0};
  for (int index = 0; index < COUNT_OF(pipeline); index++) {
    int first = 0;
    while (pipeline[first].run != pipeline[index].run) first++;
    if (first == index) APPEND(arena, names, pipeline[index].name);
  }
  *count = names.count;
  return names.items;
}

bool is_optional_pass(const char *name) {
  for (int index = 0; index < COUNT_OF(pipeline); index++)
    if (same_string(pipeline[index].name, name)) return pipeline[index].is_optional;
  return false;
}

static bool run_passes_before(Pass *end, Module *module, const PassOptions *options) {
  for (int index = 0; index < COUNT_OF(pipeline) && pipeline[index].run != end; index++) {
    if (module->failed || !verify_module(module)) return false;
    if (!is_disabled(module->arena, options->disabled, pipeline[index].name, NULL))
      pipeline[index].run(module, options);
  }
  return !module->failed && verify_module(module);
}

bool run_passes(Module *module, const PassOptions *options) {
  return run_passes_before(NULL, module, options);
}

bool run_portable_passes(Module *module, const PassOptions *options) {
  PassOptions portable = *options;
  portable.panel_width = 0;
  portable.is_for_gpu = false;
  portable.is_for_export = true;
  return run_passes_before(choose_layouts, module, &portable);
}
