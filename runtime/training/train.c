#include <inttypes.h>
#include <math.h>

#include "runtime/decoding/decode.h"
#include "runtime/training/trainer.h"

void say(Trainer *trainer, const char *format, ...) {
  if (trainer->diagnostics->stream == NULL) return;
  progress_clear(&trainer->progress);
  va_list arguments;
  va_start(arguments, format);
  vfprintf(trainer->diagnostics->stream, format, arguments);
  va_end(arguments);
  fputc('\n', trainer->diagnostics->stream);
}

double epochs_at(const Trainer *trainer, int64_t step) {
  return (double)(step * trainer->batches_per_step) / (double)trainer->batches_per_epoch;
}

static bool should_stop(const Trainer *trainer) {
  return trainer->run->stop != NULL && *trainer->run->stop != 0;
}

static int64_t whole_epochs_at(const Trainer *trainer, int64_t step) {
  return step * trainer->batches_per_step / trainer->batches_per_epoch;
}

Standing standing_of(const Trainer *trainer) {
  const EpochTally *epoch = &trainer->epoch;
  return (Standing){.step = trainer->step,
                    .epoch = whole_epochs_at(trainer, trainer->step - 1) + 1,
                    .step_in_epoch = trainer->step - epoch->start,
                    .loss = epoch->loss_sum / (double)epoch->loss_count,
                    .learning_rate = epoch->learning_rate};
}

static bool choose_last_step(Trainer *trainer) {
  const TrainingRun *run = trainer->run;
  int64_t epochs = run->epochs > 0 ? run->epochs : trainer->recognizer->settings.epochs;
  int64_t batches = epochs * trainer->batches_per_epoch;
  trainer->last_step =
      run->steps > 0 ? run->steps : (batches + trainer->batches_per_step - 1) / trainer->batches_per_step;
  if (trainer->last_step >= 1 && trainer->last_step <= INT32_MAX) return true;
  return report_error(trainer->diagnostics, NOWHERE,
                      "%" PRId64 " epochs make %" PRId64 " steps; give --steps, from 1 to %d", epochs,
                      trainer->last_step, INT32_MAX);
}

static void announce(Trainer *trainer) {
  const Dataset *data = trainer->run->data;
  double samples = 0;
  for (int index = 0; index < data->utterances.count; index++)
    samples += (double)data->utterances.items[index].sample_count;
  say(trainer,
      "training on %d utterances (%.4g hours) up to step %" PRId64 " (epoch %.4g); device: %s; threads: %d",
      data->utterances.count, samples / data->settings->sample_rate / 3600, trainer->last_step,
      epochs_at(trainer, trainer->last_step), stapes_device_name(trainer->recognizer->program),
      trainer->recognizer->threads);
}

// Leaves the standing unevaluated if there is no data for it, or if the run is told to stop.
static bool score_weights(Trainer *trainer, const char *title, Standing *standing) {
  if (trainer->run->eval_data == NULL) return true;
  Arena *scratch = arena_create();
  DatasetScore score;
  standing->is_evaluated =
      evaluate_dataset(trainer->recognizer, scratch, trainer->run->eval_data, trainer->run->stop, &score);
  arena_destroy(scratch);
  if (!standing->is_evaluated) return should_stop(trainer);
  standing->val_loss = score.loss;
  standing->val_wer = error_rate(score.errors.words);
  standing->val_cer = error_rate(score.errors.characters);
  say(trainer, "%s at step %" PRId64 " (epoch %.4g): loss %.4g, WER %.2f%%, CER %.2f%%", title, trainer->step,
      epochs_at(trainer, trainer->step), score.loss, 100 * standing->val_wer, 100 * standing->val_cer);
  return true;
}

static bool evaluate(Trainer *trainer, Standing *standing) {
  if (!score_weights(trainer, "eval", standing)) return false;
  if (!standing->is_evaluated) return true;
  trainer->evaluated_step = trainer->step;
  LogField fields[] = {{"epoch", epochs_at(trainer, trainer->step)},
                       {"loss", standing->val_loss},
                       {"wer", standing->val_wer},
                       {"cer", standing->val_cer}};
  return trainer->evaluations.last_step == trainer->step ||
         step_log_append(&trainer->evaluations, trainer->step, fields, COUNT_OF(fields),
                         trainer->diagnostics);
}

// Audio that has gone missing costs no work, so long as no part of the next step has reached the state.
static bool save_and_fail(Trainer *trainer) {
  save_run(trainer);
  return false;
}

