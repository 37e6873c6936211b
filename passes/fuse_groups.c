// Gathers roots into kernels, in the order of the graph.
//
// A root joins the last kernel that it depends on if it needs that kernel's values only at its own indices,
// so that they pass in registers. Failing that, it joins a later kernel over the same shape that reads the
// same memory, or that is so small that the launch is its whole cost.
//
// On a GPU, a kernel that reduces rows also takes what needs a whole row's result, so a norm or a softmax is
// one. On any target, a product takes what reads it through equal slices of its columns, such as an RNN's
// gates.
#include <assert.h>

#include "ir/builder.h"
#include "passes/fusion.h"

enum { SIBLING_DISTANCE = 8, TINY_KERNEL = 32 };

typedef LIST(Load) LoadList;

static void add_load(Arena *arena, Load **items, int *count, int *capacity, Load load) {
  for (int index = 0; index < *count; index++) {
    if ((*items)[index].value != load.value) continue;
    (*items)[index].is_aligned &= load.is_aligned;
    (*items)[index].is_same_row &= load.is_same_row;
    (*items)[index].is_in_groups &= load.is_in_groups;
    return;
  }
  *items = arena_make_room(arena, *items, *count, capacity, sizeof load);
  (*items)[(*count)++] = load;
}
#define ADD_LOAD(arena, list, load) add_load(arena, &(list).items, &(list).count, &(list).capacity, load)

// Which of a value's elements one element of a root needs.
typedef enum { REACH_ANY, REACH_ALIGNED, REACH_SAME_ROW, REACH_IN_GROUPS } Reach;

// Into how many groups of `part`'s sizes the last axis of `whole` can be cut, or 0.
static int64_t count_groups(const Type *whole, Type part) {
  int last = whole->rank - 1;
  if (last < 0 || part.rank != whole->rank) return 0;
  Size width = part.axes[last].size, size = part.axes[last].size = whole->axes[last].size;
  return width > 0 && size % width == 0 && same_sizes(whole, &part) ? size / width : 0;
}

static bool is_group(const Node *node) {
  int last = node->type.rank - 1;
  return node->op == OP_SLICE && count_groups(&operand(node, 0)->type, node->type) > 0 &&
         node->attributes.starts.items[last] % size_of(node, last) == 0;
}

static Reach reach_of_operand(const Node *node, int index, Reach reach) {
  if (has_trait(node, ELEMENTWISE | REDUCTION) || (node->op == OP_GATHER && index == 1)) return reach;
  if (reach == REACH_ALIGNED && is_group(node)) return REACH_IN_GROUPS;
  bool spreads_along_rows =
      node->op == OP_BROADCAST && same_integers(node->attributes.axes, integer_range(0, node->type.rank - 1));
  return reach == REACH_ALIGNED && spreads_along_rows ? REACH_SAME_ROW : REACH_ANY;
}

// The roots that `node` is computed from.
static void collect_sources(Fusion *fusion, const Node *node, Reach reach, LoadList *sources) {
  for (int index = 0; index < (node->op == OP_GATHER ? 2 : node->operands.count); index++) {
    Node *value = operand(node, index);
    Fact *fact = fact_of(fusion, value);
    Reach inner = reach_of_operand(node, index, reach);
    if (fact->visits[inner] == fusion->walk) continue;
    fact->visits[inner] = fusion->walk;
    Load load = {.value = value,
                 .is_aligned = inner == REACH_ALIGNED,
                 .is_same_row = inner == REACH_SAME_ROW,
                 .is_in_groups = inner == REACH_IN_GROUPS};
    if (fact->is_root)
      ADD_LOAD(fusion->arena, *sources, load);
    else
      collect_sources(fusion, value, inner, sources);
  }
}

static bool reduces_rows(const Node *node) {
  return node != NULL && has_trait(node, REDUCTION) &&
         same_integers(node->attributes.axes, INTEGERS(node->type.rank));
}

static bool reduces_columns(const Node *node) {
  return node != NULL && has_trait(node, REDUCTION) && !reduces_rows(node);
}

// The index of the step in `region` after which `value` is there, or -1.
static int step_of(Fusion *fusion, Node *value, const Region *region) {
  value = behind_aliases(value);
  if (value->op == OP_RESULT) value = value->owner;
  return value->region == region ? fact_of(fusion, value)->step : -1;
}

