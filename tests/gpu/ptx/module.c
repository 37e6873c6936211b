// Parses a module's directives, declarations and labels. Instructions are left to decode.c.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/ptx/parser.h"

static int align_up(int offset, int alignment) { return (offset + alignment - 1) / alignment * alignment; }

static void start_statement(Parser *parser) { parser->statement_line = parser->line; }

static Type take_type(Parser *parser) {
  Type type;
  Token name = take_token(parser);
  if (!type_named(name, &type)) reject(parser, "unknown type '%.*s'", TOKEN_ARGUMENTS(name));
  return type;
}

static int take_alignment(Parser *parser) {
  int alignment = take_count(parser);
  if (alignment == 0 || (alignment & (alignment - 1)) != 0)
    reject(parser, "an alignment must be a power of 2");
  return alignment;
}

// [.align N] .type [.ptr [.space] [.align N]] name {[N]}
static Symbol take_variable(Parser *parser, Space space) {
  Symbol symbol = {.space = space};
  if (accept_token(parser, ".align")) symbol.alignment = take_alignment(parser);
  symbol.type = take_type(parser);
  if (symbol.type.kind == PREDICATE) reject(parser, "only registers can be predicates");
  symbol.size = (symbol.type.bits << symbol.type.is_pair) / 8;
  if (symbol.alignment == 0) symbol.alignment = symbol.size;
  if (space == SPACE_PARAMETER && accept_token(parser, ".ptr")) {
    accept_token(parser, ".global");
    if (accept_token(parser, ".align")) take_alignment(parser);
  }
  symbol.name = take_token(parser);
  while (accept_token(parser, "[")) {
    symbol.is_dynamic = space == SPACE_SHARED && token_is(parser->token, "]");
    int64_t size = symbol.is_dynamic ? 0 : (int64_t)symbol.size * take_count(parser);
    if (size > 1 << 28) reject(parser, "an array is too large");
    symbol.size = (int)size;
    expect_token(parser, "]");
  }
  return symbol;
}

static void declare(Parser *parser, Symbol symbol) {
  KernelParser *body = &parser->body;
  void **slot = map_slot(&body->symbols, symbol.name.start, symbol.name.length);
  symbol.hidden = *slot;
  *slot = arena_copy(body->arena, &symbol, sizeof symbol);
  APPEND(body->arena, body->declared, *slot);
}

static void declare_registers(Parser *parser) {
  Symbol symbol = {.is_register = true, .type = take_type(parser)};
  do {
    Token name = symbol.name = take_token(parser);
    if (!accept_token(parser, "<")) {
      declare(parser, symbol);
      continue;
    }
    for (int index = 0, count = take_count(parser); index < count; index++) {
      const char *numbered = format_string(parser->body.arena, "%.*s%d", TOKEN_ARGUMENTS(name), index);
      symbol.name = (Token){numbered, (int)strlen(numbered)};
      declare(parser, symbol);
    }
    expect_token(parser, ">");
  } while (accept_token(parser, ","));
}

// Gives a parameter or local variable its place after the `used` bytes of its space.
static Parameter declare_in_frame(Parser *parser, Space space, int *used) {
  Symbol symbol = take_variable(parser, space);
  Parameter place = {align_up(*used, symbol.alignment), symbol.size};
  *used = place.offset + place.size;
  bool has_large_parameters = parser->module->version >= 81 && parser->module->target >= 70;
  int limit = space == SPACE_LOCAL ? 512 * 1024 : has_large_parameters ? 32764 : 4096;
  if (*used > limit)
    reject(parser, "%s exceed %d bytes", space == SPACE_LOCAL ? "locals" : "parameters", limit);
  symbol.address = place.offset;
  declare(parser, symbol);
  return place;
}

