// A replica checks only its share of the audio, and may later be dealt any row. So a file that one machine
// lacks, or has only a part of, could end the job in the middle of an epoch.
#pragma once

#include "runtime/data/manifest.h"
#include "runtime/replicas/replicas.h"

// Fails on all if a row's file has another size on some machine than on the leader's. One that all lack is
// the row's fault, and passes. All replicas must have the same rows.
bool check_same_files(Replicas *replicas, Manifest manifest);
