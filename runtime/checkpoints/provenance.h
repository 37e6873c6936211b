// What a checkpoint says of the program that wrote it, and how that differs from this program.
#pragma once

#include "runtime/checkpoints/transfer.h"

// Adds the vocabulary, the config and stapes's version to the metadata that is to be written.
void add_provenance(Transfer *transfer);

// These put the difference in words, and give NULL if there is none or the file is plain weights.
const char *vocabulary_difference(const Transfer *transfer);

// `groups` are those of the config's "features", "model" and "training" that count, with spaces between. A
// key that only one side has counts if `is_strict`, since another version of stapes may have other keys.
const char *config_difference(const Transfer *transfer, const char *groups, bool is_strict);

// Of the values that a resumed run must share, unless its graph is the same.
const char *run_config_difference(const Transfer *transfer);

// The version of stapes that wrote the file, or NULL if that is this program's.
const char *other_version(const Transfer *transfer);
