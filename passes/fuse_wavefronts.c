// Finds the loops that a GPU can run whole in one launch.
//
// A lattice's recursion is hundreds of rounds of a little elementwise work, and launches would be all of its
// cost. But its rows never meet. So one block of threads can take a row through every round, with a barrier
// where a launch would have been.
#include "passes/fusion.h"

enum { MOST_ELEMENTS_IN_A_ROW = 4096 };

typedef struct {
  Arena *arena;
  LIST(Kernel *) kernels;
  LIST(Buffer *) written;
  Size rows;
} Body;

static bool collect_maps(Body *body, const StepList *steps) {
  for (int index = 0; index < steps->count; index++) {
    const Step *step = steps->items[index];
    if (step->kind == STEP_TOGETHER && collect_maps(body, &step->body)) continue;
    if (step->kind != STEP_KERNEL || step->kernel->anchor != NULL) return false;
    APPEND(body->arena, body->kernels, step->kernel);
    for (int store = 0; store < step->kernel->stores.count; store++)
      APPEND(body->arena, body->written, step->kernel->stores.items[store].address.buffer);
  }
  return true;
}

static bool is_written(const Body *body, const Buffer *buffer) {
  for (int index = 0; index < body->written.count; index++)
    if (body->written.items[index] == buffer) return true;
  return false;
}

static bool keeps_rows(const Node *node, int index) {
  const Attributes *attributes = &node->attributes;
  if (has_trait(node, ELEMENTWISE) || index > 0) return true;
  if (node->op == OP_GATHER || node->op == OP_RESHAPE) return attributes->axis > 0;
  if (node->op == OP_BROADCAST || node->op == OP_TRANSPOSE)
    return attributes->axes.count > 0 && attributes->axes.items[0] == 0;
  return size_of(node, 0) == size_of(operand(node, 0), 0);
}

// Whether `node` reads what the loop writes only in its own row. `seen` holds the nodes found to, for each
// answer to `is_own_row`.
static bool reads_own_row(const Body *body, const Kernel *kernel, Node *node, bool is_own_row,
                          NodeMap seen[2]) {
  if (lookup_node(&seen[is_own_row], node) != NULL) return true;
  map_node(&seen[is_own_row], node, node);
  for (int index = 0; index < kernel->loads.count; index++) {
    const Load *load = &kernel->loads.items[index];
    // With as many rows as its writers have, it cannot be pieces joined along axis 0.
    if (load->value == node)
      return !is_written(body, load->address.buffer) || (is_own_row && size_of(node, 0) == body->rows);
  }
  for (int index = 0; index < (node->op == OP_GATHER ? 2 : node->operands.count); index++)
    if (!reads_own_row(body, kernel, operand(node, index), is_own_row && keeps_rows(node, index), seen))
      return false;
  return true;
}

static bool works_by_rows(const Body *body, const Kernel *kernel) {
  const Type *domain = &kernel->domain;
  if (domain->rank == 0 || domain->axes[0].size != body->rows ||
      element_count(domain) > body->rows * MOST_ELEMENTS_IN_A_ROW)
    return false;
  NodeMap seen[2] = {{.arena = body->arena}, {.arena = body->arena}};
  for (int index = 0; index < kernel->stores.count; index++) {
    const Store *store = &kernel->stores.items[index];
    if (!reads_own_row(body, kernel, store->value, true, seen)) return false;
  }
  return true;
}

static bool is_wavefront(Body *body, const Step *loop) {
  if (loop->kind != STEP_LOOP || !collect_maps(body, &loop->body) || body->kernels.count == 0) return false;
  body->rows = body->kernels.items[0]->domain.axes[0].size;
  int arguments = 1;
  for (int index = 0; index < body->kernels.count; index++) {
    const Kernel *kernel = body->kernels.items[index];
    arguments += kernel->loads.count + kernel->stores.count;
    if (!works_by_rows(body, kernel)) return false;
  }
  return arguments <= MAX_LAUNCH_ARGUMENTS;
}

void find_wavefronts(Fusion *fusion, const StepList *steps) {
  for (int position = 0; position < steps->count; position++) {
    Step *step = steps->items[position];
    Body body = {.arena = fusion->arena};
    step->is_wavefront = is_wavefront(&body, step);
    if (!step->is_wavefront) find_wavefronts(fusion, &step->body);
    // Rows are in different rounds at any moment, so no two of the body's buffers may share memory.
    for (int index = 0; step->is_wavefront && index < body.written.count; index++)
      body.written.items[index]->depth =
          (int)smaller(body.written.items[index]->depth, step->index.buffer->depth);
  }
}
