#include "runtime/training/train.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/checkpoints/checkpoint.h"
#include "runtime/decoding/decode.h"
#include "runtime/training/profile.h"
#include "runtime/training/progress.h"
#include "runtime/training/step_log.h"

enum { MAX_SKIPPED_UPDATES = 5, CHECKPOINT_SECONDS = 60, TRAINING_TIME_PER_SAVING_TIME = 50 };

typedef struct {
  Recognizer *recognizer;
  Diagnostics *diagnostics;
  const TrainingRun *run;
  RunIdentity identity;
  const char *checkpoint;
  int folder_lock;
  StepLog metrics, evaluations;
  Loader *loader;
  Progress progress;
  int64_t batches_per_epoch, batches_per_step;
  int64_t step, saved_step, last_step;  // `step` of them are done.
  double next_save_time;
  int skipped_updates;  // Since the last good one.
  LIST(int) step_rows;
} Trainer;

typedef struct {
  double audio_seconds;
  float loss, regularization, learning_rate, gradient_norm;
} StepResult;

static PRINTF_LIKE(2) void say(Trainer *trainer, const char *format, ...) {
  if (trainer->diagnostics->stream == NULL) return;
  progress_clear(&trainer->progress);
  va_list arguments;
  va_start(arguments, format);
  vfprintf(trainer->diagnostics->stream, format, arguments);
  va_end(arguments);
  fputc('\n', trainer->diagnostics->stream);
}

static double epochs_at(const Trainer *trainer, int64_t step) {
  return (double)(step * trainer->batches_per_step) / (double)trainer->batches_per_epoch;
}

static bool should_stop(const Trainer *trainer) {
  return trainer->run->stop != NULL && *trainer->run->stop != 0;
}

// ---- Before the first step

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

