#include "runtime/main/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/pretrained/built_in.h"

static const int signals[] = {SIGINT, SIGTERM, SIGHUP};

atomic_int stop_signal;

static void note_signal(int number) { stop_signal = number; }

SignalHandlers catch_stop_signals(int flags) {
  struct sigaction action = {.sa_handler = note_signal, .sa_flags = flags};
  SignalHandlers before;
  for (int index = 0; index < COUNT_OF(signals); index++) {
    sigaction(signals[index], NULL, &before.actions[index]);
    if (before.actions[index].sa_handler != SIG_IGN) sigaction(signals[index], &action, NULL);
  }
  return before;
}

void restore_signals(const SignalHandlers *before) {
  for (int index = 0; index < COUNT_OF(signals); index++)
    sigaction(signals[index], &before->actions[index], NULL);
}

void let_signals_interrupt(bool interrupts) {
  for (int index = 0; index < COUNT_OF(signals); index++) {
    struct sigaction action;
    if (sigaction(signals[index], NULL, &action) != 0 || action.sa_handler != note_signal) continue;
    action.sa_flags = interrupts ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
    sigaction(signals[index], &action, NULL);
  }
}

// Makes a write to a closed pipe, or past a limit on a file's size, fail and not kill. Ctrl-C ends the `tee`
// that reads a run's messages before the run has saved.
static void survive_failed_writes(void) {
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
}

static bool check_device(const StapesHeader *image, const ProgramArguments *arguments,
                         Diagnostics *diagnostics) {
  return arguments->device < 0 || stapes_is_for_cuda(image) ||
         report_error(diagnostics, NOWHERE,
                      "--device chooses a GPU, and this program is for a CPU; compile it with --target cuda");
}

static bool check_prompt(const StapesHeader *image, const ProgramArguments *arguments,
                         Diagnostics *diagnostics) {
  const char *option = arguments->language != NULL ? "--language"
                       : arguments->task != NULL   ? "--task"
                       : arguments->timestamps     ? "--timestamps"
                                                   : NULL;
  return option == NULL || find_whisper_settings(image) != NULL ||
         report_error(diagnostics, NOWHERE, "%s is for Whisper, and this program has another model", option);
}

int run_executable(Executable executable, int count, char *const *words, FILE *output, FILE *messages) {
  Arena *arena = arena_create();
  Diagnostics diagnostics = {.stream = messages};
  ProgramArguments arguments;
  stop_signal = 0;
  bool has_weights = stapes_find_attachment(executable.image, BUILT_IN_ATTACHMENT, NULL) != NULL;
  ParseOutcome outcome = parse_program_arguments(arena, executable.is_for_inference, has_weights, count,
                                                 words, &arguments, output, &diagnostics);
  if (outcome == PARSED_COMMAND && arguments.command == COMMAND_TRAIN) survive_failed_writes();
  bool succeeded = outcome != PARSED_COMMAND ||
                   (check_device(executable.image, &arguments, &diagnostics) &&
                    check_prompt(executable.image, &arguments, &diagnostics) &&
                    executable.run(executable.image, executable.kernels, &arguments, output, &diagnostics));
  arena_destroy(arena);
  if (fflush(output) != 0 || ferror(output))
    succeeded = report_error(&diagnostics, NOWHERE, "cannot write to standard output: %s", strerror(errno));
  if (outcome == PARSED_BADLY) return EXIT_USAGE;
  if (!succeeded) return EXIT_FAILURE;
  return stop_signal != 0 ? EXIT_BY_SIGNAL + stop_signal : EXIT_SUCCESS;
}

int exit_status(int status) {
  if (status > EXIT_BY_SIGNAL) raise(status - EXIT_BY_SIGNAL);
  return status;
}
