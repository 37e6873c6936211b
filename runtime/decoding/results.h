// A test set's results, as TensorFlowASR gives them.
#pragma once

#include "runtime/decoding/decode.h"

// Decodes every row, writes the file of transcripts and prints the error rates. The data set needs no labels.
bool test_dataset(Recognizer *recognizer, const Dataset *dataset, const char *results_path, FILE *output,
                  bool as_json);
