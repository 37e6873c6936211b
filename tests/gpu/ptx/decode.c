// Decodes opcodes, and the operands of instructions that only compute.
#include <string.h>

#include "tests/gpu/ptx/forms.h"

void reject_opcode(const Opcode *opcode) { reject(opcode->parser, "unknown instruction '%s'", opcode->text); }

static void remove_modifier(Opcode *opcode, int index) {
  opcode->count--;
  memmove(&opcode->modifiers[index], &opcode->modifiers[index + 1], sizeof(Token) * (opcode->count - index));
}

bool take_modifier(Opcode *opcode, const char *modifier) {
  for (int index = 0; index < opcode->count; index++) {
    if (!token_is(opcode->modifiers[index], modifier)) continue;
    remove_modifier(opcode, index);
    return true;
  }
  return false;
}

int take_choice_of(Opcode *opcode, const char *const *choices, int count) {
  for (int index = 0; index < count; index++)
    if (take_modifier(opcode, choices[index])) return index;
  return -1;
}

void require_modifier(Opcode *opcode, const char *modifier) {
  if (!take_modifier(opcode, modifier)) reject_opcode(opcode);
}

Type take_type_modifier(Opcode *opcode) {
  Type type;
  for (int index = 0; index < opcode->count; index++) {
    if (!type_named(opcode->modifiers[index], &type)) continue;
    remove_modifier(opcode, index);
    return type;
  }
  reject_opcode(opcode);
}

static void take_flags(Opcode *opcode, unsigned allowed, Instruction *instruction) {
  static const char *const NAMES[] = {".ftz", ".sat", ".relu", ".NaN", ".satfinite"};  // In the flags' order.
  for (int bit = 0; bit < COUNT_OF(NAMES); bit++)
    if ((allowed >> bit & 1) && take_modifier(opcode, NAMES[bit])) instruction->flags |= 1 << bit;
  int rounding = allowed & TAKES_ROUNDING ? TAKE_CHOICE(opcode, ".rn", ".rz", ".rm", ".rp") : -1;
  if (rounding >= 0) instruction->rounding = rounding;
}

void emit(Parser *parser, Instruction instruction) {
  instruction.is_plain = instruction.action == DO_COMPUTE;
  for (int index = 0; index < 4; index++)
    if (instruction.sources[index].is_register &&
        instruction.sources[index].row == instruction.results[0].row)
      instruction.is_plain = false;
  APPEND(parser->body.arena, parser->body.instructions, instruction);
}

// Emits a step under the guard of `instruction`.
static Operand emit_step(Parser *parser, const Instruction *instruction, const Operation *operation,
                         Operand result, Operand first, Operand second) {
  emit(parser, (Instruction){.compute = operation->compute,
                             .dependence = operation->dependence,
                             .is_guarded = instruction->is_guarded,
                             .guard_is_negated = instruction->guard_is_negated,
                             .guard = instruction->guard,
                             .results = {result},
                             .sources = {first, second},
                             .line = instruction->line});
  return result;
}

static Operand emit_unary_step(Parser *parser, const Instruction *instruction, const char *name,
                               Operand source) {
  return emit_step(parser, instruction, find_operation(name), new_register(parser, false), source,
                   (Operand){0});
}

Operand take_predicate(Parser *parser, const Instruction *instruction) {
  bool negated = accept_token(parser, "!");
  Operand predicate = take_source(parser, TYPE_PREDICATE);
  return negated ? emit_unary_step(parser, instruction, "not_pred", predicate) : predicate;
}

void take_vector(Parser *parser, Operand (*take)(Parser *, Type), Type type, int count, Operand *operands) {
  bool braced = accept_token(parser, "{");
  if (count > 1 && !braced) expect_token(parser, "{");
  for (int index = 0; index < count; index++) {
    if (index > 0) expect_token(parser, ",");
    operands[index] = take(parser, type);
  }
  if (braced) expect_token(parser, "}");
}

void read_listed_operands(Parser *parser, const Form *form, Instruction *instruction) {
  if (form->types[0].bits != 0) instruction->results[0] = take_result(parser, form->types[0]);
  if (instruction->action == DO_COLLECTIVE && accept_token(parser, "|"))
    instruction->results[1] = take_result(parser, TYPE_PREDICATE);
  for (int index = 0; index < 4 && form->types[index + 1].bits != 0; index++) {
    Type type = form->types[index + 1];
    expect_token(parser, ",");
    instruction->sources[index] =
        type.kind == PREDICATE ? take_predicate(parser, instruction) : take_source(parser, type);
  }
  if (form->has_members) {
    if (form->types[0].bits != 0) expect_token(parser, ",");
    instruction->members = take_source(parser, TYPE_B32);
  }
  emit(parser, *instruction);
}

