#include "runtime/checkpoints/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/map.h"

static const char metadata_key[] = "__metadata__";
enum { MAX_TABLE_BYTES = 100 * 1000 * 1000 };  // The format's own limit.

// -1 for a type that is not known, a negative size or an overflow.
static int64_t bytes_of(const StoredTensor *tensor) {
  static const struct {
    const char *name;
    int bytes;
  } types[] = {{"F32", 4}, {"I32", 4}, {"U32", 4},  {"F64", 8}, {"I64", 8}, {"U64", 8}, {"F16", 2},
               {"I16", 2}, {"U16", 2}, {"BF16", 2}, {"I8", 1},  {"U8", 1},  {"BOOL", 1}};
  int64_t bytes = -1;
  for (int index = 0; index < COUNT_OF(types); index++)
    if (same_string(types[index].name, tensor->dtype)) bytes = types[index].bytes;
  for (int axis = 0; axis < tensor->rank; axis++)
    if (bytes < 0 || tensor->sizes[axis] < 0 || __builtin_mul_overflow(bytes, tensor->sizes[axis], &bytes))
      return -1;
  return bytes;
}

const char *safetensors_name(Arena *arena, const char *path) {
  static const char *const suffixes[] = {".safetensors", ".h5", ".hdf5", ".keras"};
  size_t length = strlen(path);
  for (int index = 0; index < COUNT_OF(suffixes); index++)
    if (ends_with(path, suffixes[index])) length -= strlen(suffixes[index]);
  return format_string(arena, "%.*s.safetensors", (int)length, path);
}

// ---- Writing

static int append_to_text(const char *bytes, size_t length, void *text) {
  text_append(text, bytes, length);
  return 0;
}

// The table's length and the table, padded so that the tensors after it are aligned.
static bool encode_table(const SafetensorsTable *table, Text *text) {
  json_t *root = json_object(), *metadata = json_object();
  int failed = json_object_set_new(root, metadata_key, metadata);
  for (int index = 0; index < table->metadata.count; index++)
    failed |= json_object_set_new(metadata, table->metadata.items[index].key,
                                  json_string(table->metadata.items[index].value));
  json_int_t end = 0;
  for (int index = 0; index < table->tensors.count; index++) {
    const StoredTensor *tensor = &table->tensors.items[index];
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->rank; axis++)
      json_array_append_new(shape, json_integer(tensor->sizes[axis]));
    json_int_t begin = end;
    end += bytes_of(tensor);
    failed |= end < begin || json_object_get(root, tensor->name) != NULL;
    failed |= json_object_set_new(
        root, tensor->name,
        json_pack("{s:s, s:o, s:[II]}", "dtype", tensor->dtype, "shape", shape, "data_offsets", begin, end));
  }
  uint64_t length = 0;
  text_append(text, &length, sizeof length);
  failed |= json_dump_callback(root, append_to_text, text, JSON_COMPACT);
  json_decref(root);
  while (text->length % 8 != 0) text_append(text, " ", 1);
  length = text->length - sizeof length;
  memcpy(text->bytes, &length, sizeof length);
  return failed == 0;
}

