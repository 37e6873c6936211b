// A folder's byte-level BPE tokenizer: tokenizer.json, or vocab.json with merges.txt and the added tokens.
#pragma once

#include "frontend/huggingface/folder.h"

typedef struct {
  Text lines;                   // The tokens and merges, as runtime/text/byte_pairs.c reads them.
  LIST(const char *) controls;  // By id, the name of each token such as <|en|>, and NULL for the others.
  const char *lack;             // As TokenizerSpec's. Single bytes then stand in for the tokens.
} PackedPairs;

// Ids below `size` that the files leave out become control tokens.
bool pack_byte_pairs(Folder *folder, int size, PackedPairs *packed);

// -1 if there is none.
int find_control(const PackedPairs *packed, const char *name);
