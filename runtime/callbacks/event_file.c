#include "runtime/callbacks/event_file.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/data/crc32c.h"

#define EVENT_FILE_PREFIX "events.out.tfevents."
#define EVENT_FILE_SUFFIX ".stapes"

enum { BINS = 30, MOST_TAG_BYTES = 1000, MOST_MESSAGE_BYTES = 2000 };
enum { VARINT = 0, FIXED_64 = 1, DELIMITED = 2, FIXED_32 = 5 };

// The fields' numbers in event.proto, summary.proto and histogram.proto.
enum { EVENT_WALL_TIME = 1, EVENT_STEP, EVENT_FILE_VERSION, EVENT_SUMMARY = 5 };
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_SCALAR = 2, VALUE_HISTOGRAM = 5 };
enum { HISTOGRAM_MIN = 1, HISTOGRAM_LIMITS = 6, HISTOGRAM_COUNTS };

typedef struct {
  size_t length;
  uint8_t bytes[MOST_MESSAGE_BYTES];
} Message;

static void put_varint(Message *message, uint64_t number) {
  for (; number >= 0x80; number >>= 7) message->bytes[message->length++] = (uint8_t)(number | 0x80);
  message->bytes[message->length++] = (uint8_t)number;
}

static void put_field(Message *message, int number, int type, const void *bytes, size_t length) {
  put_varint(message, (uint64_t)(number << 3 | type));
  if (type == DELIMITED) put_varint(message, length);
  assert(message->length + length < sizeof message->bytes);
  memcpy(message->bytes + message->length, bytes, length);
  message->length += length;
}

static struct timespec wall_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now;
}

static void write_checked(FILE *file, const void *bytes, size_t length) {
  fwrite(bytes, 1, length, file);
  fwrite(&(uint32_t){masked_crc32c(bytes, length)}, sizeof(uint32_t), 1, file);
}

static void write_event(EventFile *events, int64_t step, int field, const void *bytes, size_t length) {
  Message event = {0};
  struct timespec now = wall_time();
  put_field(&event, EVENT_WALL_TIME, FIXED_64, &(double){(double)now.tv_sec + (double)now.tv_nsec / 1e9},
            sizeof(double));
  put_varint(&event, EVENT_STEP << 3 | VARINT);
  put_varint(&event, (uint64_t)step);
  put_field(&event, field, DELIMITED, bytes, length);
  write_checked(events->file, &(uint64_t){event.length}, sizeof(uint64_t));
  write_checked(events->file, event.bytes, event.length);
}

static void write_summary(EventFile *events, const char *tag, int64_t step, Message *value) {
  Message summary = {0};
  put_field(value, VALUE_TAG, DELIMITED, tag, strnlen(tag, MOST_TAG_BYTES));
  put_field(&summary, SUMMARY_VALUE, DELIMITED, value->bytes, value->length);
  write_event(events, step, EVENT_SUMMARY, summary.bytes, summary.length);
}

static bool cannot_write(const EventFile *events, Diagnostics *diagnostics) {
  return report_error(diagnostics, (Location){events->path, 0}, "cannot write the file: %s", strerror(errno));
}

bool event_file_open(Arena *arena, EventFile *events, const char *folder, Diagnostics *diagnostics) {
  static const char version[] = "brain.Event:2";
  struct timespec now = wall_time();
  events->path = format_string(arena, "%s/" EVENT_FILE_PREFIX "%lld.%09ld" EVENT_FILE_SUFFIX, folder,
                               (long long)now.tv_sec, now.tv_nsec);
  events->file = make_folders(arena, folder) ? fopen(events->path, "wbe") : NULL;
  if (events->file == NULL) return cannot_write(events, diagnostics);
  write_event(events, 0, EVENT_FILE_VERSION, version, strlen(version));
  return event_file_flush(events, diagnostics);
}

void event_file_scalar(EventFile *events, const char *tag, int64_t step, double value) {
  Message scalar = {0};
  put_field(&scalar, VALUE_SCALAR, FIXED_32, &(float){(float)value}, sizeof(float));
  write_summary(events, tag, step, &scalar);
}

