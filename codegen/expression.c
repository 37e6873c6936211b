#include "codegen/expression.h"

#include <assert.h>
#include <string.h>

#include "codegen/functions.h"
#include "ir/masks.h"

// Lanes whose indices may be out of range, where `is_valid` is set, are never read from memory.
typedef struct {
  Index index;
  Value is_valid;
} Place;

static Value evaluate_at(Emitter *emitter, const Node *node, const Place *place);

Index origin(Code *code) {
  Index index;
  for (int axis = 0; axis <= SPARE_AXIS; axis++) index.along[axis] = offset_constant(code, 0);
  return index;
}

static Value pointing_at(const Node *value, Value pointer) {
  pointer.points_at_bf16 = is_stored_as_bf16(value);
  pointer.points_at_f16 = is_stored_as_f16(value);
  return pointer;
}

Value loaded_pointer(const Emitter *emitter, const Node *value) {
  for (int index = 0; index < emitter->kernel->loads.count; index++)
    if (emitter->kernel->loads.items[index].value == value)
      return pointing_at(value, emitter->pointers[index]);
  return NO_VALUE;
}

Value stored_pointer(const Emitter *emitter, int store) {
  return pointing_at(emitter->kernel->stores.items[store].value,
                     emitter->pointers[emitter->kernel->loads.count + store]);
}

void provide(Emitter *emitter, const Node *member, Value value) {
  emitter->anchored[position_in_list(&emitter->kernel->members, member)] = value;
}

// Terms go on from the outermost loop inwards, so that each partial address is computed in its own loop.
Value element_pointer(Code *code, Value base, Integers strides, const Index *index) {
  for (int depth = 0; depth <= code->depth; depth++)
    for (int axis = 0; axis < strides.count; axis++)
      if (index->along[axis].depth == depth)
        base = advance(code, base,
                       times_constant(code, with_stride(index->along[axis], 0), strides.items[axis]));
  return base;
}

// How many elements apart neighbouring lanes are, or 0 if they are not evenly spaced.
static int64_t lane_stride_of(const Index *index, Integers strides) {
  int64_t stride = 0;
  for (int axis = 0; axis < strides.count; axis++) {
    if (index->along[axis].lanes > 1) return 0;
    stride += index->along[axis].stride * strides.items[axis];
  }
  return stride;
}

static Value load_lane_by_lane(Code *code, Value base, Integers strides, const Place *place, Kind kind) {
  Index shared = place->index;
  Value offsets = offset_constant(code, 0);
  for (int axis = 0; axis < strides.count; axis++) {
    if (!varies(shared.along[axis])) continue;
    offsets = plus(code, offsets, times_constant(code, shared.along[axis], strides.items[axis]));
    shared.along[axis] = offset_constant(code, 0);
  }
  offsets = choose(code, place->is_valid, offsets, offset_constant(code, 0));
  base = element_pointer(code, base, strides, &shared);
  Value vector = widen(code, constant_of(code, kind, 0));
  for (int lane = 0; lane < code->lanes; lane++) {
    Value element = load_invariant(code, advance(code, base, extract_lane(code, offsets, lane)), kind, 1);
    vector = insert_lane(code, vector, lane, element);
  }
  return vector;
}

static Value reverse_lanes(Code *code, Value vector) {
  int *picks = NEW_ARRAY(code->arena, int, code->lanes);
  for (int lane = 0; lane < code->lanes; lane++) picks[lane] = code->lanes - 1 - lane;
  return shuffle(code, vector, vector, code->lanes, picks);
}

static Value load_masked(Code *code, Value pointer, Value is_valid, Kind kind) {
  if (is_valid.id == 0) return load_invariant(code, pointer, kind, code->lanes);
  Value zeros = widen(code, constant_of(code, kind, 0));
  return write_pure(code, kind, code->lanes,
                    "llvm.intr.masked.load $0, $1, $2 {alignment = 4 : i32} : (#0, #1, #2) -> #r",
                    VALUES(pointer, is_valid, zeros));
}

