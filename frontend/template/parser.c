#include "frontend/template/parser.h"

#include "frontend/template/lexer.h"

// After an error nothing is accepted any more, so every loop ends and every function returns a placeholder.
typedef struct {
  Evaluator *evaluator;
  Arena *arena;
  const TemplateToken *token;
  Template *result;
} Parser;

static bool is_word(const TemplateToken *token, const char *word) {
  return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) && same_string(token->text, word);
}

static bool at(const Parser *parser, const char *word) {
  return !parser->evaluator->failed && is_word(parser->token, word);
}

static bool at_kind(const Parser *parser, TemplateTokenKind kind) {
  return !parser->evaluator->failed && parser->token->kind == kind;
}

static const TemplateToken *advance(Parser *parser) {
  parser->evaluator->location.line = parser->token->line;
  return parser->token++;
}

static bool accept_word(Parser *parser, const char *word) { return at(parser, word) && advance(parser); }

static bool accept_pair(Parser *parser, const char *first, const char *second) {
  return at(parser, first) && is_word(parser->token + 1, second) && advance(parser) && advance(parser);
}

static void fail_expecting(Parser *parser, const char *wanted) {
  evaluator_fail(parser->evaluator, "expected %s, found '%.80s'", wanted, parser->token->text);
}

static void expect_word(Parser *parser, const char *word) {
  if (!accept_word(parser, word)) fail_expecting(parser, format_string(parser->arena, "'%s'", word));
}

static const char *expect_kind(Parser *parser, TemplateTokenKind kind, const char *description) {
  if (at_kind(parser, kind)) return advance(parser)->text;
  fail_expecting(parser, description);
  return "";
}

static const char *expect_name(Parser *parser) { return expect_kind(parser, TOKEN_NAME, "a name"); }
static void expect_tag_end(Parser *parser) { expect_kind(parser, TOKEN_TAG_END, "the end of the tag"); }

// ---- Expressions ----

static Expression *parse_expression(Parser *parser);

static Expression *create(Parser *parser, ExpressionKind kind, const Expression *first) {
  Expression *expression = NEW(parser->arena, Expression);
  *expression = (Expression){.kind = kind, .line = parser->evaluator->location.line};
  if (first != NULL) APPEND(parser->arena, expression->operands, first);
  return expression;
}

static Expression *constant(Parser *parser, Datum datum) {
  Expression *expression = create(parser, EXPRESSION_CONSTANT, NULL);
  expression->constant = datum;
  return expression;
}

static Expression *combine(Parser *parser, ExpressionKind kind, const char *name, const Expression *left,
                           const Expression *right) {
  Expression *expression = create(parser, kind, left);
  expression->name = name;
  APPEND(parser->arena, expression->operands, right);
  return expression;
}

// Whether a list goes on after an item. Otherwise this has read its closer.
static bool more_items(Parser *parser, const char *closer) {
  if (accept_word(parser, ",")) return !accept_word(parser, closer);
  expect_word(parser, closer);
  return false;
}

// items: [expression [":" expression] {"," ...} [","]] closer
static Expression *parse_items(Parser *parser, Expression *list, const char *closer) {
  for (bool more = !accept_word(parser, closer); more; more = more_items(parser, closer)) {
    APPEND(parser->arena, list->operands, parse_expression(parser));
    if (list->kind != EXPRESSION_DICT) continue;
    expect_word(parser, ":");
    APPEND(parser->arena, list->operands, parse_expression(parser));
  }
  return list;
}

static int parameter_index(const Builtin *builtin, const char *name) {
  int index = 0;
  while (index < MOST_PARAMETERS && builtin->parameters[index] != NULL &&
         !same_string(builtin->parameters[index], name))
    index++;
  return index;
}

