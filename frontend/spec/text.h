// The spec's tokenizer.
#pragma once

#include <stdbool.h>

#include "base/diagnostics.h"

typedef enum { TOKENIZER_CHARACTERS, TOKENIZER_SENTENCEPIECE } TokenizerType;

// The blank is always token 0.
typedef struct {
  TokenizerType type;
  const char *vocabulary;  // A resolved path. The loader does not open it.
  Location vocabulary_location;
  const char *normalization_form;  // "NFC", "NFD", "NFKC" or "NFKD".
} TokenizerSpec;