// The type of the elements of the braced list that comes next.
static Type element_type_ahead(Parser *parser, Type whole, uint8_t *count) {
  *count = 1;
  for (const char *next = parser->next; *next != '}' && *next != '\0' && *count <= 4; next++)
    *count += *next == ',';
  if (*count == 3 || *count > 4 || whole.bits / *count < 8)
    reject(parser, "a vector has the wrong number of elements");
  return (Type){BITS, whole.bits / *count, false};
}

static void read_move(Parser *parser, const Form *form, Instruction *instruction) {
  Type type = form->types[0];
  if (token_is(parser->token, "{")) {
    Operand elements[4];
    instruction->source_type = element_type_ahead(parser, type, &instruction->count);
    take_vector(parser, take_result, instruction->source_type, instruction->count, elements);
    expect_token(parser, ",");
    instruction->sources[0] = take_source(parser, type);
    if (instruction->count > 1) instruction->compute = unpack_element;
    for (instruction->mode = 0; instruction->mode < instruction->count; instruction->mode++) {
      instruction->results[0] = elements[instruction->mode];
      emit(parser, *instruction);
      instruction->opcode = NULL;
    }
    return;
  }
  instruction->results[0] = take_result(parser, type);
  expect_token(parser, ",");
  instruction->count = 1;
  instruction->source_type =
      token_is(parser->token, "{") ? element_type_ahead(parser, type, &instruction->count) : type;
  take_vector(parser, take_source, instruction->source_type, instruction->count, instruction->sources);
  if (instruction->count > 1) {
    instruction->compute = pack_elements;
    instruction->dependence = NEEDS_ANY;
  }
  emit(parser, *instruction);
}

static bool is_half(Type type) { return type.bits == 16 && (type.kind == FLOAT || type.kind == BRAIN_FLOAT); }

static Type last_type(const Opcode *opcode) {
  Type type;
  if (opcode->count == 0 || !type_named(opcode->modifiers[opcode->count - 1], &type)) reject_opcode(opcode);
  return type;
}

static void decode_listed(Opcode *opcode, Form *form) {
  Instruction *instruction = &form->instruction;
  instruction->type = last_type(opcode);
  Opcode bare = *opcode;
  take_flags(&bare, ~0U, &(Instruction){0});
  Text name = text_create(opcode->parser->scratch);
  text_append(&name, bare.name.start, bare.name.length);
  for (int index = 0; index < bare.count; index++)
    text_print(&name, "_%.*s", bare.modifiers[index].length - 1, bare.modifiers[index].start + 1);
  const Operation *operation = find_operation(name.bytes);
  if (operation == NULL) reject_opcode(opcode);
  take_flags(opcode, operation->flags, instruction);
  opcode->count -= bare.count;
  if ((instruction->flags & (FLUSHES | SATURATES)) || instruction->rounding != TO_NEAREST)
    instruction->flags |= NEEDS_FLOAT_MODES;
  instruction->flags |= operation->flags & IS_FMA;
  instruction->compute = operation->compute;
  instruction->dependence = operation->dependence;
  memcpy(form->types, operation->types, sizeof form->types);
  if (token_is(opcode->name, "mov") && instruction->type.kind == BITS) form->read_operands = read_move;
}

static void decode_half_arithmetic(Opcode *opcode, Form *form) {
  static const char *const NAMES[] = {HALF_OPERATIONS};
  Instruction *instruction = &form->instruction;
  unsigned operation = 0;
  while (!token_is(opcode->name, NAMES[operation]))
    if (++operation == COUNT_OF(NAMES)) reject_opcode(opcode);
  bool is_extreme = operation == HALF_MIN || operation == HALF_MAX,
       rounds = operation <= HALF_FMA && !is_extreme;
  if (operation >= HALF_EX2) require_modifier(opcode, ".approx");
  if (rounds) take_modifier(opcode, ".rn");
  take_flags(opcode,
             FLUSHES | (rounds ? SATURATES : 0) | (is_extreme ? KEEPS_NAN : 0) |
                 (operation == HALF_FMA ? RECTIFIES : 0),
             instruction);
  if (operation == HALF_FMA) instruction->flags |= IS_FMA;
  instruction->compute = compute_on_halves;
  instruction->mode = operation;
  instruction->type = take_type_modifier(opcode);
  int source_count = operation == HALF_FMA ? 3 : operation < HALF_FMA ? 2 : 1;
  for (int index = 0; index <= source_count; index++) form->types[index] = instruction->type;
}