// call: ["(" [[name "="] expression {"," ...}] ")"]. A test's one argument needs no parentheses.
static Expression *parse_call(Parser *parser, BuiltinKind kind, const char *name, const Expression *subject) {
  Expression *call = create(parser, EXPRESSION_CALL, NULL);
  const Builtin *builtin = call->builtin = builtin_find(parser->evaluator, kind, name);
  if (builtin == NULL) return call;
  const Expression *arguments[MOST_PARAMETERS] = {subject};
  int position = subject != NULL;
  if (kind == BUILTIN_TEST && at_kind(parser, TOKEN_CONSTANT) && builtin->required_count > 1)
    arguments[position] = constant(parser, advance(parser)->constant);
  for (bool more = accept_word(parser, "(") && !accept_word(parser, ")"); more;
       more = more_items(parser, ")")) {
    int index = position++;
    if (at_kind(parser, TOKEN_NAME) && is_word(parser->token + 1, "=")) {
      index = parameter_index(builtin, advance(parser)->text);
      advance(parser);
    }
    if (index >= MOST_PARAMETERS || builtin->parameters[index] == NULL || arguments[index] != NULL)
      evaluator_fail(parser->evaluator, "'%s' does not take this argument", name);
    else
      arguments[index] = parse_expression(parser);
  }
  for (int index = 0; index < MOST_PARAMETERS; index++) {
    if (index < builtin->required_count && arguments[index] == NULL)
      evaluator_fail(parser->evaluator, "'%s' needs the argument '%s'", name, builtin->parameters[index]);
    APPEND(parser->arena, call->operands, arguments[index]);
  }
  return call;
}

// primary: constant | name [call] | "(" expression ["," items] ")" | "[" items "]" | "{" items "}"
static Expression *parse_primary(Parser *parser) {
  if (at_kind(parser, TOKEN_CONSTANT)) return constant(parser, advance(parser)->constant);
  if (accept_word(parser, "true") || accept_word(parser, "True"))
    return constant(parser, datum_boolean(true));
  if (accept_word(parser, "false") || accept_word(parser, "False"))
    return constant(parser, datum_boolean(false));
  if (accept_word(parser, "none") || accept_word(parser, "None"))
    return constant(parser, (Datum){.kind = DATUM_NONE});
  if (accept_word(parser, "[")) return parse_items(parser, create(parser, EXPRESSION_LIST, NULL), "]");
  if (accept_word(parser, "{")) return parse_items(parser, create(parser, EXPRESSION_DICT, NULL), "}");
  if (accept_word(parser, "(")) {
    Expression *inner = parse_expression(parser);
    if (accept_word(parser, ",")) return parse_items(parser, create(parser, EXPRESSION_LIST, inner), ")");
    expect_word(parser, ")");
    return inner;
  }
  const char *name = expect_kind(parser, TOKEN_NAME, "a value");
  if (at(parser, "(")) return parse_call(parser, BUILTIN_FUNCTION, name, NULL);
  Expression *variable = create(parser, EXPRESSION_NAME, NULL);
  variable->name = name;
  return variable;
}

// subscript: expression "]" | [expression] ":" [expression] [":" [expression]] "]"
static Expression *parse_subscript(Parser *parser, const Expression *subject) {
  const Expression *start = at(parser, ":") ? NULL : parse_expression(parser);
  Expression *result = combine(parser, EXPRESSION_INDEX, subject->name, subject, start);
  if (at(parser, ":")) result->kind = EXPRESSION_SLICE;
  while (result->kind == EXPRESSION_SLICE && result->operands.count < 4) {
    bool given = accept_word(parser, ":") && !at(parser, ":") && !at(parser, "]");
    APPEND(parser->arena, result->operands, given ? parse_expression(parser) : NULL);
  }
  expect_word(parser, "]");
  return result;
}