static Value load_elements(Code *code, Value base, const Node *node, const Place *place) {
  const Type *type = &node->type;
  Kind kind = type->element == F32 ? REAL : INTEGER;
  Integers strides = stored_strides(node);
  bool any_varies = false;
  for (int axis = 0; axis < type->rank; axis++) any_varies |= varies(place->index.along[axis]);
  bool can_mask = place->is_valid.id == 0 || !(code->is_gpu || base.points_at_bf16);
  int64_t stride = lane_stride_of(&place->index, strides);
  bool runs_backwards = stride == -1 && !code->is_gpu && !base.points_at_bf16;
  if (any_varies && !runs_backwards && (stride != 1 || !can_mask))
    return load_lane_by_lane(code, base, strides, place, kind);
  Value pointer = element_pointer(code, base, strides, &place->index);
  if (!any_varies) return load_invariant(code, pointer, kind, 1);
  if (!runs_backwards) return load_masked(code, pointer, place->is_valid, kind);
  Value is_valid = place->is_valid.id == 0 ? NO_VALUE : reverse_lanes(code, place->is_valid);
  return reverse_lanes(code, load_masked(code, advance_by(code, pointer, 1 - code->lanes), is_valid, kind));
}

static Value evaluate_operand(Emitter *emitter, const Node *node, int index, const Place *place) {
  return evaluate_at(emitter, operand(node, index), place);
}

// A member is rounded on its own, so that it has one value whether a user loads it or shares its kernel.
static bool is_fusible_product(const Emitter *emitter, const Node *node) {
  return node->op == OP_MULTIPLY && node->type.element == F32 && loaded_pointer(emitter, node).id == 0 &&
         position_in_list(&emitter->kernel->members, node) < 0;
}

static Value add_at(Emitter *emitter, const Node *node, const Place *place, Value addend) {
  if (!is_fusible_product(emitter, node))
    return plus(emitter->code, addend, evaluate_at(emitter, node, place));
  Value left = evaluate_operand(emitter, node, 0, place);
  return multiply_add(emitter->code, left, evaluate_operand(emitter, node, 1, place), addend);
}

static Value divide_integers(Code *code, const char *mnemonic, Value left, Value right) {
  if (right.is_constant && !varies(right) && right.constant > 0) return binary(code, mnemonic, left, right);
  Value zero = constant_of(code, INTEGER, 0);
  Value is_positive = compare(code, "sgt", right, zero);
  return choose(code, is_positive,
                binary(code, mnemonic, left, greatest(code, right, constant_of(code, INTEGER, 1))), zero);
}

static Value convert(Code *code, Value value, Kind kind) {
  if (value.kind == kind) return value;
  Value zero = constant_of(code, value.kind, 0);
  if (kind == TRUTH) return compare(code, value.kind == REAL ? "une" : "ne", value, zero);
  if (value.kind == TRUTH) {
    Value one = constant_of(code, kind, 1);
    return choose(code, value, one, constant_of(code, kind, 0));
  }
  if (kind == REAL) return cast(code, "arith.sitofp", value, REAL);
  value = choose(code, compare(code, "ord", value, value), value, zero);
  value = greatest(code, value, constant_of(code, REAL, -0x1p30));
  return cast(code, "arith.fptosi", least(code, value, constant_of(code, REAL, 0x1p30)), INTEGER);
}

