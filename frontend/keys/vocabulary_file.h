// Finds a config's vocabulary, and tells its type.
#pragma once

#include "frontend/keys/section.h"
#include "frontend/spec/text.h"

// By the file's name or, failing that, by its lines.
TokenizerType guess_vocabulary_type(Arena *arena, const char *path);

// For a config without a decoder_config: the one vocabulary in its folder. NULL after an error.
const char *find_vocabulary_beside(Setting decoder_config);

// A config often comes from another machine or folder. If `resolved` does not exist, this finds the file from
// a folder above the config, or by its name beside the config, and warns. Otherwise it returns `resolved`.
const char *find_moved_vocabulary(Setting vocabulary, const char *resolved);
