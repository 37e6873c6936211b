// Program images built by hand, whose kernels are C functions. They live in the test's arena.
#pragma once

#include "runtime/core/stapes.h"
#include "tests/runtime/support.h"

typedef struct {
  int64_t name;
  const void *bytes;
  size_t length;
} ImageAttachment;

typedef struct {
  StapesHeader header;
  Text strings, constants;
  LIST(StapesTensor) tensors;
  LIST(StapesArgument) arguments;
  LIST(StapesCommand) commands;
  LIST(StapesEntry) entries;
  LIST(StapesBucket) buckets;
  LIST(ImageAttachment) attachments;
  LIST(StapesKernel) kernels;
} ImageBuilder;

ImageBuilder image_begin(void);
int64_t image_name(ImageBuilder *builder, const char *name);
void image_attach(ImageBuilder *builder, const char *name, const void *bytes, size_t length);

// Tensors and commands from here on belong to the entry. Tensors before the first entry are state.
void image_entry(ImageBuilder *builder, const char *name, int bucket);

// Sizes of 0 are left out of the shape.
StapesArgument image_tensor(ImageBuilder *builder, const char *name, StapesRole role, StapesElement element,
                            int64_t rows, int64_t columns);
StapesArgument image_constant(ImageBuilder *builder, const void *bytes, size_t length);

// `kernel` is NULL for all but a launch.
void image_command(ImageBuilder *builder, const char *name, StapesKernel kernel, StapesCommand command,
                   const StapesArgument *arguments, int argument_count);
#define ARGUMENTS(...) (StapesArgument[]){__VA_ARGS__}, COUNT_OF(((StapesArgument[]){__VA_ARGS__}))

StapesHeader *image_finish(ImageBuilder *builder);

// For a call that is given `&error`.
#define assert_ok(call)                                     \
  do {                                                      \
    if ((call) != STAPES_OK) fail_msg("%s", error.message); \
  } while (0)

typedef struct {
  int status;
  const char *output, *messages;
} CommandResult;

// `words` are what follows the program's name, between single spaces.
CommandResult run_command_line(const StapesHeader *image, const StapesKernel *kernels, const char *words);
