#include "tests/fuzz/targets.h"

#include <assert.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "cli/arpa.h"
#include "cli/check/lock.h"
#include "frontend/config.h"
#include "frontend/document/document.h"
#include "frontend/template/render.h"
#include "ir/text_form.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/data/container.h"
#include "runtime/data/crc32c.h"
#include "runtime/data/shards.h"
#include "runtime/data/wav.h"
#include "runtime/text/unicode.h"

static const char *put_file(const char *name, const void *bytes, size_t length) {
  int file = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  ssize_t written = write(file, bytes, length);
  assert(written == (ssize_t)length);
  close(file);
  return name;
}

// Takes what comes before the next form feed, which parts the files or records of one input.
static FuzzInput next_part(FuzzInput *rest) {
  FuzzInput part = *rest;
  const char *end = memchr(rest->bytes, '\f', rest->length);
  if (end != NULL) part.length = (size_t)(end - rest->bytes);
  rest->bytes += part.length + (end != NULL);
  rest->length -= part.length + (end != NULL);
  return part;
}

static void put_parts(FuzzInput input, const char *const *names, int count) {
  for (int index = 0; index < count; index++) {
    FuzzInput part = next_part(&input);
    if (part.length > 0)
      put_file(names[index], part.bytes, part.length);
    else
      unlink(names[index]);
  }
}

// ---- Configs

static const char *const variables[] = {"repodir=.", "width=144", "mode=a: 'b'"};

// The parts are a template and the two that it may import. What they render is then read as YAML.
static bool read_template(FuzzInput input) {
  put_parts(input, (const char *[]){"main", "a", "b"}, 3);
  const Passage *passage =
      template_render(input.arena, "main", variables, COUNT_OF(variables), input.diagnostics);
  if (passage == NULL) return false;
  size_t covered = 0;
  for (int index = 0; index < passage->spans.count; index++) {
    assert(passage->spans.items[index].location.file != NULL);
    covered += passage->spans.items[index].length;
  }
  assert(covered == passage->text.length);
  return document_parse(input.arena, passage, input.diagnostics) != NULL;
}

// The parts are a config, its vocabulary and a value for --set.
static bool read_config(FuzzInput input) {
  FuzzInput config = next_part(&input), vocabulary = next_part(&input);
  put_file("vocabulary", vocabulary.bytes, vocabulary.length);
  ConfigSource source = {.path = put_file("main", config.bytes, config.length),
                         .variables = variables,
                         .variable_count = COUNT_OF(variables),
                         .overrides = &input.bytes,
                         .override_count = input.length > 0};
  return load_config(input.arena, &source, input.diagnostics) != NULL;
}

// ---- What stapes also writes: that must read back, and then be written just the same

static bool read_ir(FuzzInput input) {
  Location origin = {"input.ir", 1};
  const Module *module = parse_module(input.arena, input.diagnostics, origin, input.bytes, input.length);
  if (module == NULL) return false;
  Text first = text_create(input.arena), second = text_create(input.arena);
  print_module(&first, module);
  module = parse_module(input.arena, &(Diagnostics){.stream = stderr}, origin, first.bytes, first.length);
  assert(module != NULL);
  print_module(&second, module);
  assert(same_string(first.bytes, second.bytes));
  return true;
}

static bool read_lock(FuzzInput input) {
  const Lock *settings = parse_lock(input.arena, &(Diagnostics){0}, "input.lock", input.bytes, true);
  const Lock *lock = parse_lock(input.arena, input.diagnostics, "input.lock", input.bytes, false);
  if (lock == NULL) return false;
  assert(settings != NULL);
  Text text = text_create(input.arena);
  print_lock(&text, lock);
  const Lock *again = parse_lock(input.arena, &(Diagnostics){0}, "input.lock", text.bytes, false);
  // Names that stapes never gives, such as ones with braces, need not come back.
  assert(again == NULL || again->sections.count == lock->sections.count);
  return true;
}

// ---- Weights and language models

static bool read_safetensors(FuzzInput input) {
  SafetensorsFile *file =
      safetensors_open(input.arena, put_file("weights", input.bytes, input.length), input.diagnostics);
  if (file == NULL) return false;
  const SafetensorsTable *table = safetensors_table(file);
  for (int index = 0; index < table->tensors.count; index++) {
    const StoredTensor *tensor = &table->tensors.items[index];
    assert(safetensors_find(file, tensor->name) == tensor);
    assert(tensor->bytes >= 0 && tensor->offset >= 0 &&
           tensor->offset + tensor->bytes <= (int64_t)input.length);
    char *values = arena_allocate(input.arena, (size_t)tensor->bytes);
    bool is_read = safetensors_read(file, tensor, values, input.diagnostics);
    assert(is_read && memcmp(values, input.bytes + tensor->offset, (size_t)tensor->bytes) == 0);
  }
  for (int index = 0; index < table->metadata.count; index++)
    assert(safetensors_metadata(file, table->metadata.items[index].key) ==
           table->metadata.items[index].value);
  safetensors_close(file);
  return true;
}

