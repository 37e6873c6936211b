#include "runtime/decoding/decode.h"

#include <inttypes.h>

#include "runtime/decoding/batch_search.h"
#include "runtime/recognizer/json_output.h"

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

// `search` is NULL unless it has a beam: the entry points give greedy tokens themselves.
static bool decode_batch(Recognizer *recognizer, Arena *arena, Loader *loader, bool with_losses,
                         BatchSearch *search, Hypothesis *hypotheses) {
  const char *name = with_losses ? "evaluate" : "decode";
  const LoadedBatch *batch = loader_next(loader, recognizer->diagnostics);
  const StapesEntry *entry =
      batch == NULL ? NULL : recognizer_run(recognizer, name, (EntryInputs){.batch = batch});
  if (entry == NULL || (search == NULL && !recognizer_prefetch(recognizer, name, loader))) return false;
  const StapesTensor *output = stapes_find_tensor(recognizer->image, entry, "tokens");
  int64_t rows = recognizer->settings.buckets[batch->bucket].batch, width = output ? output->sizes[1] : 0;
  Arena *scratch = arena_create();
  int32_t *tokens = NEW_ARRAY(scratch, int32_t, rows * width);
  float *losses = NEW_ARRAY(scratch, float, rows);
  bool read = recognizer_read_output(recognizer, entry, "tokens", tokens, rows * width) &&
              (!with_losses || recognizer_read_output(recognizer, entry, "losses", losses, rows));
  for (int row = 0; read && row < batch->row_count; row++) {
    Hypothesis *hypothesis = &hypotheses[batch->rows[row]];
    set_labels(recognizer, arena, without_blanks(arena, tokens + row * width, width), hypothesis);
    hypothesis->greedy_text = hypothesis->text;
    hypothesis->loss = losses[row];
  }
  if (read && search != NULL) {
    if (with_losses) entry = recognizer_run(recognizer, "decode", (EntryInputs){.batch = batch});
    const Labels *found = entry == NULL ? NULL : search_batch(search, scratch, entry, batch->row_count);
    read = found != NULL;
    for (int row = 0; read && row < batch->row_count; row++)
      set_labels(recognizer, arena, found[row], &hypotheses[batch->rows[row]]);
  }
  arena_destroy(scratch);
  return read;
}

static Hypothesis *decode_dataset(Recognizer *recognizer, Arena *arena, const Dataset *dataset,
                                  bool with_losses, const atomic_int *stop) {
  SearchOptions options = recognizer->search;
  bool has_search = options.beam > 1 || options.has_alpha || options.has_beta;
  BatchSearch *search = has_search ? open_batch_search(recognizer, arena) : NULL;
  if (has_search && search == NULL) return NULL;
  Hypothesis *hypotheses = NEW_ARRAY(arena, Hypothesis, dataset->utterances.count);
  int batch_count = batches_per_epoch(dataset);
  Loader *loader = loader_start(dataset, false, 0, 0, batch_count, recognizer_loader_threads(recognizer),
                                recognizer->diagnostics);
  bool going = loader != NULL;
  for (int index = 0; going && index < batch_count; index++)
    going = (stop == NULL || *stop == 0) &&
            decode_batch(recognizer, arena, loader, with_losses, search, hypotheses);
  loader_stop(loader);
  close_batch_search(search);
  return going ? hypotheses : NULL;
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
    count_errors(scratch, hypothesis->reference, hypothesis->text, &score->errors);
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
