// Fills page/page.html with its style, its scripts and the plan as JSON. page/plan.js describes that JSON.
#include <inttypes.h>
#include <string.h>

#include "base/layer_names.h"
#include "base/map.h"
#include "cli/markup.h"
#include "cli/plan/plan.h"
#include "cli/survey.h"
#include "runtime/recognizer/json_output.h"

#define FILE_OF_PAGE(name) ".incbin \"" PAGE_FOLDER "/" name "\"\n"
#define EMBED(name, files)                                                    \
  __asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection"); \
  extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(page_html, FILE_OF_PAGE("page.html"));
EMBED(page_css, FILE_OF_PAGE("page.css"));
EMBED(page_js,
      FILE_OF_PAGE("elements.js") FILE_OF_PAGE("plan.js") FILE_OF_PAGE("buckets.js") FILE_OF_PAGE("memory.js")
          FILE_OF_PAGE("layers.js") FILE_OF_PAGE("graph.js") FILE_OF_PAGE("main.js"));

enum { LENGTH_BINS = 120 };

// Strings and buffers are listed once, and given by number.
typedef struct {
  Map numbers;
  json_t *list;
} Table;

typedef struct {
  Arena *arena;
  const Plan *plan;
  Table strings, buffers;
  int first_moment, last_moment;  // Of the entry point in hand, counted through the whole step.
} Writer;

static json_t *number_in_table(const Table *table, const void *key, size_t key_bytes) {
  const size_t *number = map_find(&table->numbers, key, key_bytes);
  return number == NULL ? NULL : json_integer((json_int_t)*number);
}

static json_t *add_to_table(Table *table, const void *key, size_t key_bytes, json_t *item) {
  size_t number = json_array_size(table->list);
  *map_slot(&table->numbers, key, key_bytes) = arena_copy(table->numbers.arena, &number, sizeof number);
  json_array_append_new(table->list, item);
  return json_integer((json_int_t)number);
}

static json_t *string_number(Writer *writer, const char *string) {
  json_t *number = number_in_table(&writer->strings, string, strlen(string));
  return number != NULL ? number
                        : add_to_table(&writer->strings, string, strlen(string), json_string(string));
}

static json_t *type_number(Writer *writer, const Type *type) {
  return string_number(writer, describe_type(&writer->plan->schedule->module->sizes, type));
}

// A loop's history holds its value once for each round.
static json_t *contents_number(Writer *writer, const Buffer *buffer, const Node *holder) {
  bool may_be_history = !buffer->is_permanent && holder->op != OP_ALL_REDUCE && stored_bytes(holder) > 0;
  int64_t copies = may_be_history ? buffer->bytes / stored_bytes(holder) : 1;
  if (copies <= 1) return type_number(writer, &holder->type);
  const char *type = describe_type(&writer->plan->schedule->module->sizes, &holder->type);
  return string_number(writer, format_string(writer->arena, "%" PRId64 " × %s", copies, type));
}

// `value` is one that lies in the buffer.
static json_t *buffer_number(Writer *writer, const Buffer *buffer, const Node *value) {
  json_t *number = number_in_table(&writer->buffers, &buffer, sizeof(Buffer *));
  if (number != NULL) return number;
  const Node *holder = buffer->holder != NULL ? buffer->holder : value;
  const char *layer = buffer->holder != NULL ? layer_of_buffer(writer->arena, buffer) : "";
  const Schedule *schedule = writer->plan->schedule;
  const char *name = holder->op == OP_PARAMETER ? holder->attributes.name : op_name(holder->op);
  if (buffer->holder == NULL) name = schedule->module->state.items[buffer - schedule->state].name;
  int first = buffer->is_permanent || buffer->bundle != NULL ? -1 : writer->first_moment + buffer->first;
  int last = (int)smaller(writer->last_moment, (int64_t)writer->first_moment + buffer->last);
  return add_to_table(&writer->buffers, &buffer, sizeof(Buffer *),
                      json_pack("[ooo Iii]", string_number(writer, layer), string_number(writer, name),
                                contents_number(writer, buffer, holder), (json_int_t)buffer->bytes,
                                (int)smaller(first, writer->last_moment), last));
}

typedef struct {
  Map seen;
  int counts[OP_COUNT];
  LIST(Opcode) in_order;
} OpTally;

static bool was_seen(OpTally *tally, const Node *node) {
  void **slot = map_slot(&tally->seen, &node, sizeof(Node *));
  bool is_known = *slot != NULL;
  *slot = tally;
  return is_known;
}