static void define_label(Parser *parser) {
  KernelParser *body = &parser->body;
  Token name = take_token(parser);
  expect_token(parser, ":");
  void **slot = map_slot(&body->labels, name.start, name.length);
  if (*slot != NULL) reject(parser, "label '%.*s' is defined twice", TOKEN_ARGUMENTS(name));
  Label *label = *slot = NEW(body->arena, Label);
  label->instruction = body->instructions.count;
  if (!accept_token(parser, ".branchtargets")) return;
  do APPEND(body->arena, label->targets, take_token(parser));
  while (accept_token(parser, ","));
  expect_token(parser, ";");
}

// .loc and .file, which end with their line.
static bool skip_debug_line(Parser *parser) {
  if (!token_is(parser->token, ".loc") && !token_is(parser->token, ".file")) return false;
  while (parser->line == parser->statement_line && parser->token.length > 0) take_token(parser);
  return true;
}

static void parse_scope(Parser *parser) {
  KernelParser *body = &parser->body;
  int outer_count = body->declared.count;
  expect_token(parser, "{");
  for (start_statement(parser); !accept_token(parser, "}"); start_statement(parser)) {
    if (skip_debug_line(parser)) continue;
    if (token_is(parser->token, "{")) {
      parse_scope(parser);
      continue;
    }
    if (parser->next[strspn(parser->next, " \t")] == ':') {
      define_label(parser);
      continue;
    }
    if (accept_token(parser, ".reg"))
      declare_registers(parser);
    else if (accept_token(parser, ".shared"))
      declare(parser, take_variable(parser, SPACE_SHARED));
    else if (accept_token(parser, ".local"))
      declare_in_frame(parser, SPACE_LOCAL, &body->kernel->local_bytes);
    else if (accept_token(parser, ".pragma"))
      take_token(parser);
    else
      decode_instruction(parser);
    expect_token(parser, ";");
  }
  while (body->declared.count > outer_count) {
    const Symbol *symbol = body->declared.items[--body->declared.count];
    *map_slot(&body->symbols, symbol->name.start, symbol->name.length) = symbol->hidden;
  }
}

static void parse_tuning(Parser *parser, Kernel *kernel) {
  for (start_statement(parser); !token_is(parser->token, "{"); start_statement(parser)) {
    if (accept_token(parser, ".minnctapersm") || accept_token(parser, ".maxnreg")) {
      take_count(parser);
      continue;
    }
    bool required = accept_token(parser, ".reqntid");
    if (!required) expect_token(parser, ".maxntid");
    uint64_t threads = 1;
    for (int axis = 0; axis < 3; axis++) {
      unsigned extent = axis == 0 || accept_token(parser, ",") ? take_count(parser) : 1;
      if (required) kernel->required_block[axis] = extent;
      threads *= extent;
    }
    if (threads < kernel->max_threads) kernel->max_threads = threads;
  }
}

static const Label *find_label(Parser *parser, Token name) {
  const Label *label = map_find(&parser->body.labels, name.start, name.length);
  if (label == NULL) reject(parser, "unknown label '%.*s'", TOKEN_ARGUMENTS(name));
  return label;
}

static void resolve_jump(Parser *parser, Jump jump) {
  Instruction *instructions = parser->body.instructions.items, *branch = &instructions[jump.instruction];
  parser->statement_line = branch->line;
  const Label *label = find_label(parser, jump.label);
  bool indexed = branch->action == DO_INDEXED_BRANCH;
  if (indexed != (label->targets.count > 0)) reject(parser, "the label is of the wrong kind");
  branch->target_count = indexed ? label->targets.count : 1;
  branch->targets = NEW_ARRAY(parser->arena, int, branch->target_count);
  for (int index = 0; index < branch->target_count; index++) {
    branch->targets[index] = (indexed ? find_label(parser, label->targets.items[index]) : label)->instruction;
    instructions[branch->targets[index]].is_label = true;
  }
}

