#include "runtime/data/checked_audio.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/files.h"
#include "runtime/data/audio_path.h"

// Another version's records fail their checksums.
enum { FORMAT_VERSION = 1, LEAST_SECONDS = 3600 };

typedef struct {
  uint64_t stamp;
  uint32_t sample_count, checksum;
} Record;

struct CheckedAudio {
  Arena *arena;
  const char *path;
  int sample_rate, libraries;
  int64_t samples_to_wait;  // Before the file is begun.
  bool has_failed;
  Record *table;  // Open-addressed by stamp.
  size_t slot_count;
};

static uint32_t checksum_of(const Record *record) {
  return (uint32_t)XXH3_64bits_withSeed(record, offsetof(Record, checksum), FORMAT_VERSION);
}

static Record *slot_of(const CheckedAudio *checked, uint64_t stamp) {
  size_t index = stamp % checked->slot_count;
  while (checked->table[index].stamp != stamp && checked->table[index].stamp != 0)
    index = (index + 1) % checked->slot_count;
  return &checked->table[index];
}

CheckedAudio *open_checked_audio(Arena *arena, const char *path, int sample_rate) {
  struct stat status;
  FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
  size_t count = file != NULL ? (size_t)status.st_size / sizeof(Record) : 0;
  CheckedAudio *checked = NEW(arena, CheckedAudio);
  *checked = (CheckedAudio){arena,
                            path,
                            sample_rate,
                            audio_libraries_at_hand(),
                            file != NULL ? 0 : (int64_t)LEAST_SECONDS * sample_rate,
                            .slot_count = count + count / 4 + 1};
  checked->table = NEW_ARRAY(arena, Record, checked->slot_count);
  for (Record record; count > 0 && fread(&record, sizeof record, 1, file) == 1; count--)
    if (record.checksum == checksum_of(&record)) *slot_of(checked, record.stamp) = record;
  if (file != NULL) fclose(file);
  return checked;
}

// Not its device or inode, which differ between the machines that a run may resume on.
uint64_t stamp_audio(const CheckedAudio *checked, const ManifestRow *row, const struct stat *status) {
  Segment segment = row->place->segment;
  int64_t facts[] = {status->st_size, status->st_mtim.tv_sec,   status->st_mtim.tv_nsec, status->st_mode,
                     segment.channel, segment.may_outlast_file, checked->sample_rate,    checked->libraries};
  double times[] = {segment.start, segment.end};
  uint64_t hash = XXH3_64bits_withSeed(facts, sizeof facts, XXH3_64bits(times, sizeof times));
  return XXH3_64bits_withSeed(row->path, strlen(row->path), hash) | 1;
}

int64_t recall_audio(const CheckedAudio *checked, const ManifestRow *row) {
  AudioFile file;
  if (checked->slot_count == 1 || !find_audio_file(row, &file)) return 0;
  return slot_of(checked, stamp_audio(checked, row, &file.status))->sample_count;
}

// A record that a kill or a full disk left unfinished is written over.
static bool append_records(const CheckedAudio *checked, const Record *records, size_t count) {
  if (!make_folders(checked->arena, folder_of(checked->arena, checked->path))) return false;
  int descriptor = open(checked->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) return false;
  off_t end = lseek(descriptor, 0, SEEK_END);
  errno = ENOSPC;  // A short write sets none.
  bool written = pwrite(descriptor, records, count * sizeof *records, end - end % (off_t)sizeof *records) ==
                 (ssize_t)(count * sizeof *records);
  int cause = errno;
  close(descriptor);
  errno = cause;
  return written;
}

void remember_audio(CheckedAudio *checked, const uint64_t *stamps, const int64_t *sample_counts, int count,
                    Diagnostics *diagnostics) {
  Arena *scratch = arena_create();
  Record *records = NEW_ARRAY(scratch, Record, count), *end = records;
  for (int index = 0; index < count; index++) {
    if (stamps[index] == 0 || sample_counts[index] <= 0 || sample_counts[index] > UINT32_MAX) continue;
    *end = (Record){stamps[index], .sample_count = (uint32_t)sample_counts[index]};
    end->checksum = checksum_of(end);
    checked->samples_to_wait -= end++->sample_count;
  }
  if (end > records && checked->samples_to_wait <= 0 && !checked->has_failed) {
    checked->has_failed = !append_records(checked, records, (size_t)(end - records));
    if (checked->has_failed)
      report_warning(diagnostics, (Location){checked->path, 0},
                     "cannot be written, so the next start checks the audio again: %s", strerror(errno));
  }
  arena_destroy(scratch);
}
