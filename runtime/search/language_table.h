// The format of a word-level n-gram model with back-off: what the compiler attaches to a program, and what a
// search reads in place. A header is followed by the arrays that its spans point to, counted from its start.
// Logarithms are natural.
#pragma once

#include "runtime/core/program.h"

#define LANGUAGE_MODEL_ATTACHMENT "language_model"
#define LANGUAGE_TABLE_MAGIC "stapes\0n"
enum { LANGUAGE_TABLE_VERSION = 1, HIGHEST_ORDER = 8, NO_WORD = -1 };

// The n-grams of one order, sorted by their context and then by their last word. A unigram's index is its
// word.
typedef struct {
  StapesSpan words;              // i32: the last word of each. Empty for unigrams.
  StapesSpan log_probabilities;  // f32
  // Both are empty in the highest order.
  StapesSpan backoffs;        // f32
  StapesSpan first_children;  // i32, and one more: where the next order's n-grams that extend each one start.
} NgramLevel;

// A node of the tree that spells the words, byte by byte. The root is node 0. Children are sorted by their
// byte, and end where the next node's begin; so there is one node more.
typedef struct {
  int32_t first_child;
  int32_t word;  // That ends here, or NO_WORD.
  float best;    // The log-probability of the likeliest unigram that starts this way.
  uint32_t byte;
} Letter;

typedef struct {
  char magic[8];
  int32_t version, order;
  int32_t unknown, sentence_start, sentence_end;  // Words. The last two may be NO_WORD.
  float alpha, beta;
  float unknown_byte;  // The log-probability of each byte of a word that the model lacks.
  StapesSpan letters;
  // What each label adds to the text, with spaces between words: an i32 for each, the place of its C string.
  StapesSpan spelling_starts, spellings;
  NgramLevel levels[HIGHEST_ORDER];
} LanguageTable;

#define LANGUAGE_ARRAY(table, type, span) ((const type *)((const char *)(table) + (span).offset))

// Among a level's `words`, the n-gram that extends `parent` of the level before by `word`; or NO_WORD.
static inline int32_t find_ngram(const int32_t *first_children, const int32_t *words, int32_t parent,
                                 int32_t word) {
  int32_t low = first_children[parent], end = first_children[parent + 1], high = end;
  while (low < high) {
    int32_t middle = low + (high - low) / 2;
    if (words[middle] < word)
      low = middle + 1;
    else
      high = middle;
  }
  return low < end && words[low] == word ? low : NO_WORD;
}
