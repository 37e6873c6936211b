// A C face for the SentencePiece library.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct SentencePiece SentencePiece;

// NULL if the bytes are not a model.
SentencePiece *sentencepiece_load(const char *bytes, size_t length);
void sentencepiece_destroy(SentencePiece *model);
int sentencepiece_size(const SentencePiece *model);

// What these two give is valid until the next call on the model.
// `*unknown` is the first stretch of the text that became the unknown piece, or NULL.
bool sentencepiece_encode(SentencePiece *model, const char *text, const int32_t **ids, int *count,
                          const char **unknown);
// Every id must be below the model's size.
const char *sentencepiece_decode(SentencePiece *model, const int32_t *ids, int count);

#ifdef __cplusplus
}
#endif