// member: number | name [call]
static Expression *parse_member(Parser *parser, const Expression *subject) {
  if (at_kind(parser, TOKEN_CONSTANT))
    return combine(parser, EXPRESSION_INDEX, subject->name, subject,
                   constant(parser, advance(parser)->constant));
  const char *name = expect_name(parser);
  if (at(parser, "(")) return parse_call(parser, BUILTIN_METHOD, name, subject);
  return combine(parser, EXPRESSION_INDEX, subject->name, subject,
                 constant(parser, datum_string(parser->arena, name)));
}

// signed: {"-" | "+"} primary {"." member | "[" subscript}
static Expression *parse_signed(Parser *parser) {
  int sign = 0;
  while (at(parser, "-") || at(parser, "+"))
    sign = (sign == 0 ? 1 : sign) * (advance(parser)->text[0] == '-' ? -1 : 1);
  Expression *result = parse_primary(parser);
  while (at(parser, ".") || at(parser, "["))
    result = advance(parser)->text[0] == '.' ? parse_member(parser, result) : parse_subscript(parser, result);
  if (sign == 0) return result;
  return combine(parser, EXPRESSION_OPERATOR, sign < 0 ? "-" : "+", constant(parser, datum_integer(0)),
                 result);
}

// filtered: signed {"|" name call | "is" ["not"] name call}
static Expression *parse_filtered(Parser *parser) {
  Expression *result = parse_signed(parser);
  while (at(parser, "|") || at(parser, "is")) {
    BuiltinKind kind = advance(parser)->text[0] == '|' ? BUILTIN_FILTER : BUILTIN_TEST;
    bool negated = kind == BUILTIN_TEST && accept_word(parser, "not");
    result = parse_call(parser, kind, expect_name(parser), result);
    if (negated) result = create(parser, EXPRESSION_NOT, result);
  }
  return result;
}

static const char *accept_any(Parser *parser, const char *const *words) {
  for (; *words != NULL; words++)
    if (accept_word(parser, *words)) return *words;
  return NULL;
}

// Loosest first. In Jinja all of these group to the left, even **.
static Expression *parse_arithmetic(Parser *parser, int level) {
  static const char *const levels[][5] = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
  if (level == COUNT_OF(levels)) return parse_filtered(parser);
  Expression *result = parse_arithmetic(parser, level + 1);
  for (const char *symbol; (symbol = accept_any(parser, levels[level])) != NULL;)
    result = combine(parser, EXPRESSION_OPERATOR, symbol, result, parse_arithmetic(parser, level + 1));
  return result;
}

// comparison: arithmetic {relation arithmetic}, where a < b < c is a < b and b < c
static Expression *parse_comparison(Parser *parser) {
  static const char *const relations[] = {"==", "!=", "<", "<=", ">", ">=", "in", NULL};
  Expression *left = parse_arithmetic(parser, 0), *chain = NULL;
  for (;;) {
    bool negated = accept_pair(parser, "not", "in");
    const char *symbol = negated ? "in" : accept_any(parser, relations);
    if (symbol == NULL) return chain != NULL ? chain : left;
    Expression *right = parse_arithmetic(parser, 0);
    Expression *link = combine(parser, EXPRESSION_OPERATOR, symbol, left, right);
    if (negated) link = create(parser, EXPRESSION_NOT, link);
    chain = chain != NULL ? combine(parser, EXPRESSION_AND, NULL, chain, link) : link;
    left = right;
  }
}

// negation: {"not"} comparison
static Expression *parse_negation(Parser *parser) {
  int count = 0;
  while (accept_word(parser, "not")) count++;
  Expression *result = parse_comparison(parser);
  for (; count > 0; count--) result = create(parser, EXPRESSION_NOT, result);
  return result;
}

// conjunction: negation {"and" negation}
static Expression *parse_conjunction(Parser *parser) {
  Expression *result = parse_negation(parser);
  while (accept_word(parser, "and"))
    result = combine(parser, EXPRESSION_AND, NULL, result, parse_negation(parser));
  return result;
}

