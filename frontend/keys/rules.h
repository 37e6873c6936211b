// The kinds of value that keys of several sections take.
#pragma once

#include "frontend/keys/section.h"

bool rule_read_integer(Setting setting, const Rule *rule, void *field);
bool rule_read_real(Setting setting, const Rule *rule, void *field);
bool rule_read_choice(Setting setting, const Rule *rule, void *field);

// The bounds are inclusive. The field is an int, a double and an enum.
#define INTEGER_RULE(least, most) \
  { rule_read_integer, sizeof(int), "a whole number from " #least " to " #most, least, most, NULL }
#define REAL_RULE(expected, least, most) \
  { rule_read_real, sizeof(double), expected, least, most, NULL }
#define CHOICE_RULE(choices) \
  { rule_read_choice, sizeof(int), NULL, 0, 0, choices }
#define CHOICES(...) CHOICE_RULE(((const Choice[]){__VA_ARGS__, {0}}))

extern const Rule any_rule;   // bool: whether there is anything but an empty list or mapping.
extern const Rule flag_rule;  // bool
extern const Rule text_rule;  // const char *
extern const Rule path_rule;  // const char *, resolved.

extern const Rule size_rule, optional_size_rule;    // Widths, from 1 and from 0.
extern const Rule depth_rule, optional_depth_rule;  // Numbers of layers and other repeats, likewise.
extern const Rule count_rule, step_rule;            // Any int, likewise.
extern const Rule integer_rule;
extern const Rule blank_rule;  // A token's id, or -1 for the last.
// The model's vocab_size. A model file that is given without its tokenizer's file leaves it 0.
extern const Rule output_count_rule;

extern const Rule real_rule, positive_rule, nonnegative_rule, length_penalty_rule;
extern const Rule probability_rule;  // From 0 to 1.
extern const Rule fraction_rule;     // From 0 to below 1.
