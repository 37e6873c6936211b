#include "codegen/code.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "codegen/content_name.h"

Code *code_create(Arena *arena) {
  Code *code = NEW(arena, Code);
  *code = (Code){.arena = arena,
                 .lanes = 1,
                 .written = {.arena = arena},
                 .line = text_create(arena),
                 .declarations = text_create(arena)};
  for (int depth = 0; depth < MAX_SCOPES; depth++) code->scopes[depth].text = text_create(arena);
  return code;
}

const char *code_text(const Code *code) {
  assert(code->depth == 0);
  return code->scopes[0].text.bytes;
}

static Value value_at(Code *code, Kind kind, int lanes, int depth) {
  return (Value){.id = ++code->value_count,
                 .kind = kind,
                 .lanes = lanes,
                 .depth = depth,
                 .scope = code->scopes[depth].number};
}

Value declare_value(Code *code, Kind kind, int lanes) { return value_at(code, kind, lanes, code->depth); }

bool is_in_scope(const Code *code, Value value) {
  return value.depth <= code->depth && code->scopes[value.depth].number == value.scope;
}

static void print_type(const Code *code, Text *text, Kind kind, int lanes) {
  static const char *const names[] = {"f32",
                                      "i32",
                                      "i1",
                                      "i64",
                                      "i16",
                                      "bf16",
                                      "f16",
                                      "!llvm.ptr",
                                      "!llvm.ptr<1>",
                                      "!llvm.ptr<3>",
                                      "!llvm.struct<(i32, i32, i32, i32)>",
                                      "!llvm.struct<(f32, f32, f32, f32)>"};
  const char *name = names[kind == OFFSET && code->has_narrow_offsets ? INTEGER : kind];
  if (lanes == 1)
    text_append(text, name, strlen(name));
  else
    text_print(text, "vector<%dx%s>", lanes, name);
}

static void expand(Code *code, Kind kind, int lanes, const char *format, const Value *operands) {
  Text *line = &code->line;
  line->length = 0;
  while (true) {
    size_t plain = strcspn(format, "$#");
    text_append(line, format, plain);
    format += plain;
    if (*format == '\0') return;
    if (format[0] == '$')
      text_print(line, "%%v%d", operands[format[1] - '0'].id);
    else if (format[1] == 'n')  // As in "#nvvm.".
      text_append(line, format, 2);
    else if (format[1] == 'r')
      print_type(code, line, kind, lanes);
    else
      print_type(code, line, operands[format[1] - '0'].kind, operands[format[1] - '0'].lanes);
    format += 2;
  }
}

static Value write_line(Code *code, Kind kind, int lanes, int depth) {
  Text *text = &code->scopes[depth].text;
  Value result = lanes > 0 ? value_at(code, kind, lanes, depth) : NO_VALUE;
  if (lanes > 0)
    text_print(text, "%*s%%v%d = %s\n", 2 * depth + 2, "", result.id, code->line.bytes);
  else
    text_print(text, "%*s%s\n", 2 * depth + 2, "", code->line.bytes);
  return result;
}

Value write_pure(Code *code, Kind kind, int lanes, const char *format, int count, const Value *operands) {
  expand(code, kind, lanes, format, operands);
  Value **known = (Value **)map_slot(&code->written, code->line.bytes, code->line.length);
  if (*known != NULL && is_in_scope(code, **known)) {
    (*known)->kind = kind;  // Narrow offsets and integers are written alike.
    return **known;
  }
  // A constant costs nothing anywhere.
  int depth = count > 0 ? code->scopes[code->depth].floor : 0;
  for (int index = 0; index < count; index++) {
    assert(operands[index].id != 0 && is_in_scope(code, operands[index]));
    depth = (int)larger(depth, operands[index].depth);
  }
  Value result = write_line(code, kind, lanes, depth);
  *known = arena_copy(code->arena, &result, sizeof result);
  return result;
}

Value write_pinned(Code *code, Kind kind, int lanes, const char *format, int count, const Value *operands) {
  for (int index = 0; index < count; index++)
    assert(operands[index].id != 0 && is_in_scope(code, operands[index]));
  expand(code, kind, lanes, format, operands);
  return write_line(code, kind, lanes, code->depth);
}

static void enter_scope(Code *code) {
  assert(code->depth + 1 < MAX_SCOPES);
  code->depth++;
  code->scopes[code->depth].number = ++code->scope_count;
  code->scopes[code->depth].floor = code->scopes[code->depth - 1].floor;
  code->scopes[code->depth].text.length = 0;
}

