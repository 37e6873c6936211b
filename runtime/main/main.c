// The entry of every compiled program.
#include <signal.h>

#include "runtime/main/commands.h"

int main(int argc, char **argv) {
  int status = run_program_command(&stapes_program_image, stapes_program_kernels, argc, argv, stdout, stderr);
  // Dying of the signal, now that the run is saved, lets the shell stop a script or loop around us.
  if (status > EXIT_BY_SIGNAL) raise(status - EXIT_BY_SIGNAL);
  return status;
}
