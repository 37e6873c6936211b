// One optimizer step: its batches, its line in the log, and what follows if it is not finite.
#include <inttypes.h>
#include <math.h>

#include "runtime/training/trainer.h"

enum { MAX_SKIPPED_UPDATES = 5 };

typedef struct {
  double audio_seconds;
  float loss, regularization, learning_rate, gradient_norm;
} StepResult;

static bool prepare_entries(Trainer *trainer) {
  Recognizer *recognizer = trainer->recognizer;
  const TrainingRun *run = trainer->run;
  return recognizer_prepare(recognizer, "train", &trainer->course.data) &&
         (trainer->course.batches_per_step == 1 ||
          (recognizer_prepare(recognizer, "update", run->data) &&
           recognizer_reserve_runs(recognizer, trainer->course.batches_per_step + 1))) &&
         (run->eval_data == NULL || recognizer_prepare(recognizer, "evaluate", run->eval_data));
}

static void reserve_step_rows(Trainer *trainer) {
  const ProgramSettings *settings = &trainer->recognizer->settings;
  for (int index = 0; index < settings->bucket_count; index++) {
    int rows = (int)(rows_per_batch(&trainer->course.data, index) * trainer->course.batches_per_step);
    if (rows > trainer->step_rows.capacity) trainer->step_rows.capacity = rows;
  }
  trainer->step_rows.items = NEW_ARRAY(trainer->recognizer->arena, int, trainer->step_rows.capacity);
}

bool prepare_steps(Trainer *trainer) {
  reserve_step_rows(trainer);
  return prepare_entries(trainer);
}

// A GPU is only given work here. The host waits for it once, at the first output.
static bool compute_step(Trainer *trainer, StepResult *result) {
  Recognizer *recognizer = trainer->recognizer;
  EntryInputs inputs = {.seed = trainer->run->seed, .step = (int32_t)trainer->step};
  const StapesEntry *entry = NULL;
  trainer->step_rows.count = 0;
  for (; inputs.micro_batch < trainer->course.batches_per_step; inputs.micro_batch++) {
    const LoadedBatch *batch = inputs.batch = loader_next(trainer->loader, trainer->diagnostics);
    entry = batch == NULL ? NULL : recognizer_run(recognizer, "train", inputs);
    if (entry == NULL) return false;
    for (int row = 0; row < batch->all_row_count; row++)
      APPEND(recognizer->arena, trainer->step_rows, batch->all_rows[row]);
    result->audio_seconds += batch->audio_seconds;
    if (!recognizer_prefetch(recognizer, "train", trainer->loader)) return false;
  }
  if (trainer->course.batches_per_step > 1)
    entry = recognizer_run(recognizer, "update", (EntryInputs){.seed = inputs.seed, .step = inputs.step});
  return entry != NULL && recognizer_read_output(recognizer, entry, "loss", &result->loss, 1) &&
         recognizer_read_output(recognizer, entry, "regularization", &result->regularization, 1) &&
         recognizer_read_output(recognizer, entry, "learning_rate", &result->learning_rate, 1) &&
         recognizer_read_output(recognizer, entry, "gradient_norm", &result->gradient_norm, 1);
}

static bool check_finite(Trainer *trainer, const StepResult *result) {
  bool skipped = !isfinite(result->gradient_norm) || !isfinite(result->loss);
  trainer->skipped_updates = skipped ? trainer->skipped_updates + 1 : 0;
  if (!skipped) return true;
  Arena *scratch = arena_create();
  Text rows = text_create(scratch);
  for (int index = 0; index < trainer->step_rows.count; index++) {
    Location location = trainer->run->data->utterances.items[trainer->step_rows.items[index]].row->location;
    text_print(&rows, " %s:%d", location.file, location.line);
  }
  progress_clear(&trainer->progress);
  report_warning(trainer->diagnostics, NOWHERE,
                 "step %" PRId64 ": the %s is not finite, so the update was skipped; its rows were%s",
                 trainer->step, isfinite(result->loss) ? "gradient" : "loss", rows.bytes);
  arena_destroy(scratch);
  const char *outcome = trainer->saved_step > 0 ? "the last checkpoint is kept" : "nothing is saved";
  if (trainer->recognizer->settings.terminates_on_nan && !isfinite(result->loss))
    return report_error(trainer->diagnostics, NOWHERE,
                        "stopping, as TerminateOnNaN asks: the loss is not finite; %s", outcome);
  if (trainer->skipped_updates < MAX_SKIPPED_UPDATES && trainer->skipped_updates < trainer->last_step)
    return true;
  return report_error(trainer->diagnostics, NOWHERE,
                      "stopping: the loss or gradient was not finite in the last %d steps; %s. A new run "
                      "with a lower learning "
                      "rate or a longer warm-up may help, and --weights starts it from a checkpoint",
                      trainer->skipped_updates, outcome);
}

static bool record_step(Trainer *trainer, const StepResult *result, double seconds) {
  LogField fields[] = {{"loss", result->loss},
                       {"total_loss", (double)result->loss + result->regularization},
                       {"learning_rate", result->learning_rate},
                       {"gradient_norm", result->gradient_norm},
                       {"epoch", epochs_at(trainer, trainer->step)},
                       {"audio_seconds", result->audio_seconds},
                       {"step_seconds", seconds}};
  progress_update(&trainer->progress, trainer->step, result->loss, result->audio_seconds, seconds);
  return step_log_append(&trainer->metrics, trainer->step, fields, COUNT_OF(fields), trainer->diagnostics);
}

// A GPU waits for the others within its graph, so there the whole step counts as waiting.
static bool compute_watched_step(Trainer *trainer, StepResult *result) {
  bool is_watched = trainer->replicas != NULL && stapes_is_for_cuda(trainer->recognizer->image);
  if (is_watched) begin_wait(&trainer->replicas->watchdog, "in a step");
  bool computed = compute_step(trainer, result);
  if (is_watched) end_wait(&trainer->replicas->watchdog);
  return computed;
}

static bool close_step(Trainer *trainer, StepResult result, double seconds) {
  trainer->step++;
  double total_loss = (double)result.loss + result.regularization;
  if (!record_step(trainer, &result, seconds) || !check_finite(trainer, &result)) return false;
  if (isfinite(total_loss)) {
    trainer->epoch.loss_sum += total_loss;
    trainer->epoch.loss_count++;
  }
  trainer->epoch.learning_rate = isfinite(result.learning_rate) ? result.learning_rate : 0;
  trainer->timed_steps++;
  trainer->timed_seconds += seconds;
  Standing standing = standing_of(trainer);
  standing.step_loss = total_loss;
  standing.gradient_norm = result.gradient_norm;
  standing.step_seconds = seconds;
  return callbacks_after_step(trainer->callbacks, &standing);
}

bool take_step(Trainer *trainer, bool *is_intact) {
  double start = seconds_now();
  StepResult result = {0};
  bool computed = compute_watched_step(trainer, &result);
  // Other replicas are in the step by now, and cannot help to save.
  *is_intact = !computed && trainer->step_rows.count == 0 && trainer->replicas == NULL;
  return computed && confer(trainer, close_step(trainer, result, seconds_now() - start));
}
