#include "runtime/recognizer/all_reduces.h"

#include <string.h>

static void list_those_of(const StapesHeader *image, const StapesEntry *entry, const char *period,
                          json_t *list) {
  for (int64_t index = 0; entry != NULL && index < entry->command_count; index++) {
    const StapesCommand *command =
        &STAPES_TABLE(image, StapesCommand, commands)[entry->first_command + index];
    if (command->kind != STAPES_ALL_REDUCE) continue;
    const char *name = stapes_name(image, command->name), *space = strchr(name, ' ');
    json_array_append_new(
        list, json_pack("{s:s, s:I, s:s}", "per", period, "bytes", 4 * (json_int_t)command->count, "values",
                        space != NULL ? space + 1 : name));
  }
}

json_t *list_all_reduces(const StapesHeader *image) {
  const StapesEntry *update = stapes_find_entry(image, "update", -1);
  json_t *list = json_array();
  list_those_of(image, stapes_find_entry(image, "train", image->buckets.count - 1),
                update != NULL ? "batch" : "update", list);
  list_those_of(image, update, "update", list);
  return list;
}

void print_all_reduces(FILE *stream, const StapesHeader *image) {
  json_t *list = list_all_reduces(image);
  if (json_array_size(list) > 0)
    fprintf(stream, "\n%10s %7s %11s  %s\n", "all-reduce", "per", "bytes", "values");
  for (size_t index = 0; index < json_array_size(list); index++) {
    const json_t *item = json_array_get(list, index);
    fprintf(stream, "%10zu %7s %11" JSON_INTEGER_FORMAT "  %s\n", index + 1,
            json_string_value(json_object_get(item, "per")),
            json_integer_value(json_object_get(item, "bytes")),
            json_string_value(json_object_get(item, "values")));
  }
  json_decref(list);
}
