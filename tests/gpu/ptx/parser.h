// What the parser of modules and the decoders of instructions share.
#pragma once

#include <setjmp.h>

#include "base/map.h"
#include "tests/gpu/ptx/code.h"

// A word (with its dots), a number, a string or one punctuation mark. Empty at the end of the text.
typedef struct {
  const char *start;
  int length;
} Token;

typedef struct Symbol {
  bool is_register, is_dynamic;
  Type type;
  Operand operand;  // A register's rows, from its first use on.
  Space space;
  int size, alignment;
  uint64_t address;
  const Kernel *placed_in;  // A shared variable has an address in each kernel that uses it.
  Token name;
  struct Symbol *hidden;  // What the name means outside this symbol's scope.
} Symbol;

typedef struct {
  int instruction;
  LIST(Token) targets;  // If it names a .branchtargets list.
} Label;

typedef struct {
  int instruction;
  Token label;
} Jump;

// All of this lives in `arena`, which is freed after each kernel.
typedef struct {
  Arena *arena;
  Kernel *kernel;
  Map symbols, labels, constant_rows;
  LIST(Symbol *) declared;
  LIST(Instruction) instructions;
  LIST(Row) constants;
  LIST(Jump) jumps;
  int dynamic_alignment;
} KernelParser;

typedef struct {
  Arena *arena, *scratch;  // The module's, and one that is freed after loading.
  Memory *memory;
  Module *module;
  const char *next;
  Token token;
  int line, statement_line;
  Map variables, forms;  // `forms` holds each distinct opcode, decoded.
  KernelParser body;
  Fault *fault;
  jmp_buf on_fault;
} Parser;

// tokens.c
_Noreturn void reject(Parser *parser, const char *format, ...) PRINTF_LIKE(2);
bool token_is(Token token, const char *text);
Token take_token(Parser *parser);
bool accept_token(Parser *parser, const char *text);
void expect_token(Parser *parser, const char *text);
bool at_number(const Parser *parser);
int take_count(Parser *parser);
uint64_t take_literal(Parser *parser, Type type);
bool type_named(Token name, Type *type);
#define TOKEN_ARGUMENTS(token) (token).length, (token).start

// operands.c
// Constants from row 0 on: a wide 0, then the start of dynamic shared memory, wide and narrow, then ~0.
enum { DYNAMIC_START_WIDE_ROW = 2, DYNAMIC_START_ROW = 4, ALL_LANES_ROW, RESERVED_CONSTANT_ROWS };
Operand constant_operand(Parser *parser, uint64_t value, bool wide);
Operand new_register(Parser *parser, bool wide);
bool at_predicate(Parser *parser);
Operand take_result(Parser *parser, Type type);
Operand take_source(Parser *parser, Type type);
// ld, st and cvt also take registers that are wider than their type.
Operand take_loose_result(Parser *parser, Type type);
Operand take_loose_source(Parser *parser, Type type);
void take_address(Parser *parser, Space space, Operand *base, int64_t *offset);

// decode.c
void decode_instruction(Parser *parser);
