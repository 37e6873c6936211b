// The `main` of programs that run in the emulator: PROGRAM ENTRY_INDEX RUN_COUNT MEMORY_FILE.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/support/memory_run.h"

int main(int argument_count, char **arguments) {
  if (argument_count != 4) return 2;
  const StapesHeader *image = &stapes_program_image;
  int count = (int)strtol(arguments[2], NULL, 10);
  int file = open(arguments[3], O_RDWR);
  char *memory =
      mmap(NULL, (size_t)(count * image->arena_bytes), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) {
    perror(arguments[3]);
    return 1;
  }
  const StapesEntry *entry = &STAPES_TABLE(image, StapesEntry, entries)[strtol(arguments[1], NULL, 10)];
  StapesError error;
  if (run_on_more_threads(image, stapes_program_kernels, entry, count, memory, &error) == STAPES_OK) return 0;
  (void)fprintf(stderr, "%s\n", error.message);
  return 1;
}
