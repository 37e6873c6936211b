#include "runtime/data/shards.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "runtime/data/crc32c.h"
#include "runtime/data/example.h"
#include "runtime/text/unicode.h"

// A record is its length, that length's checksum, its bytes and their checksum.
typedef struct __attribute__((packed)) {
  uint64_t length;
  uint32_t checksum;
} RecordHead;

typedef struct {
  Arena *arena;
  PackedReader *reader;
  ShardOptions options;
  Location location;
  int64_t offset;  // Of the record's bytes.
  char *record;
  size_t capacity;
} ShardScan;

typedef enum { NOT_A_SHARD, PLAIN_SHARD, COMPRESSED_SHARD } ShardKind;

static bool is_sound(RecordHead head) {
  uint64_t length = head.length;
  return masked_crc32c(&length, sizeof length) == head.checksum;
}

// A plain shard's first length may look like any mark, so it is tried first. Reading a pipe would use it up.
static ShardKind kind_of(const char *path) {
  ShardKind named = ends_with(path, ".tfrecord") || ends_with(path, ".tfrecords") ? PLAIN_SHARD : NOT_A_SHARD;
  struct stat status;
  int descriptor =
      stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (descriptor < 0) return named;
  RecordHead head = {0};
  ssize_t count = read(descriptor, &head, sizeof head);
  close(descriptor);
  if (count == sizeof head && is_sound(head)) return PLAIN_SHARD;
  unsigned mark = (unsigned)(head.length & 0xff) << 8 | (unsigned)(head.length >> 8 & 0xff);
  bool is_zlib = mark == 0x789c || (mark >> 8 == 0x78 && mark % 31 == 0 && named == PLAIN_SHARD);
  return mark == 0x1f8b || is_zlib ? COMPRESSED_SHARD : named;
}

bool is_shard(const char *path) { return kind_of(path) != NOT_A_SHARD; }

static uint32_t checksum_of(const void *bytes, size_t length) { return (uint32_t)XXH3_64bits(bytes, length); }

static ManifestRow bad_record(const ShardScan *scan, const char *cause) {
  return (ManifestRow){scan->location,
                       .problem = format_string(scan->arena, "record %d %s", scan->location.line, cause)};
}

static const char *text_of(Arena *arena, Bytes bytes) {
  const char *text = copy_string(arena, bytes.start, bytes.length);
  return strlen(text) == bytes.length && is_utf8(text) ? text : NULL;
}

static ManifestRow parse_record(const ShardScan *scan, Bytes record) {
  static const char *const names[] = {"path", "transcript", "audio"};
  Bytes features[COUNT_OF(names)];
  for (int index = 0; index < COUNT_OF(names); index++)
    if (!example_feature(record, names[index], &features[index]))
      return bad_record(
          scan,
          format_string(scan->arena, "has no feature '%s', so TensorFlowASR did not write it", names[index]));
  const char *path = text_of(scan->arena, features[0]), *transcript = text_of(scan->arena, features[1]);
  if (path == NULL || transcript == NULL)
    return bad_record(scan, "has a path or transcript that is not UTF-8");

  Bytes wave = features[2];
  ShardAudio *audio = NEW(scan->arena, ShardAudio);
  *audio = (ShardAudio){packed_file(scan->reader), scan->offset + (wave.start - record.start),
                        (uint32_t)wave.length, .checksum = checksum_of(wave.start, wave.length)};
  AudioPlace *place = NEW(scan->arena, AudioPlace);
  place->shard_audio = audio;
  ManifestRow row = {scan->location, path, transcript, .place = place};
  AudioError error;
  if (scan->options.sample_rate == 0 ||
      measure_audio((AudioSource){.bytes = wave.start, .length = wave.length}, scan->options.sample_rate,
                    !scan->options.keeps_audio, &audio->sample_count, &error))
    return row;
  // A missing library is no fault of the record. Whoever reads its audio learns of that.
  audio->sample_count = 0;
  if (error.lacks_library && scan->options.keeps_audio) return row;
  return bad_record(scan, format_string(scan->arena, "has audio ('%s') that %s", path, error.cause));
}

static ManifestRow broken_end(const ShardScan *scan, const char *cause) {
  const char *problem = packed_problem(scan->reader);
  return bad_record(scan, format_string(scan->arena, "%s; the rest of the shard cannot be read",
                                        problem != NULL ? problem : cause));
}

static void make_room(ShardScan *scan, size_t bytes) {
  if (bytes <= scan->capacity) return;
  free(scan->record);
  scan->record = malloc(scan->capacity = bytes);
  if (scan->record == NULL) exit_out_of_memory(bytes);
}

// Returns whether there may be another.
static bool scan_record(ShardScan *scan, Manifest *manifest) {
  scan->location.line++;
  RecordHead head;
  uint32_t checksum = 0;
  size_t count = packed_read(scan->reader, &head, sizeof head);
  if (count == 0 && packed_problem(scan->reader) == NULL) return false;
  const char *cause = "is cut off";
  if (count == sizeof head && !is_sound(head)) {
    cause = scan->location.line == 1
                ? "is damaged, or the file is not a TFRecord shard (a manifest must be unpacked)"
                : "is damaged: its length fails its checksum";
  } else if (count == sizeof head && head.length > INT32_MAX) {
    cause = "is beyond the limit of 2 GiB";
  } else if (count == sizeof head) {
    size_t bytes = head.length + sizeof checksum;
    make_room(scan, bytes);
    if (packed_read(scan->reader, scan->record, bytes) == bytes) cause = NULL;
  }
  if (cause != NULL) {
    append_row(scan->arena, manifest, broken_end(scan, cause));
    return false;
  }
  memcpy(&checksum, scan->record + head.length, sizeof checksum);
  scan->offset += (int64_t)sizeof head;
  append_row(scan->arena, manifest,
             masked_crc32c(scan->record, head.length) == checksum
                 ? parse_record(scan, (Bytes){scan->record, head.length})
                 : bad_record(scan, "is damaged: its bytes fail their checksum"));
  scan->offset += (int64_t)(head.length + sizeof checksum);
  return true;
}

const char *read_shard(Arena *arena, const char *path, ShardOptions options, Manifest *manifest) {
  ShardScan scan = {arena, packed_open(arena, path, kind_of(path) == COMPRESSED_SHARD, options.keeps_audio),
                    options, .location = {copy_string(arena, path, strlen(path)), 0}};
  if (scan.reader == NULL) return format_string(arena, "cannot be opened: %s", strerror(errno));
  while (scan_record(&scan, manifest)) {
  }
  const char *problem = packed_lacks_room(scan.reader) ? packed_problem(scan.reader) : NULL;
  packed_close(scan.reader);
  free(scan.record);
  return problem;
}

bool read_shard_audio(const ShardAudio *audio, void *bytes, AudioError *error) {
  int cause = packed_read_at(audio->file, audio->offset, bytes, audio->bytes) ? -1 : errno;
  if (cause < 0 && checksum_of(bytes, audio->bytes) == audio->checksum) return true;
  *error = (AudioError){0};
  snprintf(error->cause, sizeof error->cause, "cannot be read from its shard: %s",
           cause > 0 ? strerror(cause) : "that has changed since it was checked");
  return false;
}
