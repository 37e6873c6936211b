// What the stages of fusion share. Each works on one entry point:
//
//   place_values  adds a copy wherever a value must land in a given place, and notes the place
//   choose_roots  decides which values a kernel computes in its own right, and which ride in their users
//   group_roots   gathers the roots into kernels
//   bind_memory   gives each value that leaves its kernel a buffer, and updates in place where that is safe
//   share_launches  on a GPU, starts independent kernels together
//   find_wavefronts  on a GPU, marks the loops that can be one launch
#pragma once

#include "ir/schedule.h"
#include "passes/disabled.h"

typedef struct {
  bool is_root;  // In memory already, or a member of some kernel. Any other node is computed wherever it is
                 // used.
  int depth;     // Control steps around it.

  Address home;        // Where it is stored, once `home.buffer` is set.
  Integers strides;    // Of a piece of a concatenation.
  Buffer *overwrites;  // For a copy that replaces a carry or a state slot.

  // How it is used, seen through views.
  int uses;
  bool is_spread;    // By a broadcast, or by a loop that it is outside of.
  bool is_windowed;  // By a gather that reads elements several times.
  bool is_repacked;  // As the left operand of a wide product.
  bool hides_lines;  // As the mask of a left operand, which a CPU's product skips and so must see.

  Collective *collective;  // Of an all_reduce...
  bool is_started;         // ...and, if it is the last of them, whether there is a step that starts it.

  int step;  // The index in its region of the step that completes it, or -1.
  Kernel *kernel;
  int phase;      // In its kernel.
  int visits[4];  // The last walk that met it in each of the ways that a walk tells apart.
} Fact;

typedef struct {
  Module *module;
  Schedule *schedule;
  ScheduledEntry *entry;
  Arena *arena;  // Freed after fusion.
  NodeMap facts;
  bool is_for_gpu;
  int64_t panel_width;
  DisabledList disabled;
  int walk;
  int started_count;  // Of the all-reduces.
} Fusion;

Fact *fact_of(Fusion *fusion, const Node *node);
// Equal constants get the same one.
Buffer *new_buffer(Fusion *fusion, const Node *holder, int depth);
// Of a state or update_state node.
Buffer *state_buffer(const Schedule *schedule, const Node *access);

// A pack or stage that a cache holds as it is, so that it needs no kernel.
static inline bool is_kept_layout(const Fusion *fusion, const Node *node) {
  return (node->op == OP_PACK || node->op == OP_STAGE) && operand(node, 0)->op == OP_STATE &&
         state_buffer(fusion->schedule, operand(node, 0))->is_laid_out;
}

static inline bool is_unfused(const Fusion *fusion, const Node *node) {
  return is_disabled(fusion->arena, fusion->disabled, FUSION, node);
}

// An alias reads its operand's memory as it is: a reshape that merges axes, which would need a division for
// every index, or a stage that changes nothing.
bool is_alias(const Node *node);
// The value whose memory an alias reads, or the node itself.
Node *behind_aliases(Node *node);
// Dots, packs, scatters and reductions, which each need a schedule of their own.
bool is_anchor(const Node *node);

// A scan whose rounds are steps in time, and not parts of a large job that are made apart to save memory.
static inline bool is_stepwise(const Node *node) {
  return node != NULL && node->op == OP_SCAN && !node->attributes.recompute;
}

void place_values(Fusion *fusion, Region *entry);
void choose_roots(Fusion *fusion, Region *entry);
StepList group_roots(Fusion *fusion, Region *region);
void bind_memory(Fusion *fusion, StepList *steps);

void share_launches(Fusion *fusion, StepList *steps);

void find_wavefronts(Fusion *fusion, const StepList *steps);

Step *add_step(Fusion *fusion, StepList *steps, StepKind kind);

// What place_values and group_roots do about all-reduces.
void place_all_reduce(Fusion *fusion, Node *sum);
void start_all_reduce(Fusion *fusion, StepList *steps, const Node *sum);
void await_sums_for(Fusion *fusion, StepList *steps, const Node *user);

// The address of a root, which is stored from now on.
Address address_of(Fusion *fusion, Node *value);
