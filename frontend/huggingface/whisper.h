// The parts of Whisper's reader.
#pragma once

#include "frontend/huggingface/byte_pairs.h"

void read_whisper(Folder *folder, Spec *spec);

// Fills the spec's search, and the decoder's start and end tokens. Its vocab_size and positions are known.
void read_whisper_generation(Folder *folder, const PackedPairs *vocabulary, Spec *spec);

typedef LIST(const char *) KeyNames;

// Once the spec is read. `older_keys` are those that config.json has decided.
void complete_whisper_generation(Folder *folder, KeyNames older_keys, const Spec *spec);

// Adds the names of the languages whose codes the spec has.
void add_language_names(Arena *arena, WhisperGenerationSpec *generation);
// The token of a code or name in any case, or of <|code|>. -1 if there is none.
int find_language_token(const WhisperGenerationSpec *generation, const char *name);
