// A model's weights and statistics, without the run that made them.
#include "runtime/checkpoints/transfer.h"
#include "runtime/pretrained/load.h"

enum { MOST_SKIPS_NAMED = 10 };

bool save_model_weights(Recognizer *recognizer, const char *path, int64_t step) {
  Transfer transfer = begin_transfer(recognizer, path);
  return end_transfer(&transfer, save_tensors(&transfer, step, false));
}

static bool has_same_vocabulary(const Transfer *transfer) {
  return !is_checkpoint(transfer) ||
         same_string(transferred_metadata(transfer, "vocabulary"), vocabulary_fingerprint(transfer));
}

static bool check_same_vocabulary(const Transfer *transfer) {
  return has_same_vocabulary(transfer) ||
         report_error(transfer->recognizer->diagnostics, transfer->location,
                      "the checkpoint was trained with another vocabulary than this program's");
}

bool load_transferred_weights(Transfer *transfer) {
  return open_transferred_file(transfer) && check_same_vocabulary(transfer) && load_tensors(transfer, false);
}

bool load_model_weights(Recognizer *recognizer, const char *path) {
  if (is_from_folder(recognizer->image)) return load_pretrained_weights(recognizer, path, false);
  Transfer transfer = begin_transfer(recognizer, path);
  return end_transfer(&transfer, load_transferred_weights(&transfer));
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
  if (!has_same_vocabulary(transfer))
    report_warning(diagnostics, transfer->location, "the checkpoint was trained with another vocabulary");
  return true;
}

bool load_fitting_weights(Recognizer *recognizer, const char *path, int *loaded_count, int *wanted_count) {
  Transfer transfer = begin_transfer(recognizer, path);
  return end_transfer(&transfer, open_transferred_file(&transfer) &&
                                     load_those_that_fit(&transfer, loaded_count, wanted_count));
}
