// Kaldi's data folder: `text` has the rows, and finds their audio by id in `segments` or `wav.scp`.
#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/files.h"
#include "runtime/data/manifest_reader.h"

// A line of wav.scp or segments. It keeps a hash of its id, which takes a fraction of the memory.
typedef struct {
  uint64_t id;
  const char *text;   // The path, or the problem.
  double start, end;  // For a recording, `end` is its length in utt2dur.
  int line;
  uint16_t channel;
  bool has_problem, is_used;
} Entry;

typedef struct {
  const char *file;
  Arena *entry_block, *slot_block;
  Entry *entries;
  // An open-addressed table of indices, from 1. The bits that those leave free hold more of the hash, so that
  // a probe seldom waits for an entry to come from memory.
  uint32_t *slots;
  size_t count, slot_count;
  size_t next;  // After the entry that was found last.
} Table;

static uint64_t hash_of(const char *id) { return XXH3_64bits(id, strlen(id)); }

static uint32_t index_bits(const Table *table) { return (uint32_t)table->slot_count - 1; }

static uint32_t tag_of(const Table *table, uint64_t id) { return (uint32_t)(id >> 32) & ~index_bits(table); }

static uint32_t *slot_of(const Table *table, uint64_t id) {
  uint32_t mask = index_bits(table), tag = tag_of(table, id);
  for (uint64_t index = id;; index++) {
    uint32_t *slot = &table->slots[index & mask];
    if (*slot == 0 || ((*slot & ~mask) == tag && table->entries[(*slot & mask) - 1].id == id)) return slot;
  }
}

// A folder's files mostly have their ids in one order.
static Entry *find_entry(Table *table, const char *name) {
  uint64_t id = hash_of(name);
  if (table->next < table->count && table->entries[table->next].id == id)
    return &table->entries[table->next++];
  uint32_t number = table->count > 0 ? *slot_of(table, id) & index_bits(table) : 0;
  if (number == 0) return NULL;
  table->next = number;
  return &table->entries[number - 1];
}

static void index_entry(Table *table, size_t index) {
  uint64_t id = table->entries[index].id;
  *slot_of(table, id) = tag_of(table, id) | (uint32_t)(index + 1);
}

static void add_entry(Table *table, Entry entry) {
  if (2 * table->count == table->slot_count) {
    table->slot_count = table->count == 0 ? 64 : 2 * table->slot_count;
    table->entries = arena_resize(table->entry_block, sizeof entry * table->slot_count / 2);
    size_t bytes = sizeof *table->slots * table->slot_count;
    table->slots = memset(arena_resize(table->slot_block, bytes), 0, bytes);
    for (size_t index = 0; index < table->count; index++) index_entry(table, index);
  }
  table->entries[table->count] = entry;
  index_entry(table, table->count++);
}

typedef struct {
  ManifestReader *reader;
  Arena *arena;
  const char *folder;
  Table recordings, segments;
} Kaldi;

static Entry bad_entry(const char *problem) { return (Entry){.text = problem, .has_problem = true}; }

static bool is_in_archive(const char *path) {
  const char *colon = strrchr(path, ':');
  return colon != NULL && colon - path > 4 && starts_with(colon - 4, ".ark");
}

static Entry parse_recording(Kaldi *kaldi, const char *id, const char *path) {
  if (path[0] == '\0') return bad_entry(format_string(kaldi->arena, "'%s' has no path in wav.scp", id));
  if (path[0] == '|' || ends_with(path, "|"))
    return bad_entry(format_string(
        kaldi->arena,
        "'%s' is a command in wav.scp, and stapes runs none; put the audio file's path there, at any rate",
        id));
  if (is_in_archive(path))
    return bad_entry(
        format_string(kaldi->arena, "'%s' is in an archive in wav.scp; put an audio file's path there", id));
  return (Entry){.text = store_string(&kaldi->reader->lasting, path)};
}

// An end of -1 is the recording's. A channel, from 0, may follow it.
static Entry parse_segment(Kaldi *kaldi, char *rest) {
  enum { RECORDING, START, END, CHANNEL, WORD_COUNT };
  const char *words[WORD_COUNT + 1] = {0};
  int count = 0;
  for (char *state = NULL; count <= WORD_COUNT; count++, rest = NULL)
    if ((words[count] = strtok_r(rest, " \t", &state)) == NULL) break;
  if (count < CHANNEL || count > WORD_COUNT)
    return bad_entry("a segment must have its id, its recording's id, a start and an end");
  double start = parse_decimal(words[START]), end = parse_decimal(words[END]);
  double channel = count > CHANNEL ? parse_decimal(words[CHANNEL]) + 1 : 0;
  if (!(start >= 0 && (end > start || end == -1)))
    return bad_entry(format_string(kaldi->arena, "a segment cannot go from %.40s to %.40s seconds",
                                   words[START], words[END]));
  if (count > CHANNEL && !(channel >= 1 && channel <= UINT16_MAX && channel == floor(channel)))
    return bad_entry(format_string(kaldi->arena, "'%.40s' is not a channel's number", words[CHANNEL]));
  const Entry *recording = find_entry(&kaldi->recordings, words[RECORDING]);
  if (recording == NULL)
    return bad_entry(format_string(kaldi->arena, "the recording '%s' is not in wav.scp", words[RECORDING]));
  return (Entry){.text = recording->text,
                 .start = start,
                 .end = end > 0 ? end : 0,
                 .channel = (uint16_t)channel,
                 .has_problem = recording->has_problem};
}

