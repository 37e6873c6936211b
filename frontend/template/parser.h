// A template's syntax tree.
#pragma once

#include "frontend/template/builtins.h"

typedef enum {
  EXPRESSION_CONSTANT,
  EXPRESSION_NAME,
  EXPRESSION_LIST,
  EXPRESSION_DICT,   // Keys and values in turn.
  EXPRESSION_INDEX,  // Subject and key. An attribute is an index too.
  EXPRESSION_SLICE,  // Subject, start, stop and step.
  EXPRESSION_CALL,   // One operand for each of MOST_PARAMETERS.
  EXPRESSION_OPERATOR,
  EXPRESSION_NOT,
  EXPRESSION_AND,
  EXPRESSION_OR,
  EXPRESSION_IF,  // Condition, value and alternative.
} ExpressionKind;

typedef struct Expression Expression;
struct Expression {
  ExpressionKind kind;
  int line;
  const char *name;  // A variable's, or an operator's symbol.
  Datum constant;
  const Builtin *builtin;
  LIST(const Expression *) operands;  // NULL for one that is left out.
};

typedef enum {
  STATEMENT_TEXT,
  STATEMENT_PRINT,
  STATEMENT_SET,  // The names get the value or, without one, the body's output.
  STATEMENT_IF,
  STATEMENT_FOR,
  STATEMENT_INCLUDE,
  STATEMENT_IMPORT,
  STATEMENT_FROM,  // The names come in pairs: as exported, and as bound.
} StatementKind;

typedef struct Statement Statement;
struct Statement {
  StatementKind kind;
  int line;
  const char *text;
  LIST(const char *) names;
  const Expression *value;
  const Expression *filter;  // A loop's `if`.
  const Statement *body, *alternative;
  bool with_context, ignore_missing;
  const Statement *next;
};

typedef struct {
  const char *path;
  const Statement *body;
  LIST(const char *) imports;  // The templates that it names with a plain string.
} Template;

// NULL once the evaluator has failed.
const Template *template_parse(Evaluator *evaluator, const char *path, const char *source);
