#include "tests/runtime/image_builder.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/main/commands.h"

enum { CONSTANTS_OFFSET = 64, CONSTANTS_ROOM = 1024 };

int64_t image_name(ImageBuilder *builder, const char *name) {
  int64_t offset = (int64_t)builder->strings.length;
  text_append(&builder->strings, name, strlen(name) + 1);
  return offset;
}

ImageBuilder image_begin(void) {
  ImageBuilder builder = {.header = {.version = STAPES_PROGRAM_VERSION,
                                     .arena_bytes = CONSTANTS_OFFSET + CONSTANTS_ROOM,
                                     .constants_offset = CONSTANTS_OFFSET},
                          .strings = text_create(test_arena),
                          .constants = text_create(test_arena)};
  memcpy(builder.header.magic, STAPES_PROGRAM_MAGIC, sizeof builder.header.magic);
#ifdef __x86_64__
  builder.header.architecture = image_name(&builder, "x86-64");
#else
  builder.header.architecture = image_name(&builder, "aarch64");
#endif
  return builder;
}

void image_entry(ImageBuilder *builder, const char *name, int bucket) {
  APPEND(test_arena, builder->entries,
         (StapesEntry){image_name(builder, name), bucket, .first_tensor = builder->tensors.count,
                       .first_command = builder->commands.count});
}

StapesArgument image_tensor(ImageBuilder *builder, const char *name, StapesRole role, StapesElement element,
                            int64_t rows, int64_t columns) {
  StapesTensor tensor = {image_name(builder, name),
                         role,
                         element,
                         (rows > 0) + (columns > 0),
                         {rows, columns},
                         .offset = builder->header.arena_bytes};
  tensor.bytes = 4 * stapes_element_count(&tensor);
  builder->header.arena_bytes += tensor.bytes;
  APPEND(test_arena, builder->tensors, tensor);
  if (builder->entries.count == 0)
    builder->header.state_count++;
  else
    builder->entries.items[builder->entries.count - 1].tensor_count++;
  return (StapesArgument){.offset = tensor.offset};
}

StapesArgument image_constant(ImageBuilder *builder, const void *bytes, size_t length) {
  StapesArgument argument = {.offset = CONSTANTS_OFFSET + (int64_t)builder->constants.length};
  text_append(&builder->constants, bytes, length);
  assert_true(builder->constants.length <= CONSTANTS_ROOM);
  return argument;
}

void image_command(ImageBuilder *builder, const char *name, StapesKernel kernel, StapesCommand command,
                   const StapesArgument *arguments, int argument_count) {
  while (command.kernel < builder->kernels.count && builder->kernels.items[command.kernel] != kernel)
    command.kernel++;
  if (command.kernel == builder->kernels.count) APPEND(test_arena, builder->kernels, kernel);
  command.name = image_name(builder, name);
  command.first_argument = builder->arguments.count;
  command.argument_count = argument_count;
  for (int index = 0; index < argument_count; index++)
    APPEND(test_arena, builder->arguments, arguments[index]);
  APPEND(test_arena, builder->commands, command);
  StapesEntry *entry = &builder->entries.items[builder->entries.count - 1];
  entry->command_count++;
  entry->launches += kernel != NULL;
  entry->flops += command.flops;
}

void image_attach(ImageBuilder *builder, const char *name, const void *bytes, size_t length) {
  APPEND(test_arena, builder->attachments, (ImageAttachment){image_name(builder, name), bytes, length});
}

static StapesSpan add_span(Text *image, const void *items, size_t count, size_t item_bytes) {
  StapesSpan span = {(int64_t)image->length, (int64_t)count};
  text_append(image, items, count * item_bytes);
  text_append(image, (char[8]){0}, 8 - image->length % 8);
  return span;
}

#define ADD_LIST(image, list) add_span(image, (list).items, (size_t)(list).count, sizeof *(list).items)

StapesHeader *image_finish(ImageBuilder *builder) {
  StapesHeader *header = &builder->header;
  Text image = text_create(test_arena);
  text_append(&image, header, sizeof *header);
  LIST(StapesAttachment) attachments = {0};
  for (int index = 0; index < builder->attachments.count; index++) {
    ImageAttachment attachment = builder->attachments.items[index];
    APPEND(test_arena, attachments,
           (StapesAttachment){attachment.name, add_span(&image, attachment.bytes, attachment.length, 1)});
  }
  header->attachments = ADD_LIST(&image, attachments);
  header->strings = add_span(&image, builder->strings.bytes, builder->strings.length, 1);
  header->constants = add_span(&image, builder->constants.bytes, builder->constants.length, 1);
  header->tensors = ADD_LIST(&image, builder->tensors);
  header->arguments = ADD_LIST(&image, builder->arguments);
  header->commands = ADD_LIST(&image, builder->commands);
  header->entries = ADD_LIST(&image, builder->entries);
  header->buckets = ADD_LIST(&image, builder->buckets);
  header->kernel_count = builder->kernels.count;
  header->image_bytes = (int64_t)image.length;
  return memcpy(image.bytes, header, sizeof *header);
}

CommandResult run_command_line(const StapesHeader *image, const StapesKernel *kernels, const char *words) {
  LIST(char *) list = {0};
  for (char *rest = format_string(test_arena, "toy %s", words); rest != NULL;)
    APPEND(test_arena, list, strsep(&rest, " "));
  char *printed = NULL;
  size_t length = 0;
  FILE *stream = open_memstream(&printed, &length);
  int status = run_program_command(image, kernels, list.count, list.items, stream, test_diagnostics.stream);
  fclose(stream);
  const char *output = copy_string(test_arena, printed, length);
  free(printed);
  return (CommandResult){status, output, take_messages()};
}
