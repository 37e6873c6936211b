// Tensor2Tensor's labels: 0 pads, 1 ends a transcript, and a byte of its UTF-8 is that byte plus 2. There are
// 256 in all, which is enough, since UTF-8 never has the last two bytes.
#include "runtime/text/vocabulary.h"

enum { END_LABEL = 1, FIRST_BYTE_LABEL = 2, LABEL_COUNT = 256 };

static const char *read_bytes(Vocabulary *vocabulary, const char *file, size_t length) {
  (void)file, (void)length;
  for (int label = 0; label < LABEL_COUNT; label++) {
    char byte = (char)(label < FIRST_BYTE_LABEL ? 0 : label - FIRST_BYTE_LABEL);
    vocabulary_add(vocabulary, copy_string(vocabulary->arena, &byte, 1));
  }
  return NULL;
}

static const char *split_bytes(const Vocabulary *vocabulary, Arena *arena, const char *text, Ids *ids) {
  (void)vocabulary;
  for (; *text != '\0'; text++) APPEND(arena, *ids, (unsigned char)*text + FIRST_BYTE_LABEL);
  APPEND(arena, *ids, END_LABEL);
  return NULL;
}

const VocabularyKind bytes_kind = {"bytes",     read_bytes,          split_bytes,
                                   join_tokens, .is_verbatim = true, .has_no_blank = true};
