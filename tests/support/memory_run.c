#include "tests/support/memory_run.h"

enum { PART_COUNT = 2 };

void spoil_working_memory(const StapesHeader *image, Word *memory, int kind) {
  static const int32_t garbage[] = {0x7fc07fc0, 0x7f007f00, -1};
  for (int64_t at = image->constants_offset / 4; at < image->arena_bytes / 4; at++)
    memory[at].integer = garbage[kind];
}

static StapesTensor bytes_between(int64_t begin, int64_t end) {
  return (StapesTensor){.rank = 1, .sizes = {(end - begin) / 4}, .offset = begin, .bytes = end - begin};
}

StapesStatus run_over_memory(const StapesHeader *image, const StapesKernel *kernels, const StapesEntry *entry,
                             int threads, char *memory, StapesError *error) {
  StapesTensor parts[PART_COUNT] = {
      bytes_between(0, image->constants_offset),
      bytes_between(image->constants_offset + image->constants.count, image->arena_bytes)};
  StapesProgram *program = NULL;
  StapesStatus status = stapes_load(image, kernels, (StapesOptions){.threads = threads}, &program, error);
  if (status != STAPES_OK) return status;
  for (const StapesTensor *part = parts; status == STAPES_OK && part < parts + PART_COUNT; part++)
    status = stapes_write(program, part, memory + part->offset, (size_t)part->bytes, error);
  if (status == STAPES_OK) status = stapes_run(program, entry, error);
  for (const StapesTensor *part = parts; status == STAPES_OK && part < parts + PART_COUNT; part++)
    status = stapes_read(program, part, memory + part->offset, (size_t)part->bytes, error);
  stapes_unload(program);
  return status;
}

StapesStatus run_on_more_threads(const StapesHeader *image, const StapesKernel *kernels,
                                 const StapesEntry *entry, int count, char *memories, StapesError *error) {
  StapesStatus status = STAPES_OK;
  for (int run = 0; status == STAPES_OK && run < count; run++)
    status = run_over_memory(image, kernels, entry, run + 1, memories + run * image->arena_bytes, error);
  return status;
}