static Value apply(Code *code, const Node *node, const Value *operands) {
  Value left = operands[0], right = operands[1];
  bool is_real = left.kind == REAL;
  switch (node->op) {
    case OP_SUBTRACT: return minus(code, left, right);
    case OP_MULTIPLY: return times(code, left, right);
    case OP_DIVIDE:
      return is_real ? emit_divide(code, left, right) : divide_integers(code, "arith.divsi", left, right);
    case OP_REMAINDER: return divide_integers(code, "arith.remsi", left, right);
    case OP_MAXIMUM: return greatest(code, left, right);
    case OP_MINIMUM: return least(code, left, right);
    case OP_NEGATE: return is_real ? unary(code, "arith.negf", left) : times_constant(code, left, -1);
    case OP_ABS: return unary(code, "math.absf", left);
    case OP_FLOOR: return emit_floor(code, left);
    case OP_EXP: return emit_exp(code, left);
    case OP_LOG: return emit_log(code, left);
    case OP_SQRT: return unary(code, "math.sqrt", left);
    case OP_RSQRT: return emit_rsqrt(code, left);
    case OP_ROUND:
    case OP_STAGE: return is_stored_as_bf16(node) ? emit_round_to_bf16(code, left) : left;
    case OP_TANH: return emit_tanh(code, left);
    case OP_SIGMOID: return emit_sigmoid(code, left);
    case OP_SIN:
    case OP_COS: return emit_sine(code, left, node->op == OP_COS);
    case OP_SHIFT_RIGHT:
      return binary(code, "arith.shrui", left,
                    binary(code, "arith.andi", right, constant_of(code, INTEGER, 31)));
    case OP_HASH: return emit_hash(code, left, right);
    case OP_LESS: return compare(code, is_real ? "olt" : "slt", left, right);
    case OP_LESS_EQUAL: return compare(code, is_real ? "ole" : "sle", left, right);
    case OP_EQUAL: return compare(code, is_real ? "oeq" : "eq", left, right);
    case OP_AND: return binary(code, "arith.andi", left, right);
    case OP_OR: return binary(code, "arith.ori", left, right);
    case OP_NOT: return binary(code, "arith.xori", left, constant_of(code, TRUTH, 1));
    case OP_SELECT: return choose(code, left, right, operands[2]);
    case OP_CONVERT: return convert(code, left, (Kind)node->type.element);
    default: assert(node->op == OP_COPY || node->op == OP_STOP_GRADIENT); return left;
  }
}

static Value evaluate_elementwise_at(Emitter *emitter, const Node *node, const Place *place) {
  if (node->op == OP_ADD) {
    int fused = is_fusible_product(emitter, operand(node, 1)) ? 1 : 0;
    return add_at(emitter, operand(node, fused), place, evaluate_operand(emitter, node, 1 - fused, place));
  }
  Value operands[3] = {0};
  for (int index = 0; index < node->operands.count; index++)
    operands[index] = evaluate_operand(emitter, node, index, place);
  return apply(emitter->code, node, operands);
}

// Sets an index that may be out of range, and returns whether it is within. Evenly spaced lanes stay as they
// are, for one masked load; any other index is replaced by 0 where it strays.
static Value set_checked(Code *code, Place *place, int axis, Value position, Size size) {
  Value is_within = compare(code, "ult", position, constant_of(code, INTEGER, (double)size));
  if (position.stride != 0)
    place->is_valid = both(code, place->is_valid, is_within);
  else
    position = choose(code, is_within, position, constant_of(code, INTEGER, 0));
  place->index.along[axis] = convert_integer(code, position, OFFSET);
  return is_within;
}

// Where a view that puts `run` axes for `source_run` from `first` on reads its other axes.
static void keep_other_axes(const Node *view, const Index *from, Index *to, int first, int source_run) {
  int source_rank = operand(view, 0)->type.rank;
  for (int axis = first + source_run; axis < source_rank; axis++)
    to->along[axis] = from->along[axis + view->type.rank - source_rank];
}

// Fusion leaves only reshapes that split one axis, beside axes of one element.
static void reshape_index(Code *code, const Node *node, const Index *from, Index *to) {
  const Node *source = operand(node, 0);
  int first = (int)node->attributes.axis, source_run = (int)node->attributes.count;
  Value flat = offset_constant(code, 0);
  for (int axis = first; axis < first + source_run + node->type.rank - source->type.rank; axis++)
    flat = plus(code, times_constant(code, flat, size_of(node, axis)), from->along[axis]);
  for (int axis = first; axis < first + source_run; axis++)
    to->along[axis] = size_of(source, axis) == 1 ? offset_constant(code, 0) : flat;
  keep_other_axes(node, from, to, first, source_run);
}

