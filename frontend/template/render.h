// Renders the part of Jinja that configs use. docs/configs.md lists it, and where it is stricter than Jinja.
#pragma once

#include "frontend/template/passage.h"

// `variables` are "NAME=VALUE". Every span of the result has a location. NULL once an error has been
// reported.
const Passage *template_render(Arena *arena, const char *path, const char *const *variables,
                               int variable_count, Diagnostics *diagnostics);
