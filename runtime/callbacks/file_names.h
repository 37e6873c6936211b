// The names of checkpoints, from patterns with Python's format fields, as in {epoch:02d}-{val_loss:.2f}.
#pragma once

#include "runtime/callbacks/callbacks.h"

// Returns NULL, or what is wrong with the pattern. The fields are epoch, batch, step, loss and, if the
// standing is evaluated, val_loss, val_wer and val_cer.
const char *fill_name_pattern(Arena *arena, const char *pattern, const Standing *standing, const char **name);
