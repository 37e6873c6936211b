// Decoding has two stages. Each distinct opcode becomes a form, once; a form then reads each use's operands.
#pragma once

#include "tests/gpu/ptx/operations.h"
#include "tests/gpu/ptx/parser.h"

typedef struct Form Form;

struct Form {
  Instruction instruction;
  // Fills in the operands and emits the instruction, with any steps that it needs before and after.
  void (*read_operands)(Parser *parser, const Form *form, Instruction *instruction);
  Type types[5];                 // For read_listed_operands: the result's, then the sources'.
  const Operation *combination;  // The and, or or xor of a comparison.
  bool has_members;              // The last operand is a member mask.
};

// An opcode's name and the modifiers that nothing has taken yet. One that is left over is an error.
typedef struct {
  Parser *parser;
  const char *text;
  Token name, modifiers[16];
  int count;
} Opcode;

#define TYPE_B32 ((Type){BITS, 32, false})
#define TYPE_PREDICATE ((Type){PREDICATE, 1, false})

// decode.c
_Noreturn void reject_opcode(const Opcode *opcode);
int take_choice_of(Opcode *opcode, const char *const *choices, int count);
// Which of the modifiers is present, or -1.
#define TAKE_CHOICE(opcode, ...) \
  take_choice_of(opcode, (const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})))
bool take_modifier(Opcode *opcode, const char *modifier);
void require_modifier(Opcode *opcode, const char *modifier);
Type take_type_modifier(Opcode *opcode);
void emit(Parser *parser, Instruction instruction);
Operand take_predicate(Parser *parser, const Instruction *instruction);  // It may be negated.
void read_listed_operands(Parser *parser, const Form *form, Instruction *instruction);
// One operand, or several in braces.
void take_vector(Parser *parser, Operand (*take)(Parser *, Type), Type type, int count, Operand *operands);

// decode_effects.c
Space take_space_modifier(Opcode *opcode);
// False if the opcode only computes.
bool decode_effect(Opcode *opcode, Form *form);
