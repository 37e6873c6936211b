#include "runtime/main/commands.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/decoding/results.h"
#include "runtime/main/command_line.h"
#include "runtime/recognizer/report.h"
#include "runtime/training/train.h"

static atomic_int stop_signal;

static void note_signal(int number) { stop_signal = number; }

// A signal that the parent had us ignore stays ignored.
static bool train_until_signalled(Recognizer *recognizer, const TrainingRun *run) {
  static const int signals[] = {SIGINT, SIGTERM};
  struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART}, before[COUNT_OF(signals)];
  for (int index = 0; index < COUNT_OF(signals); index++) {
    sigaction(signals[index], NULL, &before[index]);
    if (before[index].sa_handler != SIG_IGN) sigaction(signals[index], &action, NULL);
  }
  bool trained = run_training(recognizer, run);
  for (int index = 0; index < COUNT_OF(signals); index++) sigaction(signals[index], &before[index], NULL);
  return trained;
}

static bool load_manifests(Recognizer *recognizer, PathList paths, bool skip_invalid, Dataset *dataset) {
  return load_dataset(recognizer->arena, paths.items, paths.count,
                      dataset_options_for(recognizer, skip_invalid), dataset, recognizer->diagnostics);
}

static bool train(Recognizer *recognizer, const ProgramArguments *arguments, FILE *output) {
  Dataset data, eval_data;
  bool evaluates = arguments->eval.count > 0;
  bool loaded = load_manifests(recognizer, arguments->data, arguments->skip_invalid, &data) &&
                perturb_speeds(recognizer->arena, &data, recognizer->diagnostics);
  if (loaded) fill_spare_places(&data);
  if (evaluates)
    loaded = load_manifests(recognizer, arguments->eval, arguments->skip_invalid, &eval_data) && loaded;
  TrainingRun run = {.data = &data,
                     .eval_data = evaluates ? &eval_data : NULL,
                     .folder = arguments->out,
                     .weights = arguments->weights,
                     .steps = arguments->steps,
                     .epochs = arguments->epochs,
                     .seed = arguments->seed,
                     .is_clean = arguments->clean,
                     .verbosity = (Verbosity)arguments->verbose,
                     .checkpoint_seconds = arguments->checkpoint_seconds,
                     .profile = {arguments->profile, output},
                     .stop = &stop_signal};
  return loaded && train_until_signalled(recognizer, &run);
}

static bool evaluate(Recognizer *recognizer, const ProgramArguments *arguments, FILE *output) {
  Dataset data;
  DatasetScore score;
  recognizer->search = search_options_of(arguments, 1);
  if (!load_model_weights(recognizer, arguments->weights) ||
      !load_manifests(recognizer, arguments->data, arguments->skip_invalid, &data) ||
      !evaluate_dataset(recognizer, recognizer->arena, &data, NULL, &score))
    return false;
  print_dataset_score(output, &data, &score, arguments->json);
  return true;
}

// Without a loss, a row counts even if the model could never write its transcript.
static bool test(Recognizer *recognizer, const ProgramArguments *arguments, FILE *output) {
  DatasetOptions options = dataset_options_for(recognizer, arguments->skip_invalid);
  options.only_audio = true;
  recognizer->search = search_options_of(arguments, recognizer->settings.beam_width);
  Dataset data;
  return load_model_weights(recognizer, arguments->weights) &&
         load_dataset(recognizer->arena, arguments->data.items, arguments->data.count, options, &data,
                      recognizer->diagnostics) &&
         test_dataset(recognizer, &data, arguments->results, output, arguments->json);
}

static bool transcribe(Recognizer *recognizer, const ProgramArguments *arguments, FILE *output) {
  Dataset data;
  if (!load_model_weights(recognizer, arguments->weights) ||
      !load_audio_files(recognizer->arena, arguments->audio.items, arguments->audio.count,
                        dataset_options_for(recognizer, false), &data, recognizer->diagnostics))
    return false;
  const Hypothesis *hypotheses = transcribe_dataset(recognizer, recognizer->arena, &data);
  for (int index = 0; hypotheses != NULL && index < data.utterances.count; index++)
    fprintf(output, "%s\n", hypotheses[index].text);
  return hypotheses != NULL;
}

static bool run_command(const StapesHeader *image, const StapesKernel *kernels,
                        const ProgramArguments *arguments, FILE *output, Diagnostics *diagnostics) {
  static bool (*const commands[])(Recognizer *, const ProgramArguments *, FILE *) = {
      [COMMAND_TRAIN] = train,
      [COMMAND_EVAL] = evaluate,
      [COMMAND_TEST] = test,
      [COMMAND_TRANSCRIBE] = transcribe};
  if (arguments->command == COMMAND_INFO)
    return print_program_report(output, image, arguments->json, diagnostics);
  if (arguments->device >= 0 && !stapes_is_for_cuda(image))
    return report_error(
        diagnostics, NOWHERE,
        "--device chooses a GPU, and this program is for a CPU; compile it with --target cuda");
  StapesOptions options = {arguments->threads, arguments->profile != NULL,
                           arguments->device < 0 ? 0 : arguments->device};
  Recognizer *recognizer = recognizer_open(image, kernels, options, diagnostics);
  bool succeeded = recognizer != NULL && commands[arguments->command](recognizer, arguments, output);
  recognizer_close(recognizer);
  return succeeded;
}

int run_program_command(const StapesHeader *image, const StapesKernel *kernels, int count, char *const *words,
                        FILE *output, FILE *messages) {
  Arena *arena = arena_create();
  Diagnostics diagnostics = {.stream = messages};
  ProgramArguments arguments;
  stop_signal = 0;
  ParseOutcome outcome = parse_program_arguments(arena, count, words, &arguments, output, &diagnostics);
  bool succeeded = outcome != PARSED_COMMAND || run_command(image, kernels, &arguments, output, &diagnostics);
  arena_destroy(arena);
  if (fflush(output) != 0 || ferror(output))
    succeeded = report_error(&diagnostics, NOWHERE, "cannot write to standard output: %s", strerror(errno));
  if (outcome == PARSED_BADLY) return EXIT_USAGE;
  if (!succeeded) return EXIT_FAILURE;
  return stop_signal != 0 ? EXIT_BY_SIGNAL + stop_signal : EXIT_SUCCESS;
}
