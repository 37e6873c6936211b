#include "runtime/search/memory.h"

#include <stdint.h>
#include <stdlib.h>

typedef union {
  void *older;
  max_align_t alignment;
} Link;

void *take_block(Blocks *blocks, size_t count, size_t item_bytes) {
  bool fits = !blocks->ran_out && count <= (SIZE_MAX - sizeof(Link)) / item_bytes;
  Link *link = fits ? calloc(1, sizeof(Link) + count * item_bytes) : NULL;
  blocks->ran_out = link == NULL;
  if (link == NULL) return NULL;
  link->older = blocks->newest;
  blocks->newest = link;
  return link + 1;
}

void free_blocks(Blocks blocks) {
  for (Link *link = blocks.newest, *older; link != NULL; link = older) {
    older = link->older;
    free(link);
  }
}
