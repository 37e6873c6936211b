// A module as text that parses back. docs/ir.md describes it.
#pragma once

#include "ir/graph.h"

void print_module(Text *text, const Module *module);

// The module, verified, or NULL after reporting the first error. `origin` is the place of the text's first
// line.
Module *parse_module(Arena *arena, Diagnostics *diagnostics, Location origin, const char *text,
                     size_t length);
