#include <inttypes.h>
#include <math.h>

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
  return (double)batch_after(&trainer->course, step) / (double)trainer->course.batches_per_epoch;
}

static bool should_stop(const Trainer *trainer) {
  return trainer->replicas != NULL ? trainer->verdict.is_signalled : is_signalled(trainer);
}

static int64_t whole_epochs_at(const Trainer *trainer, int64_t step) {
  return batch_after(&trainer->course, step) / trainer->course.batches_per_epoch;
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
  const Course *course = &trainer->course;
  int64_t batches = epochs * course->batches_per_epoch - course->offset;
  if (batches < 1 && trainer->step > 0) batches = 1;
  trainer->last_step =
      run->steps > 0 ? run->steps : (batches + course->batches_per_step - 1) / course->batches_per_step;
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
  if (trainer->replicas != NULL)
    say(trainer, "%d such replicas share each batch, so an epoch has %" PRId64 " batches",
        trainer->replicas->count, trainer->course.batches_per_epoch);
}

static bool score_and_say(Trainer *trainer, const char *title, Standing *standing) {
  if (!score_weights(trainer, standing)) return false;
  if (standing->is_evaluated)
    say(trainer, "%s at step %" PRId64 " (epoch %.4g): loss %.4g, WER %.2f%%, CER %.2f%%", title,
        trainer->step, epochs_at(trainer, trainer->step), standing->val_loss, 100 * standing->val_wer,
        100 * standing->val_cer);
  return true;
}

static bool evaluate(Trainer *trainer, Standing *standing) {
  if (!score_and_say(trainer, "eval", standing)) return false;
  if (!standing->is_evaluated) return true;
  trainer->evaluated_step = trainer->step;
  LogField fields[] = {{"epoch", epochs_at(trainer, trainer->step)},
                       {"loss", standing->val_loss},
                       {"wer", standing->val_wer},
                       {"cer", standing->val_cer}};
  return all_succeeded(trainer->replicas, trainer->evaluations.last_step == trainer->step ||
                                              step_log_append(&trainer->evaluations, trainer->step, fields,
                                                              COUNT_OF(fields), trainer->diagnostics));
}

// Audio that has gone missing costs no work, so long as no part of the next step has reached the state.
static bool save_and_fail(Trainer *trainer) {
  save_run(trainer);
  return false;
}

// A checkpoint says whether its step's epoch has been closed, so a run that resumes there does it just once.
static bool close_epoch_if_due(Trainer *trainer) {
  int64_t epochs = whole_epochs_at(trainer, trainer->step);
  if (epochs == trainer->epoch.number) return true;
  Standing standing = standing_of(trainer);
  standing.epoch = epochs;
  standing.step_seconds =
      trainer->timed_steps > 0 ? trainer->timed_seconds / (double)trainer->timed_steps : 0;
  if (!evaluate(trainer, &standing)) return save_and_fail(trainer);
  if (trainer->run->eval_data != NULL && !standing.is_evaluated) return true;
  if (trainer->run->verbosity == PROGRESS_BY_EPOCH)
    say(trainer, "epoch %" PRId64 " ends at step %" PRId64 ": mean loss %.4g", epochs, trainer->step,
        standing.loss);
  trainer->epoch = (EpochTally){.start = trainer->step, .number = epochs};
  trainer->timed_steps = 0;
  trainer->timed_seconds = 0;
  return confer(trainer, callbacks_after_epoch(trainer->callbacks, &standing));
}

static bool has_steps_left(const Trainer *trainer) {
  return trainer->step < trainer->last_step && !should_stop(trainer) && !trainer->verdict.stops_early;
}