// Where a view reads its operand. Returns whether that is within it, or NO_VALUE if it always is.
static Value look_through(Emitter *emitter, const Node *node, const Place *place, Place *beneath) {
  Code *code = emitter->code;
  const Node *source = operand(node, 0);
  const Attributes *attributes = &node->attributes;
  const Value *along = place->index.along;
  Place inner = *place;
  Value is_within = NO_VALUE;
  if (node->op == OP_RESHAPE) reshape_index(code, node, &place->index, &inner.index);
  if (node->op == OP_GATHER) {
    int axis = (int)attributes->axis;
    keep_other_axes(node, &place->index, &inner.index, axis, 1);
    is_within =
        set_checked(code, &inner, axis, evaluate_operand(emitter, node, 1, place), size_of(source, axis));
  }
  for (int axis = 0; axis < source->type.rank; axis++) {
    if (node->op == OP_BROADCAST) inner.index.along[axis] = along[attributes->axes.items[axis]];
    if (node->op == OP_TRANSPOSE) inner.index.along[attributes->axes.items[axis]] = along[axis];
    if (node->op == OP_SLICE)
      inner.index.along[axis] = plus_constant(code, along[axis], attributes->starts.items[axis]);
    if (node->op != OP_PAD || size_of(source, axis) == size_of(node, axis)) continue;
    Value position =
        plus_constant(code, convert_integer(code, along[axis], INTEGER), -attributes->starts.items[axis]);
    is_within = both(code, is_within, set_checked(code, &inner, axis, position, size_of(source, axis)));
  }
  *beneath = inner;
  return is_within;
}

static Value evaluate_view(Emitter *emitter, const Node *node, const Place *place) {
  Place beneath;
  Value is_within = look_through(emitter, node, place, &beneath),
        value = evaluate_operand(emitter, node, 0, &beneath);
  return is_within.id == 0
             ? value
             : choose(emitter->code, is_within, value, constant_of(emitter->code, value.kind, 0));
}

Value evaluate_address(Emitter *emitter, const Node *node, const Index *index, Value *is_there) {
  Place place = {.index = *index};
  while (loaded_pointer(emitter, node).id == 0) {
    bool masks = node->op == OP_SELECT;
    Place above = place;
    Value condition =
        masks ? evaluate_operand(emitter, node, 0, &place) : look_through(emitter, node, &above, &place);
    *is_there = both(emitter->code, *is_there, condition);
    node = operand(node, masks);
  }
  return element_pointer(emitter->code, loaded_pointer(emitter, node), stored_strides(node), &place.index);
}

static Value compute(Emitter *emitter, const Node *node, const Place *place) {
  Code *code = emitter->code;
  Value base = loaded_pointer(emitter, node);
  if (base.id != 0) return convert(code, load_elements(code, base, node, place), (Kind)node->type.element);
  if (node->op == OP_CONSTANT) return constant_of(code, (Kind)node->type.element, node->attributes.value);
  if (node->op == OP_IOTA) return convert_integer(code, place->index.along[node->attributes.axis], INTEGER);
  if (has_trait(node, VIEW)) return evaluate_view(emitter, node, place);
  if (has_trait(node, ELEMENTWISE)) return evaluate_elementwise_at(emitter, node, place);
  return emitter->anchored[position_in_list(&emitter->kernel->members, node)];
}

typedef struct {
  int64_t numbers[3 + 2 * MAX_RANK];
} PlaceKey;

static PlaceKey key_of(const Emitter *emitter, const Node *node, const Place *place) {
  PlaceKey key = {{node->id, emitter->code->lanes, place->is_valid.id}};
  for (int axis = 0; axis < node->type.rank; axis++) {
    key.numbers[3 + 2 * axis] = place->index.along[axis].id;
    key.numbers[4 + 2 * axis] = place->index.along[axis].stride;
  }
  return key;
}

// Where the Value of `node` at that place is remembered.
static void **known_slot(Emitter *emitter, const Node *node, const Place *place) {
  PlaceKey key = key_of(emitter, node, place);
  return map_slot(&emitter->known, &key, sizeof key);
}

