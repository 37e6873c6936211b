#include "runtime/recognizer/report.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>

#include "runtime/data/loader.h"
#include "runtime/recognizer/all_reduces.h"
#include "runtime/recognizer/json_output.h"

typedef struct {
  int64_t parameters, state_bytes, peak_bytes;
} Totals;

typedef struct {
  double seconds;
  int64_t tokens, batch, flops, moved_bytes, launches;
} BucketCost;

static Totals totals_of(const StapesHeader *image, const ProgramSettings *settings) {
  Totals totals = {.peak_bytes = image->arena_bytes + loader_bytes(settings)};
  for (int64_t index = 0; index < image->state_count; index++) {
    const StapesTensor *tensor = &STAPES_TABLE(image, StapesTensor, tensors)[index];
    totals.state_bytes += tensor->bytes;
    if (tensor->role == STAPES_WEIGHT) totals.parameters += stapes_element_count(tensor);
  }
  return totals;
}

// Of training on one batch and updating the weights.
static BucketCost cost_of(const StapesHeader *image, const ProgramSettings *settings, int index) {
  StapesBucket bucket = settings->buckets[index];
  BucketCost cost = {(double)bucket.samples / settings->sample_rate, bucket.tokens, bucket.batch, 0, 0, 0};
  const StapesEntry *entries[] = {stapes_find_entry(image, "train", index),
                                  stapes_find_entry(image, "update", index)};
  for (int entry = 0; entry < COUNT_OF(entries); entry++) {
    if (entries[entry] == NULL) continue;
    cost.flops += entries[entry]->flops;
    cost.moved_bytes += entries[entry]->bytes;
    cost.launches += entries[entry]->launches;
  }
  return cost;
}

static void print_as_json(FILE *stream, const StapesHeader *image, const ProgramSettings *settings) {
  json_t *buckets = json_array();
  for (int index = 0; index < settings->bucket_count; index++) {
    BucketCost cost = cost_of(image, settings, index);
    json_array_append_new(
        buckets,
        json_pack("{s:f, s:I, s:I, s:I, s:I, s:I}", "seconds", cost.seconds, "tokens",
                  (json_int_t)cost.tokens, "batch", (json_int_t)cost.batch, "flops", (json_int_t)cost.flops,
                  "moved_bytes", (json_int_t)cost.moved_bytes, "launches", (json_int_t)cost.launches));
  }
  Totals totals = totals_of(image, settings);
  json_t *report = json_pack("{s:s, s:s, s:s, s:s, s:i, s:i, s:i, s:i}", "model", settings->model, "decoder",
                             settings->decoder, "architecture", stapes_name(image, image->architecture),
                             "tokenizer", settings->tokenizer, "vocabulary_size", settings->vocabulary_size,
                             "sample_rate", settings->sample_rate, "accumulation_steps",
                             settings->accumulation_steps, "epochs", settings->epochs);
  json_object_set_new(report, "parameters", json_integer(totals.parameters));
  json_object_set_new(report, "peak_bytes", json_integer(totals.peak_bytes));
  json_object_set_new(report, "gpu_bytes", json_integer(stapes_gpu_bytes(image)));
  json_object_set_new(report, "state_bytes", json_integer(totals.state_bytes));
  json_object_set_new(report, "scratch_bytes_per_thread", json_integer(image->scratch_bytes));
  json_object_set_new(report, "padding", json_number_or_null(settings->padding));
  json_object_set_new(report, "buckets", buckets);
  json_object_set_new(report, "all_reduces", list_all_reduces(image));
  print_json_document(stream, report);
}

static void print_as_text(FILE *stream, const StapesHeader *image, const ProgramSettings *settings) {
  Totals totals = totals_of(image, settings);
  fprintf(stream, "model       %s (%s), for %s\n", settings->model, settings->decoder,
          stapes_name(image, image->architecture));
  fprintf(stream, "input       %d Hz\n", settings->sample_rate);
  fprintf(stream, "output      %d tokens (%s)\n", settings->vocabulary_size, settings->tokenizer);
  fprintf(stream, "parameters  %" PRId64 "\n", totals.parameters);
  fprintf(stream, "memory      %.1f MB at the peak, %.1f MB of it state\n", (double)totals.peak_bytes / 1e6,
          (double)totals.state_bytes / 1e6);
  if (stapes_is_for_cuda(image))
    fprintf(stream, "on the GPU  %.1f MB\n", (double)stapes_gpu_bytes(image) / 1e6);
  else
    fprintf(stream, "a thread    %.1f MB more\n", (double)image->scratch_bytes / 1e6);
  if (settings->accumulation_steps > 1)
    fprintf(stream, "a step      %d batches\n", settings->accumulation_steps);
  if (!isnan(settings->padding)) fprintf(stream, "padding     %.1f%% of frames\n", 100 * settings->padding);
  fprintf(stream, "\n%9s %7s %6s %10s %10s %9s\n", "seconds", "tokens", "batch", "GFLOP", "MB moved",
          "launches");
  for (int index = 0; index < settings->bucket_count; index++) {
    BucketCost cost = cost_of(image, settings, index);
    fprintf(stream, "%9.2f %7" PRId64 " %6" PRId64 " %10.3f %10.1f %9" PRId64 "\n", cost.seconds, cost.tokens,
            cost.batch, (double)cost.flops / 1e9, (double)cost.moved_bytes / 1e6, cost.launches);
  }
  print_all_reduces(stream, image);
}

bool print_program_report(FILE *stream, const StapesHeader *image, bool as_json, Diagnostics *diagnostics) {
  Arena *arena = arena_create();
  ProgramSettings settings;
  bool read = read_program_settings(arena, image, &settings, diagnostics);
  if (read) (as_json ? print_as_json : print_as_text)(stream, image, &settings);
  arena_destroy(arena);
  return read;
}
