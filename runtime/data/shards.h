// TensorFlowASR's TFRecord shards, plain or compressed. A record is a row that carries its own audio, and its
// number, from 1, stands where a manifest's row has its line.
#pragma once

#include "runtime/data/audio.h"
#include "runtime/data/manifest.h"
#include "runtime/data/packed_file.h"

struct ShardAudio {
  const PackedFile *file;
  int64_t offset;
  uint32_t bytes, checksum;
  int64_t sample_count;  // 0 if it was not measured, or could not be.
};

typedef struct {
  int sample_rate;   // To measure the audio at; 0 leaves it alone.
  bool keeps_audio;  // Whether it will be read. It is then checked, and not only measured.
} ShardOptions;

// By the file's first bytes, or else by its name.
bool is_shard(const char *path);

// Appends the shard's records. A damaged one is a row with a problem, and so is the place from which nothing
// more can be read. Returns NULL, or why the shard as a whole cannot be used. Any thread may call it.
const char *read_shard(Arena *arena, const char *path, ShardOptions options, Manifest *manifest);

// Fills `bytes` with the record's audio file.
bool read_shard_audio(const ShardAudio *audio, void *bytes, AudioError *error);
