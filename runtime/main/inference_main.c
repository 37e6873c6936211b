// The entry of a program that was compiled with --inference. It reaches no code for training, and none that
// needs a library other than libc and libm.
#include "runtime/main/process.h"
#include "runtime/main/transcribe.h"
#include "runtime/transcripts/inference_report.h"

static bool run_command(const StapesHeader *image, const StapesKernel *kernels,
                        const ProgramArguments *arguments, FILE *output, Diagnostics *diagnostics) {
  if (arguments->command == COMMAND_INFO) {
    print_inference_report(output, image, arguments->json);
    return true;
  }
  StapesOptions options = {.threads = arguments->threads,
                           .device = arguments->device < 0 ? 0 : arguments->device};
  StapesProgram *program = NULL;
  StapesError error;
  if (stapes_load(image, kernels, options, &program, &error) != STAPES_OK)
    return report_error(diagnostics, NOWHERE, "%s", error.message);
  bool transcribed =
      transcribe_audio(image, program, find_description(image), arguments, output, diagnostics);
  stapes_unload(program);
  return transcribed;
}

int main(int argc, char **argv) {
  Executable executable = {&stapes_program_image, stapes_program_kernels, true, run_command};
  return exit_status(run_executable(executable, argc, argv, stdout, stderr));
}
