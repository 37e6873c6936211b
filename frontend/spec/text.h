// The spec's tokenizer, and how its tokens are searched for.
#pragma once

#include <stdbool.h>

#include "frontend/spec/data.h"
#include "frontend/spec/whisper.h"

typedef enum {
  TOKENIZER_CHARACTERS,
  TOKENIZER_SENTENCEPIECE,
  TOKENIZER_WORDPIECE,
  TOKENIZER_CTC_TOKENS,
  TOKENIZER_BYTES,
  TOKENIZER_BYTE_PAIRS,
  TOKENIZER_SUBWORDS
} TokenizerType;

// How `stapes vocab` builds a vocabulary.
typedef struct {
  const char *model_type;                              // "unigram", "bpe", "word" or "char".
  int vocab_size;                                      // 0 if the config names none.
  int unknown_index, bos_index, eos_index, pad_index;  // -1 for no such piece.
  double character_coverage;
  int max_sentence_length, max_sentencepiece_length;
  const char *const *train_files;  // Resolved manifests, to use in place of the training set's.
  int train_file_count;
} VocabularyRecipe;

typedef struct {
  TokenizerType type;
  const char *vocabulary;  // A resolved path, which may not exist. NULL for the English alphabet.
  const char *contents;    // If not NULL, the vocabulary itself, and no file is read.
  size_t content_bytes;
  const char
      *lack;  // If not NULL, the contents only stand in so that the model can be planned, and this says why.
  Location vocabulary_location;
  const char *normalization_form;  // "NFC", "NFD", "NFKC" or "NFKD".
  bool keep_whitespace, keep_format_characters;
  bool add_blank;  // A file of characters has no line for it.
  VocabularyRecipe recipe;
} TokenizerSpec;

typedef struct {
  int beam_width;           // 0 and 1 are greedy.
  PathSpec language_model;  // lm_config's model_path.
  double alpha, beta;
  bool norm_score;  // Only ever set for a transducer.
  // An attention decoder's, as in transformers.
  double length_penalty;
  int early_stopping;  // 0 is false, 1 is true and 2 is "never".
  WhisperGenerationSpec whisper;
} SearchSpec;
