// Evaluates a kernel's values at given indices. Every schedule of every target calls this for all that is
// fused into it, and decides only which indices come when.
#pragma once

#include "codegen/code.h"
#include "ir/schedule.h"

// An OFFSET for each axis. A scalar has no axis to run vectors along, so schedules use the spare one.
enum { SPARE_AXIS = MAX_RANK };

typedef struct {
  Value along[MAX_RANK + 1];
} Index;

typedef struct {
  Code *code;
  const Kernel *kernel;
  const Value *pointers;  // The kernel's arguments.
  Value anchored[MAX_KERNEL_ARGUMENTS];
  Map known;
} Emitter;

Index origin(Code *code);

// Gives the value of a dot or reduction of this kernel, at the indices that its users will be evaluated at.
void provide(Emitter *emitter, const Node *member, Value value);

// Likewise, for a member whose users are evaluated at several indices.
void provide_at(Emitter *emitter, const Node *member, const Index *index, Value value);

// A scalar if it is the same in all lanes.
Value evaluate(Emitter *emitter, const Node *node, const Index *index);
// addend + node, in one rounding if the node is a product.
Value evaluate_sum(Emitter *emitter, const Node *node, const Index *index, Value addend);
// The same if `is_there` holds. If not, a mask has made a factor of `node` 0, and the sum is the addend.
Value evaluate_unmasked_sum(Emitter *emitter, const Node *node, const Index *index, Value addend,
                            Value *is_there);

// The address of one element of a loaded value seen through views and masks. Adds to `is_there` the
// conditions without which the element is 0; the address is valid even then.
Value evaluate_address(Emitter *emitter, const Node *node, const Index *index, Value *is_there);

// Evaluates and stores those of the kernel's stored values that have `shape`'s sizes.
void emit_stores(Emitter *emitter, const Type *shape, const Index *index);

// For a product's kernel: provides its sums, one for each group, and stores all that follows from them.
// `index` is in the first group.
void emit_product_stores(Emitter *emitter, const Index *index, const Value *sums);

// Asks for the large tensors that `node` reads at `index`, whose lanes must be neighbours, and for what
// follows them in memory: `elements` in all. The stores' version also asks for where they go.
void prefetch_sources(Emitter *emitter, const Node *node, const Index *index, int64_t elements);
void prefetch_stores(Emitter *emitter, const Type *shape, const Index *index, int64_t elements);

Value loaded_pointer(const Emitter *emitter, const Node *value);
Value stored_pointer(const Emitter *emitter, int store);
// The first lane's element.
Value element_pointer(Code *code, Value base, Integers strides, const Index *index);
