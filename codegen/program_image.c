// Writes a schedule in the format of runtime/core/program.h, and its distinct kernels as MLIR.
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/layer_names.h"
#include "base/map.h"
#include "codegen/constants.h"
#include "codegen/content_name.h"
#include "codegen/kernel_key.h"
#include "codegen/launch.h"
#include "ir/cost.h"

_Static_assert((int)MAX_LOOP_DEPTH == (int)STAPES_MAX_LOOP_DEPTH &&
                   (int)MAX_LAUNCH_ARGUMENTS == (int)STAPES_MAX_ARGUMENTS &&
                   (int)MAX_RANK == (int)STAPES_MAX_RANK && (int)BOOL == (int)STAPES_BOOL &&
                   (int)I32 == (int)STAPES_I32,
               "the IR and the program format must agree");

typedef struct {
  Arena *arena;
  const Schedule *schedule;
  Program *program;
  int64_t scratch_bytes, state_count;
  Text strings;
  Map string_offsets, kernel_numbers, known_launches;
  LIST(StapesTensor) tensors;
  LIST(StapesArgument) arguments;
  LIST(StapesCommand) commands;
  LIST(StapesEntry) entries;
  LIST(StapesCudaKernel) cuda_kernels;
} Writer;

// The number that `key` has in `map`; a new key gets `fresh`.
static int64_t number_of(Arena *arena, Map *map, const char *key, int64_t fresh) {
  void **slot = map_slot(map, key, strlen(key));
  if (*slot == NULL) *slot = arena_copy(arena, &fresh, sizeof fresh);
  return *(int64_t *)*slot;
}

static int64_t add_string(Writer *writer, const char *string) {
  int64_t offset = number_of(writer->arena, &writer->string_offsets, string, (int64_t)writer->strings.length);
  if (offset == (int64_t)writer->strings.length) text_append(&writer->strings, string, strlen(string) + 1);
  return offset;
}

static void add_tensor(Writer *writer, const char *name, StapesRole role, const Type *type,
                       const Buffer *buffer) {
  StapesTensor tensor = {add_string(writer, name), role,         type->element, type->rank, {0},
                         buffer->offset,           buffer->bytes};
  for (int axis = 0; axis < type->rank; axis++) tensor.sizes[axis] = type->axes[axis].size;
  APPEND(writer->arena, writer->tensors, tensor);
}

static void add_address(Writer *writer, Address address) {
  StapesArgument argument = {.offset = address.buffer->offset + address.offset};
  memcpy(argument.step, address.step, sizeof argument.step);
  APPEND(writer->arena, writer->arguments, argument);
}

// A subroutine is compiled like a kernel, ahead of its callers, and no command names it.
static void add_subroutine(Writer *writer, Function function) {
  Arena *arena = writer->arena;
  int count = writer->program->kernels.count;
  if (number_of(arena, &writer->kernel_numbers, function.symbol, count) < count) return;
  KernelCode code = {.symbol = format_string(arena, "%s", function.symbol), .is_subroutine = true};
  code.mlir = format_string(arena, "%s", function.mlir);
  APPEND(arena, writer->program->kernels, code);
}

// Equal code is added once.
static int64_t add_kernel(Writer *writer, const char *kind, const LaunchCode *code, Arena *scratch) {
  Program *program = writer->program;
  for (int index = 0; index < code->subroutines.count; index++)
    add_subroutine(writer, code->subroutines.items[index]);
  const char *symbol = format_string(scratch, "stapes_%s_%s", kind, content_name(scratch, code->after_name));
  int64_t number = number_of(writer->arena, &writer->kernel_numbers, symbol, program->kernels.count);
  if (number < program->kernels.count) return number;
  const char *mlir = format_string(writer->arena, "%s%s%s", code->before_name, symbol, code->after_name);
  APPEND(writer->arena, program->kernels,
         (KernelCode){.symbol = copy_string(writer->arena, symbol, strlen(symbol)), .mlir = mlir});
  if (program->target->capability > 0)
    APPEND(writer->arena, writer->cuda_kernels,
           (StapesCudaKernel){add_string(writer, symbol), code->threads, code->scratch_bytes});
  else
    writer->scratch_bytes = larger(writer->scratch_bytes, code->scratch_bytes);
  return number;
}

