// print_parameters plan CONFIG [options]: the count that `stapes plan` reports, from the forward pass alone,
// which takes a fraction of the time.
#include <inttypes.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "models/audio/features.h"
#include "models/encoders/encoders.h"
#include "models/heads/heads.h"
#include "models/model.h"

static bool print_parameters(const Invocation *invocation) {
  const Spec *spec = load_spec(invocation);
  if (spec == NULL) return false;
  Network *network =
      begin_network(module_create(invocation->arena, invocation->diagnostics), "main", &spec->model);
  Node *audio = audio_input(network);
  Node *labels = labels_input(network, audio);
  head_of(&spec->model)->logits(network, encode_features(network, extract_features(network, audio)), labels);
  int64_t count = 0;
  for (int index = 0; index < network->weights.count; index++)
    count += element_count(&network->weights.items[index].type);
  printf("%" PRId64 "\n", count);
  return !network->builder.module->failed;
}

int main(int argc, char **argv) {
  Diagnostics diagnostics = {.stream = stderr};
  Invocation invocation = {.arena = arena_create(), .diagnostics = &diagnostics};
  int status = EXIT_FAILURE;
  if (parse_arguments(invocation.arena, &diagnostics, argc, argv, &invocation.arguments, &status))
    status = print_parameters(&invocation) ? EXIT_SUCCESS : EXIT_FAILURE;
  arena_destroy(invocation.arena);
  return status;
}
