#include "runtime/training/profile.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/layer_names.h"
#include "base/map.h"
#include "runtime/training/trace_file.h"

// That many events make a file of about 60 MB, which a browser still opens quickly.
enum { ROWS_SHOWN = 40, MOST_EVENTS = 250 * 1000 };

typedef struct {
  const char *name;
  double calls, nanoseconds, flops, bytes;
} Cost;

typedef struct {
  Map by_key;
  LIST(Cost *) costs;
} CostTable;

// A new key is shown under `name`.
static void add_cost(CostTable *table, const void *key, size_t key_bytes, Cost cost) {
  void **slot = map_slot(&table->by_key, key, key_bytes);
  if (*slot == NULL) {
    *slot = arena_copy(table->by_key.arena, &(Cost){.name = cost.name}, sizeof(Cost));
    APPEND(table->by_key.arena, table->costs, *slot);
  }
  Cost *sum = *slot;
  sum->calls += cost.calls;
  sum->nanoseconds += cost.nanoseconds;
  sum->flops += cost.flops;
  sum->bytes += cost.bytes;
}

static void add_cost_as(CostTable *table, const char *name, Cost cost) {
  cost.name = name;
  add_cost(table, name, strlen(name), cost);
}

static int costlier_first(const void *left, const void *right) {
  double difference = (*(Cost *const *)right)->nanoseconds - (*(Cost *const *)left)->nanoseconds;
  return (difference > 0) - (difference < 0);
}

static void print_cost(FILE *stream, const Cost *cost, const Cost *total, double steps) {
  fprintf(stream, "%10.3f %5.1f%% %9.1f ", cost->nanoseconds / steps / 1e6,
          100 * cost->nanoseconds / total->nanoseconds, cost->calls / steps);
  if (cost->flops > 0)
    fprintf(stream, "%9.3f %8.1f ", cost->flops / steps / 1e9, cost->flops / cost->nanoseconds);
  else
    fprintf(stream, "%9s %8s ", "", "");
  fprintf(stream, "%9.1f %7.1f  %s\n", cost->bytes / steps / 1e6, cost->bytes / cost->nanoseconds,
          cost->name);
}

static void print_table(FILE *stream, const char *title, CostTable *table, const Cost *total, double steps) {
  qsort(table->costs.items, (size_t)table->costs.count, sizeof(Cost *), costlier_first);
  fprintf(stream, "\n%10s %6s %9s %9s %8s %9s %7s  %s\n", "ms", "share", "launches", "GFLOP", "GFLOP/s",
          "MB moved", "GB/s", title);
  CostTable rest = {.by_key.arena = table->by_key.arena};
  const char *others = format_string(rest.by_key.arena, "%d more", table->costs.count - ROWS_SHOWN);
  for (int index = 0; index < table->costs.count; index++) {
    if (index < ROWS_SHOWN)
      print_cost(stream, table->costs.items[index], total, steps);
    else
      add_cost_as(&rest, others, *table->costs.items[index]);
  }
  if (rest.costs.count > 0) print_cost(stream, rest.costs.items[0], total, steps);
}

static void print_tables(FILE *stream, Arena *arena, const StapesHeader *image, const StapesTiming *timings,
                         InputCost input, int64_t steps) {
  CostTable layers = {.by_key.arena = arena}, kernels = layers, ops = layers, totals = layers;
  for (int64_t number = 0; number < image->entries.count; number++) {
    const StapesEntry *entry = &STAPES_TABLE(image, StapesEntry, entries)[number];
    const char *entry_name = stapes_name(image, entry->name);
    if (!same_string(entry_name, "train") && !same_string(entry_name, "update")) continue;
    for (int64_t index = entry->first_command; index < entry->first_command + entry->command_count; index++) {
      const StapesCommand *command = &STAPES_TABLE(image, StapesCommand, commands)[index];
      double calls = (double)timings[index].calls;
      if (calls == 0) continue;
      Cost cost = {stapes_name(image, command->name), calls, (double)timings[index].nanoseconds,
                   calls * (double)command->flops, calls * (double)command->bytes};
      int64_t kernel[] = {command->kind, command->kernel};
      add_cost(&kernels, kernel, sizeof kernel, cost);
      add_cost_as(&layers, layer_family(arena, stapes_name(image, command->layer)), cost);
      add_cost_as(&ops, copy_string(arena, cost.name, strcspn(cost.name, " ")), cost);
      add_cost_as(&totals, "total", cost);
    }
  }
  if (totals.costs.count == 0) return;
  const Cost *total = totals.costs.items[0];
  fprintf(stream, "The mean of %" PRId64 " step%s\n", steps, steps == 1 ? "" : "s");
  print_table(stream, "layer, with its numbered copies", &layers, total, (double)steps);
  print_table(stream, "kernel, named after its first use", &kernels, total, (double)steps);
  print_table(stream, "op", &ops, total, (double)steps);
  print_cost(stream, total, total, (double)steps);
  fprintf(stream, "\nInput: %.3f ms/step of decoding on other threads, %.3f ms/step of waiting for it\n",
          1e3 * input.decoding_seconds / (double)steps, 1e3 * input.waiting_seconds / (double)steps);
}

static bool cannot_write(const Recognizer *recognizer, const char *path, const char *cause) {
  return report_error(recognizer->diagnostics, (Location){path, 0}, "the trace cannot be written: %s", cause);
}

// A slip of the hand must not cost a manifest or a checkpoint.
static bool may_be_replaced(const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) return !ends_with(path, "/");
  FILE *file = S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
  if (file == NULL) return false;
  char start[sizeof TRACE_FILE_START] = "";
  bool is_trace = fread(start, 1, sizeof start - 1, file) == 0 || same_string(start, TRACE_FILE_START);
  fclose(file);
  return is_trace;
}

static bool check_replaceable(const Recognizer *recognizer, const char *path) {
  return may_be_replaced(path) ||
         cannot_write(recognizer, path, "--profile must name a new file or an earlier trace");
}

bool start_profile(Recognizer *recognizer, ProfileOutput output, StapesTrace *trace) {
  const char *path = output.trace_path;
  if (path == NULL) return true;
  if (!check_replaceable(recognizer, path)) return false;
  const char *folder = folder_of(recognizer->arena, path);
  if (!make_folders(recognizer->arena, folder) || access(folder, W_OK) != 0)
    return cannot_write(recognizer, path, strerror(errno));
  *trace = (StapesTrace){NEW_ARRAY(recognizer->arena, StapesEvent, MOST_EVENTS), 0, MOST_EVENTS};
  stapes_trace(recognizer->program, trace);
  return true;
}

bool finish_profile(Recognizer *recognizer, ProfileOutput output, const StapesTrace *trace, InputCost input,
                    int64_t first_step, int64_t steps) {
  if (output.trace_path == NULL) return true;
  Arena *arena = arena_create();
  print_tables(output.tables, arena, recognizer->image, stapes_profile(recognizer->program), input, steps);
  Text text = text_create(arena);
  int64_t traced = print_trace(&text, recognizer->image, trace, recognizer->settings.model, first_step);
  // The run may have written a file of that name since it began.
  bool written = check_replaceable(recognizer, output.trace_path) &&
                 (write_file(arena, output.trace_path, text.bytes, text.length) ||
                  cannot_write(recognizer, output.trace_path, strerror(errno)));
  if (written)
    fprintf(output.tables, "Trace: %s holds %s %" PRId64 " step%s; open it at ui.perfetto.dev\n",
            output.trace_path, traced < steps ? "the first" : "the", traced, traced == 1 ? "" : "s");
  arena_destroy(arena);
  return written;
}