void event_file_histogram(EventFile *events, const char *tag, int64_t step, const float *values,
                          int64_t count) {
  double least = INFINITY, most = -INFINITY, sum = 0, squares = 0, limits[BINS], counts[BINS] = {0};
  for (int64_t index = 0; index < count; index++) {
    least = fmin(least, values[index]);
    most = fmax(most, values[index]);
    sum += values[index];
    squares += (double)values[index] * values[index];
  }
  if (!isfinite(sum) || count == 0) return;
  double width = (most - least) / BINS;
  for (int bin = 0; bin < BINS; bin++) limits[bin] = least + width * (bin + 1);
  for (int64_t index = 0; index < count; index++)
    counts[width > 0 ? (int)fmin((values[index] - least) / width, BINS - 1) : BINS - 1]++;
  Message histogram = {0}, value = {0};
  const double totals[] = {least, most, (double)count, sum, squares};
  for (int index = 0; index < COUNT_OF(totals); index++)
    put_field(&histogram, HISTOGRAM_MIN + index, FIXED_64, &totals[index], sizeof(double));
  put_field(&histogram, HISTOGRAM_LIMITS, DELIMITED, limits, sizeof limits);
  put_field(&histogram, HISTOGRAM_COUNTS, DELIMITED, counts, sizeof counts);
  put_field(&value, VALUE_HISTOGRAM, DELIMITED, histogram.bytes, histogram.length);
  write_summary(events, tag, step, &value);
}

bool event_file_flush(EventFile *events, Diagnostics *diagnostics) {
  return events->file == NULL || (fflush(events->file) == 0 && !ferror(events->file)) ||
         cannot_write(events, diagnostics);
}

void event_file_close(EventFile *events) {
  if (events->file != NULL) fclose(events->file);
}

// ---- After a run was lost

static bool read_checked(FILE *file, void *bytes, size_t length) {
  uint32_t checksum = 0;
  return fread(bytes, 1, length, file) == length && fread(&checksum, sizeof checksum, 1, file) == 1 &&
         checksum == masked_crc32c(bytes, length);
}

// As written above: the step follows the wall time, and a scalar ends in its tag.
static bool is_beyond(const Message *event, EventLimit limit) {
  size_t tag_bytes = strlen(limit.tag), place = 1 + sizeof(double) + 1;
  if (event->length < place + tag_bytes ||
      memcmp(event->bytes + event->length - tag_bytes, limit.tag, tag_bytes) != 0)
    return false;
  uint64_t step = 0;
  for (int shift = 0; shift < 64; shift += 7, place++) {
    step |= (uint64_t)(event->bytes[place] & 0x7f) << shift;
    if (event->bytes[place] < 0x80) break;
  }
  return (int64_t)step > limit.last_step;
}

// A file that cannot be cut costs a chart no more than some points twice.
static void cut_event_file(const char *path, const EventLimit *limits, int limit_count) {
  FILE *file = fopen(path, "r+be");
  if (file == NULL) return;
  Message event = {0};
  off_t kept_bytes = 0;
  int kept_count = 0;
  for (uint64_t length = 0; read_checked(file, &length, sizeof length) && length <= sizeof event.bytes &&
                            read_checked(file, event.bytes, event.length = length);
       kept_count++) {
    int limit = 0;
    while (limit < limit_count && !is_beyond(&event, limits[limit])) limit++;
    if (limit < limit_count) break;
    kept_bytes = ftello(file);
  }
  // The first event only gives the format's version.
  if (!ferror(file) && ftruncate(fileno(file), kept_bytes) == 0 && kept_count <= 1) unlink(path);
  fclose(file);
}

void cut_event_files(const char *folder, const EventLimit *limits, int limit_count) {
  DIR *listing = opendir(folder);
  if (listing == NULL) return;
  Arena *arena = arena_create();
  for (const struct dirent *entry = readdir(listing); entry != NULL; entry = readdir(listing))
    if (starts_with(entry->d_name, EVENT_FILE_PREFIX) && ends_with(entry->d_name, EVENT_FILE_SUFFIX))
      cut_event_file(join_path(arena, folder, entry->d_name), limits, limit_count);
  arena_destroy(arena);
  closedir(listing);
}
