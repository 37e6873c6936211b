// A vocabulary that is a SentencePiece model.
#include <xxhash.h>

#include "runtime/text/vocabulary.h"

static const char *read_pieces(Vocabulary *vocabulary, const char *bytes, size_t length) {
  LibraryError missing;
  if (!sentencepiece_open_library(&missing))
    return format_string(vocabulary->arena, "a SentencePiece vocabulary needs %s", missing.text);
  vocabulary->pieces = sentencepiece_load(bytes, length);
  if (vocabulary->pieces == NULL) return "the vocabulary is not a SentencePiece .model file";
  vocabulary->size = sentencepiece_size(vocabulary->pieces);
  vocabulary->fingerprint = XXH3_64bits(bytes, length);
  return NULL;
}

static const char *split_pieces(const Vocabulary *vocabulary, Arena *arena, const char *text, Ids *ids) {
  const char *unknown = NULL;
  Labels pieces = {0};
  if (!sentencepiece_encode(vocabulary->pieces, text, &pieces.items, &pieces.count, &unknown))
    return "SentencePiece cannot encode the transcript";
  for (int index = 0; index < pieces.count; index++) APPEND(arena, *ids, pieces.items[index]);
  return unknown == NULL ? NULL : lacks_character(arena, unknown);
}

static void join_pieces(const Vocabulary *vocabulary, Ids ids, Text *text) {
  text_print(text, "%s", sentencepiece_decode(vocabulary->pieces, ids.items, ids.count));
}

const VocabularyKind sentencepiece_kind = {"sentencepiece", read_pieces, split_pieces, .join = join_pieces};
