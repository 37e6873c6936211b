// A run's folder: its lock, its logs, and the checkpoint that it starts from and saves. Of several
// replicas only the leader touches it, and tells the others what it finds.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/callbacks/callback.h"
#include "runtime/pretrained/load.h"
#include "runtime/training/trainer.h"

enum { CHECKPOINT_SECONDS = 60, TRAINING_TIME_PER_SAVING_TIME = 50 };

static const char progress_form[] = "{s:I, s:I, s:f, s:f, s:I, s:O, s:O}";

// NFS shares the locks of files between machines, but not those of folders. The folder's holds even if
// someone removes the file. A file system without locks is no reason not to train.
static bool claim_folder(Trainer *trainer) {
  Location folder = {trainer->run->folder, 0};
  if (make_folders(trainer->recognizer->arena, folder.file))
    trainer->folder_lock = open(folder.file, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (trainer->folder_lock < 0)
    return report_error(trainer->diagnostics, folder, "cannot make the output folder: %s", strerror(errno));
  trainer->file_lock = openat(trainer->folder_lock, ".lock", O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (trainer->file_lock < 0)
    return report_error(trainer->diagnostics, folder, "cannot write to the output folder: %s",
                        strerror(errno));
  bool is_free = flock(trainer->folder_lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  if (is_free && flock(trainer->file_lock, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK)
    return report_error(trainer->diagnostics, folder, "another run is training into this folder");
  report_warning(trainer->diagnostics, folder,
                 "the folder cannot be locked (%s), so take care that no other run uses it", strerror(errno));
  return true;
}

// The compiler leaves what it has converted from a Keras file beside the program.
static const char *pretrained_path(const Recognizer *recognizer) {
  const char *path = recognizer->settings.pretrained;
  char *program = recognizer->settings.pretrained_is_converted ? realpath("/proc/self/exe", NULL) : NULL;
  if (program != NULL) path = format_string(recognizer->arena, "%s" CONVERTED_WEIGHTS_SUFFIX, program);
  free(program);
  return path;
}

static bool start_state(Trainer *trainer) {
  Recognizer *recognizer = trainer->recognizer;
  const char *weights = trainer->run->weights, *pretrained = recognizer->settings.pretrained;
  if (recognizer_run(recognizer, "init", (EntryInputs){.seed = trainer->run->seed}) == NULL) return false;
  if (weights != NULL && pretrained != NULL) say(trainer, "--weights takes the place of %s", pretrained);
  if (weights != NULL)
    return has_fitting_rules(recognizer->image) ? load_pretrained_weights(recognizer, weights, true)
                                                : load_model_weights(recognizer, weights);
  if (has_built_in_weights(recognizer->image) && !load_pretrained_weights(recognizer, NULL, true))
    return false;
  if (pretrained == NULL) return true;
  int loaded = 0, wanted = 0;
  if (!load_fitting_weights(recognizer, pretrained_path(recognizer), &loaded, &wanted))
    return report_error(trainer->diagnostics, NOWHERE,
                        "cannot start from the config's pretrained weights; --weights names others");
  say(trainer, "starting with %d of the model's %d tensors from %s", loaded, wanted, pretrained);
  return true;
}

static bool restore_progress(Trainer *trainer, const char *text) {
  json_t *root = json_loads(text, 0, NULL), *memory = NULL, *course = NULL;
  json_int_t start = 0, number = 0, count = 0;
  bool is_sound = json_unpack(root, progress_form, "epoch_start", &start, "epoch", &number, "loss_sum",
                              &trainer->epoch.loss_sum, "learning_rate", &trainer->epoch.learning_rate,
                              "loss_count", &count, "callbacks", &memory, "course", &course) == 0 &&
                  resume_course(trainer->recognizer->arena, &trainer->course, trainer->run->data,
                                trainer->run->seed, course, trainer->step);
  trainer->skipped_updates = (int)json_integer_value(json_object_get(root, "skipped_updates"));
  trainer->saved_step = trainer->step;
  trainer->epoch.number = number;
  trainer->saved_epoch_start = trainer->epoch.start = start;
  trainer->epoch.loss_count = count;
  json_object_update(trainer->callback_memory, memory);
  json_decref(memory);
  json_decref(course);
  json_decref(root);
  return is_sound ||
         report_error(trainer->diagnostics, (Location){trainer->checkpoint, 0},
                      "the checkpoint's record of its progress is damaged; pass it to --weights, and train "
                      "into another folder");
}

static bool prepare_state(Trainer *trainer, const char **progress) {
  const TrainingRun *run = trainer->run;
  if (run->is_clean || !path_exists(trainer->checkpoint)) return start_state(trainer);
  if (!resume_checkpoint(trainer->recognizer, trainer->checkpoint, trainer->identity, &trainer->step,
                         progress) ||
      !restore_progress(trainer, *progress))
    return false;
  say(trainer, "resuming from %s at step %" PRId64 "%s", trainer->checkpoint, trainer->step,
      run->weights != NULL ? "; --weights only starts a new run" : "");
  return true;
}

// A checkpoint that the new run starts from stays until that saves, as it may be the weights' only copy.
static bool forget_earlier_run(Trainer *trainer) {
  const char *weights = trainer->run->weights;
  if (!trainer->run->is_clean) return true;
  if (!remove_earlier_results(trainer->recognizer, trainer->run->folder, weights)) return false;
  if (!path_exists(trainer->checkpoint) || (weights != NULL && is_same_file(weights, trainer->checkpoint)))
    return true;
  say(trainer, "--clean: removing %s, and its logs", trainer->checkpoint);
  return unlink(trainer->checkpoint) == 0 ||
         report_error(trainer->diagnostics, (Location){trainer->checkpoint, 0}, "cannot remove it: %s",
                      strerror(errno));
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

// Seventeen digits, which Jansson writes, bring a double back as it was.
static bool save_as(void *context, const char *path) {
  Trainer *trainer = context;
  const EpochTally *epoch = &trainer->epoch;
  json_t *root = json_pack(progress_form, "epoch_start", (json_int_t)epoch->start, "epoch",
                           (json_int_t)epoch->number, "loss_sum", epoch->loss_sum, "learning_rate",
                           epoch->learning_rate, "loss_count", (json_int_t)epoch->loss_count, "callbacks",
                           trainer->callback_memory, "course", trainer->course.record);
  json_object_set_new(root, "skipped_updates", json_integer(trainer->skipped_updates));
  char *progress = json_dumps(root, JSON_COMPACT | JSON_SORT_KEYS);
  json_decref(root);
  if (progress == NULL) exit_out_of_memory(1);
  bool saved = save_checkpoint(trainer->recognizer, path, trainer->identity, trainer->step, progress);
  free(progress);
  return saved;
}

static bool open_folder(Trainer *trainer, const char **progress) {
  const TrainingRun *run = trainer->run;
  if (!claim_folder(trainer) || !prepare_state(trainer, progress)) return false;
  CallbackHost host = {trainer->recognizer,
                       run->folder,
                       run->eval_data != NULL,
                       trainer->step,
                       trainer->epoch.number,
                       save_as,
                       trainer};
  trainer->callbacks = callbacks_open(host, trainer->callback_memory);
  if (trainer->callbacks == NULL || !forget_earlier_run(trainer) || !open_logs(trainer)) return false;
  if (trainer->step > 0) callbacks_after_save(trainer->callbacks);  // A kill may have come between the two.
  return true;
}

static bool follow_leader(Trainer *trainer, const char *progress) {
  int64_t sizes[] = {trainer->step, (int64_t)strlen(progress)};
  copy_from_leader(trainer->replicas, sizes, sizeof sizes);
  trainer->step = sizes[0];
  bool leads = is_leader(trainer->replicas);
  char *text = arena_allocate(trainer->recognizer->arena, (size_t)sizes[1] + 1);
  if (leads) memcpy(text, progress, (size_t)sizes[1]);
  copy_from_leader(trainer->replicas, text, (size_t)sizes[1]);
  return (leads || trainer->step == 0 || restore_progress(trainer, text)) &&
         recognizer_follow_leader(trainer->recognizer);
}

bool open_run(Trainer *trainer) {
  trainer->checkpoint = join_path(trainer->recognizer->arena, trainer->run->folder, RUN_CHECKPOINT_NAME);
  trainer->callback_memory = json_object();
  const char *progress = "";
  bool leads = is_leader(trainer->replicas);
  if (!leads) trainer->callbacks = no_callbacks(trainer->recognizer->arena);
  return all_succeeded(trainer->replicas, !leads || open_folder(trainer, &progress)) &&
         follow_leader(trainer, progress);
}

void close_run(Trainer *trainer) {
  callbacks_close(trainer->callbacks);
  json_decref(trainer->callback_memory);
  step_log_close(&trainer->metrics);
  step_log_close(&trainer->evaluations);
  if (trainer->file_lock >= 0) close(trainer->file_lock);
  if (trainer->folder_lock >= 0) close(trainer->folder_lock);
}

void schedule_save(Trainer *trainer, double saving_seconds) {
  double chosen = trainer->run->checkpoint_seconds;
  trainer->next_save_time =
      seconds_now() +
      (!isnan(chosen) ? chosen : fmax(CHECKPOINT_SECONDS, TRAINING_TIME_PER_SAVING_TIME * saving_seconds));
}

// The logs reach the disk first, so that they never lag behind a checkpoint.
static bool write_run(Trainer *trainer) {
  return step_log_sync(&trainer->metrics, trainer->diagnostics) &&
         step_log_sync(&trainer->evaluations, trainer->diagnostics) && save_as(trainer, trainer->checkpoint);
}

bool save_run(Trainer *trainer) {
  if (trainer->saved_step == trainer->step && trainer->saved_epoch_start == trainer->epoch.start) return true;
  double start = seconds_now();
  if (!keep_weights_identical(trainer) ||
      !all_succeeded(trainer->replicas, !is_leader(trainer->replicas) || write_run(trainer)))
    return false;
  trainer->saved_step = trainer->step;
  trainer->saved_epoch_start = trainer->epoch.start;
  callbacks_after_save(trainer->callbacks);
  schedule_save(trainer, seconds_now() - start);
  return true;
}
