// Orders a kernel's instructions so that diverged lanes meet again, and finds those that are in loops.
//
// An instruction's rank is its place in a post-order walk of the reversed control-flow graph, from the exits.
// That ranks each instruction below all that post-dominate it. The executor always advances the lanes of the
// lowest rank, so lanes wait where paths join, however the blocks are laid out in the text.
#include "tests/gpu/ptx/code.h"

typedef struct Edge {
  int node;
  struct Edge *next;
} Edge;

// The nodes are the instructions, and one more that all exits lead to. A walk uses up the edges.
typedef struct {
  Arena *arena;
  Edge **edges;
  bool *seen;
  int *path, *finished, finished_count;
} Walk;

static Walk create_walk(Arena *arena, int count) {
  return (Walk){arena,
                NEW_ARRAY(arena, Edge *, count),
                NEW_ARRAY(arena, bool, count),
                NEW_ARRAY(arena, int, count),
                NEW_ARRAY(arena, int, count),
                0};
}

static void add_edge(Walk *forward, Walk *backward, int from, int to) {
  forward->edges[from] = arena_copy(forward->arena, &(Edge){to, forward->edges[from]}, sizeof(Edge));
  backward->edges[to] = arena_copy(backward->arena, &(Edge){from, backward->edges[to]}, sizeof(Edge));
}

// Appends to `finished`, in post-order, the unseen nodes that `start` leads to.
static void walk_from(Walk *walk, int start) {
  int depth = 0;
  if (!walk->seen[start]) walk->path[depth++] = start;
  walk->seen[start] = true;
  while (depth > 0) {
    int node = walk->path[depth - 1];
    const Edge *edge = walk->edges[node];
    if (edge == NULL) {
      walk->finished[walk->finished_count++] = walk->path[--depth];
      continue;
    }
    walk->edges[node] = edge->next;
    if (!walk->seen[edge->node]) walk->path[depth++] = edge->node;
    walk->seen[edge->node] = true;
  }
}

void rank_instructions(Arena *scratch, Code *code) {
  int end = code->instruction_count;
  Walk forward = create_walk(scratch, end + 1), backward = create_walk(scratch, end + 1);
  for (int index = 0; index < end; index++) {
    const Instruction *instruction = &code->instructions[index];
    for (int target = 0; target < instruction->target_count; target++)
      add_edge(&forward, &backward, index, instruction->targets[target]);
    if (instruction->action == DO_EXIT) add_edge(&forward, &backward, index, end);
    if (instruction->is_guarded || (instruction->target_count == 0 && instruction->action != DO_EXIT))
      add_edge(&forward, &backward, index, index + 1);
  }
  for (int node = end; node >= 0; node--) walk_from(&backward, node);
  // Walking forward in falling rank yields one strongly connected component at a time (Kosaraju).
  for (int rank = end; rank >= 0; rank--) {
    int node = backward.finished[rank], first = forward.finished_count;
    if (node != end) code->instructions[node].rank = rank;
    walk_from(&forward, node);
    for (int index = first; index < forward.finished_count && forward.finished_count - first > 1; index++)
      code->instructions[forward.finished[index]].is_in_loop = true;
  }
}
