// Adafactor (Shazeer and Stern 2018), without momentum, as Tensor2Tensor and Keras have it.
#pragma once

#include "models/training/optimizer.h"

// The schedule's rate, as `relative_step` limits it.
Node *adafactor_rate(Builder *builder, const AdafactorSpec *spec, Node *rate, Node *step);

// Updates the weight's slots, and returns what to take from the weight.
Node *adafactor_change(Update *update, const Weight *weight, Node *gradient, Node *finite);
