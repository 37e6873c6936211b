// Looks things up in a program's image, and checks it once so that running it needs no checks.
#include <inttypes.h>
#include <string.h>

#include "runtime/core/collectives.h"
#include "runtime/core/status.h"

const char *stapes_name(const StapesHeader *image, int64_t name) {
  return STAPES_TABLE(image, char, strings) + name;
}

int64_t stapes_element_count(const StapesTensor *tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->sizes[axis];
  return count;
}

static bool is_called(const StapesHeader *image, int64_t name, const char *wanted) {
  return strcmp(stapes_name(image, name), wanted) == 0;
}

const StapesEntry *stapes_find_entry(const StapesHeader *image, const char *name, int64_t bucket) {
  for (int64_t index = 0; index < image->entries.count; index++) {
    const StapesEntry *entry = &STAPES_TABLE(image, StapesEntry, entries)[index];
    if ((entry->bucket == bucket || entry->bucket == -1) && is_called(image, entry->name, name)) return entry;
  }
  return NULL;
}

const StapesTensor *stapes_find_tensor(const StapesHeader *image, const StapesEntry *entry,
                                       const char *name) {
  const StapesTensor *tensors =
      STAPES_TABLE(image, StapesTensor, tensors) + (entry ? entry->first_tensor : 0);
  int64_t count = entry ? entry->tensor_count : image->state_count;
  for (int64_t index = 0; index < count; index++)
    if (is_called(image, tensors[index].name, name)) return &tensors[index];
  return NULL;
}

const char *stapes_find_attachment(const StapesHeader *image, const char *name, size_t *bytes) {
  for (int64_t index = 0; index < image->attachments.count; index++) {
    const StapesAttachment *attachment = &STAPES_TABLE(image, StapesAttachment, attachments)[index];
    if (!is_called(image, attachment->name, name)) continue;
    if (bytes != NULL) *bytes = (size_t)attachment->bytes.count;
    return (const char *)image + attachment->bytes.offset;
  }
  return NULL;
}

bool stapes_is_for_cuda(const StapesHeader *image) { return is_called(image, image->architecture, "cuda"); }

int64_t stapes_collective_count(const StapesHeader *image) {
  int64_t count = 0;
  for (int64_t index = 0; index < image->commands.count; index++) {
    const StapesCommand *command = &STAPES_TABLE(image, StapesCommand, commands)[index];
    if (command->kind == STAPES_ALL_REDUCE && command->collective >= count) count = command->collective + 1;
  }
  return count;
}

static bool within(int64_t first, int64_t count, int64_t limit) {
  return first >= 0 && count >= 0 && first <= limit && count <= limit - first;
}

static bool span_fits(const StapesHeader *image, StapesSpan span, size_t item_bytes) {
  int64_t bytes = 0;
  return span.offset % 8 == 0 && !__builtin_mul_overflow(span.count, item_bytes, &bytes) &&
         within(span.offset, bytes, image->image_bytes);
}

static bool is_name(const StapesHeader *image, int64_t name) { return within(name, 1, image->strings.count); }

static bool header_is_sound(const StapesHeader *image) {
  return span_fits(image, image->strings, 1) && span_fits(image, image->constants, 1) &&
         span_fits(image, image->tensors, sizeof(StapesTensor)) &&
         span_fits(image, image->arguments, sizeof(StapesArgument)) &&
         span_fits(image, image->commands, sizeof(StapesCommand)) &&
         span_fits(image, image->entries, sizeof(StapesEntry)) &&
         span_fits(image, image->buckets, sizeof(StapesBucket)) &&
         span_fits(image, image->attachments, sizeof(StapesAttachment)) &&
         is_name(image, image->architecture) && *stapes_name(image, image->strings.count - 1) == '\0' &&
         within(image->constants_offset, image->constants.count, image->arena_bytes) &&
         within(0, image->state_count, image->tensors.count) && image->scratch_bytes >= 0;
}

static bool tensor_is_sound(const StapesHeader *image, const StapesTensor *tensor) {
  if (!is_name(image, tensor->name) || !within(0, tensor->rank, STAPES_MAX_RANK)) return false;
  int64_t bytes = 4;
  for (int axis = 0; axis < tensor->rank; axis++)
    if (tensor->sizes[axis] < 0 || __builtin_mul_overflow(bytes, tensor->sizes[axis], &bytes)) return false;
  return bytes <= tensor->bytes && within(tensor->offset, tensor->bytes, image->arena_bytes);
}

