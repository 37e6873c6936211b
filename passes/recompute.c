// Trades arithmetic for memory, when an entry point needs more than the budget.
//
// A training step is fullest where the forward pass ends, holding all that the backward pass will read. We
// cut the forward pass into segments where little crosses, keep only what crosses, and compute the rest of a
// segment again when it is next needed (Chen et al. 2016). The earliest segments go first, since they are
// held longest, and no more go than the budget demands. Each trial is judged by fusing and planning it.
//
// Runs last, because simplify would share the copies with their originals again.
#include <stdlib.h>

#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/schedule.h"

enum { SEGMENTS = 16 };

// Positions count an entry point's top-level nodes.
typedef struct {
  int segment;
  int last_use, last_forward_use;  // Of the node or a result of it; 0 for none.
  int position;
} Life;

typedef struct {
  Module *module;
  Arena *arena;
  Region *entry;
  NodeList nodes;
  NodeMap lives, copies;
  int turn;  // The first position after the forward pass.
  int recomputed_segments;
} Recomputer;

static Life *life_of(const Recomputer *recomputer, const Node *value) {
  return lookup_node(&recomputer->lives, value->op == OP_RESULT ? value->owner : value);
}

static NodeList values_used_by(Module *module, const Node *node) {
  NodeList values = captured_values(module, node);
  for (int index = 0; index < node->operands.count; index++)
    APPEND(module->arena, values, operand(node, index));
  return values;
}

// A rough measure: fusion stores fewer values than these, but in proportion.
static int64_t weight_of(const Node *node) {
  if (node->operands.count == 0 || has_trait(node, VIEW | EFFECT)) return 0;
  int64_t elements = node->type.element == F32 && node->results.count == 0 ? element_count(&node->type) : 0;
  for (int index = 0; index < node->results.count; index++)
    elements += element_count(&node->results.items[index]->type);
  return elements;
}

// For each position, the weight of what is made before it and used at or after it, up to position `horizon`.
static int64_t *crossing_weights(const Recomputer *recomputer, bool forward_only, int horizon) {
  int64_t *weights = NEW_ARRAY(recomputer->arena, int64_t, recomputer->nodes.count + 1);
  for (int position = 0; position < recomputer->nodes.count; position++) {
    const Life *life = life_of(recomputer, recomputer->nodes.items[position]);
    int last = forward_only ? life->last_forward_use : life->last_use;
    if (last == 0 || last > horizon) continue;
    weights[position + 1] += weight_of(recomputer->nodes.items[position]);
    weights[last + 1] -= weight_of(recomputer->nodes.items[position]);
  }
  for (int position = 1; position <= recomputer->nodes.count; position++)
    weights[position] += weights[position - 1];
  return weights;
}

static void note_uses(Recomputer *recomputer, int end, bool are_forward) {
  for (int position = 0; position < end; position++) {
    NodeList values = values_used_by(recomputer->module, recomputer->nodes.items[position]);
    for (int index = 0; index < values.count; index++) {
      Life *life = life_of(recomputer, values.items[index]);
      *(are_forward ? &life->last_forward_use : &life->last_use) = position;
    }
  }
}

static void find_turn(Recomputer *recomputer) {
  int last_product = 0;
  FOR_EACH_NODE (node, recomputer->entry) {
    if (node->op == OP_DOT || node->op == OP_SCAN) last_product = recomputer->nodes.count;
    map_node(&recomputer->lives, node,
             arena_copy(recomputer->arena, &(Life){.position = recomputer->nodes.count}, sizeof(Life)));
    APPEND(recomputer->arena, recomputer->nodes, node);
  }
  note_uses(recomputer, recomputer->nodes.count, false);
  // What outlives the last product is the weights' gradients, which are not ours to drop.
  const int64_t *held = crossing_weights(recomputer, false, last_product);
  for (int position = 0; position < recomputer->nodes.count; position++)
    if (held[position] > held[recomputer->turn]) recomputer->turn = position;
  note_uses(recomputer, recomputer->turn, true);
}

// A segment ends at a narrow place that leaves it about its share of what is held. Narrowness weighs more,
// because what crosses is kept for every segment at once.
static void cut_segments(Recomputer *recomputer) {
  const int64_t *crossing = crossing_weights(recomputer, true, recomputer->turn);
  int64_t *held_before = NEW_ARRAY(recomputer->arena, int64_t, recomputer->turn + 1);
  for (int position = 0; position < recomputer->turn; position++) {
    const Node *node = recomputer->nodes.items[position];
    held_before[position + 1] =
        held_before[position] +
        (life_of(recomputer, node)->last_use >= recomputer->turn ? weight_of(node) : 0);
  }
  int64_t share = held_before[recomputer->turn] / SEGMENTS;
  for (int begin = 0, segment = 0; begin < recomputer->turn; segment++) {
    int end = begin + 1;
    while (end < recomputer->turn && 2 * (held_before[end] - held_before[begin]) <= share) end++;
    int64_t least_cost = INT64_MAX;
    for (int cut = end; cut <= recomputer->turn; cut++) {
      int64_t cost = SEGMENTS / 2 * crossing[cut] + llabs(held_before[cut] - held_before[begin] - share);
      if (cost > least_cost) continue;
      least_cost = cost;
      end = cut;
    }
    for (; begin < end; begin++) life_of(recomputer, recomputer->nodes.items[begin])->segment = segment;
  }
}