// A checkpoint says whether its step's epoch has been closed, so a run that resumes there does it just once.
static bool close_epoch_if_due(Trainer *trainer) {
  int64_t epochs = whole_epochs_at(trainer, trainer->step);
  if (epochs == whole_epochs_at(trainer, trainer->epoch.start)) return true;
  Standing standing = standing_of(trainer);
  standing.epoch = epochs;
  standing.step_seconds =
      trainer->timed_steps > 0 ? trainer->timed_seconds / (double)trainer->timed_steps : 0;
  if (!evaluate(trainer, &standing)) return save_and_fail(trainer);
  if (trainer->run->eval_data != NULL && !standing.is_evaluated) return true;
  if (trainer->run->verbosity == PROGRESS_BY_EPOCH)
    say(trainer, "epoch %" PRId64 " ends at step %" PRId64 ": mean loss %.4g", epochs, trainer->step,
        standing.loss);
  trainer->epoch = (EpochTally){.start = trainer->step};
  trainer->timed_steps = 0;
  trainer->timed_seconds = 0;
  return callbacks_after_epoch(trainer->callbacks, &standing);
}

static bool has_steps_left(const Trainer *trainer) {
  return trainer->step < trainer->last_step && !should_stop(trainer) &&
         !callbacks_want_stop(trainer->callbacks);
}

static bool take_steps(Trainer *trainer) {
  const TrainingRun *run = trainer->run;
  int64_t first_step = trainer->step;
  if (!prepare_steps(trainer) || !start_profile(trainer->recognizer, run->profile, &trainer->trace))
    return false;
  announce(trainer);
  trainer->loader =
      loader_start(run->data, trainer->recognizer->settings.shuffle, run->seed,
                   first_step * trainer->batches_per_step, trainer->last_step * trainer->batches_per_step,
                   recognizer_loader_threads(trainer->recognizer), trainer->diagnostics);
  if (trainer->loader == NULL) return false;
  trainer->progress = progress_start(run->verbosity == PROGRESS_BY_STEP ? trainer->diagnostics->stream : NULL,
                                     first_step, trainer->last_step);
  schedule_save(trainer, 0);
  while (has_steps_left(trainer)) {
    bool is_intact = false;
    if (!take_step(trainer, &is_intact)) return is_intact && save_and_fail(trainer);
    if (seconds_now() >= trainer->next_save_time && trainer->skipped_updates == 0 && !save_run(trainer))
      return false;
    if (!close_epoch_if_due(trainer)) return false;
  }
  if (!save_run(trainer)) return false;
  if (trainer->step > 0) say(trainer, "saved step %" PRId64 " in %s", trainer->step, trainer->checkpoint);
  return finish_profile(trainer->recognizer, run->profile, &trainer->trace, loader_cost(trainer->loader),
                        first_step, trainer->step - first_step);
}

// Nothing here touches the checkpoint, so a run may go on from it as if it had not ended.
static bool conclude(Trainer *trainer) {
  if (callbacks_want_stop(trainer->callbacks))
    say(trainer, "EarlyStopping ended the run at step %" PRId64 "; with more patience it trains on",
        trainer->step);
  Standing standing = {0};
  if (trainer->evaluated_step != trainer->step && !evaluate(trainer, &standing)) return false;
  const char *path = NULL;
  int count = 0;
  if (!callbacks_average(trainer->callbacks, trainer->step, &path, &count)) return false;
  if (path == NULL) return true;
  say(trainer, "saved the mean of %d checkpoint%s in %s", count, count == 1 ? "" : "s", path);
  return score_weights(trainer, "eval of the mean", &standing);
}

static bool train(Trainer *trainer) {
  if (!choose_last_step(trainer) || !open_run(trainer) || !close_epoch_if_due(trainer)) return false;
  if (trainer->step >= trainer->last_step)
    say(trainer, "the run is already at or past step %" PRId64 "; a larger --steps or --epochs trains on",
        trainer->last_step);
  if (!has_steps_left(trainer) && trainer->run->profile.trace_path != NULL)
    report_warning(trainer->diagnostics, NOWHERE, "no step is taken, so --profile has nothing to write");
  return (has_steps_left(trainer) ? take_steps(trainer) : save_run(trainer)) &&
         (should_stop(trainer) || conclude(trainer));
}

bool run_training(Recognizer *recognizer, const TrainingRun *run) {
  Trainer trainer = {.recognizer = recognizer,
                     .diagnostics = recognizer->diagnostics,
                     .run = run,
                     .identity = {run->seed, dataset_fingerprint(run->data)},
                     .folder_lock = -1,
                     .batches_per_epoch = batches_per_epoch(run->data),
                     .batches_per_step = recognizer->settings.accumulation_steps};
  bool trained = train(&trainer);
  stapes_trace(recognizer->program, NULL);
  progress_clear(&trainer.progress);
  loader_stop(trainer.loader);
  close_run(&trainer);
  return trained;
}