// disjunction: conjunction {"or" conjunction}
static Expression *parse_disjunction(Parser *parser) {
  Expression *result = parse_conjunction(parser);
  while (accept_word(parser, "or"))
    result = combine(parser, EXPRESSION_OR, NULL, result, parse_conjunction(parser));
  return result;
}

// expression: disjunction ["if" disjunction ["else" expression]]
static Expression *parse_expression(Parser *parser) {
  if (!evaluator_descend(parser->evaluator)) return create(parser, EXPRESSION_LIST, NULL);
  Expression *result = parse_disjunction(parser);
  if (accept_word(parser, "if")) {
    result = combine(parser, EXPRESSION_IF, NULL, parse_disjunction(parser), result);
    APPEND(parser->arena, result->operands,
           accept_word(parser, "else") ? parse_expression(parser)
                                       : constant(parser, datum_string(parser->arena, "")));
  }
  parser->evaluator->depth--;
  return result;
}

// ---- Statements ----

static const Statement *parse_statements(Parser *parser);

static bool accept_tag(Parser *parser, const char *word) {
  return at_kind(parser, TOKEN_STATEMENT_START) && is_word(parser->token + 1, word) && advance(parser) &&
         advance(parser);
}

static const Statement *parse_body(Parser *parser) {
  expect_tag_end(parser);
  return parse_statements(parser);
}

static void expect_closing_tag(Parser *parser, const Statement *opener, const char *word) {
  if (accept_tag(parser, word)) {
    expect_tag_end(parser);
    return;
  }
  parser->evaluator->location.line = opener->line;
  evaluator_fail(parser->evaluator, "this block has no '%s'", word);
}

// names: name {"," name}
static void parse_names(Parser *parser, Statement *statement) {
  do APPEND(parser->arena, statement->names, expect_name(parser));
  while (accept_word(parser, ","));
}

// set: names "=" expression {"," expression} | name body "endset"
static void parse_set(Parser *parser, Statement *statement) {
  parse_names(parser, statement);
  if (at_kind(parser, TOKEN_TAG_END)) {
    statement->body = parse_body(parser);
    expect_closing_tag(parser, statement, "endset");
    return;
  }
  expect_word(parser, "=");
  statement->value = parse_expression(parser);
  if (at(parser, ",")) {
    Expression *list = create(parser, EXPRESSION_LIST, statement->value);
    while (accept_word(parser, ",")) APPEND(parser->arena, list->operands, parse_expression(parser));
    statement->value = list;
  }
  expect_tag_end(parser);
}

// if: expression body {"elif" expression body} ["else" body] "endif"
static void parse_if(Parser *parser, Statement *statement) {
  Statement *branch = statement;
  for (;;) {
    branch->value = parse_expression(parser);
    branch->body = parse_body(parser);
    if (!accept_tag(parser, "elif")) break;
    Statement *next = NEW(parser->arena, Statement);
    *next = (Statement){.kind = STATEMENT_IF, .line = parser->token->line};
    branch->alternative = next;
    branch = next;
  }
  if (accept_tag(parser, "else")) branch->alternative = parse_body(parser);
  expect_closing_tag(parser, statement, "endif");
}

// for: names "in" disjunction ["if" expression] body ["else" body] "endfor"
static void parse_for(Parser *parser, Statement *statement) {
  parse_names(parser, statement);
  expect_word(parser, "in");
  statement->value = parse_disjunction(parser);
  if (accept_word(parser, "if")) statement->filter = parse_expression(parser);
  statement->body = parse_body(parser);
  if (accept_tag(parser, "else")) statement->alternative = parse_body(parser);
  expect_closing_tag(parser, statement, "endfor");
}

static bool at_context(const Parser *parser) {
  return (at(parser, "with") || at(parser, "without")) && is_word(parser->token + 1, "context");
}