// A search follows these tables with no checks of its own.
static bool read_language_model(FuzzInput input) {
  const ArpaModel *model =
      read_arpa(input.arena, put_file("model.arpa", input.bytes, input.length), input.diagnostics);
  if (model == NULL) return false;
  int32_t word_count = model->levels[0].count;
  assert(model->unknown >= 0 && model->unknown < word_count);
  assert(model->sentence_start < word_count && model->sentence_end < word_count);
  for (int order = 1; order <= model->order; order++) {
    const ArpaLevel *level = &model->levels[order - 1];
    for (int32_t index = 0; index < level->count; index++) {
      assert(level->words[index] >= 0 && level->words[index] < word_count);
      assert(order > 1 || (level->words[index] == index && is_utf8(model->words[index])));
      assert(isfinite(level->log_probabilities[index]) && isfinite(level->backoffs[index]));
      assert(level->first_children[index] <= level->first_children[index + 1]);
    }
    assert(level->first_children[level->count] == (order < model->order ? level[1].count : 0));
  }
  return true;
}

// ---- Data

static bool check_rows(FuzzInput input, const Manifest *rows) {
  for (int index = 0; index < rows->count; index++) {
    const ManifestRow *row = &rows->items[index];
    assert(row->location.file != NULL && row->location.line > 0);
    if (row->problem != NULL) {
      report_error(input.diagnostics, row->location, "%s", row->problem);
      continue;
    }
    assert(is_utf8(row->path) && is_utf8(row->transcript) && isfinite(row->seconds) && row->seconds >= 0);
    Segment segment = row->place->segment;
    assert(isfinite(segment.start) && segment.start >= 0 && isfinite(segment.end) && segment.channel >= 0);
    assert(segment.end == 0 || segment.end >= segment.start);
  }
  return input.diagnostics->error_count == 0;
}

// Several parts are the files of a Kaldi folder, and a 1 starts one of LibriSpeech's.
static bool read_manifest_rows(FuzzInput input) {
  const char *path = "wav.scp";
  if (memchr(input.bytes, '\f', input.length) != NULL)
    put_parts(input, (const char *[]){path, "text", "segments", "utt2dur"}, 4);
  else
    path = put_file(input.bytes[0] == '1' ? "1-1.trans.txt" : "rows", input.bytes, input.length);
  Manifest rows = {0};
  return read_manifest(input.arena, path, &rows, input.diagnostics) && check_rows(input, &rows);
}

static void append_checked(Text *shard, const void *bytes, size_t length) {
  text_append(shard, bytes, length);
  text_append(shard, &(uint32_t){masked_crc32c(bytes, length)}, sizeof(uint32_t));
}

// No fuzzer guesses a checksum. So an input that starts with "records" or "packed " has just the records'
// bytes after that, in parts, and they are framed here. "packed " also compresses them.
static const char *put_shard(FuzzInput input) {
  static const char name[] = "shard.tfrecord";
  bool packs = starts_with(input.bytes, "packed ");
  if (!packs && !starts_with(input.bytes, "records")) return put_file(name, input.bytes, input.length);
  input.bytes += strlen("records");
  input.length -= strlen("records");
  Text shard = text_create(input.arena);
  while (input.length > 0) {
    FuzzInput record = next_part(&input);
    append_checked(&shard, &(uint64_t){record.length}, sizeof(uint64_t));
    append_checked(&shard, record.bytes, record.length);
  }
  if (!packs) return put_file(name, shard.bytes, shard.length);
  uLongf length = compressBound(shard.length);
  Bytef *packed = arena_allocate(input.arena, length);
  int status = compress(packed, &length, (const Bytef *)shard.bytes, shard.length);
  assert(status == Z_OK);
  return put_file(name, packed, length);
}

static bool read_tfrecord(FuzzInput input) {
  Manifest rows = {0};
  const char *path = put_shard(input);
  const char *problem = read_shard(input.arena, path, (ShardOptions){.keeps_audio = true}, &rows);
  if (problem != NULL) return report_error(input.diagnostics, (Location){path, 0}, "%s", problem);
  for (int index = 0; index < rows.count; index++) {
    if (rows.items[index].problem != NULL) continue;
    const ShardAudio *audio = rows.items[index].place->shard_audio;
    bool is_read = read_shard_audio(audio, arena_allocate(input.arena, audio->bytes), &(AudioError){0});
    assert(is_read);
  }
  return check_rows(input, &rows);
}

// Also what stapes itself reads of other formats' headers.
static bool read_wav(FuzzInput input) {
  int file = open(put_file("audio.wav", input.bytes, input.length), O_RDONLY | O_CLOEXEC);
  inspect_container(file, (int64_t)input.length);
  WavFile wav;
  bool is_plain = wav_open(&wav, file, (int64_t)input.length);
  float values[WAV_MAX_VALUES];
  int64_t frames = 0;
  for (int64_t count; is_plain && (count = wav_read(&wav, values)) > 0;) frames += count;
  assert(!is_plain || frames == wav.frames);
  close(file);
  return is_plain || report_error(input.diagnostics, NOWHERE, "this is not plain WAV");
}

const FuzzTarget fuzz_targets[] = {{"template", read_template},
                                   {"config", read_config},
                                   {"ir", read_ir},
                                   {"lock", read_lock},
                                   {"safetensors", read_safetensors},
                                   {"arpa", read_language_model},
                                   {"manifest", read_manifest_rows},
                                   {"tfrecord", read_tfrecord},
                                   {"wav", read_wav}};
const int fuzz_target_count = COUNT_OF(fuzz_targets);

bool run_fuzz_target(const FuzzTarget *target, const void *bytes, size_t length, FILE *messages) {
  Arena *arena = arena_create();
  Diagnostics diagnostics = {.stream = messages};
  bool is_accepted =
      target->read((FuzzInput){arena, &diagnostics, copy_string(arena, bytes, length), length});
  assert(is_accepted == (diagnostics.error_count == 0));
  arena_destroy(arena);
  return is_accepted;
}
