// The spellings that the text form's printer and parser share.
#pragma once

#include <ctype.h>

#include "ir/graph.h"

// The entry point of nodes that stand outside any.
#define DEFAULT_ENTRY "main"

// In the order of their values.
#define ROLE_WORDS ((const char *const[]){"none", "weight", "statistic", "slot", "cache"})
#define ALIGNMENT_WORDS ((const char *const[]){"valid", "same", "causal"})
#define FLAG_WORDS ((const char *const[]){"false", "true"})

static inline bool is_word_character(char character) {
  return isalnum((unsigned char)character) || character == '_';
}
static inline bool is_label_character(char character) {
  return is_word_character(character) || character == '.';
}

// These take their `name` from their label, or an effect from its operand's, unless the text gives another.
static inline bool has_name(Opcode op) {
  return op == OP_PARAMETER || op == OP_OUTPUT || op == OP_VARIABLE || op == OP_ASSIGN || op == OP_STATE ||
         op == OP_UPDATE_STATE;
}
