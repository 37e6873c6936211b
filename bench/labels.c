// bench_labels plan CONFIG --data FILE: for each line of the file, prints the labels that the config's
// tokenizer gives it, a tab, and the text that they spell.
#include <inttypes.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/vocabulary.h"

static bool print_line(const Invocation *invocation, const Tokenizer *tokenizer, const char *line) {
  Labels labels;
  const char *problem = tokenizer_encode(tokenizer, invocation->arena, line, &labels);
  if (problem != NULL) return report_error(invocation->diagnostics, NOWHERE, "%s", problem);
  for (int index = 0; index < labels.count; index++) printf("%" PRId32 " ", labels.items[index]);
  printf("\t%s\n", tokenizer_decode(tokenizer, invocation->arena, labels));
  return true;
}

static bool print_lines(const Invocation *invocation) {
  const Spec *spec = load_spec(invocation);
  Tokenizer *tokenizer = spec == NULL ? NULL : open_vocabulary(invocation, spec, &(TokenizerSettings){0});
  const Arguments *arguments = &invocation->arguments;
  FILE *file = arguments->manifests.count == 1 ? fopen(arguments->manifests.items[0], "r") : NULL;
  bool going = tokenizer != NULL && (file != NULL || report_error(invocation->diagnostics, NOWHERE,
                                                                  "--data must name one file of text"));
  char *line = NULL;
  for (size_t capacity = 0; going && getline(&line, &capacity, file) >= 0;)
    going = print_line(invocation, tokenizer, line);
  free(line);
  if (file != NULL) fclose(file);
  tokenizer_destroy(tokenizer);
  return going;
}

int main(int argc, char **argv) {
  Diagnostics diagnostics = {.stream = stderr};
  Invocation invocation = {.arena = arena_create(), .diagnostics = &diagnostics};
  int status = EXIT_FAILURE;
  if (parse_arguments(invocation.arena, &diagnostics, argc, argv, &invocation.arguments, &status))
    status = print_lines(&invocation) ? EXIT_SUCCESS : EXIT_FAILURE;
  arena_destroy(invocation.arena);
  return status;
}
