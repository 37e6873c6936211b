#include "frontend/keys/rules.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/patterns.h"
#include "frontend/document/number.h"
#include "frontend/paths.h"

// NULL unless the setting is a scalar that is fully known.
static const char *known_text(Setting setting) {
  const Item *item = setting.item;
  return item->kind == ITEM_SCALAR && item->undefined_variable == NULL ? item->text : NULL;
}

static bool read_in_range(Setting setting, const Rule *rule, double *number) {
  const char *text = known_text(setting);
  return text != NULL && parse_config_number(text, number) && *number >= rule->least && *number <= rule->most;
}

bool rule_read_real(Setting setting, const Rule *rule, void *field) {
  double number;
  if (!read_in_range(setting, rule, &number)) return setting_mismatch(setting, rule->expected);
  *(double *)field = number;
  setting_note(setting, "%.9g", number);
  return true;
}

bool rule_read_integer(Setting setting, const Rule *rule, void *field) {
  double number;
  if (!read_in_range(setting, rule, &number) || number != floor(number))
    return setting_mismatch(setting, rule->expected);
  *(int *)field = (int)number;
  setting_note(setting, "%d", (int)number);
  return true;
}

bool rule_read_choice(Setting setting, const Rule *rule, void *field) {
  Arena *arena = setting.reader->arena;
  const char *text = known_text(setting);
  const Choice *match = NULL;
  LIST(const char *) names = {0};
  Text supported = text_create(arena);
  for (const Choice *choice = rule->choices; choice->name != NULL; choice++) {
    if (text != NULL && strcasecmp(text, choice->name) == 0) match = choice;
    APPEND(arena, names, choice->name);
    if (choice->value != NOT_SUPPORTED)
      text_print(&supported, "%s%s", supported.length > 0 ? ", " : "", choice->name);
  }
  if (match != NULL && match->value == NOT_SUPPORTED)
    return setting_error(setting, "'%s' is not supported; use one of %s", text, supported.bytes);
  if (match != NULL) {
    *(int *)field = match->value;
    const Choice *first_name = rule->choices;
    while (first_name->value != match->value) first_name++;
    setting_note(setting, "%s", first_name->name);
    return true;
  }
  const char *closest = text == NULL ? NULL : closest_word(text, names.items, names.count);
  if (closest != NULL) return setting_error(setting, "unknown value '%s'; did you mean '%s'?", text, closest);
  return setting_mismatch(setting, format_string(arena, "one of %s", supported.bytes));
}

static bool read_any(Setting setting, const Rule *rule, void *field) {
  (void)rule;
  *(bool *)field = setting.item->kind == ITEM_SCALAR || setting.item->children.count > 0;
  return true;
}

static bool read_flag(Setting setting, const Rule *rule, void *field) {
  static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
  const char *text = known_text(setting);
  for (int index = 0; text != NULL && index < COUNT_OF(spellings); index++) {
    if (strcasecmp(text, spellings[index]) != 0) continue;
    *(bool *)field = index % 2 == 1;
    setting_note(setting, "%s", spellings[index % 2]);
    return true;
  }
  return setting_mismatch(setting, rule->expected);
}

static bool read_text(Setting setting, const Rule *rule, void *field) {
  const char *text = known_text(setting);
  if (text == NULL || text[0] == '\0') return setting_mismatch(setting, rule->expected);
  *(const char **)field = text;
  return true;
}

// A path typed on the command line is first of all relative to the working directory.
static bool read_path(Setting setting, const Rule *rule, void *field) {
  const char **path = field;
  if (!read_text(setting, rule, path)) return false;
  const Item *item = setting.item;
  const char *origin = item->location.line > 0 ? item->location.file : setting.reader->config_path;
  Arena *arena = setting.reader->arena;
  const char *resolved = resolve_path(arena, origin, *path);
  if (item->from_command_line) *path = existing_spelling(arena, *path);
  if (!item->from_command_line || (!names_files(arena, *path) && names_files(arena, resolved)))
    *path = resolved;
  return true;
}

static bool read_output_count(Setting setting, const Rule *rule, void *field) {
  const char *variable = setting.item->undefined_variable;
  return (variable != NULL && same_string(variable, "decoder_config")) ||
         rule_read_integer(setting, rule, field);
}

const Rule any_rule = {.read = read_any, .size = sizeof(bool)};
const Rule flag_rule = {.read = read_flag, .size = sizeof(bool), .expected = "true or false"};
const Rule text_rule = {.read = read_text, .size = sizeof(char *), .expected = "text"};
const Rule path_rule = {.read = read_path, .size = sizeof(char *), .expected = "a path"};

const Rule size_rule = INTEGER_RULE(1, 1000000);
const Rule optional_size_rule = INTEGER_RULE(0, 1000000);
const Rule depth_rule = INTEGER_RULE(1, 1000);
const Rule optional_depth_rule = INTEGER_RULE(0, 1000);
const Rule count_rule = INTEGER_RULE(1, 2147483647);
const Rule step_rule = INTEGER_RULE(0, 2147483647);
const Rule integer_rule = INTEGER_RULE(-1000000, 1000000);
const Rule blank_rule = INTEGER_RULE(-1, 1000000);
const Rule output_count_rule = {read_output_count, sizeof(int), "a whole number from 2 to 1000000", 2,
                                1000000,           NULL};

// Programs compute in f32, so the bounds are those of a float.
const Rule length_penalty_rule = REAL_RULE("a number from -10 to 10", -10, 10);
const Rule real_rule = REAL_RULE("a number", -FLT_MAX, FLT_MAX);
const Rule positive_rule = REAL_RULE("a number above 0", FLT_MIN, FLT_MAX);
const Rule nonnegative_rule = REAL_RULE("a number of at least 0", 0, FLT_MAX);
const Rule probability_rule = REAL_RULE("a number from 0 to 1", 0, 1);
const Rule fraction_rule = REAL_RULE("a number from 0 to below 1", 0, 1 - FLT_EPSILON / 2);