static Value evaluate_at(Emitter *emitter, const Node *node, const Place *place) {
  const Value *known = *known_slot(emitter, node, place);
  if (known != NULL && is_in_scope(emitter->code, *known)) return *known;
  Value value = compute(emitter, node, place);
  *known_slot(emitter, node, place) = arena_copy(emitter->code->arena, &value, sizeof value);
  return value;
}

void provide_at(Emitter *emitter, const Node *member, const Index *index, Value value) {
  *known_slot(emitter, member, &(Place){.index = *index}) =
      arena_copy(emitter->code->arena, &value, sizeof value);
}

Value evaluate(Emitter *emitter, const Node *node, const Index *index) {
  return evaluate_at(emitter, node, &(Place){.index = *index});
}

Value evaluate_sum(Emitter *emitter, const Node *node, const Index *index, Value addend) {
  return add_at(emitter, node, &(Place){.index = *index}, addend);
}

// The value wherever `is_there` holds, to which it adds the masks that are the same in all lanes.
static Value evaluate_unmasked(Emitter *emitter, const Node *node, const Place *place, Value *is_there) {
  bool masks = is_mask(node);
  if (!(masks || has_trait(node, VIEW)) || loaded_pointer(emitter, node).id != 0)
    return evaluate_at(emitter, node, place);
  Place beneath = *place;
  Value condition =
      masks ? evaluate_operand(emitter, node, 0, place) : look_through(emitter, node, place, &beneath);
  if (condition.id != 0 && varies(condition)) return evaluate_at(emitter, node, place);
  *is_there = both(emitter->code, *is_there, condition);
  return evaluate_unmasked(emitter, operand(node, masks), &beneath, is_there);
}

Value evaluate_unmasked_sum(Emitter *emitter, const Node *node, const Index *index, Value addend,
                            Value *is_there) {
  Place place = {.index = *index};
  if (!is_fusible_product(emitter, node)) return add_at(emitter, node, &place, addend);
  Value left = evaluate_unmasked(emitter, operand(node, 0), &place, is_there);
  Value right = evaluate_unmasked(emitter, operand(node, 1), &place, is_there);
  return multiply_add(emitter->code, left, right, addend);
}

void emit_stores(Emitter *emitter, const Type *shape, const Index *index) {
  Code *code = emitter->code;
  const Kernel *kernel = emitter->kernel;
  // Every load comes before every store, which is what allows updates in place.
  Value values[MAX_KERNEL_ARGUMENTS] = {0};
  for (int number = 0; number < kernel->stores.count; number++) {
    const Node *node = kernel->stores.items[number].value;
    if (!same_sizes(&node->type, shape)) continue;
    values[number] = evaluate(emitter, node, index);
    if (node->type.element == BOOL) values[number] = convert(code, values[number], INTEGER);
  }
  for (int number = 0; number < kernel->stores.count; number++) {
    if (values[number].id == 0) continue;
    Integers strides = kernel->stores.items[number].strides;
    Value pointer = element_pointer(code, stored_pointer(emitter, number), strides, index);
    int64_t lane_stride = lane_stride_of(index, strides);
    if (lane_stride == 1) store_now(code, pointer, widen(code, values[number]));
    for (int lane = 0; lane_stride != 1 && lane < code->lanes; lane++) {
      Value element = extract_lane(code, values[number], lane);
      store_now(code, advance(code, pointer, offset_constant(code, lane * lane_stride)), element);
    }
  }
}

void emit_product_stores(Emitter *emitter, const Index *index, const Value *sums) {
  const Node *dot = emitter->kernel->anchor;
  int last = dot->type.rank - 1, groups = (int)larger(1, emitter->kernel->groups);
  Type one_group = dot->type;
  one_group.axes[last].size /= groups;
  Index in_group[MAX_GROUPS];
  for (int group = 0; group < groups; group++) {
    in_group[group] = *index;
    in_group[group].along[last] =
        plus_constant(emitter->code, index->along[last], group * one_group.axes[last].size);
    provide_at(emitter, dot, &in_group[group], sums[group]);
  }
  // A group's values go first, for they may read what a whole row's overwrite.
  if (groups > 1) emit_stores(emitter, &one_group, index);
  for (int group = 0; group < groups; group++) emit_stores(emitter, &dot->type, &in_group[group]);
}

