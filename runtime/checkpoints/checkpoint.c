#include "runtime/checkpoints/checkpoint.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "runtime/checkpoints/safetensors.h"

enum { FORMAT_VERSION = 1, MAX_TENSOR_ERRORS = 10 };

// Weights can be loaded, and so must be checked, without the slots.
enum { WEIGHTS, SLOTS };
static const char *const checksum_keys[] = {"weights_checksum", "slots_checksum"};

// The state on its way to or from a file.
typedef struct {
  Arena *arena;
  Recognizer *recognizer;
  Location location;
  const StapesTensor *tensors;
  int count;
  void *buffer;  // Holds any one tensor.
  uint64_t checksums[2];
  SafetensorsFile *file;
} Transfer;

static Transfer begin_transfer(Recognizer *recognizer, const char *path) {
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

static bool end_transfer(Transfer *transfer, bool succeeded) {
  safetensors_close(transfer->file);
  arena_destroy(transfer->arena);
  return succeeded;
}

static StoredTensor stored_form(const Transfer *transfer, int index) {
  const StapesTensor *tensor = &transfer->tensors[index];
  StoredTensor stored = {stapes_name(transfer->recognizer->image, tensor->name),
                         tensor->element == STAPES_F32 ? "F32" : "I32", .rank = (int)tensor->rank};
  memcpy(stored.sizes, tensor->sizes, sizeof stored.sizes);
  return stored;
}

static const char *describe_type(Arena *arena, const StoredTensor *tensor) {
  Text text = text_create(arena);
  text_print(&text, "%s [", tensor->dtype);
  for (int axis = 0; axis < tensor->rank; axis++)
    text_print(&text, "%s%" PRId64, axis ? ", " : "", tensor->sizes[axis]);
  text_print(&text, "]");
  return text.bytes;
}

static uint64_t hash_string(const char *string, uint64_t seed) {
  return XXH3_64bits_withSeed(string, strlen(string), seed);
}

static const char *hexadecimal(Arena *arena, uint64_t hash) {
  return format_string(arena, "%016" PRIx64, hash);
}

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

static const char *model_fingerprint(const Transfer *transfer) {
  const ProgramSettings *settings = &transfer->recognizer->settings;
  Arena *arena = transfer->arena;
  uint64_t hash = hash_string(format_string(arena, "%s %s %d %s", settings->model, settings->decoder,
                                            settings->sample_rate, settings->fingerprint),
                              0);
  for (int index = 0; index < transfer->count; index++) {
    StoredTensor stored = stored_form(transfer, index);
    hash += hash_string(describe_type(arena, &stored),
                        hash_string(stored.name, (uint64_t)transfer->tensors[index].role));
  }
  return hexadecimal(arena, hash);
}

static const char *describe_batching(Arena *arena, const ProgramSettings *settings) {
  Text text = text_create(arena);
  for (int index = 0; index < settings->bucket_count; index++) {
    StapesBucket bucket = settings->buckets[index];
    text_print(&text, "%" PRId64 " of %.9gx%" PRId64 ", ", bucket.batch,
               (double)bucket.samples / settings->sample_rate, bucket.tokens);
  }
  text_print(&text, "%d a step, %s", settings->accumulation_steps,
             settings->shuffle ? "shuffled" : "in order");
  return text.bytes;
}

// The metadata that a resumed run must match.
typedef struct {
  const char *key, *value;
  const char *difference;
  bool is_readable;  // Whether a message gains by showing the value.
} Trait;

typedef struct {
  Trait items[5];
} Traits;

static const char *vocabulary_fingerprint(const Transfer *transfer) {
  return hexadecimal(transfer->arena, tokenizer_fingerprint(transfer->recognizer->tokenizer));
}

static Traits traits_of(const Transfer *transfer, RunIdentity run) {
  Arena *arena = transfer->arena;
  return (Traits){{
      {"vocabulary", vocabulary_fingerprint(transfer), "another vocabulary", false},
      {"model", model_fingerprint(transfer), "another model or config", false},
      {"batching", describe_batching(arena, &transfer->recognizer->settings), "other batches", true},
      {"seed", format_string(arena, "%d", run.seed), "another --seed", true},
      {"data", hexadecimal(arena, run.data_fingerprint), "other --data", false},
  }};
}

// ---- Saving

static const void *fetch_tensor(void *context, int index) {
  Transfer *transfer = context;
  const StapesTensor *tensor = &transfer->tensors[index];
  bool read = recognizer_read(transfer->recognizer, tensor, transfer->buffer, stapes_element_count(tensor));
  return read ? transfer->buffer : NULL;
}

static bool save(Transfer *transfer, RunIdentity run, int64_t step) {
  Arena *arena = transfer->arena;
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  SafetensorsTable table = {0};
  for (int index = 0; index < transfer->count; index++) {
    APPEND(arena, table.tensors, stored_form(transfer, index));
    if (fetch_tensor(transfer, index) == NULL) return false;
    if (!inspect_buffer(transfer, index))
      return report_error(diagnostics, transfer->location,
                          "step %" PRId64 " is not saved, because '%s' is not finite", step,
                          table.tensors.items[index].name);
  }
  APPEND(arena, table.metadata,
         (StoredMetadata){"stapes_checkpoint", format_string(arena, "%d", FORMAT_VERSION)});
  APPEND(arena, table.metadata, (StoredMetadata){"step", format_string(arena, "%" PRId64, step)});
  Traits traits = traits_of(transfer, run);
  for (int index = 0; index < COUNT_OF(traits.items); index++)
    APPEND(arena, table.metadata, (StoredMetadata){traits.items[index].key, traits.items[index].value});
  for (int part = WEIGHTS; part <= SLOTS; part++)
    APPEND(arena, table.metadata,
           (StoredMetadata){checksum_keys[part], hexadecimal(arena, transfer->checksums[part])});
  return write_safetensors_from(transfer->location.file, &table, fetch_tensor, transfer, diagnostics);
}

bool save_checkpoint(Recognizer *recognizer, const char *path, RunIdentity run, int64_t step) {
  Transfer transfer = begin_transfer(recognizer, path);
  return end_transfer(&transfer, save(&transfer, run, step));
}

// ---- Loading

static const char *metadata(const Transfer *transfer, const char *key) {
  const char *value = safetensors_metadata(transfer->file, key);
  return value != NULL ? value : "";
}

static bool is_checkpoint(const Transfer *transfer) {
  return metadata(transfer, "stapes_checkpoint")[0] != '\0';
}

static bool open_file(Transfer *transfer) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  transfer->file = safetensors_open(transfer->arena, transfer->location.file, diagnostics);
  if (transfer->file == NULL) return false;
  const char *version = metadata(transfer, "stapes_checkpoint");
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
    const char *wanted_type = describe_type(transfer->arena, &wanted);
    const char *found_type = found != NULL ? describe_type(transfer->arena, found) : "missing";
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

static bool load_tensors(Transfer *transfer, bool with_slots) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  if (!check_shapes(transfer, with_slots) || !check_leftovers(transfer)) return false;
  for (int index = 0; index < transfer->count; index++) {
    const StapesTensor *tensor = &transfer->tensors[index];
    if (tensor->role == STAPES_SLOT && !with_slots) continue;
    const char *name = stored_form(transfer, index).name;
    if (!safetensors_read(transfer->file, safetensors_find(transfer->file, name), transfer->buffer,
                          diagnostics))
      return false;
    if (!inspect_buffer(transfer, index))
      return report_error(diagnostics, transfer->location, "'%s' has values that are not finite", name);
    if (!recognizer_write(transfer->recognizer, tensor, transfer->buffer, stapes_element_count(tensor)))
      return false;
  }
  for (int part = WEIGHTS; is_checkpoint(transfer) && part <= (with_slots ? SLOTS : WEIGHTS); part++)
    if (!same_string(metadata(transfer, checksum_keys[part]),
                     hexadecimal(transfer->arena, transfer->checksums[part])))
      return report_error(diagnostics, transfer->location,
                          "the checkpoint is damaged: its tensors do not match its %s", checksum_keys[part]);
  return true;
}

