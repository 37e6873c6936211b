#include "runtime/data/packed_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/files.h"

enum { WINDOW_BYTES = 1 << MAX_WBITS, INPUT_BYTES = 1 << 15, PLACE_SPACING = 1 << 19 };
// What zlib calls a stream's wrapping, and the bits of its `data_type`.
enum { GZIP_OR_ZLIB = MAX_WBITS + 32, BARE_DEFLATE = -MAX_WBITS };
enum { UNUSED_BITS = 7, IN_LAST_BLOCK = 64, BETWEEN_BLOCKS = 128 };

typedef struct {
  int64_t offset, packed_offset;
  int bits;  // Of the byte before `packed_offset`, that belong to this block.
  unsigned window_bytes;
  int64_t window_offset;
} Place;

struct PackedFile {
  const char *path;
  bool is_compressed;
  LIST(Place) places;  // A gzip file may be several streams in a row. Each starts with a place.
};

typedef struct {
  int descriptor;
  int64_t next_input;
  z_stream stream;
  Bytef input[INPUT_BYTES];
} Inflater;

struct PackedReader {
  Arena *arena;
  PackedFile *file;
  Inflater inflater;
  int64_t offset;
  bool notes_places, is_in_stream, stream_has_place, lacks_room;
  const char *problem;
};

// One file serves all shards, of which there may be more than a process has descriptors.
static struct {
  pthread_mutex_t lock;
  int descriptor;
  int64_t bytes;
} windows = {PTHREAD_MUTEX_INITIALIZER, -1, 0};

// Returns the file's descriptor, or -1 with the cause in errno.
static int reserve_window(Arena *arena, const char *folder, Place *place) {
  pthread_mutex_lock(&windows.lock);
  if (windows.descriptor < 0) {
    char *name = join_path(arena, folder, "stapes-XXXXXX");
    windows.descriptor = mkostemp(name, O_CLOEXEC);
    if (windows.descriptor >= 0) unlink(name);
  }
  int descriptor = windows.descriptor;
  place->window_offset = windows.bytes;
  windows.bytes += place->window_bytes;
  pthread_mutex_unlock(&windows.lock);
  return descriptor;
}

static void store_window(PackedReader *reader, const Bytef *window, Place *place) {
  const char *folder = getenv("TMPDIR");
  if (folder == NULL || folder[0] == '\0') folder = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
  int descriptor = reserve_window(reader->arena, folder, place);
  ssize_t written =
      descriptor < 0 ? -1 : pwrite(descriptor, window, place->window_bytes, place->window_offset);
  if (written == place->window_bytes) return;
  reader->lacks_room = true;
  reader->problem =
      format_string(reader->arena, "cannot be indexed in '%s': %s (TMPDIR names another folder)", folder,
                    strerror(written < 0 ? errno : ENOSPC));
}

static void note_place(PackedReader *reader) {
  PackedFile *file = reader->file;
  z_stream *stream = &reader->inflater.stream;
  if (!reader->notes_places || (stream->data_type & (BETWEEN_BLOCKS | IN_LAST_BLOCK)) != BETWEEN_BLOCKS)
    return;
  if (reader->stream_has_place &&
      reader->offset - file->places.items[file->places.count - 1].offset < PLACE_SPACING)
    return;
  Place place = {reader->offset, reader->inflater.next_input - stream->avail_in,
                 .bits = stream->data_type & UNUSED_BITS};
  Bytef window[WINDOW_BYTES];
  inflateGetDictionary(stream, window, &place.window_bytes);
  if (place.window_bytes > 0) store_window(reader, window, &place);
  APPEND(reader->arena, file->places, place);
  reader->stream_has_place = true;
}

// Returns the bytes in hand: 0 at the end of the file, and -1 with the cause in errno.
static ssize_t take_input(Inflater *inflater) {
  if (inflater->stream.avail_in > 0) return inflater->stream.avail_in;
  ssize_t count = pread(inflater->descriptor, inflater->input, INPUT_BYTES, inflater->next_input);
  if (count <= 0) return count;
  inflater->stream.next_in = inflater->input;
  inflater->stream.avail_in = (uInt)count;
  inflater->next_input += count;
  return count;
}

static void start_inflating(z_stream *stream, int wrapping) {
  if (inflateInit2(stream, wrapping) != Z_OK) exit_out_of_memory(WINDOW_BYTES);
}

static size_t read_plain(int descriptor, int64_t offset, char *bytes, size_t length) {
  size_t done = 0;
  errno = 0;
  for (ssize_t count = 1; done < length && count > 0; done += count > 0 ? (size_t)count : 0)
    count = pread(descriptor, bytes + done, length - done, offset + (int64_t)done);
  return done;
}

// ---- The first reading

PackedReader *packed_open(Arena *arena, const char *path, bool is_compressed, bool notes_places) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return NULL;
  PackedReader *reader = calloc(1, sizeof *reader);
  if (reader == NULL) exit_out_of_memory(sizeof *reader);
  reader->arena = arena;
  reader->file = NEW(arena, PackedFile);
  *reader->file = (PackedFile){copy_string(arena, path, strlen(path)), .is_compressed = is_compressed};
  reader->inflater.descriptor = descriptor;
  reader->notes_places = notes_places;
  start_inflating(&reader->inflater.stream, GZIP_OR_ZLIB);
  return reader;
}

