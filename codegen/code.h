// Writes one kernel as MLIR text, for any target.
//
// An instruction without side effects is written once, in the outermost loop that has its operands. So
// schedules can ask for whatever they need where they need it, and LLVM has nothing left to share or hoist.
#pragma once

#include "base/map.h"
#include "ir/type.h"

// The first three are the Element values.
typedef enum {
  REAL,
  INTEGER,
  TRUTH,
  OFFSET,
  HALF_BITS,
  HALF,  // i16 and bf16, on the way to and from memory.
  IEEE_HALF,
  POINTER,
  GLOBAL,
  SHARED,  // The last two are a GPU's address spaces.
  FOUR_INTEGERS,
  FOUR_REALS,  // What its matrix instructions give.
} Kind;

// A scalar stands for the same value in every lane or, with a stride, for value + lane * stride. Keeping
// indices in that form is what lets a view of a view end in one vector load.
typedef struct {
  int id;  // 0 for no value.
  Kind kind;
  int lanes;
  int64_t stride;
  int depth, scope;  // Where it is defined.
  bool is_constant;  // Only for integer scalars.
  int64_t constant;
  int zero_bits;  // How many of its lowest bits are known to be 0, which for a pointer is its alignment.
  bool points_at_bf16, points_at_f16;
} Value;

#define NO_VALUE ((Value){0})

enum { MAX_SCOPES = 16 };

// An MLIR module of one function.
typedef struct {
  const char *symbol, *mlir;
} Function;

typedef LIST(Function) Functions;

typedef struct {
  Arena *arena;
  bool is_gpu, has_narrow_offsets;  // Narrow offsets are i32.
  int lanes;                        // Of the vectors in hand.
  int depth, value_count, scope_count;
  struct {
    Text text;
    int number, floor;  // Nothing is hoisted above the depth `floor`.
  } scopes[MAX_SCOPES];
  Map written;  // An instruction's text to its value.
  Text line;
  Functions subroutines;  // That it calls, once each.
  Text declarations;      // Of those.
} Code;

Code *code_create(Arena *arena);
const char *code_text(const Code *code);
// A value that the caller's own text defines, named "%v<id>".
Value declare_value(Code *code, Kind kind, int lanes);
bool is_in_scope(const Code *code, Value value);

// In `format`, $0 to $9 stand for the operands' names, #0 to #9 for their types and #r for the result's type.
Value write_pure(Code *code, Kind kind, int lanes, const char *format, int count, const Value *operands);
// Written here and now. With `lanes` 0 there is no result.
Value write_pinned(Code *code, Kind kind, int lanes, const char *format, int count, const Value *operands);
#define VALUES(...) COUNT_OF(((Value[]){__VA_ARGS__})), ((Value[]){__VA_ARGS__})

Value open_loop(Code *code, Value begin, Value end, int64_t step);  // Returns the index, an OFFSET.
void open_if(Code *code, Value condition);
// An `if` that keeps all that is written inside it, for indices that are valid only there.
void open_guard(Code *code, Value condition);
void stop_hoisting(Code *code);  // Out of the innermost scope.
void close_scope(Code *code);
void close_scopes_to(Code *code, int depth);

// A function that the kernel calls from where it stands, and whose body goes in `code`. It is named by its
// content, so all kernels that want it share it.
typedef struct {
  Code *caller, *code;
  Text parameters, arguments, types;
} Subroutine;

Subroutine begin_subroutine(Code *caller);
// One of the caller's scalars, or NO_VALUE, as the body has it.
Value pass_value(Subroutine *routine, Value value);
void call_subroutine(Subroutine *routine);

// Constants and arithmetic. Operands of different widths are widened to the vectors in hand.

Value constant_of(Code *code, Kind kind, double value);
Value offset_constant(Code *code, int64_t value);
bool varies(Value value);
Value widen(Code *code, Value value);
Value with_stride(Value value, int64_t stride);
// `mnemonic` takes two operands of one type, as "arith.addf" does.
Value binary(Code *code, const char *mnemonic, Value left, Value right);
Value unary(Code *code, const char *mnemonic, Value value);
Value cast(Code *code, const char *mnemonic, Value value, Kind kind);
Value compare(Code *code, const char *predicate, Value left, Value right);  // As in "olt" or "slt".
Value choose(Code *code, Value condition, Value if_true, Value if_false);
Value both(Code *code, Value left, Value right);  // Either may be NO_VALUE, for true.
Value multiply_add(Code *code, Value left, Value right, Value addend);
Value greatest(Code *code, Value left, Value right);  // left < right ? right : left
Value least(Code *code, Value left, Value right);     // right < left ? right : left

// Of any kind of number. Integers keep their strides, and constants fold.
Value plus(Code *code, Value left, Value right);
Value minus(Code *code, Value left, Value right);
Value times(Code *code, Value left, Value right);
Value times_constant(Code *code, Value value, int64_t factor);
Value plus_constant(Code *code, Value value, int64_t term);
Value convert_integer(Code *code, Value value, Kind kind);  // Between INTEGER and OFFSET.
// Of scalar offsets that are not negative.
Value quotient(Code *code, Value value, int64_t divisor);
Value residue(Code *code, Value value, int64_t divisor);

Value extract_lane(Code *code, Value vector, int lane);
Value insert_lane(Code *code, Value vector, int lane, Value element);
// Lane i of the result is lane picks[i] of the two vectors laid end to end.
Value shuffle(Code *code, Value left, Value right, int count, const int *picks);
// Combines a power of two of lanes in a tree.
Value fold_lanes(Code *code, Value vector, Value (*combine)(Code *, Value, Value));

// Memory, in elements of 4 bytes or of bf16. Those are loaded as REAL, and must be rounded before they are
// stored. A pointer to f16 is only for loads.

Value advance(Code *code, Value pointer, Value elements);
Value advance_by(Code *code, Value pointer, int64_t elements);
// For memory that the kernel does not change before reading it.
Value load_invariant(Code *code, Value pointer, Kind kind, int lanes);
Value load_now(Code *code, Value pointer, Kind kind, int lanes);
void store_now(Code *code, Value pointer, Value value);
// Asks a processor for the line of memory, into its second cache. The address need not be valid.
void prefetch(Code *code, Value pointer);
// A pointer to a value that ends up in a register.
Value new_variable(Code *code, Kind kind, int lanes);