static bool check_same_run(const Transfer *transfer, RunIdentity run, int64_t *step) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  static const char advice[] = "repeat that run's command to resume it, or train into another --out folder";
  char *end = NULL;
  *step = strtoll(metadata(transfer, "step"), &end, 10);
  if (!is_checkpoint(transfer) || *end != '\0' || *step < 1 || *step > INT32_MAX)
    return report_error(diagnostics, transfer->location,
                        "this is not the checkpoint of a run; train into another --out folder");
  Traits traits = traits_of(transfer, run);
  for (int index = 0; index < COUNT_OF(traits.items); index++) {
    Trait trait = traits.items[index];
    const char *saved = metadata(transfer, trait.key);
    if (same_string(saved, trait.value)) continue;
    const char *values =
        trait.is_readable ? format_string(transfer->arena, " (%s; now %s)", saved, trait.value) : "";
    return report_error(diagnostics, transfer->location, "the checkpoint is of a run with %s%s; %s",
                        trait.difference, values, advice);
  }
  return true;
}

bool resume_checkpoint(Recognizer *recognizer, const char *path, RunIdentity run, int64_t *step) {
  Transfer transfer = begin_transfer(recognizer, path);
  return end_transfer(&transfer, open_file(&transfer) && check_same_run(&transfer, run, step) &&
                                     load_tensors(&transfer, true));
}

static bool check_same_vocabulary(const Transfer *transfer) {
  return !is_checkpoint(transfer) ||
         same_string(metadata(transfer, "vocabulary"), vocabulary_fingerprint(transfer)) ||
         report_error(transfer->recognizer->diagnostics, transfer->location,
                      "the checkpoint was trained with another vocabulary than this program's");
}

bool load_model_weights(Recognizer *recognizer, const char *path) {
  Transfer transfer = begin_transfer(recognizer, path);
  return end_transfer(
      &transfer, open_file(&transfer) && check_same_vocabulary(&transfer) && load_tensors(&transfer, false));
}