// p[|q], a, b[, {!}c], where q is the opposite of p or, for a pair, the comparison of the upper halves.
static void read_comparison(Parser *parser, const Form *form, Instruction *instruction) {
  Operand results[2] = {take_result(parser, form->types[0])};
  int count = accept_token(parser, "|") ? 2 : 1;
  if (count == 2) results[1] = take_result(parser, TYPE_PREDICATE);
  for (int index = 0; index < 2; index++) {
    expect_token(parser, ",");
    instruction->sources[index] = take_source(parser, instruction->type);
  }
  // An integer result of `set` has the bits of a predicate; a float result is masked down to 1.0.
  bool is_float = form->types[0].kind == FLOAT;
  if (count == 1 && form->combination == NULL && !is_float) {
    instruction->results[0] = results[0];
    emit(parser, *instruction);
    return;
  }
  // The guard and c are copied, since p may be either of them.
  if (instruction->is_guarded)
    instruction->guard =
        emit_unary_step(parser, &(Instruction){.line = instruction->line}, "mov_pred", instruction->guard);
  Operand other = {0};
  if (form->combination != NULL) {
    expect_token(parser, ",");
    other = emit_unary_step(parser, instruction, "mov_pred", take_predicate(parser, instruction));
  }
  for (int index = 0; index < count; index++) {
    Operand outcome = instruction->results[0] = new_register(parser, false);
    emit(parser, *instruction);
    emit_step(parser, instruction, form->combination != NULL ? form->combination : find_operation("mov_pred"),
              results[index], outcome, other);
    if (is_float)
      emit_step(parser, instruction, find_operation("and_b32"), results[index], results[index],
                constant_operand(parser, 0x3F800000, false));
    instruction->opcode = NULL;
    if (instruction->type.is_pair)
      instruction->count = 1;
    else
      instruction->mode ^= LESS | EQUAL | GREATER | UNORDERED;
  }
}

static void decode_comparison(Opcode *opcode, Form *form) {
  // Each one's place is the set of outcomes that satisfy it, less 1.
  int outcomes = 1 + TAKE_CHOICE(opcode, ".lt", ".eq", ".le", ".gt", ".ne", ".ge", ".num", ".nan", ".ltu",
                                 ".equ", ".leu", ".gtu", ".neu", ".geu");
  static const int UNSIGNED_OUTCOMES[] = {0, LESS, LESS | EQUAL, GREATER, GREATER | EQUAL};
  if (outcomes == 0) outcomes = UNSIGNED_OUTCOMES[1 + TAKE_CHOICE(opcode, ".lo", ".ls", ".hi", ".hs")];
  if (outcomes == 0) reject_opcode(opcode);
  static const char *const COMBINATIONS[] = {"and_pred", "or_pred", "xor_pred"};
  int combination = TAKE_CHOICE(opcode, ".and", ".or", ".xor");
  if (combination >= 0) form->combination = find_operation(COMBINATIONS[combination]);
  Type result = token_is(opcode->name, "set") ? take_type_modifier(opcode) : TYPE_PREDICATE;
  Type type = last_type(opcode);
  if (result.kind != PREDICATE && (result.bits != 32 || result.kind > FLOAT || type.is_pair))
    reject_opcode(opcode);
  if (is_half(type)) {
    take_flags(opcode, FLUSHES, &form->instruction);
    form->instruction.type = take_type_modifier(opcode);
    form->instruction.compute = compare_halves;
  } else {
    opcode->name = (Token){"setp", 4};
    decode_listed(opcode, form);
  }
  form->instruction.mode = outcomes;
  form->types[0] = result;
  form->read_operands = read_comparison;
}

static void read_conversion(Parser *parser, const Form *form, Instruction *instruction) {
  (void)form;
  instruction->results[0] = take_loose_result(parser, instruction->type);
  for (int index = 0; index <= instruction->type.is_pair; index++) {
    expect_token(parser, ",");
    instruction->sources[index] = take_loose_source(parser, instruction->source_type);
  }
  instruction->compute = choose_conversion(instruction);
  emit(parser, *instruction);
}