static bool command_is_sound(const StapesHeader *image, const StapesCommand *command, int loop_depth) {
  if (!is_name(image, command->name) || !is_name(image, command->layer) || command->count < 0 ||
      command->argument_count > STAPES_MAX_ARGUMENTS ||
      !within(command->first_argument, command->argument_count, image->arguments.count))
    return false;
  const StapesArgument *arguments = STAPES_TABLE(image, StapesArgument, arguments) + command->first_argument;
  for (int index = 0; index < command->argument_count; index++)
    if (!within(0, arguments[index].offset, image->arena_bytes)) return false;
  switch (command->kind) {
    case STAPES_LAUNCH: return within(command->kernel, 1, image->kernel_count) && command->body_length == 0;
    case STAPES_LOOP:
    case STAPES_WHILE:
      return command->argument_count >= 2 && command->count <= INT32_MAX &&
             loop_depth < STAPES_MAX_LOOP_DEPTH;
    case STAPES_IF: return command->argument_count >= 1;
    case STAPES_ALL_REDUCE:
    case STAPES_AWAIT:
      return command->argument_count == 1 && command->body_length == 0 &&
             command->count <= (image->arena_bytes - arguments[0].offset) / 4;
    default: return false;
  }
}

static StapesStatus damaged(StapesError *error, const char *what, int64_t index) {
  return stapes_fail(error, STAPES_INVALID_PROGRAM, "the program is damaged: %s %" PRId64 " is out of bounds",
                     what, index);
}

static StapesStatus check_commands(const StapesHeader *image, int64_t first, int64_t end, int loop_depth,
                                   StapesError *error) {
  for (int64_t index = first; index < end;) {
    const StapesCommand *command = &STAPES_TABLE(image, StapesCommand, commands)[index];
    if (!command_is_sound(image, command, loop_depth) || !within(index + 1, command->body_length, end))
      return damaged(error, "command", index);
    int64_t body = index + 1;
    index = body + command->body_length;
    RETURN_IF_FAILED(check_commands(image, body, index, loop_depth + (command->kind != STAPES_IF), error));
  }
  return STAPES_OK;
}

static StapesStatus check_collectives(const StapesHeader *image, const StapesEntry *entry,
                                      StapesError *error) {
  int64_t started = 0, body_end = 0;
  for (int64_t index = entry->first_command; index < entry->first_command + entry->command_count; index++) {
    const StapesCommand *command = &STAPES_TABLE(image, StapesCommand, commands)[index];
    bool is_collective = command->kind == STAPES_ALL_REDUCE || command->kind == STAPES_AWAIT;
    if ((is_collective && index < body_end) ||
        (command->kind == STAPES_ALL_REDUCE && command->collective != started++) ||
        (command->kind == STAPES_AWAIT && !within(command->collective, 1, started)))
      return damaged(error, "the collective of command", index);
    if (index >= body_end) body_end = index + 1 + command->body_length;
  }
  return STAPES_OK;
}

StapesStatus stapes_check_image(const StapesHeader *image, StapesError *error) {
  if (memcmp(image->magic, STAPES_PROGRAM_MAGIC, sizeof image->magic) != 0)
    return stapes_fail(error, STAPES_INVALID_PROGRAM, "this is not a stapes program");
  if (image->version != STAPES_PROGRAM_VERSION)
    return stapes_fail(error, STAPES_INVALID_PROGRAM,
                       "the program has format version %" PRId64
                       " and this runtime reads %d; compile it again",
                       image->version, STAPES_PROGRAM_VERSION);
  if (!header_is_sound(image))
    return stapes_fail(error, STAPES_INVALID_PROGRAM, "the program is damaged: its header is out of bounds");
  for (int64_t index = 0; index < image->tensors.count; index++)
    if (!tensor_is_sound(image, &STAPES_TABLE(image, StapesTensor, tensors)[index]))
      return damaged(error, "tensor", index);
  for (int64_t index = 0; index < image->attachments.count; index++) {
    const StapesAttachment *attachment = &STAPES_TABLE(image, StapesAttachment, attachments)[index];
    if (!is_name(image, attachment->name) ||
        !within(attachment->bytes.offset, attachment->bytes.count, image->image_bytes - 1))
      return damaged(error, "attachment", index);
  }
  for (int64_t index = 0; index < image->entries.count; index++) {
    const StapesEntry *entry = &STAPES_TABLE(image, StapesEntry, entries)[index];
    if (!is_name(image, entry->name) || entry->bucket < -1 || entry->bucket >= image->buckets.count ||
        !within(entry->first_tensor, entry->tensor_count, image->tensors.count) ||
        !within(entry->first_command, entry->command_count, image->commands.count))
      return damaged(error, "entry", index);
    RETURN_IF_FAILED(
        check_commands(image, entry->first_command, entry->first_command + entry->command_count, 0, error));
    RETURN_IF_FAILED(check_collectives(image, entry, error));
  }
  return STAPES_OK;
}
