// The last form of a module: kernels in order, over buffers in one arena. It is the same for every target.
#pragma once

#include "ir/graph.h"

enum {
  MAX_LOOP_DEPTH = 3,
  MAX_KERNEL_ARGUMENTS = 64,
  MAX_LAUNCH_ARGUMENTS = 256,
  ELEMENT_BYTES = 4,
  MAX_GROUPS = 4
};

typedef struct Buffer {
  int64_t bytes;
  int64_t offset;      // In the arena.
  bool is_permanent;   // State or a constant.
  bool is_laid_out;    // A cache that holds a pack or a stage.
  bool is_unshared;    // No other buffer may ever have its bytes.
  int depth;           // How many control steps are around the place that makes it.
  int first, last;     // The steps that it must outlive, numbered through the whole entry point.
  const Node *holder;  // For reports.
  // NULL, or the all-reduce's buffer that this one is a part of.
  struct Buffer *bundle;
} Buffer;

// buffer + offset + the sum of step[depth] * (index of the enclosing loop at that depth), in bytes.
typedef struct {
  Buffer *buffer;
  int64_t offset;
  int64_t step[MAX_LOOP_DEPTH];
} Address;

// How a value is held in a buffer of its own: row-major, with these strides in elements. (But see OP_PACK.)
bool is_stored_as_bf16(const Node *value);
bool is_stored_as_f16(const Node *value);
Integers stored_strides(const Node *value);
int64_t stored_bytes(const Node *value);

// Of a table, or of a pack or stage of one, which no kernel makes: the image holds it. NULL for other values.
const float *constant_elements(const Node *value);

// A GPU copies a product's operands in chunks of 16 bytes.
static inline int chunk_elements(Precision precision) { return precision == PRECISION_BF16 ? 8 : 4; }

// What a GPU's product needs its operand's fastest axis widened to: whole chunks of 16 bytes and, for bf16,
// rows that start on a 32-byte sector unless one chunk holds them.
static inline int64_t stage_multiple(Precision precision, Size size) {
  return precision != PRECISION_BF16 ? 4 : size <= 8 ? 8 : 16;
}

typedef struct {
  Node *value;
  Address address;
  bool is_aligned;    // Each element is read only to compute the element at the same indices.
  bool is_same_row;   // Or only for the row, along the last axis, that has its indices.
  bool is_in_groups;  // Or only through slices that cut its last axis into equal groups.
} Load;

typedef struct {
  Node *value;
  Address address;
  Integers strides;  // In elements.
} Store;

// Computes the stored values from the loaded ones, by evaluating the elementwise ops and views between them.
// Its arguments are the loads' addresses, then the stores'.
typedef struct {
  // NULL, or a dot, pack, scatter or reduction. Members have the domain's sizes, but beside a reduction they
  // may also be more reductions along the same axes, and values that follow from the reductions' results.
  Node *anchor;
  Type domain;
  // If not 0, a GPU's dot has its last axis cut into this many equal groups, such as an RNN's gates. Members
  // may then have the sizes of one group, and read the others through slices that are groups.
  int groups;
  NodeList members;  // In the order of the graph.
  // For each member, how many reductions in a row it waits for. Only a GPU's reductions along the last axis
  // have any: a member may read their results through a broadcast back along that axis.
  LIST(int) phases;
  LIST(Load) loads;
  LIST(Store) stores;
} Kernel;

// One all-reduce, in place, of a buffer in which its values lie one after another.
typedef struct {
  int number;      // In the order in which its entry point starts them.
  NodeList nodes;  // The all_reduce ops.
  LIST(Buffer *) parts;
  Buffer *buffer;
} Collective;

enum { PART_ALIGNMENT = 64 };

// STEP_TOGETHER is one launch of its body: kernels that do not depend on each other.
typedef enum {
  STEP_KERNEL,
  STEP_TOGETHER,
  STEP_LOOP,
  STEP_WHILE,
  STEP_IF,
  STEP_ALL_REDUCE,
  STEP_AWAIT
} StepKind;

typedef struct Step Step;
typedef LIST(Step *) StepList;

// Control steps mean what the commands of runtime/core/program.h do.
struct Step {
  StepKind kind;
  Kernel *kernel;
  Address control, index;  // The round count or condition; the loop's index.
  int64_t bound;
  bool reverse;
  StepList body;
  const Collective *collective;  // That the step starts, or waits for.
  int moment;  // Its number in the buffers' lifetimes, once memory is planned. Parts of one launch have none.
  bool is_wavefront;  // A loop of maps whose rows, along axis 0, never meet. A GPU runs it in one launch.
};

// A named value that the runtime reads or writes, or a constant that it loads.
typedef struct {
  const Node *node;  // A parameter, an output, or a value with constant_elements.
  Buffer *buffer;
} Port;

typedef LIST(Port) PortList;

typedef struct {
  const Entry *entry;
  PortList ports;
  StepList steps;
  LIST(Collective *) collectives;
  int64_t working_bytes;         // With the caches, unless it may overwrite them.
  LIST(const Buffer *) buffers;  // Those of its working memory, largest first.
} ScheduledEntry;

typedef struct {
  const Module *module;
  Buffer *state;  // One for each of the module's slots.
  PortList constants;
  LIST(ScheduledEntry) entries;
  int64_t constants_offset, constants_bytes, arena_bytes;
} Schedule;