// A scope's first line is kept with its body, so that hoisted instructions still land before it.
Value open_loop(Code *code, Value begin, Value end, int64_t step) {
  Value stride = offset_constant(code, step);
  enter_scope(code);
  Value index = declare_value(code, OFFSET, 1);
  text_print(&code->scopes[code->depth].text, "%*sscf.for %%v%d = %%v%d to %%v%d step %%v%d : %s {\n",
             2 * code->depth, "", index.id, begin.id, end.id, stride.id,
             code->has_narrow_offsets ? "i32" : "i64");
  return index;
}

void open_if(Code *code, Value condition) {
  enter_scope(code);
  text_print(&code->scopes[code->depth].text, "%*sscf.if %%v%d {\n", 2 * code->depth, "", condition.id);
}

void stop_hoisting(Code *code) { code->scopes[code->depth].floor = code->depth; }

void open_guard(Code *code, Value condition) {
  open_if(code, condition);
  stop_hoisting(code);
}

static Value with_zero_bits(Value value, int64_t bits) {
  value.zero_bits = (int)smaller(bits, 8);
  return value;
}

void close_scope(Code *code) {
  Text *inner = &code->scopes[code->depth].text;
  text_print(inner, "%*s}\n", 2 * code->depth, "");
  code->depth--;
  text_append(&code->scopes[code->depth].text, inner->bytes, inner->length);
}

void close_scopes_to(Code *code, int depth) {
  while (code->depth > depth) close_scope(code);
}

static Value integer_constant(Code *code, Kind kind, int64_t number) {
  if (kind == INTEGER) number = (int32_t)(uint32_t)number;
  Value value = write_pure(code, kind, 1,
                           format_string(code->arena, "arith.constant %" PRId64 " : #r", number), 0, NULL);
  value.is_constant = true;
  value.constant = number;
  return with_zero_bits(value, number == 0 ? 8 : __builtin_ctzll((uint64_t)number));
}

Subroutine begin_subroutine(Code *caller) {
  Arena *arena = caller->arena;
  return (Subroutine){caller, code_create(arena), text_create(arena), text_create(arena), text_create(arena)};
}

Value pass_value(Subroutine *routine, Value value) {
  if (value.id == 0) return value;
  if (value.is_constant) return integer_constant(routine->code, value.kind, value.constant);
  Value parameter = with_zero_bits(declare_value(routine->code, value.kind, 1), value.zero_bits);
  parameter.points_at_f16 = value.points_at_f16;
  const char *comma = routine->types.length > 0 ? ", " : "";
  text_print(&routine->arguments, "%s%%v%d", comma, value.id);
  text_print(&routine->parameters, "%s%%v%d: ", comma, parameter.id);
  print_type(routine->code, &routine->parameters, value.kind, 1);
  text_print(&routine->types, "%s", comma);
  print_type(routine->code, &routine->types, value.kind, 1);
  return parameter;
}

void call_subroutine(Subroutine *routine) {
  Code *caller = routine->caller;
  Arena *arena = caller->arena;
  const char *text =
      format_string(arena, "(%s) {\n%s  return\n}\n", routine->parameters.bytes, code_text(routine->code));
  const char *symbol = format_string(arena, "stapes_subroutine_%s", content_name(arena, text));
  if (strstr(caller->declarations.bytes, symbol) == NULL) {
    text_print(&caller->declarations, "func.func private @%s(%s)\n", symbol, routine->types.bytes);
    APPEND(arena, caller->subroutines,
           (Function){symbol, format_string(arena, "func.func @%s%s", symbol, text)});
  }
  const char *call = format_string(arena, "func.call @%s(%s) : (%s) -> ()", symbol, routine->arguments.bytes,
                                   routine->types.bytes);
  write_pinned(caller, REAL, 0, call, 0, NULL);
}

Value constant_of(Code *code, Kind kind, double value) {
  if (kind != REAL) return integer_constant(code, kind, (int64_t)value);
  float single = (float)value;
  uint32_t bits = 0;
  memcpy(&bits, &single, sizeof bits);
  return write_pure(code, REAL, 1, format_string(code->arena, "arith.constant 0x%08" PRIX32 " : f32", bits),
                    0, NULL);
}

Value offset_constant(Code *code, int64_t value) { return integer_constant(code, OFFSET, value); }

bool varies(Value value) { return value.lanes > 1 || value.stride != 0; }

Value with_stride(Value value, int64_t stride) {
  value.stride = stride;
  return value;
}