static void collect_kernels(Arena *arena, const Step *step, Launch *launch) {
  if (step->kind == STEP_KERNEL) APPEND(arena, launch->kernels, step->kernel);
  for (int index = 0; index < step->body.count; index++)
    collect_kernels(arena, step->body.items[index], launch);
}

static void describe_launch(Writer *writer, const Step *step, int loop_depth, StapesCommand *command) {
  const Target *target = writer->program->target;
  Arena *scratch = arena_create();
  Launch launch = {.wavefront = step->is_wavefront ? step : NULL, .loop_depth = loop_depth};
  collect_kernels(scratch, step, &launch);
  assert(launch.kernels.count > 0);
  if (step->is_wavefront) add_address(writer, step->control);
  const Kernel *largest = leading_kernel(step);
  for (int part = 0; part < launch.kernels.count; part++) {
    const Kernel *kernel = launch.kernels.items[part];
    for (int index = 0; index < kernel->loads.count + kernel->stores.count; index++) {
      Address address = argument_address(kernel, index);
      if (step->is_wavefront) address.step[loop_depth] = 0;
      add_address(writer, address);
    }
    int64_t rounds = step->is_wavefront ? step->bound : 1;
    command->flops += rounds * kernel_flops(kernel);
    command->bytes += rounds * kernel_bytes(kernel);
  }
  const Node *named = naming_node(largest);
  const char *kind = largest->anchor != NULL ? op_name(named->op) : step->is_wavefront ? "wavefront" : "map";
  // A GPU's code also depends on how its arguments are aligned, and on the kernels beside it.
  Text key = text_create(scratch);
  if (target->capability == 0) append_kernel_key(&key, largest);
  const StapesCommand *known =
      key.length > 0 ? map_find(&writer->known_launches, key.bytes, key.length) : NULL;
  if (known == NULL) {
    LaunchCode code = target->capability > 0 ? write_cuda_launch(scratch, target, &launch)
                                             : write_cpu_launch(scratch, target, largest);
    StapesCommand fresh = {.kernel = add_kernel(writer, kind, &code, scratch),
                           .count = code.count,
                           .reverse = code.is_reversible};
    known = *map_slot(&writer->known_launches, key.bytes, key.length) =
        arena_copy(writer->arena, &fresh, sizeof fresh);
  }
  command->kernel = known->kernel;
  command->count = known->count;
  command->reverse = known->reverse;
  const char *shape = describe_type(&writer->schedule->module->sizes, &largest->domain);
  command->name = add_string(
      writer, format_string(scratch, "%s %s %s", kind, *named->scope != '\0' ? named->scope : "-", shape));
  command->layer = add_string(writer, layer_of(scratch, named->scope, NULL));
  arena_destroy(scratch);
}

// As in "all_reduce encoder/block_3 and 11 more": the layer of its first value.
static void describe_collective(Writer *writer, const Collective *collective, StapesCommand *command) {
  const NodeList *nodes = &collective->nodes;
  Text name = text_create(writer->arena);
  text_print(&name, "%s %s", command->kind == STAPES_AWAIT ? "await" : "all_reduce",
             *nodes->items[0]->scope != '\0' ? nodes->items[0]->scope : "-");
  if (nodes->count > 1) text_print(&name, " and %d more", nodes->count - 1);
  command->name = add_string(writer, name.bytes);
  command->layer = add_string(writer, "all_reduce");
  command->kernel = -1;
  command->count = collective->buffer->bytes / ELEMENT_BYTES;
  command->collective = collective->number;
  add_address(writer, (Address){.buffer = collective->buffer});
}