static bool is_dropped(const Recomputer *recomputer, const Node *value) {
  const Life *life = value->region == recomputer->entry ? life_of(recomputer, value) : NULL;
  if (life == NULL || life->position >= recomputer->turn || life->segment >= recomputer->recomputed_segments)
    return false;
  const Node *node = recomputer->nodes.items[life->position];
  if (node->operands.count == 0 || has_trait(node, REDUCTION) || node->op == OP_ALL_REDUCE ||
      value->type.rank == 0)
    return false;
  return life->last_forward_use == 0 ||
         life_of(recomputer, recomputer->nodes.items[life->last_forward_use])->segment == life->segment;
}

// Makes `copies` hold a fresh copy of each dropped value that `user` reads.
static void recompute_sources(Recomputer *recomputer, Builder *builder, const Node *user) {
  NodeList values = values_used_by(recomputer->module, user);
  for (int index = 0; index < values.count; index++) {
    const Node *value = values.items[index], *maker = value->op == OP_RESULT ? value->owner : value;
    if (!is_dropped(recomputer, value) || lookup_node(&recomputer->copies, maker) != NULL) continue;
    recompute_sources(recomputer, builder, maker);
    copy_node(builder, maker, &recomputer->copies);
  }
}

// The entry point with its first segments computed twice.
static Region *rebuild(Recomputer *recomputer, int segments) {
  Builder builder = builder_at_end(recomputer->module, NEW(recomputer->module->arena, Region));
  NodeMap first_copies = {.arena = recomputer->arena};
  recomputer->recomputed_segments = segments;
  recomputer->copies = (NodeMap){.arena = recomputer->arena};
  for (int position = 0; position < recomputer->turn; position++) {
    Node *node = recomputer->nodes.items[position];
    Node *copy = copy_node(&builder, node, &first_copies);
    if (node->results.count == 0 && !is_dropped(recomputer, node)) map_node(&recomputer->copies, node, copy);
    for (int index = 0; index < node->results.count; index++)
      if (!is_dropped(recomputer, node->results.items[index]))
        map_node(&recomputer->copies, node->results.items[index], copy->results.items[index]);
  }
  for (int position = recomputer->turn; position < recomputer->nodes.count; position++) {
    recompute_sources(recomputer, &builder, recomputer->nodes.items[position]);
    copy_node(&builder, recomputer->nodes.items[position], &recomputer->copies);
  }
  return builder.region;
}

// Fusion changes the graph that it is given, so it gets a copy, in a module of its own.
static int64_t working_bytes(const Module *module, const PassOptions *options, const Region *entry) {
  Module trial = {.arena = arena_create(),
                  .diagnostics = &(Diagnostics){0},
                  .sizes = module->sizes,
                  .state = module->state};
  Builder builder = builder_at_end(&trial, add_entry(&trial, "trial", -1));
  copy_nodes(&builder, entry, &(NodeMap){.arena = trial.arena});
  remove_dead_code(&trial);
  Schedule *schedule = fuse(&trial, options);
  if (schedule != NULL) plan_memory(schedule);
  // The real fusion will report what went wrong.
  int64_t bytes = schedule != NULL ? schedule->entries.items[0].working_bytes : 0;
  arena_destroy(trial.arena);
  return bytes;
}

static void fit_entry(Module *module, Entry *entry, const PassOptions *options) {
  int64_t budget = options->memory_budget;
  int64_t least_bytes = working_bytes(module, options, entry->body);
  if (least_bytes <= budget) return;
  Recomputer recomputer = {.module = module, .arena = arena_create(), .entry = entry->body};
  recomputer.lives.arena = recomputer.arena;
  find_turn(&recomputer);
  cut_segments(&recomputer);
  int segment_count = recomputer.turn > 0
                          ? life_of(&recomputer, recomputer.nodes.items[recomputer.turn - 1])->segment + 1
                          : 0;
  for (int segments = 1; segments <= segment_count && least_bytes > budget; segments++) {
    Region *trial = rebuild(&recomputer, segments);
    int64_t bytes = working_bytes(module, options, trial);
    if (bytes >= least_bytes) continue;
    least_bytes = bytes;
    entry->body = trial;
  }
  arena_destroy(recomputer.arena);
}

void recompute(Module *module, const PassOptions *options) {
  if (options->memory_budget <= 0) return;
  for (int index = 0; index < module->entries.count; index++)
    fit_entry(module, &module->entries.items[index], options);
  remove_dead_code(module);
}