Value widen(Code *code, Value value) {
  if (value.lanes == code->lanes) return value;
  assert(value.lanes == 1);
  Value vector = write_pure(code, value.kind, code->lanes, "vector.broadcast $0 : #0 to #r", VALUES(value));
  if (value.stride == 0) return vector;
  Text steps = text_create(code->arena);
  for (int lane = 0; lane < code->lanes; lane++)
    text_print(&steps, "%s%" PRId64, lane == 0 ? "arith.constant dense<[" : ", ", lane * value.stride);
  text_print(&steps, "]> : #r");
  return binary(code, "arith.addi", vector, write_pure(code, value.kind, code->lanes, steps.bytes, 0, NULL));
}

// Widens all of them if any varies, and returns their width.
static int agree(Code *code, int count, Value *operands) {
  bool any_varies = false, all_alike = true;
  for (int index = 0; index < count; index++) {
    any_varies |= varies(operands[index]);
    all_alike &= operands[index].lanes > 1 && operands[index].lanes == operands[0].lanes;
  }
  for (int index = 0; any_varies && !all_alike && index < count; index++)
    operands[index] = widen(code, operands[index]);
  return operands[0].lanes;
}

static Value lanewise(Code *code, Kind kind, const char *mnemonic, const char *form, int count,
                      Value *operands) {
  int lanes = agree(code, count, operands);
  return write_pure(code, kind, lanes, format_string(code->arena, "%s%s", mnemonic, form), count, operands);
}

Value binary(Code *code, const char *mnemonic, Value left, Value right) {
  return lanewise(code, left.kind, mnemonic, " $0, $1 : #r", VALUES(left, right));
}

Value unary(Code *code, const char *mnemonic, Value value) {
  return lanewise(code, value.kind, mnemonic, " $0 : #r", VALUES(value));
}

Value cast(Code *code, const char *mnemonic, Value value, Kind kind) {
  return lanewise(code, kind, mnemonic, " $0 : #0 to #r", VALUES(value));
}

Value compare(Code *code, const char *predicate, Value left, Value right) {
  const char *mnemonic =
      format_string(code->arena, "arith.cmp%c %s", left.kind == REAL ? 'f' : 'i', predicate);
  return lanewise(code, TRUTH, mnemonic, ", $0, $1 : #0", VALUES(left, right));
}

// LLVM keeps a vector of truths in bytes from one block of code to the next, and spreads a scalar one through
// bytes too. A mask as wide as the values is ready to use.
static Value choose_by_mask(Code *code, Value condition, Value if_true, Value if_false) {
  Value mask = widen(code, cast(code, "arith.extsi", condition, INTEGER)), sides[] = {if_true, if_false};
  for (int side = 0; side < 2; side++) {
    sides[side] =
        binary(code, "arith.andi", cast(code, "arith.bitcast", widen(code, sides[side]), INTEGER), mask);
    if (side == 0) mask = binary(code, "arith.xori", mask, constant_of(code, INTEGER, -1));
  }
  return cast(code, "arith.bitcast", binary(code, "arith.ori", sides[0], sides[1]), REAL);
}

Value choose(Code *code, Value condition, Value if_true, Value if_false) {
  if (condition.id == 0) return if_true;
  bool is_vector = varies(condition) || varies(if_true) || varies(if_false);
  bool is_hoisted = condition.depth < larger(if_true.depth, if_false.depth);
  if (!code->is_gpu && is_vector && if_true.kind == REAL && (is_hoisted || !varies(condition)) &&
      larger(condition.lanes, larger(if_true.lanes, if_false.lanes)) == code->lanes)
    return choose_by_mask(code, condition, if_true, if_false);
  Value chosen =
      lanewise(code, if_true.kind, "arith.select", is_vector ? " $0, $1, $2 : #0, #r" : " $0, $1, $2 : #r",
               VALUES(condition, if_true, if_false));
  chosen.points_at_f16 = if_true.points_at_f16;
  return with_zero_bits(chosen, is_vector ? 0 : smaller(if_true.zero_bits, if_false.zero_bits));
}

Value both(Code *code, Value left, Value right) {
  if (left.id == 0 || right.id == 0) return left.id == 0 ? right : left;
  return binary(code, "arith.andi", left, right);
}

Value multiply_add(Code *code, Value left, Value right, Value addend) {
  return lanewise(code, REAL, "llvm.intr.fmuladd", "($0, $1, $2) : (#r, #r, #r) -> #r",
                  VALUES(left, right, addend));
}

static bool is_known(Value value) { return value.is_constant && value.stride == 0; }