// Views and index arithmetic become addresses, so they are left out.
static void tally_ops(OpTally *tally, const Node *node) {
  if (was_seen(tally, node)) return;
  for (int index = 0; index < (node->op == OP_GATHER ? 2 : node->operands.count); index++)
    tally_ops(tally, operand(node, index));
  bool is_work = node->operands.count > 0 && !has_trait(node, VIEW) && node->op != OP_COPY &&
                 (node->type.element == F32 || node->op == OP_HASH);
  if (is_work && tally->counts[node->op]++ == 0) APPEND(tally->seen.arena, tally->in_order, node->op);
}

// As in "dot, add, multiply ×2".
static json_t *fused_ops(Writer *writer, const Kernel *kernel) {
  OpTally tally = {.seen.arena = writer->arena};
  for (int index = 0; index < kernel->loads.count; index++)
    was_seen(&tally, kernel->loads.items[index].value);
  for (int index = 0; index < kernel->members.count; index++) tally_ops(&tally, kernel->members.items[index]);
  Text text = text_create(writer->arena);
  for (int index = 0; index < tally.in_order.count; index++) {
    Opcode op = tally.in_order.items[index];
    text_print(&text, "%s%s", index > 0 ? ", " : "", op_name(op));
    if (tally.counts[op] > 1) text_print(&text, " ×%d", tally.counts[op]);
  }
  return string_number(writer, text.bytes);
}

static json_t *costs_as_json(const Costs *costs) {
  json_t *list = json_array();
  for (Metric metric = 0; metric < METRIC_COUNT; metric++)
    json_array_append_new(list, json_integer(costs->of[metric]));
  return list;
}

static json_t *work_as_json(Writer *writer, const Work *work) {
  const Kernel *kernel = work->kernel;
  json_t *loads = json_array(), *stores = json_array();
  for (int index = 0; index < kernel->loads.count; index++) {
    const Load *load = &kernel->loads.items[index];
    json_array_append_new(loads, buffer_number(writer, load->address.buffer, load->value));
  }
  for (int index = 0; index < kernel->stores.count; index++) {
    const Store *store = &kernel->stores.items[index];
    json_array_append_new(stores, buffer_number(writer, store->address.buffer, store->value));
  }
  const char *part = NULL;
  layer_of(writer->arena, work->scope, &part);
  return json_pack("[ooooo o Ii oo]", string_number(writer, work->costs.name), string_number(writer, part),
                   string_number(writer, kernel->anchor != NULL ? op_name(kernel->anchor->op) : "map"),
                   type_number(writer, &kernel->domain), fused_ops(writer, kernel),
                   costs_as_json(&work->costs), (json_int_t)work->runs, writer->first_moment + work->moment,
                   loads, stores);
}

static json_t *kernels_as_json(Writer *writer, int bucket) {
  json_t *kernels = json_array();
  EntryList entries = step_entries(writer->arena, writer->plan->schedule, bucket);
  writer->last_moment = -1;
  for (int index = 0; index < entries.count; index++) {
    const ScheduledEntry *entry = entries.items[index];
    WorkList work = list_work(writer->arena, entry);
    writer->first_moment = writer->last_moment + 1;
    writer->last_moment = writer->first_moment + (work.count > 0 ? work.items[work.count - 1].moment : 0);
    for (int place = 0; place < entry->buffers.count; place++)
      json_decref(buffer_number(writer, entry->buffers.items[place], entry->buffers.items[place]->holder));
    for (int place = 0; place < work.count; place++)
      json_array_append_new(kernels, work_as_json(writer, &work.items[place]));
  }
  return kernels;
}

static int64_t longest_of(const Plan *plan) {
  int64_t samples = plan->buckets.items[plan->buckets.count - 1].samples;
  for (int index = 0; index < plan->rows.count; index++)
    samples = larger(samples, plan->rows.items[index].samples);
  return samples;
}

// Of the rows that go to that bucket; past the last one, of those that fit none.
static json_t *rows_as_json(Writer *writer, int bucket) {
  const Plan *plan = writer->plan;
  RowLengths rows = {0};
  int counts[LENGTH_BINS] = {0};
  int64_t longest = longest_of(plan);
  for (int index = 0; index < plan->rows.count; index++) {
    RowLength row = plan->rows.items[index];
    if (first_bucket_for(plan->buckets, row) != bucket) continue;
    APPEND(writer->arena, rows, row);
    counts[larger(0, row.samples - 1) * LENGTH_BINS / longest]++;
  }
  json_t *bins = json_array();
  for (int bin = 0; bin < LENGTH_BINS; bin++) json_array_append_new(bins, json_integer(counts[bin]));
  double padding = fit_rows(plan->buckets, rows, plan->spec->model.speech.frame_step).padding;
  return json_pack("{s:i, s:o, s:o}", "count", rows.count, "padding", json_number_or_null(padding), "bins",
                   bins);
}

