// What keeps replicas in step: they start from the same run, and between steps they decide together.
#include <inttypes.h>

#include "runtime/training/trainer.h"

bool is_signalled(const Trainer *trainer) { return trainer->run->stop != NULL && *trainer->run->stop != 0; }

bool check_same_run(Trainer *trainer) {
  const TrainingRun *run = trainer->run;
  if (trainer->replicas == NULL) return true;
  Fingerprint fingerprints[] = {
      {"other --data", trainer->identity.data_fingerprint},
      {"other --eval data", run->eval_data != NULL ? dataset_fingerprint(run->eval_data) : 0},
      {"another --seed", (uint64_t)run->seed},
      {"other --steps or --epochs", (uint64_t)(run->steps - run->epochs)}};
  return check_fingerprints(trainer->replicas, fingerprints, COUNT_OF(fingerprints));
}

bool confer(Trainer *trainer, bool succeeded) {
  bool leads = is_leader(trainer->replicas);
  int64_t votes[] = {!succeeded, is_signalled(trainer), callbacks_want_stop(trainer->callbacks),
                     leads && seconds_now() >= trainer->next_save_time};
  add_over_replicas(trainer->replicas, votes, COUNT_OF(votes), "between steps");
  trainer->verdict = (Verdict){votes[1] > 0, votes[2] > 0, votes[3] > 0};
  return votes[0] == 0 || all_succeeded(trainer->replicas, succeeded);
}

// They can part only through a fault, or on GPUs of different kinds, whose approximations may differ.
bool keep_weights_identical(Trainer *trainer) {
  Replicas *replicas = trainer->replicas;
  if (replicas == NULL) return true;
  uint64_t own = 0;
  if (!all_succeeded(replicas, checksum_weights(trainer->recognizer, &own))) return false;
  uint64_t leaders = own;
  copy_from_leader(replicas, &leaders, sizeof leaders);
  int64_t strays = own != leaders;
  add_over_replicas(replicas, &strays, 1, "to compare their weights");
  if (strays == 0) return true;
  trainer->have_parted = true;
  progress_clear(&trainer->progress);
  report_warning(trainer->diagnostics, NOWHERE,
                 "step %" PRId64 ": %" PRId64
                 " of the %d replicas had other weights than replica 0, and now have its own",
                 trainer->step, strays, replicas->count);
  return recognizer_follow_leader(trainer->recognizer);
}