static void finish_kernel(Parser *parser) {
  KernelParser *body = &parser->body;
  Code *code = body->kernel->code;
  APPEND(body->arena, body->instructions,
         (Instruction){.action = DO_EXIT, .line = parser->statement_line, .opcode = "}"});
  for (int index = 0; index < body->jumps.count; index++) resolve_jump(parser, body->jumps.items[index]);
  code->dynamic_shared_start = SHARED_START + align_up(body->kernel->shared_bytes, body->dynamic_alignment);
  fill_rows(&body->constants.items[DYNAMIC_START_WIDE_ROW], code->dynamic_shared_start, true);
  fill_rows(&body->constants.items[DYNAMIC_START_ROW], code->dynamic_shared_start, false);
  fill_rows(&body->constants.items[ALL_LANES_ROW], ALL_LANES, false);
  code->constants = arena_copy(parser->arena, body->constants.items, sizeof(Row) * body->constants.count);
  code->instruction_count = body->instructions.count;
  code->instructions =
      arena_copy(parser->arena, body->instructions.items, sizeof(Instruction) * code->instruction_count);
  rank_instructions(body->arena, code);
  APPEND(parser->arena, parser->module->kernels, body->kernel);
  arena_destroy(body->arena);
  body->arena = NULL;
}

static void declare_outside(Parser *parser, Symbol symbol) {
  void **slot = map_slot(&parser->variables, symbol.name.start, symbol.name.length);
  if (*slot != NULL) reject(parser, "'%.*s' is defined twice", TOKEN_ARGUMENTS(symbol.name));
  *slot = arena_copy(parser->scratch, &symbol, sizeof symbol);
}

static void parse_kernel(Parser *parser) {
  Token name = take_token(parser);
  if (*name.start == '"') reject(parser, "expected the kernel's name");
  declare_outside(parser, (Symbol){.name = name, .alignment = 1});
  Kernel *kernel = NEW(parser->arena, Kernel);
  *kernel = (Kernel){.name = copy_string(parser->arena, name.start, name.length), .max_threads = 1024};
  kernel->code = NEW(parser->arena, Code);
  *kernel->code = (Code){.arena = parser->arena, .row_count = SPECIAL_ROWS};

  Arena *arena = arena_create();
  KernelParser *body = &parser->body;
  *body = (KernelParser){.arena = arena, .kernel = kernel, .dynamic_alignment = 1};
  body->symbols = body->labels = body->constant_rows = (Map){.arena = arena};
  for (int row = 0; row < RESERVED_CONSTANT_ROWS; row++) APPEND(arena, body->constants, (Row){{0}});
  static const char *const SPECIAL_NAMES[SPECIAL_ROWS] = {SPECIAL_REGISTERS};
  for (int row = 0; row < SPECIAL_ROWS; row++)
    declare(parser, (Symbol){.is_register = true,
                             .type = {UNSIGNED, 32, false},
                             .operand = {.row = row, .is_register = true},
                             .name = {SPECIAL_NAMES[row], (int)strlen(SPECIAL_NAMES[row])}});

  if (accept_token(parser, "(") && !accept_token(parser, ")")) {
    do {
      start_statement(parser);
      expect_token(parser, ".param");
      APPEND(parser->arena, kernel->parameters,
             declare_in_frame(parser, SPACE_PARAMETER, &kernel->parameter_bytes));
    } while (accept_token(parser, ","));
    expect_token(parser, ")");
  }
  parse_tuning(parser, kernel);
  parse_scope(parser);
  finish_kernel(parser);
}