// ---- Prefetching

enum { LINE_BYTES = 64, MOST_READS = 16 };  // What is read more often than that stays in cache.

typedef struct {
  Emitter *emitter;
  int64_t elements, whole;  // To ask for; in the value that is evaluated.
  Map asked;                // Nodes and places, and addresses.
} Prefetcher;

static bool is_new(Prefetcher *prefetcher, const void *key, size_t bytes) {
  void **slot = map_slot(&prefetcher->asked, key, bytes);
  bool was_there = *slot != NULL;
  *slot = prefetcher;
  return !was_there;
}

static void prefetch_run(Prefetcher *prefetcher, const Node *value, Value base, Integers strides,
                         const Index *index) {
  Code *code = prefetcher->emitter->code;
  if (MOST_READS * element_count(&value->type) < prefetcher->whole || lane_stride_of(index, strides) != 1)
    return;
  Value first = element_pointer(code, base, strides, index);
  if (!is_new(prefetcher, &first.id, sizeof first.id)) return;
  for (int64_t ahead = 0; ahead < prefetcher->elements;
       ahead += LINE_BYTES / (base.points_at_bf16 ? 2 : ELEMENT_BYTES))
    prefetch(code, advance_by(code, first, ahead));
}

static bool follows_from_anchor(const Emitter *emitter, const Node *node, NodeMap *visited) {
  if (lookup_node(visited, node) != NULL || loaded_pointer(emitter, node).id != 0) return false;
  map_node(visited, node, visited);
  bool follows = node == emitter->kernel->anchor;
  for (int index = 0; !follows && index < (node->op == OP_GATHER ? 2 : node->operands.count); index++)
    follows = follows_from_anchor(emitter, operand(node, index), visited);
  return follows;
}

// A gather's positions may come from the very product that the prefetch runs ahead of.
static bool can_look_ahead(const Emitter *emitter, const Node *view) {
  return view->op != OP_GATHER ||
         !follows_from_anchor(emitter, operand(view, 1), &(NodeMap){.arena = emitter->code->arena});
}

static void prefetch_beneath(Prefetcher *prefetcher, const Node *node, const Place *place) {
  PlaceKey key = key_of(prefetcher->emitter, node, place);
  if (!is_new(prefetcher, &key, sizeof key)) return;
  Value base = loaded_pointer(prefetcher->emitter, node);
  if (base.id != 0) {
    prefetch_run(prefetcher, node, base, stored_strides(node), &place->index);
  } else if (has_trait(node, VIEW) && can_look_ahead(prefetcher->emitter, node)) {
    Place beneath;
    look_through(prefetcher->emitter, node, place, &beneath);
    prefetch_beneath(prefetcher, operand(node, 0), &beneath);
  } else if (has_trait(node, ELEMENTWISE)) {
    for (int index = 0; index < node->operands.count; index++)
      prefetch_beneath(prefetcher, operand(node, index), place);
  }
}

void prefetch_sources(Emitter *emitter, const Node *node, const Index *index, int64_t elements) {
  Prefetcher prefetcher = {emitter, elements, element_count(&node->type), {.arena = emitter->code->arena}};
  prefetch_beneath(&prefetcher, node, &(Place){.index = *index});
}

void prefetch_stores(Emitter *emitter, const Type *shape, const Index *index, int64_t elements) {
  Prefetcher prefetcher = {emitter, elements, element_count(shape), {.arena = emitter->code->arena}};
  for (int number = 0; number < emitter->kernel->stores.count; number++) {
    const Store *store = &emitter->kernel->stores.items[number];
    if (!same_sizes(&store->value->type, shape)) continue;
    prefetch_beneath(&prefetcher, store->value, &(Place){.index = *index});
    prefetch_run(&prefetcher, store->value, stored_pointer(emitter, number), store->strides, index);
  }
}
