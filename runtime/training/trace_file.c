#include "runtime/training/trace_file.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/recognizer/json_output.h"

typedef struct {
  Text *text;
  const StapesHeader *image;
  int64_t origin;  // The clock at the trace's start.
  int64_t end;     // Of the last slice.
} Writer;

static int append_bytes(const char *bytes, size_t length, void *text) {
  text_append(text, bytes, length);
  return 0;
}

static void print_string(Text *text, const char *string, size_t length) {
  json_t *value = json_text(copy_string(text->arena, string, length));
  json_dump_callback(value, append_bytes, text, JSON_ENCODE_ANY);
  json_decref(value);
}

// Times are in microseconds. Leaves the slice's arguments open.
static void begin_slice(Writer *writer, const char *category, const char *name, size_t length, int64_t start,
                        int64_t end) {
  text_print(writer->text, ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":1,\"cat\":\"%s\",\"name\":", category);
  print_string(writer->text, name, length);
  text_print(writer->text, ",\"ts\":%.3f,\"dur\":%.3f,\"args\":{", (double)(start - writer->origin) / 1e3,
             (double)(end - start) / 1e3);
}

static const StapesCommand *command_of(const Writer *writer, const StapesEvent *event) {
  return &STAPES_TABLE(writer->image, StapesCommand, commands)[event->command];
}

static int64_t end_of(const StapesEvent *event) { return event->start + event->nanoseconds; }

static void print_layer(Writer *writer, const StapesEvent *first, const StapesEvent *last) {
  const char *layer = stapes_name(writer->image, command_of(writer, first)->layer);
  begin_slice(writer, "layer", layer, strlen(layer), first->start, end_of(last));
  text_print(writer->text, "}}");
  for (const StapesEvent *event = first; event <= last; event++) {
    const StapesCommand *command = command_of(writer, event);
    const char *name = stapes_name(writer->image, command->name);
    size_t kind = strcspn(name, " ");
    begin_slice(writer, "kernel", name, kind, event->start, end_of(event));
    text_print(writer->text, "\"flops\":%" PRId64 ",\"bytes\":%" PRId64 ",\"of\":", command->flops,
               command->bytes);
    name += kind + (name[kind] == ' ');
    print_string(writer->text, name, strlen(name));
    text_print(writer->text, "}}");
  }
}

// Perfetto drops slices that overlap without nesting, which a GPU's coarser clock could make them do.
static void put_in_sequence(Writer *writer, StapesEvent *launches, StapesEvent *run) {
  if (writer->end < run->start) writer->end = run->start;
  int64_t start = writer->end;
  for (StapesEvent *event = launches; event < run; event++) {
    if (event->start < writer->end) event->start = writer->end;
    writer->end = end_of(event);
  }
  if (writer->end < end_of(run)) writer->end = end_of(run);
  run->start = start;
  run->nanoseconds = writer->end - start;
}

static void print_run(Writer *writer, StapesEvent *launches, StapesEvent *run, int64_t step) {
  put_in_sequence(writer, launches, run);
  const StapesEntry *entry = &STAPES_TABLE(writer->image, StapesEntry, entries)[run->entry];
  const char *name = stapes_name(writer->image, entry->name);
  begin_slice(writer, "entry", name, strlen(name), run->start, end_of(run));
  text_print(writer->text, "\"step\":%" PRId64, step);
  if (entry->bucket >= 0) text_print(writer->text, ",\"bucket\":%" PRId64, entry->bucket + 1);
  text_print(writer->text, "}}");
  for (const StapesEvent *first = launches, *event = launches; event < run; event++) {
    if (event + 1 < run && command_of(writer, event + 1)->layer == command_of(writer, first)->layer) continue;
    print_layer(writer, first, event);
    first = event + 1;
  }
}

static void print_name(Text *text, const char *key, const char *name) {
  text_print(text, "{\"ph\":\"M\",\"pid\":1,\"tid\":1,\"name\":\"%s\",\"args\":{\"name\":", key);
  print_string(text, name, strlen(name));
  text_print(text, "}}");
}

int64_t print_trace(Text *text, const StapesHeader *image, const StapesTrace *trace, const char *title,
                    int64_t first_step) {
  text_print(text, TRACE_FILE_START "\n");
  print_name(text, "process_name", title);
  text_print(text, ",\n");
  print_name(text, "thread_name", stapes_name(image, image->architecture));
  const char *last_of_a_step = stapes_find_entry(image, "update", 0) != NULL ? "update" : "train";
  Writer writer = {.text = text, .image = image};
  int64_t steps = 0;
  StapesEvent *events = arena_copy(text->arena, trace->events, sizeof *events * (size_t)trace->count);
  for (StapesEvent *launches = events, *event = events; event < events + trace->count; event++) {
    if (event->command >= 0) continue;
    if (launches == events) writer.origin = event->start;
    const char *name = stapes_name(image, STAPES_TABLE(image, StapesEntry, entries)[event->entry].name);
    steps += same_string(name, last_of_a_step);
    bool is_of_the_next_step = same_string(name, "train") && !same_string(name, last_of_a_step);
    print_run(&writer, launches, event, first_step + steps + is_of_the_next_step);
    launches = event + 1;
  }
  text_print(text, "\n]}\n");
  return steps;
}