// Constant memory is kept as global memory.
static void parse_global_variable(Parser *parser) {
  Symbol symbol = take_variable(parser, SPACE_GLOBAL);
  Allocation *allocation = memory_allocate(parser->memory, symbol.size, false);
  if (allocation == NULL) reject(parser, "cannot allocate %d bytes", symbol.size);
  mark_written(allocation, 0, symbol.size);
  symbol.address = allocation->address;
  declare_outside(parser, symbol);
  if (accept_token(parser, "=")) {
    bool is_list = accept_token(parser, "{");
    int offset = 0, element_bytes = (symbol.type.bits << symbol.type.is_pair) / 8;
    do {
      if (offset >= symbol.size) reject(parser, "there are too many initial values");
      uint64_t value = take_literal(parser, symbol.type);
      memcpy(allocation->bytes + offset, &value, element_bytes);
      offset += element_bytes;
    } while (accept_token(parser, ","));
    if (is_list) expect_token(parser, "}");
  }
  expect_token(parser, ";");
}

static void parse_header(Parser *parser, Platform platform) {
  Module *module = parser->module;
  start_statement(parser);
  expect_token(parser, ".version");
  module->version = (int)(strtod(take_token(parser).start, NULL) * 10 + 0.5);
  if (module->version > platform.newest_version) {
    parser->fault->kind = FAULT_NEW_VERSION;
    reject(parser, "unsupported .version %.1f; this driver's is %.1f", module->version / 10.0,
           platform.newest_version / 10.0);
  }
  start_statement(parser);
  expect_token(parser, ".target");
  Token target = take_token(parser);
  char *suffix = NULL;
  if (starts_with(target.start, "sm_")) module->target = (int)strtol(target.start + 3, &suffix, 10);
  if (suffix == NULL) reject(parser, "unknown target '%.*s'", TOKEN_ARGUMENTS(target));
  if (module->target > platform.capability || (*suffix == 'a' && module->target != platform.capability)) {
    parser->fault->kind = FAULT_NEW_TARGET;
    reject(parser, ".target %.*s does not run on sm_%d", TOKEN_ARGUMENTS(target), platform.capability);
  }
  static const int FIRST_VERSIONS[][2] = {{60, 50}, {70, 60}, {75, 63}, {80, 70},
                                          {86, 71}, {89, 78}, {100, 86}};
  for (int index = 0; index < COUNT_OF(FIRST_VERSIONS); index++)
    if (module->target >= FIRST_VERSIONS[index][0] && module->version < FIRST_VERSIONS[index][1])
      reject(parser, ".version %.1f does not have sm_%d", module->version / 10.0, module->target);
  start_statement(parser);
  expect_token(parser, ".address_size");
  expect_token(parser, "64");
}

static void parse_module(Parser *parser, Platform platform) {
  take_token(parser);
  parse_header(parser, platform);
  for (start_statement(parser); parser->token.length > 0; start_statement(parser)) {
    if (skip_debug_line(parser) || accept_token(parser, ".visible") || accept_token(parser, ".weak"))
      continue;
    bool is_external = accept_token(parser, ".extern");
    if (accept_token(parser, ".shared")) {
      declare_outside(parser, take_variable(parser, SPACE_SHARED));
      expect_token(parser, ";");
    } else if (!is_external && accept_token(parser, ".entry")) {
      parse_kernel(parser);
    } else if (!is_external && (accept_token(parser, ".global") || accept_token(parser, ".const"))) {
      parse_global_variable(parser);
    } else {
      reject(parser, "'%s%.*s' is not implemented", is_external ? ".extern " : "",
             TOKEN_ARGUMENTS(parser->token));
    }
  }
}

Module *ptx_load(Arena *arena, Memory *memory, const char *text, Platform platform, Fault *fault) {
  Arena *scratch = arena_create();
  Parser *parser = NEW(scratch, Parser);
  *fault = (Fault){0};
  *parser =
      (Parser){.arena = arena, .scratch = scratch, .memory = memory, .next = text, .line = 1, .fault = fault};
  parser->module = NEW(arena, Module);
  parser->variables = parser->forms = (Map){.arena = scratch};
  if (setjmp(parser->on_fault) == 0) parse_module(parser, platform);
  Module *module = fault->kind == FAULT_NONE ? parser->module : NULL;
  arena_destroy(parser->body.arena);
  arena_destroy(scratch);
  return module;
}
