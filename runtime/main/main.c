// The entry of a program that trains.
#include "runtime/main/commands.h"

int main(int argc, char **argv) {
  return exit_status(
      run_program_command(&stapes_program_image, stapes_program_kernels, argc, argv, stdout, stderr));
}
