// Scores the weights on the evaluation data. Replicas take its batches in turn, and add up what they find.
#include <math.h>
#include <string.h>

#include "runtime/decoding/decode.h"
#include "runtime/training/trainer.h"

// The order stays, so the share falls into just the batches that it was chosen by.
static Dataset own_share(Arena *arena, const Dataset *data, const Replicas *replicas, bool *is_own) {
  Sampler *sampler = sampler_create(arena, data, false, 0);
  for (int index = replica_index(replicas), count = batches_per_epoch(data); index < count;
       index += replica_count(replicas)) {
    BatchRows batch = sampler_batch(sampler, index);
    for (int row = 0; row < batch.count; row++) is_own[batch.rows[row]] = true;
  }
  Dataset share = {.settings = data->settings, .tokenizer = data->tokenizer};
  for (int index = 0; index < data->utterances.count; index++)
    if (is_own[index]) APPEND(arena, share.utterances, data->utterances.items[index]);
  return share;
}

// Each loss travels as its bits, so their mean is that of one process.
static double mean_loss(Trainer *trainer, Arena *arena, const bool *is_own, const Hypothesis *own) {
  const Dataset *data = trainer->run->eval_data;
  int count = data->utterances.count;
  int64_t *bits = NEW_ARRAY(arena, int64_t, count);
  for (int index = 0; own != NULL && index < count; index++)  // A replica may have no share.
    if (is_own[index]) memcpy(&bits[index], &own++->loss, sizeof(float));
  add_over_replicas(trainer->replicas, bits, count, "to evaluate");
  double mean = 0;
  for (int index = 0; index < count; index++) {
    float loss = 0;
    memcpy(&loss, &bits[index], sizeof loss);
    mean += (double)loss / count;
    if (!isfinite(loss) && !is_own[index])
      report_warning(trainer->diagnostics, data->utterances.items[index].row->location,
                     "the loss is not finite");
  }
  return mean;
}

static void add_errors(Replicas *replicas, ErrorCount *count) {
  int64_t sums[] = {count->errors, count->length};
  add_over_replicas(replicas, sums, COUNT_OF(sums), "to evaluate");
  *count = (ErrorCount){.errors = sums[0], .length = sums[1]};
}

static bool score_in(Arena *arena, Trainer *trainer, Standing *standing) {
  const Dataset *data = trainer->run->eval_data;
  bool *is_own = NEW_ARRAY(arena, bool, data->utterances.count);
  Dataset share = own_share(arena, data, trainer->replicas, is_own);
  DatasetScore score = {0};
  bool is_whole = share.utterances.count == 0 ||
                  evaluate_dataset(trainer->recognizer, arena, &share, trainer->run->stop, &score);
  int64_t unfinished = !is_whole;
  add_over_replicas(trainer->replicas, &unfinished, 1, "to evaluate");
  if (unfinished > 0) return confer(trainer, is_whole || is_signalled(trainer));
  standing->is_evaluated = true;
  standing->val_loss = mean_loss(trainer, arena, is_own, score.hypotheses);
  add_errors(trainer->replicas, &score.errors.words);
  add_errors(trainer->replicas, &score.errors.characters);
  standing->val_wer = error_rate(score.errors.words);
  standing->val_cer = error_rate(score.errors.characters);
  return true;
}

bool score_weights(Trainer *trainer, Standing *standing) {
  standing->is_evaluated = false;
  if (trainer->run->eval_data == NULL) return true;
  Arena *scratch = arena_create();
  bool scored = score_in(scratch, trainer, standing);
  arena_destroy(scratch);
  return scored;
}
