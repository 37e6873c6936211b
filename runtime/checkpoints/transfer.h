// A program's state on its way to or from a file: what checkpoint.c and weights.c share.
#pragma once

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/checkpoints/integrity.h"

typedef struct {
  Arena *arena;
  Recognizer *recognizer;
  Location location;
  const StapesTensor *tensors;
  int count;
  void *buffer;            // Holds any one tensor.
  SafetensorsFile *file;   // That is being read.
  SafetensorsTable table;  // That is to be written.
} Transfer;

Transfer begin_transfer(Recognizer *recognizer, const char *path);

// Returns `succeeded`.
bool end_transfer(Transfer *transfer, bool succeeded);

StoredTensor stored_form(const Transfer *transfer, int index);
const char *describe_tensor(Arena *arena, const StoredTensor *tensor);

void add_metadata(Transfer *transfer, const char *key, const char *value);

// Writes the tensors, with the table's metadata and that which every checkpoint has.
bool save_tensors(Transfer *transfer, int64_t step, bool with_slots);

// Refuses a checkpoint that is newer, or damaged in what is to be loaded.
bool open_transferred_file(Transfer *transfer, bool with_slots);

// "" if the file lacks the key.
const char *transferred_metadata(const Transfer *transfer, const char *key);
bool is_checkpoint(const Transfer *transfer);

// The file must have this tensor in its shape.
bool load_tensor(Transfer *transfer, int index);

// The file must have all that are asked for, in their shapes.
bool load_tensors(Transfer *transfer, bool with_slots);

// Opens the file, checks that it is meant for this model, and loads all but the slots.
bool load_transferred_weights(Transfer *transfer);
