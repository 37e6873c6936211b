// EarlyStopping, by Keras's rules: ends the run once a metric has not improved for `patience` epochs.
#include <math.h>

#include "runtime/callbacks/callback.h"
#include "runtime/checkpoints/checkpoint.h"

static bool open_stopping(Callback *callback) {
  choose_metric(callback, false, "it has no effect");
  callback->own = (void *)result_path(callback, BEST_WEIGHTS);
  FILE *messages = callback->diagnostics->stream;
  if (callback->metric != NULL && flag_in(callback->config, "restore_best_weights") && messages != NULL)
    fprintf(messages, "note: the weights of the best epoch go to %s\n", (const char *)callback->own);
  return true;
}

static bool judge_epoch(Callback *callback, const Standing *standing) {
  json_t *config = callback->config, *memory = callback->memory;
  if (callback->metric == NULL || standing->epoch <= integer_in(config, "start_from_epoch")) return true;
  double penalty = monitored_penalty(callback, standing), margin = real_in(config, "min_delta");
  bool is_best = penalty + margin < fmin(real_in(memory, "best"), INFINITY);
  bool beats_baseline = is_best && penalty + margin < penalty_of(callback, real_in(config, "baseline"));
  json_object_set_new(memory, "wait", json_integer(beats_baseline ? 0 : integer_in(memory, "wait") + 1));
  json_object_set_new(memory, "may_stop", json_boolean(!is_best && standing->epoch > 1));
  if (!is_best) return true;
  json_object_set_new(memory, "best", json_real(penalty));
  return !flag_in(config, "restore_best_weights") ||
         save_model_weights(callback->host.recognizer, callback->own, standing->step);
}

// Decided anew each time, so that a stopped run goes on with more patience.
bool stops_early(const Callback *early_stopping) {
  return early_stopping->metric != NULL && flag_in(early_stopping->memory, "may_stop") &&
         integer_in(early_stopping->memory, "wait") >= integer_in(early_stopping->config, "patience");
}

const CallbackKind early_stopping_kind = {"EarlyStopping", open_stopping, .after_epoch = judge_epoch};