static void decode_conversion(Opcode *opcode, Form *form) {
  Instruction *instruction = &form->instruction;
  Type to = instruction->type = take_type_modifier(opcode),
       from = instruction->source_type = take_type_modifier(opcode);
  int rounding = TAKE_CHOICE(opcode, ".rni", ".rzi", ".rmi", ".rpi");
  if (rounding >= 0)
    instruction->flags = ROUNDS_TO_INTEGER;
  else if (to.kind >= FLOAT)
    rounding = TAKE_CHOICE(opcode, ".rn", ".rz", ".rm", ".rp", ".rna");
  instruction->rounding = rounding < 0 ? TO_NEAREST : rounding;
  take_flags(opcode, FLUSHES | SATURATES | (to.kind >= FLOAT ? RECTIFIES | STAYS_FINITE : 0), instruction);
  if (to.kind == BITS || to.kind == PREDICATE || from.kind == BITS || from.kind >= TENSOR_FLOAT ||
      from.is_pair || (from.kind >= FLOAT && to.kind < FLOAT && rounding < 0))
    reject_opcode(opcode);
  // Either half of a pair may be padding.
  if (to.is_pair) instruction->dependence = NEEDS_ANY;
  form->read_operands = read_conversion;
}

static void read_address_conversion(Parser *parser, const Form *form, Instruction *instruction) {
  uint64_t window = window_of(instruction->space);
  instruction->sources[1] = constant_operand(parser, instruction->mode ? -window : window, true);
  read_listed_operands(parser, form, instruction);
}

static void decode_address_conversion(Opcode *opcode, Form *form) {
  form->instruction.mode = take_modifier(opcode, ".to");
  form->instruction.space = take_space_modifier(opcode);
  form->instruction.compute = find_operation("add_u64")->compute;
  require_modifier(opcode, ".u64");
  if (form->instruction.space == SPACE_GENERIC) reject_opcode(opcode);
  form->types[0] = form->types[1] = (Type){UNSIGNED, 64, false};
  form->read_operands = read_address_conversion;
}

// What the emitter is likeliest to use too early. ptxas knows every such rule, but not the older cards.
static void check_target(const Opcode *opcode) {
  static const struct {
    const char *part;
    int target;
  } NEEDS[] = {{"bf16", 80}, {"tf32", 80},   {"cp.async", 80}, {"redux", 80}, {".NaN", 80},  {"m16n8k16", 80},
               {"mma", 75},  {"matrix", 75}, {"tanh", 75},     {"bmsk", 70},  {"s16x2", 90}, {"u16x2", 90}};
  for (int index = 0; index < COUNT_OF(NEEDS); index++)
    if (strstr(opcode->text, NEEDS[index].part) != NULL &&
        opcode->parser->module->target < NEEDS[index].target)
      reject(opcode->parser, "'%s' needs .target sm_%d", opcode->text, NEEDS[index].target);
}

static Form *decode_opcode(Parser *parser, Token token) {
  Opcode opcode = {.parser = parser, .text = copy_string(parser->arena, token.start, token.length)};
  opcode.name = (Token){opcode.text, (int)strcspn(opcode.text, ".")};
  for (const char *next = opcode.text + opcode.name.length; *next != '\0';) {
    if (opcode.count == COUNT_OF(opcode.modifiers)) reject_opcode(&opcode);
    int length = 1 + (int)strcspn(next + 1, ".");
    opcode.modifiers[opcode.count++] = (Token){next, length};
    next += length;
  }
  check_target(&opcode);
  Form *form = NEW(parser->scratch, Form);
  form->instruction.opcode = opcode.text;
  form->read_operands = read_listed_operands;
  if (token_is(opcode.name, "cvt"))
    decode_conversion(&opcode, form);
  else if (token_is(opcode.name, "cvta"))
    decode_address_conversion(&opcode, form);
  else if (token_is(opcode.name, "setp") || token_is(opcode.name, "set"))
    decode_comparison(&opcode, form);
  else if (!decode_effect(&opcode, form))
    (is_half(last_type(&opcode)) ? decode_half_arithmetic : decode_listed)(&opcode, form);
  if (opcode.count != 0) reject_opcode(&opcode);
  return form;
}

void decode_instruction(Parser *parser) {
  bool is_guarded = accept_token(parser, "@"), is_negated = is_guarded && accept_token(parser, "!");
  Operand guard = is_guarded ? take_source(parser, TYPE_PREDICATE) : (Operand){0};
  Token token = take_token(parser);
  if (token.length == 0) reject(parser, "the text ends inside a kernel");
  Form *form = map_find(&parser->forms, token.start, token.length);
  if (form == NULL) {
    form = decode_opcode(parser, token);
    *map_slot(&parser->forms, token.start, token.length) = form;
  }
  Instruction instruction = form->instruction;
  instruction.is_guarded = is_guarded;
  instruction.guard_is_negated = is_negated;
  instruction.guard = guard;
  instruction.line = parser->statement_line;
  form->read_operands(parser, form, &instruction);
}
