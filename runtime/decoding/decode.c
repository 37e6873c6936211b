#include "runtime/decoding/decode.h"

#include <inttypes.h>

#include "runtime/decoding/batch_search.h"
#include "runtime/recognizer/json_output.h"
#include "runtime/search/generator.h"

static Labels without_blanks(Arena *arena, int32_t *tokens, int64_t width) {
  int count = 0;
  for (int64_t index = 0; index < width; index++)
    if (tokens[index] != 0) tokens[count++] = tokens[index];
  return (Labels){arena_copy(arena, tokens, (size_t)count * sizeof(int32_t)), count};
}

static void set_labels(const Recognizer *recognizer, Arena *arena, Labels labels, Hypothesis *hypothesis) {
  hypothesis->tokens = tokenizer_ids(recognizer->tokenizer, arena, labels);
  hypothesis->text = tokenizer_decode(recognizer->tokenizer, arena, labels);
}

typedef struct {
  Recognizer *recognizer;
  Arena *arena;
  Hypothesis *hypotheses;
  bool with_losses;
  // The searches that run on the host, or NULL. Most heads' entry points give greedy tokens themselves.
  BatchSearch *greedy, *beam;
} Decoding;

static void keep_labels(const Decoding *decoding, const LoadedBatch *batch, const Labels *found,
                        bool is_greedy) {
  for (int row = 0; row < batch->row_count; row++) {
    Hypothesis *hypothesis = &decoding->hypotheses[batch->rows[row]];
    set_labels(decoding->recognizer, decoding->arena, found[row], hypothesis);
    if (is_greedy) hypothesis->greedy_text = hypothesis->text;
  }
}

static bool read_losses(const Decoding *decoding, Arena *scratch, const StapesEntry *entry,
                        const LoadedBatch *batch) {
  int64_t rows = decoding->recognizer->settings.buckets[batch->bucket].batch;
  float *losses = NEW_ARRAY(scratch, float, rows);
  if (!recognizer_read_output(decoding->recognizer, entry, "losses", losses, rows)) return false;
  for (int row = 0; row < batch->row_count; row++) decoding->hypotheses[batch->rows[row]].loss = losses[row];
  return true;
}

static bool read_greedy_tokens(const Decoding *decoding, Arena *scratch, const StapesEntry *entry,
                               const LoadedBatch *batch) {
  Recognizer *recognizer = decoding->recognizer;
  const StapesTensor *output = stapes_find_tensor(recognizer->image, entry, "tokens");
  int64_t rows = recognizer->settings.buckets[batch->bucket].batch, width = output ? output->sizes[1] : 0;
  int32_t *tokens = NEW_ARRAY(scratch, int32_t, rows * width);
  if (!recognizer_read_output(recognizer, entry, "tokens", tokens, rows * width)) return false;
  Labels *found = NEW_ARRAY(scratch, Labels, batch->row_count);
  for (int row = 0; row < batch->row_count; row++)
    found[row] = without_blanks(decoding->arena, tokens + row * width, width);
  keep_labels(decoding, batch, found, true);
  return true;
}

static bool search_on_host(const Decoding *decoding, Arena *scratch, const StapesEntry *entry,
                           const LoadedBatch *batch) {
  Recognizer *recognizer = decoding->recognizer;
  if (stapes_find_tensor(recognizer->image, entry, "frames") == NULL)
    entry = recognizer_run(recognizer, "decode", (EntryInputs){.batch = batch});
  BatchFrames frames;
  if (entry == NULL || !read_batch_frames(recognizer, scratch, entry, batch->row_count, &frames))
    return false;
  BatchSearch *searches[] = {decoding->greedy, decoding->beam};
  for (int index = 0; index < COUNT_OF(searches); index++) {
    if (searches[index] == NULL) continue;
    const Labels *found = search_batch(searches[index], decoding->arena, frames);
    if (found == NULL) return false;
    keep_labels(decoding, batch, found, searches[index] == decoding->greedy);
  }
  return true;
}

static bool decode_batch(const Decoding *decoding, Loader *loader) {
  Recognizer *recognizer = decoding->recognizer;
  const char *name = decoding->with_losses ? "evaluate" : "decode";
  bool needs_host = decoding->greedy != NULL || decoding->beam != NULL;
  const LoadedBatch *batch = loader_next(loader, recognizer->diagnostics);
  const StapesEntry *entry =
      batch == NULL ? NULL : recognizer_run(recognizer, name, (EntryInputs){.batch = batch});
  if (entry == NULL || (!needs_host && !recognizer_prefetch(recognizer, name, loader))) return false;
  Arena *scratch = arena_create();
  bool read = (!decoding->with_losses || read_losses(decoding, scratch, entry, batch)) &&
              (find_generator_settings(recognizer->image) != NULL ||
               read_greedy_tokens(decoding, scratch, entry, batch)) &&
              (!needs_host || search_on_host(decoding, scratch, entry, batch));
  arena_destroy(scratch);
  return read;
}