Value greatest(Code *code, Value left, Value right) {
  if (is_known(left) && is_known(right)) return left.constant < right.constant ? right : left;
  return left.kind == REAL ? choose(code, compare(code, "olt", left, right), right, left)
                           : binary(code, "arith.maxsi", left, right);
}

Value least(Code *code, Value left, Value right) {
  if (is_known(left) && is_known(right)) return right.constant < left.constant ? right : left;
  return left.kind == REAL ? choose(code, compare(code, "olt", right, left), right, left)
                           : binary(code, "arith.minsi", left, right);
}

// left + sign * right
static Value add_integers(Code *code, Value left, Value right, int sign) {
  const char *mnemonic = sign > 0 ? "arith.addi" : "arith.subi";
  if (left.lanes > 1 || right.lanes > 1) return binary(code, mnemonic, left, right);
  int64_t stride = left.stride + sign * right.stride;
  if (left.is_constant && right.is_constant)
    return with_stride(integer_constant(code, left.kind, left.constant + sign * right.constant), stride);
  if (right.is_constant && right.constant == 0) return with_stride(left, stride);
  if (left.is_constant && left.constant == 0 && sign > 0) return with_stride(right, stride);
  Value sum = binary(code, mnemonic, with_stride(left, 0), with_stride(right, 0));
  return with_stride(with_zero_bits(sum, smaller(left.zero_bits, right.zero_bits)), stride);
}

Value plus(Code *code, Value left, Value right) {
  return left.kind == REAL ? binary(code, "arith.addf", left, right) : add_integers(code, left, right, 1);
}

Value minus(Code *code, Value left, Value right) {
  return left.kind == REAL ? binary(code, "arith.subf", left, right) : add_integers(code, left, right, -1);
}

Value times(Code *code, Value left, Value right) {
  if (left.kind == REAL) return binary(code, "arith.mulf", left, right);
  if (is_known(left) && !is_known(right)) return times(code, right, left);
  if (!is_known(right) || left.lanes > 1) return binary(code, "arith.muli", left, right);
  int64_t stride = left.stride * right.constant;
  // An i32 wraps, and with a huge stride its lanes would no longer be evenly spaced.
  if (left.kind == INTEGER && (stride > INT16_MAX || stride < INT16_MIN))
    return binary(code, "arith.muli", left, right);
  if (right.constant == 1) return left;
  if (left.is_constant)
    return with_stride(integer_constant(code, left.kind, left.constant * right.constant), stride);
  Value product = binary(code, "arith.muli", with_stride(left, 0), right);
  return with_stride(with_zero_bits(product, left.zero_bits + right.zero_bits), stride);
}

Value times_constant(Code *code, Value value, int64_t factor) {
  return times(code, value, integer_constant(code, value.kind, factor));
}

Value plus_constant(Code *code, Value value, int64_t term) {
  return plus(code, value, integer_constant(code, value.kind, term));
}

Value convert_integer(Code *code, Value value, Kind kind) {
  if (value.is_constant) return with_stride(integer_constant(code, kind, value.constant), value.stride);
  Value converted = value;
  if (!code->has_narrow_offsets)
    converted = cast(code, kind == OFFSET ? "arith.extsi" : "arith.trunci", with_stride(value, 0), kind);
  converted.kind = kind;
  return with_stride(with_zero_bits(converted, value.zero_bits), value.stride);
}

Value quotient(Code *code, Value value, int64_t divisor) {
  if (value.is_constant) return offset_constant(code, value.constant / divisor);
  return divisor == 1 ? value : binary(code, "arith.divui", value, offset_constant(code, divisor));
}

Value residue(Code *code, Value value, int64_t divisor) {
  if (divisor == 1) return offset_constant(code, 0);
  return minus(code, value, times_constant(code, quotient(code, value, divisor), divisor));
}

Value extract_lane(Code *code, Value vector, int lane) {
  if (vector.lanes == 1)
    return vector.stride == 0 ? vector : plus_constant(code, with_stride(vector, 0), lane * vector.stride);
  return write_pure(code, vector.kind, 1,
                    format_string(code->arena, "vector.extract $0[%d] : #r from #0", lane), VALUES(vector));
}

Value insert_lane(Code *code, Value vector, int lane, Value element) {
  return write_pure(code, vector.kind, vector.lanes,
                    format_string(code->arena, "vector.insert $0, $1[%d] : #0 into #r", lane),
                    VALUES(element, vector));
}