// `repeats` is how often these steps run at most.
static void add_steps(Writer *writer, const StepList *steps, int64_t repeats, int loop_depth,
                      StapesEntry *entry) {
  static const StapesCommandKind kinds[] = {
      [STEP_KERNEL] = STAPES_LAUNCH, [STEP_TOGETHER] = STAPES_LAUNCH, [STEP_LOOP] = STAPES_LOOP,
      [STEP_WHILE] = STAPES_WHILE,   [STEP_IF] = STAPES_IF,           [STEP_ALL_REDUCE] = STAPES_ALL_REDUCE,
      [STEP_AWAIT] = STAPES_AWAIT};
  for (int position = 0; position < steps->count; position++) {
    const Step *step = steps->items[position];
    StapesCommand command = {.kind = step->is_wavefront ? STAPES_LAUNCH : kinds[step->kind],
                             .count = step->bound,
                             .reverse = step->reverse && !step->is_wavefront,
                             .first_argument = writer->arguments.count};
    if (command.kind == STAPES_LAUNCH) {
      describe_launch(writer, step, loop_depth, &command);
      entry->flops += repeats * command.flops;
      entry->bytes += repeats * command.bytes;
      entry->launches += repeats;
    } else if (step->collective != NULL) {
      describe_collective(writer, step->collective, &command);
    } else {
      add_address(writer, step->control);
      if (step->kind != STEP_IF) add_address(writer, step->index);
    }
    command.argument_count = writer->arguments.count - command.first_argument;
    int place = writer->commands.count;
    APPEND(writer->arena, writer->commands, command);
    if (command.kind != STAPES_LAUNCH)
      add_steps(writer, &step->body, step->kind == STEP_IF ? repeats : repeats * step->bound,
                loop_depth + (step->kind != STEP_IF), entry);
    writer->commands.items[place].body_length = writer->commands.count - place - 1;
  }
}

static void add_entry_point(Writer *writer, const ScheduledEntry *scheduled) {
  StapesEntry entry = {.name = add_string(writer, scheduled->entry->name),
                       .bucket = scheduled->entry->bucket,
                       .first_tensor = writer->tensors.count,
                       .tensor_count = scheduled->ports.count,
                       .first_command = writer->commands.count};
  for (int index = 0; index < scheduled->ports.count; index++) {
    Port port = scheduled->ports.items[index];
    bool is_input = port.node->op == OP_PARAMETER;
    add_tensor(writer, port.node->attributes.name, is_input ? STAPES_INPUT : STAPES_OUTPUT,
               is_input ? &port.node->type : &operand(port.node, 0)->type, port.buffer);
  }
  add_steps(writer, &scheduled->steps, 1, 0, &entry);
  entry.command_count = writer->commands.count - entry.first_command;
  APPEND(writer->arena, writer->entries, entry);
}

// Always followed by at least one NUL.
static StapesSpan append_table(Text *image, const void *items, int64_t count, size_t item_bytes) {
  StapesSpan span = {(int64_t)image->length, count};
  text_append(image, items, (size_t)count * item_bytes);
  text_append(image, &(int64_t){0}, sizeof(int64_t) - image->length % sizeof(int64_t));
  return span;
}
#define APPEND_TABLE(image, list) append_table(image, (list).items, (list).count, sizeof *(list).items)

static StapesSpan append_constants(Text *image, const Schedule *schedule) {
  while (image->length % STAPES_IMAGE_ALIGNMENT != 0) text_append(image, "", 1);
  Arena *scratch = arena_create();
  char *bytes = NEW_ARRAY(scratch, char, schedule->constants_bytes);
  lay_out_constants(schedule, bytes);
  StapesSpan span = append_table(image, bytes, schedule->constants_bytes, 1);
  arena_destroy(scratch);
  return span;
}

