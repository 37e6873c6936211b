#include "runtime/decoding/results.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/recognizer/json_output.h"

// Only a shard's paths can hold what would break a line.
static void append_path(Text *table, const char *path) {
  for (; *path != '\0'; path++) text_append(table, strchr("\t\r\n", *path) != NULL ? " " : path, 1);
}

// Decoding is greedy, and its text fills the beam search's column too, so that scripts find all four.
static ErrorCounts tabulate(const Recognizer *recognizer, const Dataset *dataset,
                            const Hypothesis *hypotheses, Text *table) {
  ErrorCounts errors = {0};
  text_print(table, "PATH\tGROUND_TRUTH\tGREEDY\tBEAM_SEARCH\n");
  for (int index = 0; index < dataset->utterances.count; index++) {
    const ManifestRow *row = dataset->utterances.items[index].row;
    Arena *scratch = arena_create();
    const char *reference = tokenizer_normalize(recognizer->tokenizer, scratch, row->transcript);
    count_errors(scratch, reference, hypotheses[index].text, &errors);
    append_path(table, row->path);
    text_print(table, "\t%s\t%s\t%s\n", reference, hypotheses[index].text, hypotheses[index].text);
    arena_destroy(scratch);
  }
  return errors;
}

static bool cannot_write(Recognizer *recognizer, const char *path, const char *cause) {
  return report_error(recognizer->diagnostics, (Location){path, 0}, "cannot be written: %s", cause);
}

static bool check_writable(Recognizer *recognizer, const char *path) {
  struct stat status;
  if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
    return cannot_write(recognizer, path, "it is not a plain file");
  const char *folder = folder_of(recognizer->arena, path);
  return (make_folders(recognizer->arena, folder) && access(folder, W_OK) == 0) ||
         cannot_write(recognizer, path, strerror(errno));
}

static bool write_table(Recognizer *recognizer, const char *path, const Text *table) {
  Arena *arena = recognizer->arena;
  const char *earlier = read_file(arena, path, NULL);
  if (earlier != NULL && !same_string(earlier, table->bytes)) {
    const char *kept = NULL;
    for (int number = 1; kept == NULL || path_exists(kept); number++)
      kept = format_string(arena, "%s.%d", path, number);
    if (rename(path, kept) != 0) return cannot_write(recognizer, kept, strerror(errno));
    report_warning(recognizer->diagnostics, (Location){path, 0}, "what it held before is now in %s", kept);
  }
  return write_file(arena, path, table->bytes, table->length) ||
         cannot_write(recognizer, path, strerror(errno));
}

bool test_dataset(Recognizer *recognizer, const Dataset *dataset, const char *results_path, FILE *output,
                  bool as_json) {
  if (!check_writable(recognizer, results_path)) return false;
  const Hypothesis *hypotheses = transcribe_dataset(recognizer, recognizer->arena, dataset);
  if (hypotheses == NULL) return false;
  Text table = text_create(recognizer->arena);
  ErrorCounts errors = tabulate(recognizer, dataset, hypotheses, &table);
  if (!write_table(recognizer, results_path, &table)) return false;
  double wer = error_rate(errors.words), cer = error_rate(errors.characters);
  double mer = match_error_rate(errors.words), wip = information_preserved(errors.words);
  if (as_json)
    print_json_document(output, json_pack("{s:f, s:f, s:f, s:f, s:f, s:i, s:i}", "wer", wer, "cer", cer,
                                          "mer", mer, "wil", 1 - wip, "wip", wip, "utterances",
                                          dataset->utterances.count, "skipped", dataset->skipped_count));
  else
    fprintf(output,
            "|        |      wer |      cer |      mer |      wil |      wip |\n"
            "|:-------|---------:|---------:|---------:|---------:|---------:|\n"
            "| greedy | %8.6f | %8.6f | %8.6f | %8.6f | %8.6f |\n"
            "%d utterances are in %s, whose BEAM_SEARCH column repeats GREEDY\n",
            wer, cer, mer, 1 - wip, wip, dataset->utterances.count, results_path);
  return true;
}