static bool open_searches(Decoding *decoding) {
  Recognizer *recognizer = decoding->recognizer;
  SearchOptions options = recognizer->search;
  if (options.beam > 1 || options.has_alpha || options.has_beta) {
    decoding->beam = open_batch_search(recognizer, decoding->arena, options);
    if (decoding->beam == NULL) return false;
  }
  if (find_generator_settings(recognizer->image) == NULL || (decoding->beam != NULL && decoding->with_losses))
    return true;
  options.beam = 1;
  decoding->greedy = open_batch_search(recognizer, decoding->arena, options);
  return decoding->greedy != NULL;
}

static Hypothesis *decode_dataset(Recognizer *recognizer, Arena *arena, const Dataset *dataset,
                                  bool with_losses, const atomic_int *stop) {
  Decoding decoding = {recognizer, arena, NEW_ARRAY(arena, Hypothesis, dataset->utterances.count),
                       .with_losses = with_losses};
  int batch_count = batches_per_epoch(dataset);
  Loader *loader = !open_searches(&decoding)
                       ? NULL
                       : loader_start(dataset, false, 0, 0, batch_count,
                                      recognizer_loader_threads(recognizer), recognizer->diagnostics);
  bool going = loader != NULL;
  for (int index = 0; going && index < batch_count; index++)
    going = (stop == NULL || *stop == 0) && decode_batch(&decoding, loader);
  loader_stop(loader);
  close_batch_search(decoding.greedy);
  close_batch_search(decoding.beam);
  return going ? decoding.hypotheses : NULL;
}

Hypothesis *transcribe_dataset(Recognizer *recognizer, Arena *arena, const Dataset *dataset) {
  return decode_dataset(recognizer, arena, dataset, false, NULL);
}

bool evaluate_dataset(Recognizer *recognizer, Arena *arena, const Dataset *dataset, const atomic_int *stop,
                      DatasetScore *score) {
  *score = (DatasetScore){.hypotheses = decode_dataset(recognizer, arena, dataset, true, stop)};
  if (score->hypotheses == NULL) return false;
  for (int index = 0; index < dataset->utterances.count; index++) {
    const ManifestRow *row = dataset->utterances.items[index].row;
    Hypothesis *hypothesis = &score->hypotheses[index];
    hypothesis->reference = tokenizer_normalize(recognizer->tokenizer, arena, row->transcript);
    Arena *scratch = arena_create();
    count_errors(scratch, tokenizer_comparable(recognizer->tokenizer, scratch, hypothesis->reference),
                 tokenizer_comparable(recognizer->tokenizer, scratch, hypothesis->text), &score->errors);
    arena_destroy(scratch);
    score->loss += (double)hypothesis->loss / dataset->utterances.count;
    if (!isfinite(hypothesis->loss))
      report_warning(recognizer->diagnostics, row->location, "the loss is not finite");
  }
  return true;
}

static void print_as_json(FILE *stream, const Dataset *dataset, const DatasetScore *score) {
  json_t *utterances = json_array();
  for (int index = 0; index < dataset->utterances.count; index++) {
    const Hypothesis *hypothesis = &score->hypotheses[index];
    json_t *tokens = json_array();
    for (int token = 0; token < hypothesis->tokens.count; token++)
      json_array_append_new(tokens, json_integer(hypothesis->tokens.items[token]));
    json_array_append_new(
        utterances,
        json_pack("{s:o, s:o, s:o, s:o, s:o}", "path", json_text(dataset->utterances.items[index].row->path),
                  "loss", json_number_or_null(hypothesis->loss), "tokens", tokens, "text",
                  json_text(hypothesis->text), "reference", json_text(hypothesis->reference)));
  }
  print_json_document(
      stream, json_pack("{s:f, s:f, s:o, s:i, s:o}", "wer", error_rate(score->errors.words), "cer",
                        error_rate(score->errors.characters), "loss", json_number_or_null(score->loss),
                        "skipped", dataset->skipped_count, "utterances", utterances));
}

static void print_as_text(FILE *stream, const Dataset *dataset, const DatasetScore *score) {
  for (int index = 0; index < dataset->utterances.count; index++)
    fprintf(stream, "%s\n  said:  %s\n  heard: %s\n", dataset->utterances.items[index].row->path,
            score->hypotheses[index].reference, score->hypotheses[index].text);
  ErrorCounts errors = score->errors;
  fprintf(stream,
          "WER %.2f%% (%" PRId64 " errors in %" PRId64 " words), CER %.2f%%, loss %.4f, %d utterances\n",
          100 * error_rate(errors.words), errors.words.errors, errors.words.length,
          100 * error_rate(errors.characters), score->loss, dataset->utterances.count);
}

void print_dataset_score(FILE *stream, const Dataset *dataset, const DatasetScore *score, bool as_json) {
  (as_json ? print_as_json : print_as_text)(stream, dataset, score);
}
