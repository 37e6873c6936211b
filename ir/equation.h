// A dot's equation, such as "btd,df->btf": a letter for each axis of its operands and result.
#pragma once

#include "ir/graph.h"

typedef struct {
  char operands[2][MAX_RANK + 1];
  char result[MAX_RANK + 1];
} Equation;

bool parse_equation(const char *text, Equation *equation);
Equation equation_of(const Node *dot);
const char *write_equation(Arena *arena, const char *left, const char *right, const char *result);

// The letter's axis, or -1.
int axis_of_letter(const char *letters, char letter);
// A letter that the equation does not use.
char unused_letter(const Equation *equation);
// Whether a dot sums over some letter, and each operand has a letter of its own.
bool is_matrix_product(const Node *dot);
// A matrix product's columns are the last letter of its result that just one operand has.
char column_letter(const Equation *equation);
int side_with_columns(const Equation *equation);
// Twice the multiplications of a static dot.
int64_t dot_flops(const Node *dot);