static json_t *bucket_as_json(Writer *writer, int index) {
  StapesBucket bucket = writer->plan->buckets.items[index];
  writer->buffers = (Table){{.arena = writer->arena}, json_array()};
  Survey survey = survey_bucket(writer->arena, writer->plan->schedule, index);
  json_t *layers = json_array(), *kernels = kernels_as_json(writer, index);
  for (int place = 0; place < survey.layers.count; place++)
    json_array_append_new(layers, json_pack("[oo]", string_number(writer, survey.layers.items[place].name),
                                            costs_as_json(&survey.layers.items[place])));
  return json_pack("{s:f, s:I, s:I, s:o, s:o, s:o, s:i, s:o, s:o}", "seconds",
                   (double)bucket.samples / writer->plan->spec->model.speech.sample_rate, "tokens",
                   (json_int_t)bucket.tokens, "batch", (json_int_t)bucket.batch, "rows",
                   rows_as_json(writer, index), "step", costs_as_json(&survey.step), "layers", layers,
                   "moments", writer->last_moment + 1, "buffers", writer->buffers.list, "kernels", kernels);
}

static json_t *parameters_as_json(Arena *arena, const Module *module) {
  json_t *layers = json_object();
  for (int index = 0; index < module->state.count; index++) {
    const StateSlot *slot = &module->state.items[index];
    if (slot->role != ROLE_WEIGHT) continue;
    const char *layer = place_of_variable(arena, slot).layer;
    json_object_set_new(
        layers, layer,
        json_integer(json_integer_value(json_object_get(layers, layer)) + element_count(&slot->type)));
  }
  return layers;
}

static json_t *plan_as_json(Arena *arena, const Invocation *invocation, const Plan *plan) {
  Writer writer = {.plan = plan, .strings = {{.arena = arena}, json_array()}};
  json_t *buckets = json_array();
  for (int index = 0; index < plan->buckets.count; index++) {
    writer.arena = arena_create();
    json_array_append_new(buckets, bucket_as_json(&writer, index));
    arena_destroy(writer.arena);
  }
  writer.arena = arena;
  const ModelSpec *model = &plan->spec->model;
  const DeviceChoice *device = &invocation->arguments.device;
  int64_t peak = invocation->arguments.inference ? plan->schedule->arena_bytes
                                                 : peak_bytes_of(plan->schedule, plan->buckets);
  double padding = fit_rows(plan->buckets, plan->rows, model->speech.frame_step).padding;
  return json_pack(
      "{s:s, s:s, s:s, s:s, s:s, s:o, s:I, s:I, s:o, s:f, s:o, s:o, s:o}", "version", STAPES_VERSION, "model",
      as_printable(arena, model->name), "decoder", model->head == HEAD_CTC ? "CTC" : head_name(model->head),
      "arch", device->target->name, "precision", precision_name(device->precision), "parameters",
      parameters_as_json(arena, plan->schedule->module), "peakBytes", (json_int_t)peak, "permanentBytes",
      (json_int_t)plan->schedule->constants_offset + plan->schedule->constants_bytes, "padding",
      json_number_or_null(padding), "longestSeconds", (double)longest_of(plan) / model->speech.sample_rate,
      "misfits", rows_as_json(&writer, plan->buckets.count), "buckets", buckets, "strings",
      writer.strings.list);
}

// JSON has "<" only within strings, where an escape keeps it from ending the element.
static const char *as_script_data(Arena *arena, json_t *document) {
  Text plain = text_create(arena), escaped = text_create(arena);
  append_json(&plain, document, JSON_COMPACT);
  for (const char *next = plain.bytes; *next != '\0';) {
    size_t length = strcspn(next, "<");
    text_append(&escaped, next, length);
    if (next[length] == '<') text_print(&escaped, "\\u003c");
    next += length + (next[length] == '<');
  }
  return escaped.bytes;
}

bool write_page(const Invocation *invocation, const Plan *plan) {
  Arena *arena = invocation->arena;
  Text page = text_create(arena);
  const struct {
    const char *mark, *filling;
  } slots[] = {{"{{title}}", as_xml(arena, plan->spec->model.name)},
               {"{{style}}", page_css},
               {"{{plan}}", as_script_data(arena, plan_as_json(arena, invocation, plan))},
               {"{{script}}", page_js}};
  const char *rest = page_html;
  for (int index = 0; index < COUNT_OF(slots); index++) {
    const char *mark = strstr(rest, slots[index].mark);
    text_append(&page, rest, (size_t)(mark - rest));
    text_append(&page, slots[index].filling, strlen(slots[index].filling));
    rest = mark + strlen(slots[index].mark);
  }
  text_append(&page, rest, strlen(rest));
  return write_text(invocation, &page);
}