void packed_close(PackedReader *reader) {
  inflateEnd(&reader->inflater.stream);
  close(reader->inflater.descriptor);
  free(reader);
}

static void note_read_error(PackedReader *reader) {
  reader->problem = format_string(reader->arena, "cannot be read: %s", strerror(errno));
}

// Inflates up to the end of a block. False once nothing more will come.
static bool inflate_block(PackedReader *reader) {
  z_stream *stream = &reader->inflater.stream;
  ssize_t input = take_input(&reader->inflater);
  if (input < 0) note_read_error(reader);
  if (input < 0 || (input == 0 && !reader->is_in_stream)) return false;
  uInt room = stream->avail_out;
  int status = inflate(stream, Z_BLOCK);
  reader->offset += room - stream->avail_out;
  reader->is_in_stream = status != Z_STREAM_END;
  if (status == Z_STREAM_END) {
    inflateReset(stream);
    reader->stream_has_place = false;
  } else if (status == Z_OK) {
    note_place(reader);
  } else if (status != Z_BUF_ERROR) {
    reader->problem = format_string(reader->arena, "is damaged: zlib says '%s'",
                                    stream->msg != NULL ? stream->msg : zError(status));
  } else if (input == 0) {
    reader->problem = "is cut off";
  }
  return reader->problem == NULL;
}

size_t packed_read(PackedReader *reader, void *bytes, size_t length) {
  if (reader->problem != NULL) return 0;
  if (!reader->file->is_compressed) {
    size_t done = read_plain(reader->inflater.descriptor, reader->offset, bytes, length);
    if (errno != 0) note_read_error(reader);
    reader->offset += (int64_t)done;
    return done;
  }
  z_stream *stream = &reader->inflater.stream;
  stream->next_out = bytes;
  stream->avail_out = (uInt)length;
  while (stream->avail_out > 0 && inflate_block(reader)) {
  }
  return length - stream->avail_out;
}

const char *packed_problem(const PackedReader *reader) { return reader->problem; }
bool packed_lacks_room(const PackedReader *reader) { return reader->lacks_room; }
const PackedFile *packed_file(const PackedReader *reader) { return reader->file; }

// ---- Reading again

static const Place *last_place_up_to(const PackedFile *file, int64_t offset) {
  int low = 0, high = file->places.count;
  while (high - low > 1) {
    int middle = low + (high - low) / 2;
    *(file->places.items[middle].offset <= offset ? &low : &high) = middle;
  }
  return &file->places.items[low];
}

static bool go_to_place(Inflater *inflater, const Place *place) {
  z_stream *stream = &inflater->stream;
  inflateReset(stream);
  stream->avail_in = 0;
  inflater->next_input = place->packed_offset;
  uint8_t byte = 0;
  if (place->bits > 0 && (pread(inflater->descriptor, &byte, 1, place->packed_offset - 1) != 1 ||
                          inflatePrime(stream, place->bits, byte >> (8 - place->bits)) != Z_OK))
    return false;
  Bytef window[WINDOW_BYTES];
  return place->window_bytes == 0 || (pread(windows.descriptor, window, place->window_bytes,
                                            place->window_offset) == place->window_bytes &&
                                      inflateSetDictionary(stream, window, place->window_bytes) == Z_OK);
}

// Returns how many bytes came before the stream ended or failed.
static size_t inflate_bytes(Inflater *inflater, Bytef *bytes, size_t length) {
  z_stream *stream = &inflater->stream;
  stream->next_out = bytes;
  stream->avail_out = (uInt)length;
  while (stream->avail_out > 0 && take_input(inflater) >= 0 && inflate(stream, Z_NO_FLUSH) == Z_OK) {
  }
  return length - stream->avail_out;
}

// The same, from `offset` on.
static size_t inflate_from(Inflater *inflater, const PackedFile *file, int64_t offset, Bytef *bytes,
                           size_t length) {
  const Place *place = last_place_up_to(file, offset);
  if (!go_to_place(inflater, place)) return 0;
  Bytef passed[WINDOW_BYTES];
  for (size_t left = (size_t)(offset - place->offset), count = 0; left > 0; left -= count) {
    count = inflate_bytes(inflater, passed, left < sizeof passed ? left : sizeof passed);
    if (count == 0) return 0;
  }
  return inflate_bytes(inflater, bytes, length);
}

static size_t read_compressed(int descriptor, const PackedFile *file, int64_t offset, Bytef *bytes,
                              size_t length) {
  Inflater inflater = {.descriptor = descriptor};
  start_inflating(&inflater.stream, BARE_DEFLATE);
  size_t done = 0;
  errno = 0;
  for (size_t count = 1; done < length && count > 0; done += count)
    count = inflate_from(&inflater, file, offset + (int64_t)done, bytes + done, length - done);
  inflateEnd(&inflater.stream);
  return done;
}

bool packed_read_at(const PackedFile *file, int64_t offset, void *bytes, size_t length) {
  int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  size_t done = file->is_compressed ? read_compressed(descriptor, file, offset, bytes, length)
                                    : read_plain(descriptor, offset, bytes, length);
  int cause = errno;
  close(descriptor);
  errno = cause;
  return done == length;
}