// A file system without locks is no reason not to train.
static bool claim_folder(Trainer *trainer) {
  Location folder = {trainer->run->folder, 0};
  if (make_folders(trainer->recognizer->arena, folder.file))
    trainer->folder_lock = open(folder.file, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (trainer->folder_lock < 0)
    return report_error(trainer->diagnostics, folder, "cannot make the output folder: %s", strerror(errno));
  if (flock(trainer->folder_lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
  return report_error(trainer->diagnostics, folder, "another run is training into this folder");
}

static bool prepare_state(Trainer *trainer) {
  Recognizer *recognizer = trainer->recognizer;
  const TrainingRun *run = trainer->run;
  if (!path_exists(trainer->checkpoint))
    return recognizer_run(recognizer, "init", (EntryInputs){.seed = run->seed}) != NULL &&
           (run->weights == NULL || load_model_weights(recognizer, run->weights));
  if (!resume_checkpoint(recognizer, trainer->checkpoint, trainer->identity, &trainer->step)) return false;
  trainer->saved_step = trainer->step;
  say(trainer, "resuming from %s at step %" PRId64 "%s", trainer->checkpoint, trainer->step,
      run->weights != NULL ? "; --weights only starts a new run" : "");
  return true;
}

// An evaluation log from before is trimmed even if this run adds nothing to it.
static bool open_logs(Trainer *trainer) {
  Arena *arena = trainer->recognizer->arena;
  const char *metrics = join_path(arena, trainer->run->folder, "metrics.jsonl");
  const char *evaluations = join_path(arena, trainer->run->folder, "eval.jsonl");
  if (!step_log_open(&trainer->metrics, metrics, trainer->step, trainer->diagnostics)) return false;
  return (trainer->run->eval_data == NULL && !path_exists(evaluations)) ||
         step_log_open(&trainer->evaluations, evaluations, trainer->step, trainer->diagnostics);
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

static bool prepare_entries(Trainer *trainer) {
  Recognizer *recognizer = trainer->recognizer;
  const TrainingRun *run = trainer->run;
  return recognizer_prepare(recognizer, "train", run->data) &&
         (trainer->batches_per_step == 1 ||
          (recognizer_prepare(recognizer, "update", run->data) &&
           recognizer_reserve_runs(recognizer, trainer->batches_per_step + 1))) &&
         (run->eval_data == NULL || recognizer_prepare(recognizer, "evaluate", run->eval_data));
}

static void reserve_step_rows(Trainer *trainer) {
  const ProgramSettings *settings = &trainer->recognizer->settings;
  for (int index = 0; index < settings->bucket_count; index++) {
    int rows = (int)(settings->buckets[index].batch * trainer->batches_per_step);
    if (rows > trainer->step_rows.capacity) trainer->step_rows.capacity = rows;
  }
  trainer->step_rows.items = NEW_ARRAY(trainer->recognizer->arena, int, trainer->step_rows.capacity);
}

// ---- A step

// A GPU is only given work here. The host waits for it once, at the first output.
static bool compute_step(Trainer *trainer, StepResult *result) {
  Recognizer *recognizer = trainer->recognizer;
  EntryInputs inputs = {.seed = trainer->run->seed, .step = (int32_t)trainer->step};
  const StapesEntry *entry = NULL;
  trainer->step_rows.count = 0;
  for (; inputs.micro_batch < trainer->batches_per_step; inputs.micro_batch++) {
    const LoadedBatch *batch = inputs.batch = loader_next(trainer->loader, trainer->diagnostics);
    entry = batch == NULL ? NULL : recognizer_run(recognizer, "train", inputs);
    if (entry == NULL) return false;
    for (int row = 0; row < batch->row_count; row++)
      APPEND(recognizer->arena, trainer->step_rows, batch->rows[row]);
    result->audio_seconds += batch->audio_seconds;
    if (!recognizer_prefetch(recognizer, "train", trainer->loader)) return false;
  }
  if (trainer->batches_per_step > 1)
    entry = recognizer_run(recognizer, "update", (EntryInputs){.seed = inputs.seed, .step = inputs.step});
  return entry != NULL && recognizer_read_output(recognizer, entry, "loss", &result->loss, 1) &&
         recognizer_read_output(recognizer, entry, "regularization", &result->regularization, 1) &&
         recognizer_read_output(recognizer, entry, "learning_rate", &result->learning_rate, 1) &&
         recognizer_read_output(recognizer, entry, "gradient_norm", &result->gradient_norm, 1);
}

static bool check_finite(Trainer *trainer, const StepResult *result) {
  bool skipped = !isfinite(result->gradient_norm);
  trainer->skipped_updates = skipped ? trainer->skipped_updates + 1 : 0;
  if (!skipped && isfinite(result->loss)) return true;
  Arena *scratch = arena_create();
  Text rows = text_create(scratch);
  for (int index = 0; index < trainer->step_rows.count; index++) {
    Location location = trainer->run->data->utterances.items[trainer->step_rows.items[index]].row->location;
    text_print(&rows, " %s:%d", location.file, location.line);
  }
  progress_clear(&trainer->progress);
  report_warning(trainer->diagnostics, NOWHERE, "step %" PRId64 ": %s; its rows were%s", trainer->step,
                 skipped ? "the gradient is not finite, so the update was skipped" : "the loss is not finite",
                 rows.bytes);
  arena_destroy(scratch);
  if (trainer->skipped_updates < MAX_SKIPPED_UPDATES && trainer->skipped_updates < trainer->last_step)
    return true;
  return report_error(
      trainer->diagnostics, NOWHERE,
      "stopping: the gradient was not finite in the last %d steps; %s. A lower learning rate or a "
      "longer warm-up may help",
      trainer->skipped_updates, trainer->saved_step > 0 ? "the last checkpoint is kept" : "nothing is saved");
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

// ---- Between steps

static void schedule_save(Trainer *trainer, double saving_seconds) {
  double chosen = trainer->run->checkpoint_seconds;
  trainer->next_save_time =
      seconds_now() +
      (chosen > 0 ? chosen : fmax(CHECKPOINT_SECONDS, TRAINING_TIME_PER_SAVING_TIME * saving_seconds));
}

// The logs reach the disk first, so that they never lag behind a checkpoint.
static bool save(Trainer *trainer) {
  if (trainer->saved_step == trainer->step) return true;
  double start = seconds_now();
  if (!step_log_sync(&trainer->metrics, trainer->diagnostics) ||
      !step_log_sync(&trainer->evaluations, trainer->diagnostics) ||
      !save_checkpoint(trainer->recognizer, trainer->checkpoint, trainer->identity, trainer->step))
    return false;
  trainer->saved_step = trainer->step;
  schedule_save(trainer, seconds_now() - start);
  return true;
}

static bool evaluate(Trainer *trainer) {
  if (trainer->run->eval_data == NULL) return true;
  Arena *scratch = arena_create();
  DatasetScore score;
  bool scored =
      evaluate_dataset(trainer->recognizer, scratch, trainer->run->eval_data, trainer->run->stop, &score);
  arena_destroy(scratch);
  if (!scored) return should_stop(trainer);
  double epoch = epochs_at(trainer, trainer->step);
  double wer = error_rate(score.errors.words), cer = error_rate(score.errors.characters);
  say(trainer, "eval at step %" PRId64 " (epoch %.4g): loss %.4g, WER %.2f%%, CER %.2f%%", trainer->step,
      epoch, score.loss, 100 * wer, 100 * cer);
  LogField fields[] = {{"epoch", epoch}, {"loss", score.loss}, {"wer", wer}, {"cer", cer}};
  return trainer->evaluations.last_step == trainer->step ||
         step_log_append(&trainer->evaluations, trainer->step, fields, COUNT_OF(fields),
                         trainer->diagnostics);
}

static bool ends_an_epoch(const Trainer *trainer) {
  return trainer->step > 0 &&
         floor(epochs_at(trainer, trainer->step)) > floor(epochs_at(trainer, trainer->step - 1));
}

// Audio that has gone missing costs no work, so long as no part of the next step has reached the state.
static bool save_and_fail(Trainer *trainer) {
  save(trainer);
  return false;
}

// Evaluation comes after the checkpoint of its step, so a run that resumes there makes up for one it missed.
static bool take_steps(Trainer *trainer) {
  while (trainer->step < trainer->last_step) {
    bool evaluated = trainer->evaluations.last_step == trainer->step;
    if (ends_an_epoch(trainer) && !evaluated && !evaluate(trainer)) return save_and_fail(trainer);
    if (should_stop(trainer)) return save(trainer);
    double start = seconds_now();
    StepResult result = {0};
    if (!compute_step(trainer, &result))
      return trainer->step_rows.count == 0 ? save_and_fail(trainer) : false;
    trainer->step++;
    if (!record_step(trainer, &result, seconds_now() - start) || !check_finite(trainer, &result))
      return false;
    if (seconds_now() >= trainer->next_save_time && trainer->skipped_updates == 0 && !save(trainer))
      return false;
  }
  return save(trainer);
}

static bool train(Trainer *trainer) {
  if (!choose_last_step(trainer) || !claim_folder(trainer) || !prepare_state(trainer) || !open_logs(trainer))
    return false;
  int64_t first_step = trainer->step;
  if (first_step >= trainer->last_step) {
    say(trainer, "the run is already at or past step %" PRId64 "; a larger --steps or --epochs trains on",
        trainer->last_step);
    return evaluate(trainer);
  }
  if (!prepare_entries(trainer)) return false;
  announce(trainer);
  reserve_step_rows(trainer);
  trainer->loader =
      loader_start(trainer->run->data, trainer->recognizer->settings.shuffle, trainer->run->seed,
                   first_step * trainer->batches_per_step, trainer->last_step * trainer->batches_per_step,
                   recognizer_loader_threads(trainer->recognizer), trainer->diagnostics);
  if (trainer->loader == NULL) return false;
  trainer->progress = progress_start(trainer->diagnostics->stream, first_step, trainer->last_step);
  schedule_save(trainer, 0);
  if (!take_steps(trainer)) return false;
  if (trainer->step > 0) say(trainer, "saved step %" PRId64 " in %s", trainer->step, trainer->checkpoint);
  const StapesTiming *timings = stapes_profile(trainer->recognizer->program);
  if (timings != NULL)
    print_training_profile(trainer->run->profile, trainer->recognizer->image, timings,
                           loader_cost(trainer->loader), trainer->step - first_step);
  return should_stop(trainer) || evaluate(trainer);
}

bool run_training(Recognizer *recognizer, const TrainingRun *run) {
  Trainer trainer = {.recognizer = recognizer,
                     .diagnostics = recognizer->diagnostics,
                     .run = run,
                     .identity = {run->seed, dataset_fingerprint(run->data)},
                     .checkpoint = join_path(recognizer->arena, run->folder, "last.safetensors"),
                     .folder_lock = -1,
                     .batches_per_epoch = batches_per_epoch(run->data),
                     .batches_per_step = recognizer->settings.accumulation_steps};
  bool trained = train(&trainer);
  progress_clear(&trainer.progress);
  loader_stop(trainer.loader);
  step_log_close(&trainer.metrics);
  step_log_close(&trainer.evaluations);
  if (trainer.folder_lock >= 0) close(trainer.folder_lock);
  return trained;
}
