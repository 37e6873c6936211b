#include "runtime/pretrained/tensor_set.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/files.h"

static const char whole_name[] = "model.safetensors", index_name[] = "model.safetensors.index.json";
static const char *const foreign_names[] = {"pytorch_model.bin", "pytorch_model.bin.index.json",
                                            "tf_model.h5", "flax_model.msgpack"};

// A broken link counts, so that it is an error and not an absence.
static const char *file_in(Arena *arena, const char *folder, const char *name) {
  const char *path = join_path(arena, folder, name);
  struct stat status;
  return lstat(path, &status) == 0 ? path : NULL;
}

static const char *foreign_weights(Arena *arena, const char *folder) {
  for (int index = 0; index < COUNT_OF(foreign_names); index++)
    if (file_in(arena, folder, foreign_names[index]) != NULL) return foreign_names[index];
  return NULL;
}

bool folder_has_weights(Arena *arena, const char *folder) {
  return file_in(arena, folder, whole_name) || file_in(arena, folder, index_name) ||
         foreign_weights(arena, folder);
}

// ---- Opening

// PyTorch has had two names for each half of a normalised weight.
static const char *usual_name(Arena *arena, const char *name) {
  static const char *const renames[][2] = {{".parametrizations.weight.original0", ".weight_g"},
                                           {".parametrizations.weight.original1", ".weight_v"}};
  for (int index = 0; index < COUNT_OF(renames); index++)
    if (ends_with(name, renames[index][0]))
      return format_string(arena, "%.*s%s", (int)(strlen(name) - strlen(renames[index][0])), name,
                           renames[index][1]);
  return name;
}

static bool add_file(TensorSet *set, const char *path, int64_t offset) {
  SafetensorsFile *file = safetensors_open_at(set->arena, path, offset, set->diagnostics);
  if (file == NULL) return false;
  APPEND(set->arena, set->files, file);
  const SafetensorsTable *table = safetensors_table(file);
  for (int index = 0; index < table->tensors.count; index++) {
    const StoredTensor *stored = &table->tensors.items[index];
    APPEND(set->arena, set->tensors, (FoundTensor){usual_name(set->arena, stored->name), stored, file, path});
  }
  return true;
}

static bool add_shards(TensorSet *set, const char *index_path) {
  json_error_t error;
  const char *bytes = NULL, *text = NULL, *name = NULL;
  size_t length = 0;
  if ((bytes = read_file(set->arena, index_path, &length)) != NULL)
    text = text_from_bytes(set->arena, bytes, length);
  json_t *root = json_loads(text != NULL ? text : "", 0, &error), *shard = NULL;
  json_t *weight_map = json_object_get(root, "weight_map"), *opened = json_object();
  Location location = {index_path, root == NULL && error.line > 0 ? error.line : 0};
  bool added =
      json_object_size(weight_map) > 0 ||
      report_error(set->diagnostics, location, "expected JSON with a weight_map that names the shards");
  json_object_foreach(weight_map, name, shard) {
    const char *file_name = json_string_value(shard);
    if (!added || (file_name != NULL && json_object_get(opened, file_name) != NULL)) continue;
    if (file_name == NULL || strchr(file_name, '/') != NULL) {
      added = report_error(set->diagnostics, location,
                           "weight_map.%s: expected the name of a file in this folder", name);
      continue;
    }
    json_object_set(opened, file_name, shard);
    added = add_file(set, join_path(set->arena, set->path, file_name), 0);
  }
  json_decref(opened);
  json_decref(root);
  return added;
}

