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

typedef struct {
  ErrorCounts greedy, beam;
} Errors;

// Without a beam, the greedy text fills its column too, so that scripts find all four.
static Errors tabulate(const Recognizer *recognizer, const Dataset *dataset, const Hypothesis *hypotheses,
                       Text *table) {
  Errors errors = {0};
  text_print(table, "PATH\tGROUND_TRUTH\tGREEDY\tBEAM_SEARCH\n");
  for (int index = 0; index < dataset->utterances.count; index++) {
    const ManifestRow *row = dataset->utterances.items[index].row;
    Arena *scratch = arena_create();
    const char *reference = tokenizer_normalize(recognizer->tokenizer, scratch, row->transcript);
    const char *said = tokenizer_comparable(recognizer->tokenizer, scratch, reference);
    count_errors(scratch, said,
                 tokenizer_comparable(recognizer->tokenizer, scratch, hypotheses[index].greedy_text),
                 &errors.greedy);
    count_errors(scratch, said, tokenizer_comparable(recognizer->tokenizer, scratch, hypotheses[index].text),
                 &errors.beam);
    append_path(table, row->path);
    text_print(table, "\t%s\t%s\t%s\n", reference, hypotheses[index].greedy_text, hypotheses[index].text);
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

static json_t *rates_as_json(ErrorCounts errors) {
  double wip = information_preserved(errors.words);
  return json_pack("{s:f, s:f, s:f, s:f, s:f}", "wer", error_rate(errors.words), "cer",
                   error_rate(errors.characters), "mer", match_error_rate(errors.words), "wil", 1 - wip,
                   "wip", wip);
}

static void print_as_json(FILE *output, const Dataset *dataset, Errors errors, bool has_beam) {
  json_t *root = rates_as_json(errors.greedy);
  json_object_set_new(root, "utterances", json_integer(dataset->utterances.count));
  json_object_set_new(root, "skipped", json_integer(dataset->skipped_count));
  json_object_set_new(root, "beam", has_beam ? rates_as_json(errors.beam) : json_null());
  print_json_document(output, root);
}

static void print_rates(FILE *output, const char *search, ErrorCounts errors) {
  double wip = information_preserved(errors.words);
  fprintf(output, "| %-6s | %8.6f | %8.6f | %8.6f | %8.6f | %8.6f |\n", search, error_rate(errors.words),
          error_rate(errors.characters), match_error_rate(errors.words), 1 - wip, wip);
}

static void print_as_text(FILE *output, const Dataset *dataset, Errors errors, bool has_beam,
                          const char *path) {
  fputs(
      "|        |      wer |      cer |      mer |      wil |      wip |\n"
      "|:-------|---------:|---------:|---------:|---------:|---------:|\n",
      output);
  print_rates(output, "greedy", errors.greedy);
  if (has_beam) print_rates(output, "beam", errors.beam);
  fprintf(output, "%d utterances are in %s%s\n", dataset->utterances.count, path,
          has_beam ? "" : ", whose BEAM_SEARCH column repeats GREEDY");
}

bool test_dataset(Recognizer *recognizer, const Dataset *dataset, const char *results_path, FILE *output,
                  bool as_json) {
  if (!check_writable(recognizer, results_path)) return false;
  const Hypothesis *hypotheses = transcribe_dataset(recognizer, recognizer->arena, dataset);
  if (hypotheses == NULL) return false;
  Text table = text_create(recognizer->arena);
  Errors errors = tabulate(recognizer, dataset, hypotheses, &table);
  if (!write_table(recognizer, results_path, &table)) return false;
  bool has_beam = recognizer->search.beam > 1;
  if (as_json)
    print_as_json(output, dataset, errors, has_beam);
  else
    print_as_text(output, dataset, errors, has_beam, results_path);
  return true;
}