static bool take_steps(Trainer *trainer) {
  const TrainingRun *run = trainer->run;
  int64_t first_step = trainer->step;
  bool leads = is_leader(trainer->replicas);
  if (!all_succeeded(trainer->replicas,
                     prepare_steps(trainer) &&
                         (!leads || start_profile(trainer->recognizer, run->profile, &trainer->trace))))
    return false;
  announce(trainer);
  trainer->loader = loader_start(&trainer->course.data, trainer->recognizer->settings.shuffle, run->seed,
                                 batch_after(&trainer->course, first_step),
                                 batch_after(&trainer->course, trainer->last_step),
                                 recognizer_loader_threads(trainer->recognizer), trainer->diagnostics);
  if (trainer->loader == NULL) return false;
  trainer->progress =
      progress_start(run->verbosity == PROGRESS_BY_STEP && leads ? trainer->diagnostics->stream : NULL,
                     first_step, trainer->last_step);
  schedule_save(trainer, 0);
  while (has_steps_left(trainer)) {
    bool is_intact = false;
    if (!take_step(trainer, &is_intact)) return is_intact && save_and_fail(trainer);
    if (trainer->verdict.is_save_due && trainer->skipped_updates == 0 && !save_run(trainer)) return false;
    if (!close_epoch_if_due(trainer)) return false;
  }
  if (!save_run(trainer)) return false;
  if (trainer->step > 0) say(trainer, "saved step %" PRId64 " in %s", trainer->step, trainer->checkpoint);
  if (trainer->replicas != NULL && !trainer->have_parted)
    say(trainer, "the %d replicas hold identical weights", trainer->replicas->count);
  return !leads || finish_profile(trainer->recognizer, run->profile, &trainer->trace,
                                  loader_cost(trainer->loader), first_step, trainer->step - first_step);
}

// Nothing here touches the checkpoint, so a run may go on from it as if it had not ended.
static bool conclude(Trainer *trainer) {
  if (trainer->verdict.stops_early)
    say(trainer, "EarlyStopping ended the run at step %" PRId64 "; with more patience it trains on",
        trainer->step);
  Standing standing = {0};
  if (trainer->evaluated_step != trainer->step && !evaluate(trainer, &standing)) return false;
  const char *path = NULL;
  int count = 0;
  if (!all_succeeded(trainer->replicas, callbacks_average(trainer->callbacks, trainer->step, &path, &count)))
    return false;
  copy_from_leader(trainer->replicas, &count, sizeof count);
  if (count == 0) return true;
  if (path != NULL)
    say(trainer, "saved the mean of %d checkpoint%s in %s", count, count == 1 ? "" : "s", path);
  return recognizer_follow_leader(trainer->recognizer) &&
         score_and_say(trainer, "eval of the mean", &standing);
}

static bool train(Trainer *trainer) {
  // The last step is chosen again because a run that resumes may have had batches of another size.
  if (!check_same_run(trainer) || !choose_last_step(trainer) || !open_run(trainer) ||
      !choose_last_step(trainer) || !confer(trainer, true) || !close_epoch_if_due(trainer))
    return false;
  if (trainer->step >= trainer->last_step)
    say(trainer, "the run is already at or past step %" PRId64 "; a larger --steps or --epochs trains on",
        trainer->last_step);
  if (!has_steps_left(trainer) && trainer->run->profile.trace_path != NULL)
    report_warning(trainer->diagnostics, NOWHERE, "no step is taken, so --profile has nothing to write");
  return (has_steps_left(trainer) ? take_steps(trainer) : save_run(trainer)) &&
         (should_stop(trainer) || conclude(trainer));
}

bool run_training(Recognizer *recognizer, const TrainingRun *run) {
  Course course = start_course(run->data, recognizer->replicas);
  Trainer trainer = {.recognizer = recognizer,
                     .diagnostics = recognizer->diagnostics,
                     .replicas = recognizer->replicas,
                     .run = run,
                     .identity = {run->seed, dataset_fingerprint(run->data), course.used_bucket_count},
                     .folder_lock = -1,
                     .file_lock = -1,
                     .course = course};
  bool trained = train(&trainer);
  stapes_trace(recognizer->program, NULL);
  progress_clear(&trainer.progress);
  loader_stop(trainer.loader);
  close_run(&trainer);
  json_decref(trainer.course.record);
  return trained;
}
