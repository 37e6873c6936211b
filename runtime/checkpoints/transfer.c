#include "runtime/checkpoints/transfer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "runtime/checkpoints/provenance.h"

enum { MAX_TENSOR_ERRORS = 10 };

Transfer begin_transfer(Recognizer *recognizer, const char *path) {
  Transfer transfer = {arena_create(),
                       recognizer,
                       {path, 0},
                       STAPES_TABLE(recognizer->image, StapesTensor, tensors),
                       .count = (int)recognizer->image->state_count};
  int64_t largest = 0;
  for (int index = 0; index < transfer.count; index++)
    if (transfer.tensors[index].bytes > largest) largest = transfer.tensors[index].bytes;
  transfer.buffer = arena_allocate(transfer.arena, (size_t)largest);
  return transfer;
}

bool end_transfer(Transfer *transfer, bool succeeded) {
  safetensors_close(transfer->file);
  arena_destroy(transfer->arena);
  return succeeded;
}

StoredTensor stored_form(const Transfer *transfer, int index) {
  const StapesTensor *tensor = &transfer->tensors[index];
  StoredTensor stored = {stapes_name(transfer->recognizer->image, tensor->name),
                         tensor->element == STAPES_F32 ? "F32" : "I32", .rank = (int)tensor->rank};
  memcpy(stored.sizes, tensor->sizes, sizeof stored.sizes);
  return stored;
}

const char *describe_tensor(Arena *arena, const StoredTensor *tensor) {
  Text text = text_create(arena);
  text_print(&text, "%s [", tensor->dtype);
  for (int axis = 0; axis < tensor->rank; axis++)
    text_print(&text, "%s%" PRId64, axis ? ", " : "", tensor->sizes[axis]);
  text_print(&text, "]");
  return text.bytes;
}

// Whether the tensor in the buffer is fit to compute with.
static bool is_buffer_finite(const Transfer *transfer, int index) {
  const StapesTensor *tensor = &transfer->tensors[index];
  if (tensor->role == STAPES_SLOT || tensor->element != STAPES_F32) return true;
  bool finite = true;
  for (int64_t element = 0, count = stapes_element_count(tensor); element < count; element++)
    finite &= isfinite(((float *)transfer->buffer)[element]) != 0;
  return finite;
}

// ---- Saving

static bool read_tensor(Transfer *transfer, const StapesTensor *tensor) {
  return recognizer_read(transfer->recognizer, tensor, transfer->buffer, stapes_element_count(tensor));
}

static bool read_and_sum(Transfer *transfer, int index, TensorChecksums *checksums) {
  const StapesTensor *tensor = &transfer->tensors[index];
  if (!read_tensor(transfer, tensor)) return false;
  add_to_checksums(checksums, stored_form(transfer, index).name, transfer->buffer,
                   4 * (size_t)stapes_element_count(tensor));
  return true;
}

bool checksum_weights(Recognizer *recognizer, uint64_t *checksum) {
  Transfer transfer = begin_transfer(recognizer, NULL);
  TensorChecksums checksums = {0};
  bool read = true;
  for (int index = 0; read && index < transfer.count; index++)
    read = transfer.tensors[index].role == STAPES_SLOT || read_and_sum(&transfer, index, &checksums);
  *checksum = checksums.weights;
  return end_transfer(&transfer, read);
}

static const void *fetch_tensor(void *context, int index) {
  Transfer *transfer = context;
  const StapesTensor *tensor = transfer->table.tensors.items[index].data;
  return read_tensor(transfer, tensor) ? transfer->buffer : NULL;
}

void add_metadata(Transfer *transfer, const char *key, const char *value) {
  APPEND(transfer->arena, transfer->table.metadata, (StoredMetadata){key, value});
}

