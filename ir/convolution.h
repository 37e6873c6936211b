// What passes need to know to do a convolution along its frequency axis in another way.
#pragma once

#include "ir/ops.h"

enum { FREQUENCY_AXIS = 2 };

// Whether the node is a convolution in two dimensions, with filters, whose frequency axis is dense, static
// and not dilated.
bool convolves_fixed_frequencies(const Node *node);
int64_t zeros_before_frequencies(const Node *convolution);
