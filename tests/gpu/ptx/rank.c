// Orders a kernel's instructions so that diverged lanes meet again.
//
// An instruction's rank is its place in a post-order walk of the reversed control-flow graph, from the exits.
// That ranks each instruction below all that post-dominate it. The executor always advances the lanes of the
// lowest rank, so lanes wait where paths join, however the blocks are laid out in the text.
#include "tests/gpu/ptx/code.h"

typedef struct Edge {
  int from;
  struct Edge *next;
} Edge;

static void add_edge(Arena *arena, Edge **incoming, int from, int to) {
  incoming[to] = arena_copy(arena, &(Edge){from, incoming[to]}, sizeof(Edge));
}

void rank_instructions(Arena *scratch, Code *code) {
  int count = code->instruction_count, end = count;
  Edge **incoming = NEW_ARRAY(scratch, Edge *, count + 1);
  for (int index = 0; index < count; index++) {
    const Instruction *instruction = &code->instructions[index];
    for (int target = 0; target < instruction->target_count; target++)
      add_edge(scratch, incoming, index, instruction->targets[target]);
    if (instruction->action == DO_EXIT) add_edge(scratch, incoming, index, end);
    if (instruction->is_guarded || (instruction->target_count == 0 && instruction->action != DO_EXIT))
      add_edge(scratch, incoming, index, index + 1);
  }
  bool *seen = NEW_ARRAY(scratch, bool, count + 1);
  int *path = NEW_ARRAY(scratch, int, count + 1), depth = 0, rank = 0;
  path[depth++] = end;
  while (depth > 0) {
    int node = path[depth - 1];
    const Edge *edge = incoming[node];
    if (edge == NULL) {
      if (node != end) code->instructions[node].rank = ++rank;
      depth--;
      continue;
    }
    incoming[node] = edge->next;
    if (!seen[edge->from]) path[depth++] = edge->from;
    seen[edge->from] = true;
  }
}