bool save_tensors(Transfer *transfer, int64_t step, bool with_slots) {
  Arena *arena = transfer->arena;
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  TensorChecksums checksums = {0};
  for (int index = 0; index < transfer->count; index++) {
    if (transfer->tensors[index].role == STAPES_SLOT && !with_slots) continue;
    StoredTensor stored = stored_form(transfer, index);
    stored.data = &transfer->tensors[index];
    APPEND(arena, transfer->table.tensors, stored);
    if (!read_and_sum(transfer, index, &checksums)) return false;
    if (!is_buffer_finite(transfer, index))
      return report_error(diagnostics, transfer->location,
                          "step %" PRId64 " is not saved, because '%s' is not finite", step, stored.name);
  }
  add_metadata(transfer, "step", format_string(arena, "%" PRId64, step));
  add_provenance(transfer);
  seal_checkpoint(arena, &transfer->table, checksums, with_slots);
  return write_safetensors_from(transfer->location.file, &transfer->table, fetch_tensor, transfer,
                                diagnostics);
}

// ---- Loading

const char *transferred_metadata(const Transfer *transfer, const char *key) {
  const char *value = safetensors_metadata(transfer->file, key);
  return value != NULL ? value : "";
}

bool is_checkpoint(const Transfer *transfer) { return is_sealed(transfer->file); }

bool open_transferred_file(Transfer *transfer, bool with_slots) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  transfer->file = safetensors_open(transfer->arena, transfer->location.file, diagnostics);
  return transfer->file != NULL &&
         check_integrity(transfer->file, transfer->location.file, with_slots, diagnostics);
}

static bool check_shapes(const Transfer *transfer, bool with_slots) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  int problems = 0;
  for (int index = 0; index < transfer->count; index++) {
    if (transfer->tensors[index].role == STAPES_SLOT && !with_slots) continue;
    StoredTensor wanted = stored_form(transfer, index);
    const StoredTensor *found = safetensors_find(transfer->file, wanted.name);
    const char *wanted_type = describe_tensor(transfer->arena, &wanted);
    const char *found_type = found != NULL ? describe_tensor(transfer->arena, found) : "missing";
    if (!same_string(wanted_type, found_type) && ++problems <= MAX_TENSOR_ERRORS)
      report_error(diagnostics, transfer->location, "'%s' is %s in the file and %s in the model", wanted.name,
                   found_type, wanted_type);
  }
  if (problems > MAX_TENSOR_ERRORS)
    report_error(diagnostics, transfer->location, "%d more tensors do not fit", problems - MAX_TENSOR_ERRORS);
  return problems == 0;
}

// Other tools' files may hold things beside the model. In a checkpoint, they are the rest of a larger model.
static bool check_leftovers(const Transfer *transfer) {
  const SafetensorsTable *table = safetensors_table(transfer->file);
  const char *example = NULL;
  int count = 0;
  for (int index = 0; index < table->tensors.count; index++) {
    const char *name = table->tensors.items[index].name;
    if (is_slot_name(name) || stapes_find_tensor(transfer->recognizer->image, NULL, name)) continue;
    if (count++ == 0) example = name;
  }
  if (count == 0) return true;
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  if (is_checkpoint(transfer))
    return report_error(diagnostics, transfer->location, "the checkpoint is of another model, which has '%s'",
                        example);
  report_warning(diagnostics, transfer->location, "the model has no use for %d of the tensors, such as '%s'",
                 count, example);
  return true;
}

bool load_tensor(Transfer *transfer, int index) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  const StapesTensor *tensor = &transfer->tensors[index];
  const char *name = stored_form(transfer, index).name;
  if (!safetensors_read(transfer->file, safetensors_find(transfer->file, name), transfer->buffer,
                        diagnostics))
    return false;
  if (!is_buffer_finite(transfer, index))
    return report_error(diagnostics, transfer->location, "'%s' has values that are not finite", name);
  return recognizer_write(transfer->recognizer, tensor, transfer->buffer, stapes_element_count(tensor));
}

bool load_tensors(Transfer *transfer, bool with_slots) {
  if (!check_shapes(transfer, with_slots) || !check_leftovers(transfer)) return false;
  for (int index = 0; index < transfer->count; index++)
    if ((with_slots || transfer->tensors[index].role != STAPES_SLOT) && !load_tensor(transfer, index))
      return false;
  return true;
}
