// Recognises masks: selects between a value and zeros.
#pragma once

#include "ir/graph.h"

bool is_mask(const Node *node);
// Whether it is a mask whose condition is the same all along those axes.
bool masks_whole_lines(const Node *node, Integers axes);
