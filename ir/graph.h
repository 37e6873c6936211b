// The graph: SSA tensor values in ordered regions, in the entry points of a module.
#pragma once

#include "base/diagnostics.h"
#include "ir/type.h"

typedef enum {
#define OP(name, ...) OP_##name,
#include "ir/ops.def"
#undef OP
  OP_COUNT
} Opcode;

typedef enum {
  ELEMENTWISE = 1,
  VIEW = 2,  // Each element is one of operand 0's, or zero.
  REDUCTION = 4,
  EFFECT = 8,         // Has no value, and is never dead.
  MANY_RESULTS = 16,  // Has no value itself: see `results`.
  TILED = 32,  // A GPU has a kernel for it, and all else takes its decomposition: see ir/tiled_attention.h.
} Trait;

// A cache passes values from one entry point to another, and the runtime never sees it. It may hold anything
// at first, and again after an entry point that updates state of another role.
typedef enum { ROLE_NONE, ROLE_WEIGHT, ROLE_STATISTIC, ROLE_SLOT, ROLE_CACHE } Role;
// The `mantissa` bits that a product keeps of its operands, if not all.
typedef enum { PRECISION_F32 = 0, PRECISION_TF32 = 10, PRECISION_BF16 = 7 } Precision;
typedef enum { ALIGN_VALID, ALIGN_SAME, ALIGN_CAUSAL } Alignment;

#define ATTRIBUTE_TYPE_STRING const char *
#define ATTRIBUTE_TYPE_ROLE Role
#define ATTRIBUTE_TYPE_ALIGNMENT Alignment
#define ATTRIBUTE_TYPE_INTEGER int64_t
#define ATTRIBUTE_TYPE_INTEGERS Integers
#define ATTRIBUTE_TYPE_SIZE Size
#define ATTRIBUTE_TYPE_NUMBER double
#define ATTRIBUTE_TYPE_DATA const float *  // One for each element of the node's type.
#define ATTRIBUTE_TYPE_FLAG bool

typedef struct {
#define ATTRIBUTE(name, kind) ATTRIBUTE_TYPE_##kind name;
#include "ir/attributes.def"
#undef ATTRIBUTE
} Attributes;

typedef LIST(Node *) NodeList;
typedef struct Region Region;

struct Node {
  Opcode op;
  int id;  // Unique in the module.
  Type type;
  NodeList operands;
  Attributes attributes;
  int body_count;
  Region *bodies[2];
  NodeList results;  // OP_RESULT nodes.

  Region *region;
  Node *previous, *next;  // Arguments and results are in no region's list.
  Node *owner;            // Of an argument or result: the node with the body or the results.
  Node *replacement;      // Set by a rewrite, which then redirects the later uses.
  const char *scope;      // The layer that made it, for messages and profiles.
  const char *label;      // Its name in the text form, if it came from there.
  Location location;
};

// Nodes may use any earlier value of their region or of one around it.
struct Region {
  Node *owner;  // NULL for an entry point's.
  NodeList arguments, yields;
  Node *first, *last;
};

typedef struct {
  const char *name;
  int bucket;  // -1 before buckets are resolved, and for an entry point that serves them all.
  Region *body;
} Entry;

typedef struct {
  const char *name;
  Type type;
  Role role;
  const char *scope;  // Of the layer that first asks for it. NULL in a module that was parsed.
} StateSlot;

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  SizeTable sizes;
  LIST(Entry) entries;
  LIST(StateSlot) state;  // Empty until variables are lifted.
  int node_count;
  int64_t stream_count;  // Random streams handed out.
  bool failed;           // An error has been reported, and the graph means nothing.
} Module;

// NOLINTNEXTLINE(bugprone-macro-parentheses): `node` is declared here.
#define FOR_EACH_NODE(node, region) for (Node *node = (region)->first; (node) != NULL; (node) = (node)->next)

Module *module_create(Arena *arena, Diagnostics *diagnostics);
Region *add_entry(Module *module, const char *name, int bucket);
Entry *find_entry(const Module *module, const char *name, int bucket);
StateSlot *find_state(const Module *module, const char *name);

// These make nodes that are in no list yet, and check nothing: ir/builder.h is the usual way.
Node *create_node(Module *module, Opcode op, Type type);
Region *add_body(Module *module, Node *node);
Node *add_argument(Module *module, Region *body, Type type);
Node *add_result(Module *module, Node *node, Type type);

// Before `next`, or at the end if that is NULL.
void link_node(Region *region, Node *next, Node *node);
void unlink_node(Node *node);

void insert_into_list(Arena *arena, NodeList *list, int position, Node *node);
void remove_from_list(NodeList *list, int position);
int position_in_list(const NodeList *list, const Node *node);  // -1 if it is not there.

static inline Node *operand(const Node *node, int index) { return node->operands.items[index]; }
static inline Size size_of(const Node *node, int axis) { return node->type.axes[axis].size; }
const char *op_name(Opcode op);
const char *precision_name(Precision precision);
bool has_trait(const Node *node, int traits);  // Any of them.
bool is_splat(const Node *node);               // A constant whose elements all equal `attributes.value`.
bool is_splat_of(const Node *node, double value);
bool is_inside(const Node *node, const Region *region);  // Directly, or in a body nested there.
bool same_attributes(const Node *left, const Node *right);
// Appends bytes that are equal for two nodes just when their attributes are.
void append_attribute_key(Text *key, const Node *node);

// Something for each node, NULL at first. `(NodeMap){.arena = arena}` is empty.
typedef struct {
  Arena *arena;
  void **values;
  int capacity;
} NodeMap;

void *lookup_node(const NodeMap *map, const Node *node);
void map_node(NodeMap *map, const Node *node, void *value);
