#include "ir/cost.h"

#include "ir/equation.h"
#include "ir/tiled_attention.h"

int64_t kernel_flops(const Kernel *kernel) {
  if (kernel->anchor == NULL) return 0;
  if (has_trait(kernel->anchor, TILED)) return tiled_attention_flops(kernel->anchor);
  return kernel->anchor->op == OP_DOT ? dot_flops(kernel->anchor) : 0;
}

// So a kernel that takes a few rows from a large table, or adds them to it, is not charged for the table.
static int64_t reached_elements(const Kernel *kernel) {
  const Node *anchor = kernel->anchor;
  if (anchor != NULL && anchor->op == OP_ADD_ROWS) return element_count(&operand(anchor, 2)->type);
  int64_t most = element_count(&kernel->domain);
  for (int index = 0; anchor != NULL && index < anchor->operands.count; index++)
    most = larger(most, element_count(&operand(anchor, index)->type));
  return most;
}

static int64_t bytes_within(const Node *value, int64_t elements) {
  if (element_count(&value->type) <= elements) return stored_bytes(value);
  return elements * (is_stored_as_bf16(value) ? ELEMENT_BYTES / 2 : ELEMENT_BYTES);
}

int64_t kernel_bytes(const Kernel *kernel) {
  int64_t elements = reached_elements(kernel), bytes = 0;
  for (int index = 0; index < kernel->loads.count; index++)
    bytes += bytes_within(kernel->loads.items[index].value, elements);
  for (int index = 0; index < kernel->stores.count; index++)
    bytes += bytes_within(kernel->stores.items[index].value, elements);
  return bytes;
}

const Node *naming_node(const Kernel *kernel) {
  return kernel->anchor != NULL ? kernel->anchor : kernel->stores.items[0].value;
}

static int64_t weight_of(const Kernel *kernel) {
  return kernel == NULL ? -1 : kernel_flops(kernel) + element_count(&kernel->domain);
}

const Kernel *leading_kernel(const Step *launch) {
  const Kernel *largest = launch->kernel;
  for (int index = 0; index < launch->body.count; index++) {
    const Kernel *part = leading_kernel(launch->body.items[index]);
    if (weight_of(part) > weight_of(largest)) largest = part;
  }
  return largest;
}