Value shuffle(Code *code, Value left, Value right, int count, const int *picks) {
  Text form = text_create(code->arena);
  for (int lane = 0; lane < count; lane++)
    text_print(&form, "%s%d", lane == 0 ? "vector.shuffle $0, $1 [" : ", ", picks[lane]);
  text_print(&form, "] : #0, #1");
  return write_pure(code, left.kind, count, form.bytes, VALUES(left, right));
}

Value fold_lanes(Code *code, Value vector, Value (*combine)(Code *, Value, Value)) {
  int *picks = NEW_ARRAY(code->arena, int, vector.lanes);
  for (int lane = 0; lane < vector.lanes; lane++) picks[lane] = lane;
  while (vector.lanes > 2) {
    int half = vector.lanes / 2;
    Value low = shuffle(code, vector, vector, half, picks);
    vector = combine(code, low, shuffle(code, vector, vector, half, picks + half));
  }
  Value first = extract_lane(code, vector, 0);
  return vector.lanes == 1 ? first : combine(code, first, extract_lane(code, vector, 1));
}

static int element_bits(Value pointer) { return pointer.points_at_bf16 || pointer.points_at_f16 ? 1 : 2; }

Value advance(Code *code, Value pointer, Value elements) {
  if (elements.is_constant && elements.constant == 0) return pointer;
  const char *form = element_bits(pointer) == 1 ? "llvm.getelementptr $0[$1] : (#0, #1) -> #r, i16"
                                                : "llvm.getelementptr $0[$1] : (#0, #1) -> #r, f32";
  Value result = write_pure(code, pointer.kind, 1, form, VALUES(pointer, elements));
  result.points_at_bf16 = pointer.points_at_bf16;
  result.points_at_f16 = pointer.points_at_f16;
  return with_zero_bits(result, smaller(pointer.zero_bits, elements.zero_bits + element_bits(pointer)));
}

Value advance_by(Code *code, Value pointer, int64_t elements) {
  return advance(code, pointer, offset_constant(code, elements));
}

// A GPU moves 16 bytes at once only if it is promised that they are aligned.
static int alignment_of(Value pointer) { return 1 << larger(pointer.zero_bits, element_bits(pointer)); }

static Value load(Code *code, Value pointer, Kind kind, int lanes, bool is_invariant) {
  const char *form =
      format_string(code->arena, "llvm.load $0 {alignment = %d : i64} : #0 -> #r", alignment_of(pointer));
  Kind stored = pointer.points_at_bf16 ? HALF_BITS : pointer.points_at_f16 ? IEEE_HALF : kind;
  Value value = (is_invariant ? write_pure : write_pinned)(code, stored, lanes, form, VALUES(pointer));
  if (pointer.points_at_f16) return cast(code, "arith.extf", value, REAL);
  if (!pointer.points_at_bf16) return value;
  value = cast(code, "arith.extui", value, INTEGER);
  return cast(code, "arith.bitcast", binary(code, "arith.shli", value, constant_of(code, INTEGER, 16)), REAL);
}

Value load_invariant(Code *code, Value pointer, Kind kind, int lanes) {
  return load(code, pointer, kind, lanes, true);
}

Value load_now(Code *code, Value pointer, Kind kind, int lanes) {
  return load(code, pointer, kind, lanes, false);
}

void store_now(Code *code, Value pointer, Value value) {
  if (pointer.points_at_bf16 && code->is_gpu) {
    value = cast(code, "arith.truncf", value, HALF);
  } else if (pointer.points_at_bf16) {
    value = cast(code, "arith.bitcast", value, INTEGER);
    value = cast(code, "arith.trunci", binary(code, "arith.shrui", value, constant_of(code, INTEGER, 16)),
                 HALF_BITS);
  }
  const char *form =
      format_string(code->arena, "llvm.store $1, $0 {alignment = %d : i64} : #1, #0", alignment_of(pointer));
  write_pinned(code, REAL, 0, form, VALUES(pointer, value));
}

void prefetch(Code *code, Value pointer) {
  write_pinned(code, REAL, 0,
               "\"llvm.intr.prefetch\"($0) <{cache = 1 : i32, hint = 2 : i32, rw = 0 : i32}> : (#0) -> ()",
               VALUES(pointer));
}

Value new_variable(Code *code, Kind kind, int lanes) {
  Value operands[] = {offset_constant(code, 1), {.kind = kind, .lanes = lanes}};
  expand(code, POINTER, 1, "llvm.alloca $0 x #1 : (#0) -> #r", operands);
  return write_line(code, POINTER, 1, 0);
}
