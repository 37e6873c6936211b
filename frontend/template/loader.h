// Finds and reads template files.
#pragma once

#include "frontend/template/parser.h"

// NULL once the evaluator has failed.
const Template *template_load(Evaluator *evaluator, const char *path);

// The file that `importer` means by `name`: under `repodir`, beside the importer or in the working directory.
// NULL if it is in none of them.
const char *template_find(Arena *arena, const char *repodir, const char *importer, const char *name);

// The working directory or, if the config's imports do not resolve from there, the nearest folder above the
// config from which they do.
const char *template_default_repodir(Arena *arena, const Template *config);