static const Type *domain_of(const Node *root) {
  return has_trait(root, REDUCTION) ? &operand(root, 0)->type : &root->type;
}

static bool fits_shape(const Kernel *kernel, const Node *root) {
  const Node *anchor = kernel->anchor;
  bool reduces = anchor != NULL && has_trait(anchor, REDUCTION);
  if (anchor != NULL && anchor->op != OP_DOT && !reduces) return false;
  if (!has_trait(root, REDUCTION))
    return same_sizes(&root->type, &kernel->domain) || (reduces && same_sizes(&root->type, &anchor->type));
  return same_sizes(domain_of(root), &kernel->domain) &&
         (anchor == NULL || (reduces && same_integers(anchor->attributes.axes, root->attributes.axes)));
}

// The groups that a product's kernel needs for `root` to be one of them, or 0 if it cannot have them. A
// block of the product takes whole chunks, or panels, from each.
static int groups_to_fit(const Fusion *fusion, const Kernel *kernel, const Node *root) {
  const Node *dot = kernel->anchor;
  if (dot == NULL || dot->op != OP_DOT || is_anchor(root)) return 0;
  int64_t groups = count_groups(&dot->type, root->type);
  if (groups < 2 || groups > MAX_GROUPS || (kernel->groups != 0 && kernel->groups != groups)) return 0;
  Size width = size_of(root, root->type.rank - 1);
  int64_t unit =
      fusion->is_for_gpu ? stage_multiple((Precision)dot->attributes.mantissa, width) : fusion->panel_width;
  return width % unit == 0 ? (int)groups : 0;
}

static bool can_join(Fusion *fusion, const Step *step, int position, const Node *root,
                     const LoadList *sources) {
  if (step->kind != STEP_KERNEL) return false;
  const Kernel *kernel = step->kernel;
  bool is_one_group = groups_to_fit(fusion, kernel, root) > 0;
  if (!is_one_group && !fits_shape(kernel, root)) return false;
  // A sum over the batch is seldom on the longest chain of launches, and must not draw that chain's values
  // in.
  if (fusion->is_for_gpu && same_sizes(domain_of(root), &kernel->domain) &&
      reduces_columns(root) != reduces_columns(kernel->anchor))
    return false;
  if (kernel->loads.count + kernel->members.count + sources->count >= MAX_KERNEL_ARGUMENTS) return false;
  for (int index = 0; index < sources->count; index++) {
    const Load *source = &sources->items[index];
    if (step_of(fusion, source->value, root->region) < position) continue;
    bool waits_for_row = fusion->is_for_gpu && source->is_same_row && reduces_rows(kernel->anchor) &&
                         same_sizes(domain_of(root), &kernel->domain);
    if (!(source->is_aligned || waits_for_row || (is_one_group && source->is_in_groups)) ||
        fact_of(fusion, source->value)->kernel != kernel)
      return false;
  }
  return true;
}

static bool shares_a_load(const Kernel *kernel, const LoadList *sources) {
  for (int index = 0; index < sources->count; index++) {
    for (int other = 0; other < kernel->loads.count; other++) {
      const Load *load = &kernel->loads.items[other];
      if (load->value == sources->items[index].value &&
          2 * element_count(&load->value->type) > element_count(&kernel->domain))
        return true;
    }
  }
  return false;
}

// The position of the step to join, or -1.
static int find_kernel(Fusion *fusion, const StepList *steps, const Node *root, const LoadList *sources) {
  if (is_anchor(root) && !has_trait(root, REDUCTION)) return -1;
  int latest = -1;
  for (int index = 0; index < sources->count; index++)
    latest = (int)larger(latest, step_of(fusion, sources->items[index].value, root->region));
  assert(latest < steps->count);
  if (latest >= 0 && can_join(fusion, steps->items[latest], latest, root, sources)) return latest;
  // In a loop, every launch counts many times. So work that stands between a product and its users rides with
  // it, lest they wait for both.
  const Kernel *last = latest + 1 < steps->count ? steps->items[steps->count - 1]->kernel : NULL;
  if (is_stepwise(root->region->owner) && last != NULL && last->anchor != NULL &&
      last->anchor->op == OP_DOT &&
      same_sizes(&root->type, &last->members.items[last->members.count - 1]->type) &&
      can_join(fusion, steps->items[steps->count - 1], steps->count - 1, root, sources))
    return steps->count - 1;
  bool is_any_welcome =
      element_count(domain_of(root)) <= TINY_KERNEL || (root->op == OP_COPY && root->region->owner != NULL);
  int first = is_any_welcome ? latest + 1 : (int)larger(latest + 1, steps->count - SIBLING_DISTANCE);
  for (int position = first; position < steps->count; position++) {
    const Kernel *kernel = steps->items[position]->kernel;
    if (kernel == NULL || (kernel->anchor != NULL &&
                           (kernel->anchor->op == OP_DOT || !same_sizes(domain_of(root), &kernel->domain))))
      continue;
    if ((is_any_welcome || shares_a_load(kernel, sources)) &&
        can_join(fusion, steps->items[position], position, root, sources))
      return position;
  }
  return -1;
}

