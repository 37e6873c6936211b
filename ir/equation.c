#include "ir/equation.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>

static const char *parse_letters(const char *text, char *letters, const char *ending) {
  for (int count = 0; islower((unsigned char)*text); count++) {
    if (count == MAX_RANK || strchr(letters, *text) != NULL) return NULL;
    letters[count] = *text++;
  }
  return starts_with(text, ending) ? text + strlen(ending) : NULL;
}

bool parse_equation(const char *text, Equation *equation) {
  memset(equation, 0, sizeof *equation);
  if (text != NULL) text = parse_letters(text, equation->operands[0], ",");
  if (text != NULL) text = parse_letters(text, equation->operands[1], "->");
  if (text != NULL) text = parse_letters(text, equation->result, "");
  if (text == NULL || *text != '\0') return false;
  for (int letter = 'a'; letter <= 'z'; letter++) {
    int uses = (strchr(equation->operands[0], letter) != NULL) +
               (strchr(equation->operands[1], letter) != NULL) + (strchr(equation->result, letter) != NULL);
    if (uses == 1) return false;
  }
  return true;
}

Equation equation_of(const Node *dot) {
  Equation equation;
  bool is_sound = parse_equation(dot->attributes.equation, &equation);
  assert(is_sound);
  (void)is_sound;
  return equation;
}

const char *write_equation(Arena *arena, const char *left, const char *right, const char *result) {
  return format_string(arena, "%s,%s->%s", left, right, result);
}

int axis_of_letter(const char *letters, char letter) {
  const char *found = strchr(letters, letter);
  return found == NULL ? -1 : (int)(found - letters);
}

char unused_letter(const Equation *equation) {
  char letter = 'z';
  while (strchr(equation->operands[0], letter) != NULL || strchr(equation->operands[1], letter) != NULL)
    letter--;
  return letter;
}

int64_t dot_flops(const Node *dot) {
  Equation equation = equation_of(dot);
  int64_t flops = 2 * element_count(&dot->type);
  for (int axis = 0; equation.operands[0][axis] != '\0'; axis++)
    if (axis_of_letter(equation.result, equation.operands[0][axis]) < 0)
      flops *= size_of(operand(dot, 0), axis);
  return flops;
}

bool is_matrix_product(const Node *dot) {
  Equation equation = equation_of(dot);
  const char *left = equation.operands[0], *right = equation.operands[1];
  return left[strspn(left, right)] != '\0' && right[strspn(right, left)] != '\0' &&
         left[strspn(left, equation.result)] != '\0';
}

char column_letter(const Equation *equation) {
  const char *letter = equation->result + strlen(equation->result) - 1;
  while (strchr(equation->operands[0], *letter) != NULL && strchr(equation->operands[1], *letter) != NULL)
    letter--;
  return *letter;
}

int side_with_columns(const Equation *equation) {
  return strchr(equation->operands[1], column_letter(equation)) != NULL;
}
