// A C face for the SentencePiece library.
#pragma once

#include <stdint.h>

#include "runtime/libraries/optional_library.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct SentencePiece SentencePiece;

// Must succeed before a model is loaded.
bool sentencepiece_open_library(LibraryError *error);

// NULL if the bytes are not a model.
SentencePiece *sentencepiece_load(const char *bytes, size_t length);
void sentencepiece_destroy(SentencePiece *model);
int sentencepiece_size(const SentencePiece *model);

// What these give is valid until the next call on the model. But any thread may encode, and keeps the result
// until it does so again.
// `*unknown` is the first stretch of the text that became the unknown piece, or NULL.
bool sentencepiece_encode(SentencePiece *model, const char *text, const int32_t **ids, int *count,
                          const char **unknown);
// Every id must be below the model's size.
const char *sentencepiece_decode(SentencePiece *model, const int32_t *ids, int count);
// What the piece adds to a text, wherever in that it stands.
const char *sentencepiece_spell(SentencePiece *model, int32_t id);

#ifdef __cplusplus
}
#endif
