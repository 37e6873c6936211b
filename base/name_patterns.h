// Patterns that choose tensors and layers by name.
#pragma once

#include "base/diagnostics.h"

// A name is parts with `.` or `/` between them. A pattern is a shell's (`*`, `?`, `[0-3]`), and matches if it
// fits any run of whole parts: "encoder.layers.1" matches "model.encoder.layers.1.fc1.bias", and neither
// "model.encoder.layers.11.fc1.bias" nor "model.decoder.encoder_attn.layers.1".
bool name_matches(const char *pattern, const char *name);

typedef struct {
  const char *text;
  const char *key;  // Of the config, for messages.
  Location location;
} NamePattern;

typedef LIST(NamePattern) NamePatterns;

bool any_pattern_matches(NamePatterns patterns, const char *name);

// From patterns with spaces between them.
NamePatterns name_patterns(Arena *arena, const char *texts);
