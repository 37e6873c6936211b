// A lock's settings: the options that it was made with, which hold again whenever it is checked.
#pragma once

#include "cli/buckets.h"
#include "cli/check/lock.h"

// Takes from `lock`, which may be NULL, each option that was not given, and settles the device.
bool adopt_settings(Invocation *invocation, const Lock *lock);

// As `compile` would have them. Data is read only to choose buckets, or for --data.
bool plan_locked_buckets(const Invocation *given, const Lock *lock, const Spec *spec, const Model *model,
                         BucketList *buckets);

// As in "4x30".
const char *bucket_name(Arena *arena, const Spec *spec, StapesBucket bucket);

void record_settings(Lock *lock, const Arguments *arguments, const Spec *spec, BucketList buckets);
