#include "runtime/checkpoints/transfer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { FORMAT_VERSION = 1, MAX_TENSOR_ERRORS = 10 };

// Weights can be loaded, and so must be checked, without the slots.
enum { WEIGHTS, SLOTS };
static const char *const checksum_keys[] = {"weights_checksum", "slots_checksum"};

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

uint64_t hash_string(const char *string, uint64_t seed) {
  return XXH3_64bits_withSeed(string, strlen(string), seed);
}

const char *hexadecimal(Arena *arena, uint64_t hash) { return format_string(arena, "%016" PRIx64, hash); }

// Adds the tensor in the buffer to its checksum, and says whether it is fit to compute with.
static bool inspect_buffer(Transfer *transfer, int index) {
  const StapesTensor *tensor = &transfer->tensors[index];
  int64_t count = stapes_element_count(tensor);
  uint64_t seed = hash_string(stored_form(transfer, index).name, 0);
  transfer->checksums[tensor->role == STAPES_SLOT ? SLOTS : WEIGHTS] +=
      XXH3_64bits_withSeed(transfer->buffer, 4 * (size_t)count, seed);
  if (tensor->role == STAPES_SLOT || tensor->element != STAPES_F32) return true;
  bool finite = true;
  for (int64_t element = 0; element < count; element++)
    finite &= isfinite(((float *)transfer->buffer)[element]) != 0;
  return finite;
}

const char *vocabulary_fingerprint(const Transfer *transfer) {
  return hexadecimal(transfer->arena, tokenizer_fingerprint(transfer->recognizer->tokenizer));
}

// ---- Saving

static bool read_tensor(Transfer *transfer, const StapesTensor *tensor) {
  return recognizer_read(transfer->recognizer, tensor, transfer->buffer, stapes_element_count(tensor));
}

bool checksum_weights(Recognizer *recognizer, uint64_t *checksum) {
  Transfer transfer = begin_transfer(recognizer, NULL);
  bool read = true;
  for (int index = 0; read && index < transfer.count; index++) {
    if (transfer.tensors[index].role == STAPES_SLOT) continue;
    read = read_tensor(&transfer, &transfer.tensors[index]);
    inspect_buffer(&transfer, index);
  }
  *checksum = transfer.checksums[WEIGHTS];
  return end_transfer(&transfer, read);
}

static const void *fetch_tensor(void *context, int index) {
  Transfer *transfer = context;
  const StapesTensor *tensor = transfer->table.tensors.items[index].data;
  return read_tensor(transfer, tensor) ? transfer->buffer : NULL;
}

static void add_metadata(Transfer *transfer, const char *key, const char *value) {
  APPEND(transfer->arena, transfer->table.metadata, (StoredMetadata){key, value});
}

bool save_tensors(Transfer *transfer, int64_t step, bool with_slots) {
  Arena *arena = transfer->arena;
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  for (int index = 0; index < transfer->count; index++) {
    if (transfer->tensors[index].role == STAPES_SLOT && !with_slots) continue;
    StoredTensor stored = stored_form(transfer, index);
    stored.data = &transfer->tensors[index];
    APPEND(arena, transfer->table.tensors, stored);
    if (!read_tensor(transfer, &transfer->tensors[index])) return false;
    if (!inspect_buffer(transfer, index))
      return report_error(diagnostics, transfer->location,
                          "step %" PRId64 " is not saved, because '%s' is not finite", step, stored.name);
  }
  add_metadata(transfer, "stapes_checkpoint", format_string(arena, "%d", FORMAT_VERSION));
  add_metadata(transfer, "step", format_string(arena, "%" PRId64, step));
  add_metadata(transfer, "vocabulary", vocabulary_fingerprint(transfer));
  for (int part = WEIGHTS; part <= (with_slots ? SLOTS : WEIGHTS); part++)
    add_metadata(transfer, checksum_keys[part], hexadecimal(arena, transfer->checksums[part]));
  return write_safetensors_from(transfer->location.file, &transfer->table, fetch_tensor, transfer,
                                diagnostics);
}

// ---- Loading

const char *transferred_metadata(const Transfer *transfer, const char *key) {
  const char *value = safetensors_metadata(transfer->file, key);
  return value != NULL ? value : "";
}

bool is_checkpoint(const Transfer *transfer) {
  return transferred_metadata(transfer, "stapes_checkpoint")[0] != '\0';
}

bool open_transferred_file(Transfer *transfer) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  transfer->file = safetensors_open(transfer->arena, transfer->location.file, diagnostics);
  if (transfer->file == NULL) return false;
  const char *version = transferred_metadata(transfer, "stapes_checkpoint");
  if (!is_checkpoint(transfer) || strtol(version, NULL, 10) == FORMAT_VERSION) return true;
  return report_error(
      diagnostics, transfer->location,
      "the checkpoint has format version %s and this program reads %d; compile it with a newer stapes",
      version, FORMAT_VERSION);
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
    if (starts_with(name, "optimizer/") || stapes_find_tensor(transfer->recognizer->image, NULL, name))
      continue;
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
  if (!inspect_buffer(transfer, index))
    return report_error(diagnostics, transfer->location, "'%s' has values that are not finite", name);
  return recognizer_write(transfer->recognizer, tensor, transfer->buffer, stapes_element_count(tensor));
}

bool load_tensors(Transfer *transfer, bool with_slots) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  if (!check_shapes(transfer, with_slots) || !check_leftovers(transfer)) return false;
  for (int index = 0; index < transfer->count; index++)
    if ((with_slots || transfer->tensors[index].role != STAPES_SLOT) && !load_tensor(transfer, index))
      return false;
  for (int part = WEIGHTS; is_checkpoint(transfer) && part <= (with_slots ? SLOTS : WEIGHTS); part++)
    if (!same_string(transferred_metadata(transfer, checksum_keys[part]),
                     hexadecimal(transfer->arena, transfer->checksums[part])))
      return report_error(diagnostics, transfer->location,
                          "the checkpoint is damaged: its tensors do not match its %s", checksum_keys[part]);
  return true;
}