static StapesHeader *assemble_image(Writer *writer, const ProgramOptions *options) {
  const Schedule *schedule = writer->schedule;
  StapesHeader header = {
      .version = STAPES_PROGRAM_VERSION,
      .arena_bytes = schedule->arena_bytes,
      .scratch_bytes = writer->scratch_bytes,
      .kernel_count = writer->program->kernels.count,
      .state_count = writer->state_count,
      .constants_offset = schedule->constants_offset,
      .architecture = add_string(writer, options->target->capability > 0 ? "cuda" : options->target->name)};
  memcpy(header.magic, STAPES_PROGRAM_MAGIC, sizeof header.magic);
  Text image = text_create(writer->arena);
  text_append(&image, &header, sizeof header);
  header.attachments = append_table(&image, NULL, 0, sizeof(StapesAttachment));
  header.buckets = append_table(&image, options->buckets, options->bucket_count, sizeof *options->buckets);
  header.strings = append_table(&image, writer->strings.bytes, (int64_t)writer->strings.length, 1);
  header.constants = append_constants(&image, schedule);
  header.tensors = APPEND_TABLE(&image, writer->tensors);
  header.arguments = APPEND_TABLE(&image, writer->arguments);
  header.commands = APPEND_TABLE(&image, writer->commands);
  header.entries = APPEND_TABLE(&image, writer->entries);
  header.image_bytes = (int64_t)image.length;
  return memcpy(image.bytes, &header, sizeof header);
}

// The tables of names and attachments are written anew at the end; the old ones stay behind, unused.
void attach_to_program(Arena *arena, Program *program, Attachment attachment) {
  const char *old = (const char *)program->image;
  StapesHeader header = *program->image;
  Text image = text_create(arena), strings = text_create(arena), attachments = text_create(arena);
  text_append(&image, old, (size_t)header.image_bytes);
  text_append(&strings, old + header.strings.offset, (size_t)header.strings.count);
  text_append(&strings, attachment.name, strlen(attachment.name) + 1);
  StapesAttachment added = {header.strings.count,
                            append_table(&image, attachment.bytes, (int64_t)attachment.length, 1)};
  text_append(&attachments, old + header.attachments.offset, (size_t)header.attachments.count * sizeof added);
  text_append(&attachments, &added, sizeof added);
  header.attachments = append_table(&image, attachments.bytes, header.attachments.count + 1, sizeof added);
  header.strings = append_table(&image, strings.bytes, (int64_t)strings.length, 1);
  header.image_bytes = (int64_t)image.length;
  program->image = memcpy(image.bytes, &header, sizeof header);
}

Program *generate_program(Arena *arena, const Schedule *schedule, const ProgramOptions *options) {
  static const StapesRole roles[] = {[ROLE_NONE] = STAPES_SLOT,
                                     [ROLE_WEIGHT] = STAPES_WEIGHT,
                                     [ROLE_STATISTIC] = STAPES_STATISTIC,
                                     [ROLE_SLOT] = STAPES_SLOT};
  Program *program = NEW(arena, Program);
  program->target = options->target;
  Writer writer = {.arena = arena,
                   .schedule = schedule,
                   .program = program,
                   .strings = text_create(arena),
                   .string_offsets = {.arena = arena},
                   .kernel_numbers = {.arena = arena},
                   .known_launches = {.arena = arena}};
  add_string(&writer, "");
  for (int index = 0; index < schedule->module->state.count; index++) {
    const StateSlot *slot = &schedule->module->state.items[index];
    if (slot->role != ROLE_CACHE)
      add_tensor(&writer, slot->name, roles[slot->role], &slot->type, &schedule->state[index]);
  }
  writer.state_count = writer.tensors.count;
  for (int index = 0; index < schedule->entries.count; index++)
    add_entry_point(&writer, &schedule->entries.items[index]);
  program->image = assemble_image(&writer, options);
  for (int index = 0; index < options->attachment_count; index++)
    attach_to_program(arena, program, options->attachments[index]);
  if (options->target->capability > 0)
    attach_to_program(arena, program,
                      (Attachment){"cuda/kernels", writer.cuda_kernels.items,
                                   sizeof(StapesCudaKernel) * (size_t)writer.cuda_kernels.count});
  return program;
}
