// Prints a finished census to standard output.
#pragma once

#include "cli/data/census.h"

void print_census(const Census *census);
void print_census_as_json(const Census *census);
