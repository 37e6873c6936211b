#include "runtime/main/commands.h"

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/decoding/results.h"
#include "runtime/main/transcribe.h"
#include "runtime/recognizer/describe.h"
#include "runtime/recognizer/report.h"
#include "runtime/replicas/job.h"
#include "runtime/training/train.h"

static bool train_until_signalled(Recognizer *recognizer, const TrainingRun *run) {
  SignalHandlers before = catch_stop_signals(SA_RESTART);
  bool trained = run_training(recognizer, run);
  restore_signals(&before);
  return trained;
}

static bool load_manifests(Recognizer *recognizer, PathList paths, const ProgramArguments *arguments,
                           Dataset *dataset) {
  DatasetOptions options = dataset_options_for(recognizer, arguments->skip_invalid);
  options.folder = arguments->out;
  return load_dataset(recognizer->arena, paths.items, paths.count, options, dataset, recognizer->diagnostics);
}

typedef struct {
  const ProgramArguments *arguments;
  FILE *output;
} TrainingRequest;

static void check_label_language(const Recognizer *recognizer) {
  const WhisperSettings *whisper = find_whisper_settings(recognizer->image);
  if (whisper != NULL && whisper->name_count > 0 && whisper->language == NO_TOKEN)
    report_warning(recognizer->diagnostics, NOWHERE,
                   "the config names no language, so the transcripts are taught as English; name theirs with "
                   "--set model_config.generation_config.language=NAME when compiling");
}

static bool train(Recognizer *recognizer, void *context) {
  const ProgramArguments *arguments = ((TrainingRequest *)context)->arguments;
  FILE *output = ((TrainingRequest *)context)->output;
  check_label_language(recognizer);
  Dataset data, eval_data;
  bool evaluates = arguments->eval.count > 0;
  // Replicas load each data set together, so they must have as many.
  if (!check_fingerprints(recognizer->replicas, &(Fingerprint){"other --eval data", evaluates}, 1))
    return false;
  bool loaded =
      load_manifests(recognizer, arguments->data, arguments, &data) &&
      all_succeeded(recognizer->replicas, perturb_speeds(recognizer->arena, &data, recognizer->diagnostics));
  if (evaluates) loaded = load_manifests(recognizer, arguments->eval, arguments, &eval_data) && loaded;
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
      !load_manifests(recognizer, arguments->data, arguments, &data) ||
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
  Text description = write_description(recognizer->arena, &recognizer->settings, recognizer->tokenizer, 0);
  return load_model_weights(recognizer, arguments->weights) &&
         transcribe_audio(recognizer->image, recognizer->program, (const ModelDescription *)description.bytes,
                          arguments, output, recognizer->diagnostics);
}

static bool run_command(const StapesHeader *image, const StapesKernel *kernels,
                        const ProgramArguments *arguments, FILE *output, Diagnostics *diagnostics) {
  static bool (*const commands[])(Recognizer *, const ProgramArguments *, FILE *) = {
      [COMMAND_EVAL] = evaluate, [COMMAND_TEST] = test, [COMMAND_TRANSCRIBE] = transcribe};
  if (arguments->command == COMMAND_INFO)
    return print_program_report(output, image, arguments->json, diagnostics);
  if (arguments->command == COMMAND_TRAIN)
    return run_job(&(Job){image,
                          kernels,
                          {arguments->threads, arguments->profile != NULL, arguments->device},
                          arguments->gpus,
                          arguments->timeout_seconds,
                          &stop_signal,
                          diagnostics,
                          train,
                          &(TrainingRequest){arguments, output}});
  StapesOptions options = {arguments->threads, false, arguments->device < 0 ? 0 : arguments->device};
  Recognizer *recognizer = recognizer_open(image, kernels, options, diagnostics);
  bool succeeded = recognizer != NULL && commands[arguments->command](recognizer, arguments, output);
  recognizer_close(recognizer);
  return succeeded;
}

int run_program_command(const StapesHeader *image, const StapesKernel *kernels, int count, char *const *words,
                        FILE *output, FILE *messages) {
  return run_executable((Executable){image, kernels, false, run_command}, count, words, output, messages);
}
