// Holds what stapes would build now against a lock, and against budgets.
#pragma once

#include "cli/check/findings.h"
#include "cli/check/fingerprint.h"
#include "cli/check/flags.h"

void compare_budgets(Findings *findings, const CheckFlags *flags, const Lock *now);
void compare_structure(Findings *findings, const CheckFlags *flags, const Lock *locked, const Lock *now);

// Without `locked`, it only finds numbers that are not finite.
void compare_numbers(Findings *findings, const CheckFlags *flags, const LockSection *locked,
                     const Fingerprint *now);

// The one that was given, or else the default.
double allowed_share(const CheckFlags *flags, int index);