// Makes a rename survive a power cut, on file systems that can promise it.
static void sync_folder(const char *folder) {
  int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

// Clears `supplied` if it is the source that has failed.
static bool write_contents(FILE *file, Text head, const SafetensorsTable *table, TensorSource source,
                           void *context, bool *supplied) {
  bool written = fwrite(head.bytes, 1, head.length, file) == head.length;
  for (int index = 0; written && index < table->tensors.count; index++) {
    size_t bytes = (size_t)bytes_of(&table->tensors.items[index]);
    if (bytes == 0) continue;
    const void *data = source(context, index);
    *supplied = data != NULL;
    written = *supplied && fwrite(data, 1, bytes, file) == bytes;
  }
  return written;
}

bool stream_safetensors(FILE *file, const SafetensorsTable *table, TensorSource source, void *context) {
  Text head = text_create(arena_create());
  errno = EINVAL;
  bool written =
      encode_table(table, &head) && write_contents(file, head, table, source, context, &(bool){true});
  arena_destroy(head.arena);
  return written;
}

// Always the same name, so that what a killed process left is overwritten. Two that write one file at once
// take turns, by its lock. NULL with the cause in errno.
static FILE *open_partial(const char *partial) {
  for (;;) {
    FILE *file = fopen(partial, "abe");
    if (file == NULL) return NULL;
    struct stat held, named;
    bool is_current = flock(fileno(file), LOCK_EX) != 0 || fstat(fileno(file), &held) != 0 ||
                      (stat(partial, &named) == 0 && named.st_ino == held.st_ino);
    if (is_current && ftruncate(fileno(file), 0) == 0) return file;
    int cause = errno;
    fclose(file);
    errno = cause;
    if (is_current) return NULL;
  }
}

static bool write_and_rename(Arena *arena, const char *path, const SafetensorsTable *table,
                             TensorSource source, void *context, Diagnostics *diagnostics) {
  Location location = {path, 0};
  Text head = text_create(arena);
  if (!encode_table(table, &head))
    return report_error(diagnostics, location,
                        "cannot write the file: a tensor's name or shape is not valid");
  struct stat status;
  if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
    return report_error(diagnostics, location, "cannot write the file: it exists and is not a regular file");
  const char *partial = format_string(arena, "%s.partial", path);
  FILE *file = open_partial(partial);
  if (file == NULL) return report_error(diagnostics, location, "cannot write the file: %s", strerror(errno));
  bool supplied = true, written = write_contents(file, head, table, source, context, &supplied);
  // After fsync, closing has no more to tell. It comes last because it gives up the lock.
  written = written && fflush(file) == 0 && fsync(fileno(file)) == 0 && rename(partial, path) == 0;
  if (!written && supplied) report_error(diagnostics, location, "cannot write the file: %s", strerror(errno));
  if (written)
    sync_folder(folder_of(arena, path));
  else
    unlink(partial);
  fclose(file);
  return written;
}

bool write_safetensors_from(const char *path, const SafetensorsTable *table, TensorSource source,
                            void *context, Diagnostics *diagnostics) {
  Arena *arena = arena_create();
  bool written = write_and_rename(arena, path, table, source, context, diagnostics);
  arena_destroy(arena);
  return written;
}

static const void *data_in_table(void *tensors, int index) {
  return ((const StoredTensor *)tensors)[index].data;
}

bool write_safetensors(const char *path, const SafetensorsTable *table, Diagnostics *diagnostics) {
  return write_safetensors_from(path, table, data_in_table, table->tensors.items, diagnostics);
}

// ---- Reading

struct SafetensorsFile {
  Location location;
  FILE *stream;
  SafetensorsTable table;
  Map tensors_by_name;
};

// These return what is wrong, or NULL.
static const char *decode_tensor(Arena *arena, json_t *entry, int64_t data_start, int64_t file_bytes,
                                 StoredTensor *tensor) {
  json_t *shape = NULL;
  json_int_t begin = 0, end = 0;
  if (json_unpack(entry, "{s:s, s:o, s:[II]}", "dtype", &tensor->dtype, "shape", &shape, "data_offsets",
                  &begin, &end) != 0 ||
      !json_is_array(shape) || json_array_size(shape) > STAPES_MAX_RANK)
    return "has no valid dtype, shape and data_offsets";
  tensor->dtype = format_string(arena, "%s", tensor->dtype);
  tensor->rank = (int)json_array_size(shape);
  for (int axis = 0; axis < tensor->rank; axis++) {
    json_t *size = json_array_get(shape, (size_t)axis);
    tensor->sizes[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
  }
  tensor->bytes = bytes_of(tensor);
  if (begin < 0 || end < begin || end - begin != tensor->bytes)
    return "has a size that its dtype and shape deny";
  if (end > file_bytes - data_start) return "lies past the end of the file, which must have been cut off";
  tensor->offset = data_start + begin;
  return NULL;
}

static const char *decode_table(Arena *arena, json_t *root, int64_t data_start, int64_t file_bytes,
                                SafetensorsTable *table) {
  const char *key = NULL;
  json_t *entry = NULL, *metadata = json_object_get(root, metadata_key);
  json_object_foreach(metadata, key, entry) {
    if (!json_is_string(entry)) return format_string(arena, "the metadata '%s' is not a string", key);
    APPEND(arena, table->metadata,
           (StoredMetadata){format_string(arena, "%s", key),
                            format_string(arena, "%s", json_string_value(entry))});
  }
  json_object_foreach(root, key, entry) {
    if (same_string(key, metadata_key)) continue;
    StoredTensor tensor = {.name = format_string(arena, "%s", key)};
    const char *problem = decode_tensor(arena, entry, data_start, file_bytes, &tensor);
    if (problem != NULL) return format_string(arena, "the tensor '%s' %s", key, problem);
    APPEND(arena, table->tensors, tensor);
  }
  return NULL;
}

static const char *read_table(Arena *arena, SafetensorsFile *file, int64_t offset) {
  struct stat status;
  if (fstat(fileno(file->stream), &status) != 0 || !S_ISREG(status.st_mode))
    return "it is not a regular file";
  uint64_t length = 0;
  if (fseeko(file->stream, offset, SEEK_SET) != 0 || fread(&length, sizeof length, 1, file->stream) != 1)
    return "it is empty or cut off";
  if (memcmp(&length, "\x89HDF", 4) == 0) return "it is a Keras .h5 file; convert it with `stapes import`";
  if (memcmp(&length, "version ", 8) == 0) return "it is only a Git LFS pointer; run `git lfs pull`";
  if (memcmp(&length, "PK\3\4", 4) == 0)
    return "it is a ZIP archive, as PyTorch's .bin files are, and not a safetensors file";
  if (length > MAX_TABLE_BYTES) return "it is not a safetensors file, or its table is above 100 MB";
  char *text = (int64_t)length <= status.st_size ? arena_allocate(arena, length) : NULL;
  if (text == NULL || fread(text, 1, length, file->stream) != length)
    return "it is cut off, or not a safetensors file";
  json_t *root = json_loadb(text, length, JSON_REJECT_DUPLICATES, NULL);
  const char *problem = json_is_object(root)
                            ? decode_table(arena, root, offset + (int64_t)(sizeof length + length),
                                           status.st_size, &file->table)
                            : "its table is damaged, or it is not a safetensors file";
  json_decref(root);
  return problem;
}

SafetensorsFile *safetensors_open(Arena *arena, const char *path, Diagnostics *diagnostics) {
  return safetensors_open_at(arena, path, 0, diagnostics);
}

SafetensorsFile *safetensors_open_at(Arena *arena, const char *path, int64_t offset,
                                     Diagnostics *diagnostics) {
  SafetensorsFile *file = NEW(arena, SafetensorsFile);
  file->location.file = copy_string(arena, path, strlen(path));
  file->tensors_by_name.arena = arena;
  file->stream = fopen(path, "rbe");
  const char *problem = file->stream == NULL ? strerror(errno) : read_table(arena, file, offset);
  if (problem != NULL) {
    report_error(diagnostics, file->location, "cannot read the file: %s", problem);
    safetensors_close(file);
    return NULL;
  }
  for (int index = 0; index < file->table.tensors.count; index++) {
    StoredTensor *tensor = &file->table.tensors.items[index];
    *map_slot(&file->tensors_by_name, tensor->name, strlen(tensor->name)) = tensor;
  }
  return file;
}

void safetensors_close(SafetensorsFile *file) {
  if (file != NULL && file->stream != NULL) fclose(file->stream);
}

const SafetensorsTable *safetensors_table(const SafetensorsFile *file) { return &file->table; }

const StoredTensor *safetensors_find(const SafetensorsFile *file, const char *name) {
  return map_find(&file->tensors_by_name, name, strlen(name));
}

const char *safetensors_metadata(const SafetensorsFile *file, const char *key) {
  for (int index = 0; index < file->table.metadata.count; index++)
    if (same_string(file->table.metadata.items[index].key, key))
      return file->table.metadata.items[index].value;
  return NULL;
}

bool safetensors_read(const SafetensorsFile *file, const StoredTensor *tensor, void *destination,
                      Diagnostics *diagnostics) {
  if (fseeko(file->stream, tensor->offset, SEEK_SET) == 0 &&
      fread(destination, 1, (size_t)tensor->bytes, file->stream) == (size_t)tensor->bytes)
    return true;
  return report_error(diagnostics, file->location, "cannot read the tensor '%s': %s", tensor->name,
                      feof(file->stream) ? "the file has been cut off" : strerror(errno));
}
