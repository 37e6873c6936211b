// What the spec knows of a Hugging Face model folder, and which of a model's weights are to be trained.
#pragma once

#include "base/name_patterns.h"

typedef struct {
  double seconds;
  int tokens, batch;
} UsualBucket;

// A JSON file as `stapes export` is to write it.
typedef struct {
  const char *name, *text;
} ChangedFile;

// The model's variables have the names and layouts of the folder's tensors.
typedef struct {
  const char *folder;  // NULL for a model that comes from none.
  Location location;
  const char *base_prefix;        // That the names lack in a checkpoint without a head, such as "model.".
  NamePatterns unused_tensors;    // That the folder may hold and the model does not need.
  NamePatterns optional_tensors;  // That the folder may lack. They start anew.
  NamePatterns tied_tensors;      // None, or a weight and another name that the folder may have for it.
  bool has_new_head;              // For another vocabulary, so the folder's own is not read.
  LIST(UsualBucket) buckets;      // For want of data to choose them from.
  LIST(ChangedFile) changed_files;
} PretrainedSpec;

#define CTC_HEAD_MODULE "lm_head"

// Low-rank adaptation (Hu et al. 2021): a layer's weight W is frozen, and W + alpha / rank * B A takes its
// place.
typedef struct {
  NamePatterns layers;  // None if it is off.
  int rank;
  double alpha, dropout;
} LoraSpec;

// A weight is frozen if it matches `frozen`, or LoRA is on, unless it matches `trainable`.
typedef struct {
  NamePatterns frozen, trainable;
  LoraSpec lora;
} TuningSpec;
