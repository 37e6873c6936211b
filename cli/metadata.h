// TensorFlowASR's metadata files: for each stage, the number of rows and the greatest lengths.
#pragma once

#include "cli/commands.h"
#include "runtime/data/lengths.h"

// Nothing is taken from the data set's file, so all that is wrong with it is a warning. As for TensorFlowASR,
// it need not exist.
void check_metadata(const Invocation *invocation, const DatasetSpec *dataset, RowLengths rows, int row_count,
                    int sample_rate);