Step *add_step(Fusion *fusion, StepList *steps, StepKind kind) {
  Step *step = NEW(fusion->module->arena, Step);
  step->kind = kind;
  APPEND(fusion->module->arena, *steps, step);
  return step;
}

static void group_root(Fusion *fusion, StepList *steps, Node *root) {
  Arena *arena = fusion->module->arena;
  LoadList sources = {0};
  fusion->walk++;
  collect_sources(fusion, root, REACH_ALIGNED, &sources);
  if (sources.count >= MAX_KERNEL_ARGUMENTS)
    node_error(fusion->module, root, "%s reads more than %d tensors", op_name(root->op),
               MAX_KERNEL_ARGUMENTS - 1);
  int position = is_unfused(fusion, root) ? -1 : find_kernel(fusion, steps, root, &sources);
  if (position < 0) {
    position = steps->count;
    add_step(fusion, steps, STEP_KERNEL)->kernel =
        arena_copy(arena, &(Kernel){.domain = *domain_of(root)}, sizeof(Kernel));
  }
  assert(position < steps->count);
  Kernel *kernel = steps->items[position]->kernel;
  if (kernel->groups == 0) kernel->groups = groups_to_fit(fusion, kernel, root);
  if (kernel->anchor == NULL && is_anchor(root)) kernel->anchor = root;
  APPEND(arena, kernel->members, root);
  int phase = 0;
  for (int index = 0; index < sources.count; index++) {
    const Fact *source = fact_of(fusion, sources.items[index].value);
    if (source->kernel == kernel)
      phase = (int)larger(phase, source->phase + sources.items[index].is_same_row);
    else
      ADD_LOAD(arena, kernel->loads, sources.items[index]);
  }
  APPEND(arena, kernel->phases, phase);
  fact_of(fusion, root)->phase = phase;
  fact_of(fusion, root)->kernel = kernel;
  fact_of(fusion, root)->step = position;
}

static void group_control(Fusion *fusion, StepList *steps, Node *node) {
  for (int body = 0; body < node->body_count; body++) {
    Step *step = add_step(fusion, steps,
                          node->op == OP_COND   ? STEP_IF
                          : node->op == OP_SCAN ? STEP_LOOP
                                                : STEP_WHILE);
    step->control = address_of(fusion, node->op == OP_WHILE ? node->results.items[0] : operand(node, 0));
    if (node->op != OP_COND) step->index = address_of(fusion, node->bodies[0]->arguments.items[0]);
    step->bound = node->attributes.size;
    step->reverse = node->op == OP_COND ? body == 1 : node->attributes.reverse;
    step->body = group_roots(fusion, node->bodies[body]);
  }
  fact_of(fusion, node)->step = steps->count - 1;
}

StepList group_roots(Fusion *fusion, Region *region) {
  StepList steps = {0};
  FOR_EACH_NODE (node, region) {
    Fact *fact = fact_of(fusion, node);
    await_sums_for(fusion, &steps, node);
    if (node->body_count > 0) {
      group_control(fusion, &steps, node);
    } else if (node->op == OP_ALL_REDUCE) {
      start_all_reduce(fusion, &steps, node);
    } else if (node->op == OP_CONCATENATE) {
      for (int index = 0; index < node->operands.count; index++)
        fact->step = (int)larger(fact->step, fact_of(fusion, operand(node, index))->step);
    } else if (fact->is_root && !is_alias(node) && (has_trait(node, ELEMENTWISE) || is_anchor(node)) &&
               element_count(&node->type) > 0 && constant_elements(node) == NULL &&
               !is_kept_layout(fusion, node)) {
      group_root(fusion, &steps, node);
    }
  }
  return steps;
}
