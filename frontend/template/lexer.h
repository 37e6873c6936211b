// Cuts a template into text and the tokens of its tags. Comments and trimmed white space go no further.
#pragma once

#include "frontend/template/datum.h"

typedef enum {
  TOKEN_TEXT,
  TOKEN_PRINT_START,      // {{
  TOKEN_STATEMENT_START,  // {%
  TOKEN_TAG_END,          // }} or %}
  TOKEN_NAME,
  TOKEN_SYMBOL,
  TOKEN_CONSTANT,
  TOKEN_END,
} TemplateTokenKind;

typedef struct {
  TemplateTokenKind kind;
  const char *text;
  Datum constant;
  int line;
} TemplateToken;

// The list always ends in TOKEN_END. The file is the one in the evaluator's location.
const TemplateToken *template_tokenize(Evaluator *evaluator, const char *source);
