// The options of `stapes vocab`. Each stands for a --set of the config's decoder_config.
#pragma once

#include "cli/option_values.h"

ReadOption take_vocabulary_type, take_vocabulary_size;

const char *const *vocabulary_types(int *count);

// Once all options are read.
bool check_vocab_arguments(const OptionReader *reader);
