// print_features CONFIG: turns f32 samples on standard input into f64 features on standard output, with the
// interpreter and in a bucket that has room to spare.
#include <stdlib.h>

#include "models/audio/features.h"
#include "tests/models/trial.h"

int main(int argc, char **argv) {
  if (argc != 2 || begin_trials(NULL) != 0) return EXIT_FAILURE;
  LIST(double) samples = {0};
  for (float sample = 0; fread(&sample, sizeof sample, 1, stdin) == 1;) APPEND(arena, samples, sample);
  Network *network =
      begin_network(module_create(arena, &diagnostics), "main", &load_spec_at(argv[1], NULL)->model);
  op_output(&network->builder, "features", extract_features(network, audio_input(network)));
  Trial *trial = start_module(network->builder.module);
  Utterance row = {.audio = {samples.items, samples.count}};
  run_entry(trial, "main", (Feed){&row, 1, .spare_samples = 300});
  Values features = output_of(trial, "features");
  fwrite(features.items, sizeof(double), (size_t)features.count, stdout);
  return end_trials(NULL);
}
