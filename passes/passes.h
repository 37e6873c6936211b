// The passes, and the order in which they run. Each reports its errors and then sets `module->failed`.
#pragma once

#include "ir/graph.h"
#include "passes/disabled.h"

// The sizes that one copy of the entry points is made for.
typedef struct {
  const SizeBinding *bindings;
  int binding_count;
} BucketSizes;

typedef struct {
  const BucketSizes *buckets;
  int bucket_count;
  int64_t panel_width;    // The target's products read their right operand in panels of this many columns.
  int64_t memory_budget;  // Bytes for an entry point's intermediate values, or 0 for no limit.
  Precision precision;
  bool is_for_gpu;         // Products read stages and not panels, and fusion spares launches above all.
  bool has_small_blocks;   // The GPU gives a block only 48 KB of shared memory.
  bool is_for_export;      // Another compiler takes the graph, most likely for an accelerator.
  bool has_fixed_weights;  // They become constants after the passes.
  DisabledList disabled;
} PassOptions;

// Whether a convolution may take an algorithm with fewer multiplications. Lower precisions would round its
// intermediate sums, and a GPU's products cost too little beside its memory.
static inline bool trades_products_for_sums(const PassOptions *options) {
  return options->panel_width > 0 && !options->is_for_gpu && options->precision == PRECISION_F32;
}

typedef void Pass(Module *module, const PassOptions *options);

Pass lift_variables, decompose, hoist_projections, transform_convolutions, share_taps, differentiate,
    lower_convolutions, move_loop_work, skip_padded_rows, mask_padding, lower_padding, simplify,
    choose_precision, resolve_buckets, split_reductions, choose_layouts, hoist_loop_invariants, rotate_loops,
    merge_loops, combine_collectives, recompute, keep_layouts;

// If keep_layouts adds this entry point, it must run before any that reads a cache.
#define LAY_OUT_WEIGHTS_ENTRY "lay_out_weights"

// How often the region's nodes, nested ones included, read or yield the value.
int count_uses(const Region *region, const Node *value);

// NULL for an unknown name.
Pass *find_pass(const char *name);
const char *const *pass_names(Arena *arena, int *count);
// Whether a program is right without that pass.
bool is_optional_pass(const char *name);

// Runs every pass in order, with the verifier after each. The result is ready for passes/schedule.h.
bool run_passes(Module *module, const PassOptions *options);
// Runs those that suit any machine. The result has plain, dense and static ops, for another compiler.
bool run_portable_passes(Module *module, const PassOptions *options);
