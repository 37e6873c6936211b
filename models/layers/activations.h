// Activation functions, composed of elementwise ops.
#pragma once

#include "frontend/spec.h"
#include "ir/ops.h"

Node *apply_activation(Builder *builder, Node *input, Activation activation);

// The first half of the last axis, times the sigmoid of the second.
Node *gated_linear_unit(Builder *builder, Node *input);
