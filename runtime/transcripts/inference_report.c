#include "runtime/transcripts/inference_report.h"

#include <inttypes.h>

#include "runtime/inference/transcriber.h"
#include "runtime/search/search.h"
#include "runtime/transcripts/json_text.h"

static void print_buckets(FILE *stream, const StapesHeader *image, int sample_rate, bool as_json) {
  for (int64_t index = 0; index < image->buckets.count; index++) {
    StapesBucket bucket = STAPES_TABLE(image, StapesBucket, buckets)[index];
    const StapesEntry *entry = stapes_find_entry(image, "decode", index);
    double seconds = (double)bucket.samples / sample_rate;
    if (as_json)
      fprintf(stream,
              "%s\n    {\"seconds\": %.9g, \"tokens\": %" PRId64 ", \"batch\": %" PRId64
              ", \"flops\": %" PRId64 ", \"launches\": %" PRId64 "}",
              index > 0 ? "," : "", seconds, bucket.tokens, bucket.batch, entry->flops, entry->launches);
    else
      fprintf(stream, "%9.2f %6" PRId64 " %10.3f %9" PRId64 "\n", seconds, bucket.batch,
              (double)entry->flops / 1e9, entry->launches);
  }
}

static void print_as_json(FILE *stream, const StapesHeader *image, const ModelDescription *description) {
  StapesModelInfo info = describe_model(image, description);
  print_json_string(stream, "{\n  \"model\": ", described_string(description, description->model));
  print_json_string(stream, ",\n  \"decoder\": ", described_string(description, description->decoder));
  print_json_string(stream, ",\n  \"architecture\": ", stapes_name(image, image->architecture));
  print_json_string(stream, ",\n  \"tokenizer\": ", described_string(description, description->tokenizer));
  const struct {
    const char *name;
    int64_t value;
  } counts[] = {{"vocabulary_size", info.vocabulary_size},
                {"sample_rate", info.sample_rate},
                {"parameters", description->parameters},
                {"peak_bytes", image->arena_bytes},
                {"gpu_bytes", stapes_gpu_bytes(image)},
                {"weight_bytes", image->constants.count},
                {"scratch_bytes_per_thread", image->scratch_bytes},
                {"beam", description->beam}};
  for (size_t index = 0; index < sizeof counts / sizeof *counts; index++)
    fprintf(stream, ",\n  \"%s\": %" PRId64, counts[index].name, counts[index].value);
  fprintf(stream, ",\n  \"language_model\": %s,\n  \"streaming\": ",
          search_has_language_model(image) ? "true" : "false");
  if (info.streams)
    fprintf(stream, "{\"chunk_seconds\": %.9g, \"look_ahead_seconds\": %.9g}", info.chunk_seconds,
            info.look_ahead_seconds);
  else
    fputs("null", stream);
  fputs(",\n  \"padding\": null,\n  \"buckets\": [", stream);
  print_buckets(stream, image, info.sample_rate, true);
  fputs("\n  ]\n}\n", stream);
}

static void print_as_text(FILE *stream, const StapesHeader *image, const ModelDescription *description) {
  StapesModelInfo info = describe_model(image, description);
  fprintf(stream, "model       %s (%s), for inference on %s\n",
          described_string(description, description->model),
          described_string(description, description->decoder), stapes_name(image, image->architecture));
  fprintf(stream, "input       %d Hz\n", info.sample_rate);
  fprintf(stream, "output      %d tokens (%s)\n", info.vocabulary_size,
          described_string(description, description->tokenizer));
  fprintf(stream, "parameters  %" PRId64 "\n", description->parameters);
  fprintf(stream, "memory      %.1f MB at the peak, %.1f MB of it weights and tables\n",
          (double)image->arena_bytes / 1e6, (double)image->constants.count / 1e6);
  if (description->beam > 1)
    fprintf(stream, "search      a beam of %d", description->beam);
  else
    fputs("search      greedy", stream);
  fputs(search_has_language_model(image) ? "; a beam uses its language model\n" : "\n", stream);
  if (info.streams)
    fprintf(stream, "streaming   in chunks of %.0f ms, with a look-ahead of %.0f ms\n",
            1000 * info.chunk_seconds, 1000 * info.look_ahead_seconds);
  else
    fprintf(stream, "long audio  in windows of up to %.2f s\n", info.window_seconds);
  fprintf(stream, "\n%9s %6s %10s %9s\n", "seconds", "batch", "GFLOP", "launches");
  print_buckets(stream, image, info.sample_rate, false);
}

void print_inference_report(FILE *stream, const StapesHeader *image, bool as_json) {
  (as_json ? print_as_json : print_as_text)(stream, image, find_description(image));
}
