#include "runtime/inference/encoder.h"

#include <string.h>

#include "runtime/search/calls.h"

struct Encoder {
  Blocks blocks;
  const StapesBucket *buckets;
  int64_t bucket_count;
  EncoderSizes sizes;

  // The rows that wait lie end to end in `audio`, since their bucket is not yet known.
  int32_t row_count, *sample_counts;
  int64_t total_samples, longest_row;
  float *audio;

  // Of the last run.
  float *frames;
  int32_t *frame_counts;
  int64_t row_size;

  Call calls[];  // For each bucket.
};

static int64_t most(int64_t left, int64_t right) { return left > right ? left : right; }

// -1 if none holds them.
static int64_t shortest_bucket(const Encoder *encoder, int64_t rows, int64_t samples) {
  int64_t chosen = -1;
  for (int64_t index = 0; index < encoder->bucket_count; index++) {
    StapesBucket bucket = encoder->buckets[index];
    if (bucket.samples >= samples && bucket.batch >= rows &&
        (chosen < 0 || bucket.samples < encoder->buckets[chosen].samples))
      chosen = index;
  }
  return chosen;
}

EncoderSizes encoder_sizes(const Encoder *encoder) { return encoder->sizes; }

bool encoder_holds(const Encoder *encoder, int64_t rows, int64_t samples) {
  return shortest_bucket(encoder, rows, samples) >= 0;
}

bool encoder_has_room(const Encoder *encoder, int64_t samples) {
  return encoder_holds(encoder, encoder->row_count + 1, most(encoder->longest_row, samples));
}

void encoder_add(Encoder *encoder, const float *samples, int64_t count) {
  memcpy(encoder->audio + encoder->total_samples, samples, sizeof(float) * (size_t)count);
  encoder->sample_counts[encoder->row_count++] = (int32_t)count;
  encoder->total_samples += count;
  encoder->longest_row = most(encoder->longest_row, count);
}

void encoder_drop_rows(Encoder *encoder) {
  memset(encoder->sample_counts, 0, sizeof(int32_t) * (size_t)encoder->row_count);
  encoder->total_samples = encoder->longest_row = encoder->row_count = 0;
}

// From the last, so that none overwrites one that has yet to move.
static void spread_rows(Encoder *encoder, int64_t row_samples) {
  int64_t start = encoder->total_samples;
  for (int64_t row = encoder->row_count - 1; row > 0; row--) {
    start -= encoder->sample_counts[row];
    memmove(encoder->audio + row * row_samples, encoder->audio + start,
            sizeof(float) * (size_t)encoder->sample_counts[row]);
  }
}

StapesStatus encoder_run(Encoder *encoder, StapesError *error) {
  int64_t bucket = shortest_bucket(encoder, encoder->row_count, encoder->longest_row);
  spread_rows(encoder, encoder->buckets[bucket].samples);
  encoder->row_size = port_size(&encoder->calls[bucket], "frames", 1) * encoder->sizes.frame_width;
  StapesStatus status = run_call(&encoder->calls[bucket], error);
  encoder_drop_rows(encoder);
  return status;
}

const float *encoder_frames(const Encoder *encoder, int64_t row, int64_t *count) {
  *count = encoder->frame_counts[row];
  return encoder->frames + row * encoder->row_size;
}

static StapesStatus take_memory(Encoder *encoder, StapesError *error) {
  EncoderSizes *sizes = &encoder->sizes;
  int64_t all_samples = 0;
  for (int64_t index = 0; index < encoder->bucket_count; index++) {
    StapesBucket bucket = encoder->buckets[index];
    sizes->frame_width = port_size(&encoder->calls[index], "frames", 2);
    sizes->samples = most(sizes->samples, bucket.samples);
    sizes->rows = most(sizes->rows, bucket.batch);
    sizes->frames = most(sizes->frames, bucket.batch * port_size(&encoder->calls[index], "frames", 1));
    all_samples = most(all_samples, bucket.batch * bucket.samples);
  }
  if (sizes->frame_width == 0)
    return stapes_fail(error, STAPES_INVALID_PROGRAM, "the program has no entry point that gives frames");
  Blocks *blocks = &encoder->blocks;
  encoder->sample_counts = TAKE(blocks, int32_t, sizes->rows);
  encoder->frame_counts = TAKE(blocks, int32_t, sizes->rows);
  encoder->audio = TAKE(blocks, float, all_samples);
  encoder->frames = TAKE(blocks, float, sizes->frames * sizes->frame_width);
  return blocks->ran_out ? stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory") : STAPES_OK;
}

static StapesStatus prepare_buckets(Encoder *encoder, StapesError *error) {
  for (Call *call = encoder->calls; call < encoder->calls + encoder->bucket_count; call++) {
    bind_port(call, "audio", encoder->audio);
    bind_port(call, "sample_counts", encoder->sample_counts);
    bind_port(call, "row_count", &encoder->row_count);
    bind_port(call, "frames", encoder->frames);
    bind_port(call, "frame_counts", encoder->frame_counts);
    RETURN_IF_FAILED(prepare_call(call, error));
  }
  return STAPES_OK;
}

StapesStatus encoder_open(const StapesHeader *image, StapesProgram *program, Encoder **encoder,
                          StapesError *error) {
  *encoder = NULL;
  Blocks blocks = {0};
  Encoder *opened = take_block(&blocks, 1, sizeof(Encoder) + sizeof(Call) * (size_t)image->buckets.count);
  if (opened == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  *opened =
      (Encoder){blocks, STAPES_TABLE(image, StapesBucket, buckets), .bucket_count = image->buckets.count};
  for (int64_t index = 0; index < opened->bucket_count; index++)
    opened->calls[index] = begin_call(image, program, "decode", index);
  StapesStatus status = take_memory(opened, error);
  if (status == STAPES_OK) status = prepare_buckets(opened, error);
  if (status == STAPES_OK)
    *encoder = opened;
  else
    encoder_close(opened);
  return status;
}

void encoder_close(Encoder *encoder) {
  if (encoder != NULL) free_blocks(encoder->blocks);
}
