// A model's weights and statistics, without the run that made them.
#include "runtime/checkpoints/provenance.h"
#include "runtime/pretrained/load.h"

enum { MOST_SKIPS_NAMED = 10 };

bool save_model_weights(Recognizer *recognizer, const char *path, int64_t step) {
  Transfer transfer = begin_transfer(recognizer, path);
  return end_transfer(&transfer, save_tensors(&transfer, step, false));
}

// With other labels or features, weights of the right shapes give nonsense.
static bool check_same_meaning(const Transfer *transfer) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  static const char advice[] = "To fine-tune from it all the same, name it in learning_config.pretrained";
  const char *vocabulary = vocabulary_difference(transfer),
             *features = config_difference(transfer, "features", false);
  if (vocabulary != NULL)
    return report_error(diagnostics, transfer->location,
                        "the checkpoint was trained with another vocabulary than this program's: %s. %s",
                        vocabulary, advice);
  return features == NULL ||
         report_error(diagnostics, transfer->location, "the checkpoint was trained on other features: %s. %s",
                      features, advice);
}

static void warn_of(const Transfer *transfer, const char *what, const char *difference) {
  if (difference != NULL)
    report_warning(transfer->recognizer->diagnostics, transfer->location,
                   "the checkpoint was trained with %s: %s", what, difference);
}

// Other options of the model may be meant, as when its attention is limited for streaming.
bool load_transferred_weights(Transfer *transfer) {
  if (!open_transferred_file(transfer, false) || !check_same_meaning(transfer)) return false;
  warn_of(transfer, "other options of the model", config_difference(transfer, "model", false));
  return load_tensors(transfer, false);
}

bool load_model_weights(Recognizer *recognizer, const char *path) {
  if (has_fitting_rules(recognizer->image)) return load_pretrained_weights(recognizer, path, false);
  Transfer transfer = begin_transfer(recognizer, path);
  return end_transfer(&transfer, load_transferred_weights(&transfer));
}

static void warn_of_unused(Transfer *transfer) {
  const SafetensorsTable *table = safetensors_table(transfer->file);
  bool *is_wanted = NEW_ARRAY(transfer->arena, bool, table->tensors.count);
  for (int index = 0; index < transfer->count; index++) {
    const StoredTensor *found = safetensors_find(transfer->file, stored_form(transfer, index).name);
    if (found != NULL) is_wanted[found - table->tensors.items] = true;
  }
  const char *first = NULL;
  int count = 0;
  for (int index = 0; index < table->tensors.count; index++) {
    const char *name = table->tensors.items[index].name;
    if (!is_wanted[index] && !starts_with(name, "optimizer/") && count++ == 0) first = name;
  }
  if (count > 0)
    report_warning(transfer->recognizer->diagnostics, transfer->location,
                   "the model has no place for %d of the file's tensors, such as '%s'", count, first);
}

static bool load_those_that_fit(Transfer *transfer, int *loaded_count, int *wanted_count) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  *loaded_count = *wanted_count = 0;
  for (int index = 0; index < transfer->count; index++) {
    if (transfer->tensors[index].role == STAPES_SLOT) continue;
    ++*wanted_count;
    StoredTensor wanted = stored_form(transfer, index);
    const StoredTensor *found = safetensors_find(transfer->file, wanted.name);
    const char *wanted_type = describe_tensor(transfer->arena, &wanted);
    const char *found_type = found != NULL ? describe_tensor(transfer->arena, found) : "missing";
    if (same_string(wanted_type, found_type)) {
      if (!load_tensor(transfer, index)) return false;
      ++*loaded_count;
    } else if (*wanted_count - *loaded_count <= MOST_SKIPS_NAMED) {
      report_warning(diagnostics, transfer->location,
                     "'%s' is %s in the file and %s in the model, so it starts anew", wanted.name, found_type,
                     wanted_type);
    }
  }
  if (*loaded_count == 0) return report_error(diagnostics, transfer->location, "no tensor fits the model");
  warn_of_unused(transfer);
  warn_of(transfer, "another vocabulary", vocabulary_difference(transfer));
  warn_of(transfer, "other features", config_difference(transfer, "features", false));
  return true;
}

bool load_fitting_weights(Recognizer *recognizer, const char *path, int *loaded_count, int *wanted_count) {
  Transfer transfer = begin_transfer(recognizer, path);
  return end_transfer(&transfer, open_transferred_file(&transfer, false) &&
                                     load_those_that_fit(&transfer, loaded_count, wanted_count));
}
