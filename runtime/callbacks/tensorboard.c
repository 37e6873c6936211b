// TensorBoard: the folders and tags are Keras's, and so is counting epochs from 0, so that runs of both lie
// over each other in one chart.
#include <limits.h>
#include <stdlib.h>

#include "base/files.h"
#include "runtime/callbacks/callback.h"
#include "runtime/callbacks/event_file.h"

typedef struct {
  EventFile train, validation;
} Board;

// Each comes first of the events of its step or epoch.
static const char step_tag[] = "batch_loss", epoch_tag[] = "epoch_loss";

static bool lies_within(Arena *arena, const char *path, const char *folder) {
  const char *inner = realpath(path, arena_allocate(arena, PATH_MAX));
  const char *outer = realpath(folder, arena_allocate(arena, PATH_MAX));
  return inner != NULL && outer != NULL && starts_with(inner, format_string(arena, "%s/", outer));
}

static bool open_part(const Callback *callback, const char *folder, const char *part, EventFile *events) {
  folder = join_path(callback->arena, folder, part);
  // Elsewhere than in the run's folder, the events may be another run's.
  EventLimit limits[] = {{step_tag, callback->host.steps_done}, {epoch_tag, callback->host.epochs_done - 1}};
  if (lies_within(callback->arena, folder, callback->host.folder))
    cut_event_files(folder, limits, COUNT_OF(limits));
  return events == NULL || event_file_open(callback->arena, events, folder, callback->diagnostics);
}

static bool open_board(Callback *callback) {
  Board *board = callback->own = NEW(callback->arena, Board);
  const char *base = NULL, *path = NULL;
  if (!place_output(callback, true, "tensorboard", &base, &path)) return false;
  const char *folder = join_path(callback->arena, base, path);
  return open_part(callback, folder, "train", &board->train) &&
         open_part(callback, folder, "validation", callback->host.evaluates ? &board->validation : NULL);
}

static bool log_step(Callback *callback, const Standing *standing) {
  EventFile *train = &((Board *)callback->own)->train;
  int64_t period = integer_in(callback->config, "update_freq");
  if (period == 0 || standing->step % period != 0) return true;
  event_file_scalar(train, step_tag, standing->step, standing->step_loss);
  event_file_scalar(train, "batch_learning_rate", standing->step, standing->learning_rate);
  event_file_scalar(train, "batch_gradient_norm", standing->step, standing->gradient_norm);
  if (flag_in(callback->config, "write_steps_per_second"))
    event_file_scalar(train, "batch_steps_per_second", standing->step, 1 / standing->step_seconds);
  return event_file_flush(train, callback->diagnostics);
}

static bool log_weights(Recognizer *recognizer, EventFile *train, int64_t epoch) {
  bool read = true;
  for (int64_t index = 0; read && index < recognizer->image->state_count; index++) {
    const StapesTensor *tensor = &STAPES_TABLE(recognizer->image, StapesTensor, tensors)[index];
    if (tensor->role == STAPES_SLOT || tensor->element != STAPES_F32) continue;
    Arena *scratch = arena_create();
    int64_t count = stapes_element_count(tensor);
    float *values = NEW_ARRAY(scratch, float, count);
    read = recognizer_read(recognizer, tensor, values, count);
    if (read) event_file_histogram(train, stapes_name(recognizer->image, tensor->name), epoch, values, count);
    arena_destroy(scratch);
  }
  return read;
}

static bool log_epoch(Callback *callback, const Standing *standing) {
  Board *board = callback->own;
  int64_t epoch = standing->epoch - 1, period = integer_in(callback->config, "histogram_freq");
  event_file_scalar(&board->train, epoch_tag, epoch, standing->loss);
  event_file_scalar(&board->train, "epoch_learning_rate", epoch, standing->learning_rate);
  if (flag_in(callback->config, "write_steps_per_second") && standing->step_seconds > 0)
    event_file_scalar(&board->train, "epoch_steps_per_second", epoch, 1 / standing->step_seconds);
  if (standing->is_evaluated) {
    event_file_scalar(&board->validation, epoch_tag, epoch, standing->val_loss);
    event_file_scalar(&board->validation, "epoch_wer", epoch, standing->val_wer);
    event_file_scalar(&board->validation, "epoch_cer", epoch, standing->val_cer);
    event_file_scalar(&board->validation, "evaluation_loss_vs_iterations", standing->step,
                      standing->val_loss);
  }
  return (period == 0 || epoch % period != 0 ||
          log_weights(callback->host.recognizer, &board->train, epoch)) &&
         event_file_flush(&board->train, callback->diagnostics) &&
         event_file_flush(&board->validation, callback->diagnostics);
}

static void close_board(Callback *callback) {
  Board *board = callback->own;
  event_file_close(&board->train);
  event_file_close(&board->validation);
}

const CallbackKind tensorboard_kind = {"TensorBoard", open_board, log_step, log_epoch, .close = close_board};
