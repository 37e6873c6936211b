// What `info` and `stapes plan` print of a program for inference.
#pragma once

#include <stdio.h>

#include "runtime/core/stapes.h"

void print_inference_report(FILE *stream, const StapesHeader *image, bool as_json);
