#include "runtime/replicas/same_files.h"

#include <inttypes.h>

#include "runtime/data/audio_path.h"

enum { MISSING = -1, MOST_ROWS_NAMED = 20 };

// A shard has been read through already.
static int64_t size_of_audio(const ManifestRow *row) {
  AudioFile file;
  if (row->problem != NULL || row->place->shard_audio != NULL) return 0;
  return find_audio_file(row, &file) ? file.status.st_size : MISSING;
}

static const char *describe_size(Arena *arena, int64_t bytes) {
  return bytes == MISSING ? "is missing" : format_string(arena, "has %" PRId64 " bytes", bytes);
}

// A machine's replicas divide the rows, which spares a shared file system.
bool check_same_files(Replicas *replicas, Manifest manifest) {
  if (replicas == NULL || replicas->on_machine.count == replicas->count) return true;
  Arena *scratch = arena_create();
  Peers machine = replicas->on_machine;
  int64_t *own = NEW_ARRAY(scratch, int64_t, manifest.count);
  int64_t *leaders = NEW_ARRAY(scratch, int64_t, manifest.count);
  for (int index = machine.place; index < manifest.count; index += machine.count) {
    own[index] = size_of_audio(&manifest.items[index]);
    if (machine.has_leader) leaders[index] = own[index];
  }
  add_over_replicas(replicas, leaders, manifest.count, "to compare their files");
  int64_t differences = 0;
  for (int index = machine.place; index < manifest.count; index += machine.count) {
    const ManifestRow *row = &manifest.items[index];
    if (own[index] != leaders[index] && ++differences <= MOST_ROWS_NAMED)
      report_error(replicas->diagnostics, row->location, "'%s' %s on this machine, and %s on replica 0's",
                   row->path, describe_size(scratch, own[index]), describe_size(scratch, leaders[index]));
  }
  arena_destroy(scratch);
  bool is_same = differences == 0;
  add_over_replicas(replicas, &differences, 1, "to compare their files");
  if (!is_same)
    report_error(replicas->diagnostics, NOWHERE,
                 "every machine needs the same audio, and in all %" PRId64 " of the copies differ",
                 differences);
  return all_succeeded(replicas, is_same);
}
