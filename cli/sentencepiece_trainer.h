// A C face for SentencePiece's trainer.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  const char *name, *value;  // As spm_train's options.
} TrainerOption;

// `*result` is the model's bytes or, on failure, the library's message, with a NUL after it. Free it.
bool sentencepiece_train(const char *const *sentences, int sentence_count, const TrainerOption *options,
                         int option_count, char **result, size_t *length);

#ifdef __cplusplus
}
#endif
