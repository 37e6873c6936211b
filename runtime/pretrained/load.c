#include "runtime/pretrained/load.h"

#include <string.h>

#include "base/files.h"
#include "runtime/checkpoints/transfer.h"
#include "runtime/pretrained/built_in.h"
#include "runtime/pretrained/fitting.h"

bool has_fitting_rules(const StapesHeader *image) {
  return stapes_find_attachment(image, FITTING_ATTACHMENT, NULL) != NULL;
}

bool has_built_in_weights(const StapesHeader *image) {
  return stapes_find_attachment(image, BUILT_IN_ATTACHMENT, NULL) != NULL;
}

static bool write_buffer(Transfer *transfer, const StapesTensor *tensor) {
  return recognizer_write(transfer->recognizer, tensor, transfer->buffer, stapes_element_count(tensor));
}

static bool leave_out(Transfer *transfer, const StapesTensor *tensor, bool will_train) {
  memset(transfer->buffer, 0, (size_t)tensor->bytes);
  return will_train || write_buffer(transfer, tensor);
}

static bool load_set(Transfer *transfer, const TensorSet *set, const FittingRules *rules, bool will_train) {
  SafetensorsTable model = {0};
  for (int index = 0; index < transfer->count; index++) {
    StoredTensor wanted = stored_form(transfer, index);
    wanted.data = &transfer->tensors[index];
    if (transfer->tensors[index].role != STAPES_SLOT) APPEND(transfer->arena, model.tensors, wanted);
  }
  const FoundTensor **fits = fit_tensors(set, rules, &model, will_train);
  bool loaded = fits != NULL;
  for (int index = 0; loaded && index < model.tensors.count; index++) {
    const StapesTensor *tensor = model.tensors.items[index].data;
    const char *name = model.tensors.items[index].name;
    bool is_untrained = fits[index] == NULL && any_pattern_matches(rules->untrained, name);
    if (is_untrained && tensor->role != STAPES_WEIGHT)
      return report_error(set->diagnostics, transfer->location,
                          "the weights have no '%s' that fits, and it is frozen, so it would stay random; "
                          "name it in learning_config.trainable",
                          name);
    if (is_untrained && transfer->location.file != NULL)
      report_warning(set->diagnostics, transfer->location, "it has no '%s' that fits, so that starts anew",
                     name);
    loaded = fits[index] == NULL
                 ? leave_out(transfer, tensor, will_train)
                 : read_reals(set, fits[index], transfer->buffer) && write_buffer(transfer, tensor);
  }
  return loaded;
}

// A checkpoint gets all the usual checks, as if the model had none of the optional tensors that it lacks.
static bool load_checkpoint(Transfer *transfer, const TensorSet *set, const FittingRules *rules,
                            bool will_train) {
  LIST(StapesTensor) present = {0};
  for (int index = 0; index < transfer->count; index++) {
    const StapesTensor *tensor = &transfer->tensors[index];
    const char *name = stored_form(transfer, index).name;
    if (tensor->role == STAPES_SLOT) continue;
    if (find_tensor(set, name) != NULL || !any_pattern_matches(rules->optional, name))
      APPEND(transfer->arena, present, *tensor);
    else if (!leave_out(transfer, tensor, will_train))
      return false;
  }
  transfer->tensors = present.items;
  transfer->count = present.count;
  return load_transferred_weights(transfer);
}

bool load_pretrained_weights(Recognizer *recognizer, const char *path, bool will_train) {
  Transfer transfer = begin_transfer(recognizer, path);
  FittingRules rules =
      read_fitting_rules(transfer.arena, stapes_find_attachment(recognizer->image, FITTING_ATTACHMENT, NULL));
  TensorSet set = {transfer.arena, recognizer->diagnostics, path, .base_prefix = rules.base_prefix};
  bool loaded = path != NULL ? open_tensor_set(&set) : open_built_in_weights(&set);
  bool is_own = loaded && path != NULL && !is_folder(path) && is_sealed(set.files.items[0]);
  loaded = loaded && (is_own ? load_checkpoint : load_set)(&transfer, &set, &rules, will_train);
  close_tensor_set(&set);
  return end_transfer(&transfer, loaded);
}