static void take_audio_line(Kaldi *kaldi, Table *table, const char *id, char *rest) {
  const Entry *earlier = find_entry(table, id);
  if (earlier != NULL) {
    add_bad_row(kaldi->reader, "'%s' is already on line %d", id, earlier->line);
    return;
  }
  Entry entry = table == &kaldi->segments ? parse_segment(kaldi, rest) : parse_recording(kaldi, id, rest);
  entry.id = hash_of(id);
  entry.line = kaldi->reader->location.line;
  table->file = kaldi->reader->location.file;
  add_entry(table, entry);
}

static void take_duration(Kaldi *kaldi, Table *table, const char *id, char *seconds) {
  (void)kaldi;
  Entry *entry = find_entry(table, id);
  if (entry != NULL) entry->end = parse_decimal(seconds);
}

static void add_bad_entry(ManifestReader *reader, const Table *table, const Entry *entry,
                          const char *problem) {
  Location location = reader->location;
  reader->location = (Location){table->file, entry->line};
  add_bad_row(reader, "%s", problem);
  reader->location = location;
}

static void take_transcript(Kaldi *kaldi, Table *table, const char *id, char *transcript) {
  ManifestReader *reader = kaldi->reader;
  bool is_segment = table == &kaldi->segments;
  Entry *entry = find_entry(table, id);
  if (entry == NULL) {
    add_bad_row(reader, "'%s' is not in %s", id, is_segment ? "segments" : "wav.scp");
    return;
  }
  Segment segment = {entry->start, entry->end, .channel = entry->channel};
  if (entry->is_used)
    add_bad_row(reader, "'%s' has a transcript on an earlier line", id);
  else if (entry->has_problem)
    add_bad_entry(reader, table, entry, entry->text);
  else
    add_manifest_row(reader, (NewRow){entry->text, transcript, entry->end - entry->start,
                                      is_segment ? &segment : NULL, .path_is_stored = true});
  entry->is_used = true;
}

static bool has_file(const Kaldi *kaldi, const char *name) {
  return path_exists(join_path(kaldi->arena, kaldi->folder, name));
}

static bool read_lines(Kaldi *kaldi, const char *name, Table *table,
                       void (*take)(Kaldi *, Table *, const char *id, char *rest)) {
  TextFile file;
  open_manifest_file(kaldi->reader, &file, join_path(kaldi->arena, kaldi->folder, name));
  for (char *id = NULL, *rest = NULL; read_keyed_line(kaldi->reader, &file, &id, &rest);)
    take(kaldi, table, id, rest);
  return close_manifest_file(kaldi->reader, &file);
}

static Table empty_table(Arena *arena) {
  Table table = {.entry_block = arena_branch(arena)};
  table.slot_block = arena_branch(arena);
  return table;
}

bool read_kaldi_folder(ManifestReader *reader, const char *folder) {
  Kaldi kaldi = {reader, arena_create(), .folder = folder};
  kaldi.recordings = empty_table(kaldi.arena);
  kaldi.segments = empty_table(kaldi.arena);
  set_audio_folder(reader, folder);
  bool has_segments = has_file(&kaldi, "segments");
  Table *utterances = has_segments ? &kaldi.segments : &kaldi.recordings;
  bool read = read_lines(&kaldi, "wav.scp", &kaldi.recordings, take_audio_line);
  if (has_segments)
    read = read && read_lines(&kaldi, "segments", utterances, take_audio_line);
  else if (has_file(&kaldi, "utt2dur"))
    read = read && read_lines(&kaldi, "utt2dur", utterances, take_duration);
  read = read && read_lines(&kaldi, "text", utterances, take_transcript);
  for (size_t index = 0; read && index < utterances->count; index++)
    if (!utterances->entries[index].is_used)
      add_bad_entry(reader, utterances, &utterances->entries[index], "its id has no transcript in text");
  arena_destroy(kaldi.arena);
  return read;
}