// include: expression ["ignore" "missing"] [context]
// import:  expression "as" name [context]
// from:    expression "import" name ["as" name] {"," ...} [context]
static void parse_import(Parser *parser, Statement *statement) {
  statement->value = parse_expression(parser);
  if (statement->value->constant.kind == DATUM_STRING)
    APPEND(parser->arena, parser->result->imports, statement->value->constant.passage->text.bytes);
  if (statement->kind == STATEMENT_INCLUDE) {
    statement->with_context = true;
    statement->ignore_missing = accept_pair(parser, "ignore", "missing");
  } else if (statement->kind == STATEMENT_IMPORT) {
    expect_word(parser, "as");
    APPEND(parser->arena, statement->names, expect_name(parser));
  } else {
    expect_word(parser, "import");
    do {
      const char *name = expect_name(parser);
      APPEND(parser->arena, statement->names, name);
      APPEND(parser->arena, statement->names, accept_word(parser, "as") ? expect_name(parser) : name);
    } while (accept_word(parser, ","));
  }
  if (at_context(parser)) {
    statement->with_context = same_string(advance(parser)->text, "with");
    advance(parser);
  }
  expect_tag_end(parser);
}

static void parse_tag(Parser *parser, Statement *statement) {
  static const struct {
    const char *word;
    StatementKind kind;
    void (*parse)(Parser *, Statement *);
  } tags[] = {
      {"set", STATEMENT_SET, parse_set},          {"if", STATEMENT_IF, parse_if},
      {"for", STATEMENT_FOR, parse_for},          {"include", STATEMENT_INCLUDE, parse_import},
      {"import", STATEMENT_IMPORT, parse_import}, {"from", STATEMENT_FROM, parse_import},
  };
  const char *word = expect_name(parser);
  for (int index = 0; index < COUNT_OF(tags); index++) {
    if (!same_string(word, tags[index].word)) continue;
    statement->kind = tags[index].kind;
    tags[index].parse(parser, statement);
    return;
  }
  evaluator_fail(parser->evaluator,
                 "the tag '%s' is not supported; use set, if, for, include, import, from or raw", word);
}

static bool at_block_end(const Parser *parser) {
  static const char *const words[] = {"elif", "else", "endif", "endfor", "endset"};
  if (!at_kind(parser, TOKEN_STATEMENT_START)) return parser->evaluator->failed || at_kind(parser, TOKEN_END);
  for (int index = 0; index < COUNT_OF(words); index++)
    if (is_word(parser->token + 1, words[index])) return true;
  return false;
}

// statements: {text | "{{" expression "}}" | "{%" tag}
static const Statement *parse_statements(Parser *parser) {
  const Statement *first = NULL, **link = &first;
  if (!evaluator_descend(parser->evaluator)) return NULL;
  while (!at_block_end(parser)) {
    const TemplateToken *token = advance(parser);
    Statement *statement = NEW(parser->arena, Statement);
    *statement = (Statement){.kind = STATEMENT_TEXT, .line = token->line, .text = token->text};
    if (token->kind == TOKEN_PRINT_START) {
      statement->kind = STATEMENT_PRINT;
      statement->value = parse_expression(parser);
      expect_tag_end(parser);
    } else if (token->kind == TOKEN_STATEMENT_START) {
      parse_tag(parser, statement);
    }
    *link = statement;
    link = &statement->next;
  }
  parser->evaluator->depth--;
  return first;
}

const Template *template_parse(Evaluator *evaluator, const char *path, const char *source) {
  evaluator->location = (Location){path, 1};
  Template *result = NEW(evaluator->arena, Template);
  Parser parser = {evaluator, evaluator->arena, template_tokenize(evaluator, source), result};
  result->path = path;
  result->body = parse_statements(&parser);
  if (at_kind(&parser, TOKEN_STATEMENT_START)) {
    advance(&parser);
    evaluator_fail(evaluator, "this '%s' belongs to no open block", parser.token->text);
  }
  return evaluator->failed ? NULL : result;
}
