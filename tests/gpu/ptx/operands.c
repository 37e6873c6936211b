// Turns the registers, literals, variables and addresses that instructions name into rows.
#include "tests/gpu/ptx/parser.h"

Operand constant_operand(Parser *parser, uint64_t value, bool wide) {
  KernelParser *body = &parser->body;
  uint64_t key[2] = {value, wide};
  Operand **known = (Operand **)map_slot(&body->constant_rows, key, sizeof key);
  if (*known == NULL) {
    *known = NEW(body->arena, Operand);
    **known = (Operand){.row = body->constants.count, .is_wide = wide};
    for (int row = 0; row <= wide; row++) APPEND(body->arena, body->constants, (Row){{0}});
    fill_rows(&body->constants.items[(*known)->row], value, wide);
  }
  return **known;
}

Operand new_register(Parser *parser, bool wide) {
  Code *code = parser->body.kernel->code;
  Operand operand = {.row = code->row_count, .is_register = true, .is_wide = wide};
  code->row_count += 1 + wide;
  return operand;
}

static Symbol *find_symbol(Parser *parser, Token name) {
  Symbol *symbol = map_find(&parser->body.symbols, name.start, name.length);
  return symbol != NULL ? symbol : map_find(&parser->variables, name.start, name.length);
}

bool at_predicate(Parser *parser) {
  const Symbol *symbol = find_symbol(parser, parser->token);
  return token_is(parser->token, "!") || (symbol != NULL && symbol->type.kind == PREDICATE);
}

static Symbol *take_symbol(Parser *parser) {
  Token name = take_token(parser);
  Symbol *symbol = find_symbol(parser, name);
  if (symbol == NULL) reject(parser, "unknown name '%.*s'", TOKEN_ARGUMENTS(name));
  return symbol;
}

static Operand use_register(Parser *parser, Symbol *symbol, Type type, bool loose) {
  int bits = symbol->type.bits << symbol->type.is_pair, wanted = type.bits << type.is_pair;
  if (!symbol->is_register || bits < wanted || (bits > wanted && !loose))
    reject(parser, "'%.*s' is not a %d-bit register", TOKEN_ARGUMENTS(symbol->name), wanted);
  if (!symbol->operand.is_register) symbol->operand = new_register(parser, bits == 64);
  if (symbol->operand.row < SPECIAL_ROWS)
    parser->body.kernel->code->special_rows_used |= 1U << symbol->operand.row;
  return symbol->operand;
}

static Operand use_variable(Parser *parser, Symbol *symbol, bool wide) {
  KernelParser *body = &parser->body;
  if (symbol->is_dynamic) {
    if (symbol->alignment > body->dynamic_alignment) body->dynamic_alignment = symbol->alignment;
    return (Operand){.row = wide ? DYNAMIC_START_WIDE_ROW : DYNAMIC_START_ROW, .is_wide = wide};
  }
  if (symbol->space == SPACE_SHARED && symbol->placed_in != body->kernel) {
    int offset = (body->kernel->shared_bytes + symbol->alignment - 1) / symbol->alignment * symbol->alignment;
    body->kernel->shared_bytes = offset + symbol->size;
    if (body->kernel->shared_bytes > 48 * 1024) reject(parser, "static shared memory exceeds 49152 bytes");
    symbol->address = SHARED_START + offset;
    symbol->placed_in = body->kernel;
  }
  return constant_operand(parser, symbol->address, wide);
}

static Operand take_any_result(Parser *parser, Type type, bool loose) {
  if (accept_token(parser, "_")) return new_register(parser, type.bits == 64);
  Operand result = use_register(parser, take_symbol(parser), type, loose);
  if (result.row < SPECIAL_ROWS) reject(parser, "a special register cannot be written");
  return result;
}

static Operand take_any_source(Parser *parser, Type type, bool loose) {
  if (at_number(parser)) return constant_operand(parser, take_literal(parser, type), type.bits == 64);
  if (accept_token(parser, "WARP_SZ")) return constant_operand(parser, LANES, type.bits == 64);
  Symbol *symbol = take_symbol(parser);
  return symbol->is_register ? use_register(parser, symbol, type, loose)
                             : use_variable(parser, symbol, type.bits == 64);
}

Operand take_result(Parser *parser, Type type) { return take_any_result(parser, type, false); }
Operand take_source(Parser *parser, Type type) { return take_any_source(parser, type, false); }
Operand take_loose_result(Parser *parser, Type type) { return take_any_result(parser, type, true); }
Operand take_loose_source(Parser *parser, Type type) { return take_any_source(parser, type, true); }

void take_address(Parser *parser, Space space, Operand *base, int64_t *offset) {
  const Type address_type = {SIGNED, 64, false};
  expect_token(parser, "[");
  *offset = 0;
  if (at_number(parser)) {
    *base = take_source(parser, address_type);
  } else {
    Symbol *symbol = take_symbol(parser);
    if (symbol->is_register) {
      *base = use_register(parser, symbol, (Type){BITS, space <= SPACE_GLOBAL ? 64 : 32, false}, true);
    } else {
      if (space != SPACE_GENERIC && space != symbol->space)
        reject(parser, "'%.*s' is in another state space", TOKEN_ARGUMENTS(symbol->name));
      *base = use_variable(parser, symbol, true);
      if (space == SPACE_GENERIC) *offset = (int64_t)window_of(symbol->space);
    }
  }
  if (accept_token(parser, "+")) *offset += (int64_t)take_literal(parser, address_type);
  expect_token(parser, "]");
}