static bool add_folder(TensorSet *set) {
  const char *whole = file_in(set->arena, set->path, whole_name),
             *index = file_in(set->arena, set->path, index_name);
  if (whole != NULL) return add_file(set, whole, 0);
  if (index != NULL) return add_shards(set, index);
  const char *foreign = foreign_weights(set->arena, set->path);
  Location location = {set->path, 0};
  if (foreign != NULL)
    return report_error(
        set->diagnostics, location,
        "its weights are only in %s, and stapes reads safetensors. Download the model's "
        "model.safetensors, or make one with transformers' from_pretrained and save_pretrained",
        foreign);
  return report_error(set->diagnostics, location, "the folder has no %s%s", whole_name,
                      file_in(set->arena, set->path, "last.safetensors")
                          ? "; for a run's weights, name its last.safetensors"
                          : "");
}

static void complete_names(TensorSet *set) {
  if (set->base_prefix == NULL) return;
  for (int index = 0; index < set->tensors.count; index++)
    if (starts_with(set->tensors.items[index].name, set->base_prefix)) return;
  for (int index = 0; index < set->tensors.count; index++)
    set->tensors.items[index].name =
        format_string(set->arena, "%s%s", set->base_prefix, set->tensors.items[index].name);
}

bool open_tensor_set(TensorSet *set) {
  if (!(is_folder(set->path) ? add_folder(set) : add_file(set, set->path, 0))) return false;
  complete_names(set);
  return true;
}

bool open_tensor_set_at(TensorSet *set, int64_t offset) { return add_file(set, set->path, offset); }

void close_tensor_set(TensorSet *set) {
  for (int index = 0; index < set->files.count; index++) safetensors_close(set->files.items[index]);
  set->files.count = 0;
}

// ---- Reading

const FoundTensor *find_tensor(const TensorSet *set, const char *name) {
  for (int index = 0; index < set->tensors.count; index++)
    if (same_string(set->tensors.items[index].name, name)) return &set->tensors.items[index];
  return NULL;
}

bool has_shape(const StoredTensor *tensor, const int64_t *sizes, int rank) {
  return tensor->rank == rank && memcmp(tensor->sizes, sizes, sizeof *sizes * (size_t)rank) == 0;
}

const char *describe_shape(Arena *arena, const int64_t *sizes, int rank) {
  Text text = text_create(arena);
  for (int axis = 0; axis < rank; axis++) text_print(&text, "%s%" PRId64, axis > 0 ? ", " : "", sizes[axis]);
  return format_string(arena, "[%s]", text.bytes);
}

bool check_real(const TensorSet *set, const FoundTensor *tensor) {
  const char *type = tensor->stored->dtype;
  return same_string(type, "F32") || same_string(type, "F16") || same_string(type, "BF16") ||
         report_error(set->diagnostics, (Location){tensor->path, 0}, "'%s' is %s, and not F32, F16 or BF16",
                      tensor->stored->name, type);
}

static float from_bits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static float from_half(uint32_t bits) {
  uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
  float magnitude = exponent == 0    ? (float)fraction * 0x1p-24F
                    : exponent == 31 ? NAN
                                     : from_bits((exponent + 127 - 15) << 23 | fraction << 13);
  return bits >> 15 ? -magnitude : magnitude;
}

bool read_reals(const TensorSet *set, const FoundTensor *tensor, float *values) {
  const StoredTensor *stored = tensor->stored;
  if (!check_real(set, tensor) || !safetensors_read(tensor->file, stored, values, set->diagnostics))
    return false;
  bool is_narrow = !same_string(stored->dtype, "F32"), is_half = same_string(stored->dtype, "F16"),
       finite = true;
  int64_t count = stored->bytes / (is_narrow ? 2 : 4);
  // From the end, so that no element is overwritten before it is read.
  for (int64_t index = count - 1; is_narrow && index >= 0; index--) {
    uint16_t bits = 0;
    memcpy(&bits, (const char *)values + 2 * index, sizeof bits);
    values[index] = is_half ? from_half(bits) : from_bits((uint32_t)bits << 16);
  }
  for (int64_t index = 0; index < count; index++) finite &= isfinite(values[index]) != 0;
  return finite || report_error(set->diagnostics, (Location){tensor->path, 0},
                                "'%s' has values that are not finite", stored->name);
}
