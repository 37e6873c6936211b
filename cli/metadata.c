#include "cli/metadata.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "base/files.h"

static json_t *read_json(const Invocation *invocation, const char *path) {
  size_t length = 0;
  const char *bytes = read_file(invocation->arena, path, &length);
  const char *text = bytes == NULL ? NULL : text_from_bytes(invocation->arena, bytes, length);
  json_error_t error = {.text = "it cannot be read as text"};
  json_t *root = text == NULL ? NULL : json_loads(text, 0, &error);
  if (root == NULL)
    report_warning(invocation->diagnostics, (Location){path, error.line > 0 ? error.line : 0},
                   "the metadata file is not JSON (%s); lengths come from the data", error.text);
  return root;
}

// NaN if it is no number, in quotes or not.
static double number_of(const json_t *value) {
  if (!json_is_string(value)) return json_is_number(value) ? json_number_value(value) : NAN;
  char *end = NULL;
  double number = strtod(json_string_value(value), &end);
  return *end == '\0' && end != json_string_value(value) ? number : NAN;
}

void check_metadata(const Invocation *invocation, const DatasetSpec *dataset, RowLengths rows, int row_count,
                    int sample_rate) {
  const char *path = dataset->metadata.path;
  json_t *root = path != NULL && path_exists(path) ? read_json(invocation, path) : NULL;
  RowLength most = {0};
  for (int index = 0; index < rows.count; index++) {
    if (rows.items[index].samples > most.samples) most.samples = rows.items[index].samples;
    if (rows.items[index].tokens > most.tokens) most.tokens = rows.items[index].tokens;
  }
  // The file's lengths come from DURATION, which is rounded to hundredths of a second.
  const struct {
    const char *key;
    int64_t found, slack;
  } facts[] = {{"num_entries", row_count, 0},
               {"max_input_length", most.samples, sample_rate / 100},
               {"max_label_length", most.tokens, 0}};
  Text differences = text_create(invocation->arena);
  for (int index = 0; root != NULL && index < COUNT_OF(facts); index++) {
    double claim = number_of(json_object_get(json_object_get(root, dataset->stage), facts[index].key));
    if (facts[index].found > 0 && fabs(claim - (double)facts[index].found) > (double)facts[index].slack)
      text_print(&differences, "%s%s is %" PRId64 ", not %.0f", differences.length > 0 ? "; " : "",
                 facts[index].key, facts[index].found, claim);
  }
  json_decref(root);
  if (differences.length > 0)
    report_warning(invocation->diagnostics, (Location){path, 0},
                   "'%s' disagrees with the data, which is what counts: %s", dataset->stage,
                   differences.bytes);
}
