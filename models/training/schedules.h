// Learning-rate schedules. frontend/spec.h has their formulas.
#pragma once

#include "frontend/spec.h"
#include "ir/ops.h"

// `step` is an i32 scalar: the number of updates done so far.
Node *scheduled_rate(Builder *builder, const ScheduleSpec *spec, Node *step);

// base^exponent, for a base of at least 0.
Node *power_of(Builder *builder, double base, Node *exponent);
