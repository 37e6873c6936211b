// The all-reduces of a program that trains on several replicas, as its report lists them.
#pragma once

#include <jansson.h>

#include "runtime/recognizer/settings.h"

// In the order in which a step starts them: `per` ("batch" or "update"), `bytes` and `values`. They are those
// of the last bucket; every bucket's hold the same values.
json_t *list_all_reduces(const StapesHeader *image);

// Prints nothing if there is none.
void print_all_reduces(FILE *stream, const StapesHeader *image);
