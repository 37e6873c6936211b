#include "cli/buckets.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/datasets.h"

enum { DEFAULT_BUCKET_COUNT = 8, MOST_SAMPLES = 1 << 30 };
enum {
  SHORTEST_RUNG_SECONDS = 1,
  USUAL_WINDOW_SECONDS = 30,
  LONGEST_WINDOW_SECONDS = 40,
  RUNGS_TO_DOUBLE = 3
};

static bool makes_a_frame(const Model *model, int64_t samples) {
  SizeBinding binding = {SAMPLES_SYMBOL, samples};
  return evaluate_size(&model->module->sizes, model->frames, &binding, 1) > 0;
}

// The most that the model can take, whatever the buckets.
static RowLength limits_of(const Spec *spec) {
  const AttentionDecoderSpec *decoder = &spec->model.decoder;
  if (spec->model.head == HEAD_ATTENTION)
    return (RowLength){.samples = decoder->most_samples, .tokens = decoder->positions};
  return (RowLength){.samples = INT32_MAX, .tokens = INT32_MAX};
}

static RowLengths rows_within(Arena *arena, RowLengths rows, RowLength limits) {
  RowLengths kept = {NEW_ARRAY(arena, RowLength, rows.count), 0, rows.count};
  for (int index = 0; index < rows.count; index++)
    if (rows.items[index].samples <= limits.samples && rows.items[index].tokens <= limits.tokens)
      APPEND(arena, kept, rows.items[index]);
  return kept;
}

// Rows that are too short or too long for the model cannot be trained on, so they get no bucket of their own.
static bool choose_buckets(const Invocation *invocation, const Spec *spec, const Model *model,
                           RowLengths rows, BucketList *buckets) {
  Location config = {invocation->arguments.operands.items[0], 0};
  if (rows.count == 0)
    return report_error(invocation->diagnostics, config,
                        "there is no data to choose buckets from: give --data MANIFEST, or name the buckets, "
                        "as in --buckets 4x30,8x60");
  RowLength limits = limits_of(spec);
  rows = rows_within(invocation->arena, rows, limits);
  if (rows.count == 0)
    return report_error(invocation->diagnostics, config,
                        "every row of the data is beyond the model's limits of %g s and %" PRId64 " tokens",
                        (double)limits.samples / spec->model.speech.sample_rate, (int64_t)limits.tokens);
  RowLengths usable = {rows.items, 0, rows.count};  // Those are a copy already.
  for (int index = 0; index < rows.count; index++)
    if (makes_a_frame(model, rows.items[index].samples)) APPEND(invocation->arena, usable, rows.items[index]);
  if (usable.count == 0)
    return report_error(invocation->diagnostics, config,
                        "every row of the data is too short to give an encoder frame");
  int count =
      invocation->arguments.bucket_count > 0 ? invocation->arguments.bucket_count : DEFAULT_BUCKET_COUNT;
  *buckets = least_wasteful_buckets(invocation->arena, usable, spec->model.speech.frame_step, count);
  if (buckets->count < invocation->arguments.bucket_count)
    report_warning(invocation->diagnostics, NOWHERE,
                   "the data's lengths fill only %d of the %d buckets asked for", buckets->count, count);
  return true;
}

// Being last, it takes no row from the buckets before it.
static void add_bucket_for_misfits(Arena *arena, RowLengths rows, int64_t frame_step, BucketList *buckets) {
  BucketFit fit = fit_rows(*buckets, rows, frame_step);
  if (fit.misfits == 0 || buckets->count == 0) return;
  StapesBucket last = buckets->items[buckets->count - 1];
  APPEND(arena, *buckets,
         (StapesBucket){.samples = larger(last.samples, round_up(fit.most.samples, frame_step)),
                        .tokens = larger(last.tokens, fit.most.tokens)});
}

static int by_samples_then_tokens(const void *left, const void *right) {
  const StapesBucket *first = left, *second = right;
  int64_t difference =
      first->samples != second->samples ? first->samples - second->samples : first->tokens - second->tokens;
  return (difference > 0) - (difference < 0);
}

static bool take_requested_buckets(const Invocation *invocation, const Spec *spec, BucketList *buckets) {
  int sample_rate = spec->model.speech.sample_rate;
  RowLength limits = limits_of(spec);
  for (int index = 0; index < invocation->arguments.buckets.count; index++) {
    BucketRequest request = invocation->arguments.buckets.items[index];
    StapesBucket bucket = {.samples = llround(fmin(request.seconds * sample_rate, INT32_MAX)),
                           .tokens = request.tokens};
    if (bucket.samples > limits.samples || bucket.tokens > limits.tokens)
      return report_error(
          invocation->diagnostics, NOWHERE,
          "--buckets %gx%" PRId64 " is beyond the model's limits of %g s and %" PRId64 " tokens",
          request.seconds, request.tokens, (double)limits.samples / sample_rate, (int64_t)limits.tokens);
    if (bucket.samples < spec->model.speech.window_samples) {
      bucket.samples = spec->model.speech.window_samples;
      report_warning(invocation->diagnostics, NOWHERE,
                     "--buckets %gx%" PRId64 " lasts %g s, as the model's window does", request.seconds,
                     request.tokens, (double)bucket.samples / sample_rate);
      if (index > 0 && buckets->items[buckets->count - 1].tokens == bucket.tokens) continue;
    }
    for (int earlier = 0; earlier < buckets->count; earlier++)
      if (by_samples_then_tokens(&buckets->items[earlier], &bucket) == 0)
        return report_error(invocation->diagnostics, NOWHERE, "--buckets names %gx%" PRId64 " twice",
                            request.seconds, request.tokens);
    APPEND(invocation->arena, *buckets, bucket);
  }
  qsort(buckets->items, (size_t)buckets->count, sizeof(StapesBucket), by_samples_then_tokens);
  return true;
}

static void take_usual_buckets(const Invocation *invocation, const Spec *spec, BucketList *buckets) {
  const PretrainedSpec *pretrained = &spec->model.pretrained;
  for (int index = 0; index < pretrained->buckets.count; index++) {
    UsualBucket usual = pretrained->buckets.items[index];
    APPEND(invocation->arena, *buckets,
           (StapesBucket){llround(usual.seconds * spec->model.speech.sample_rate), usual.tokens,
                          spec->learning.has_batch_size ? 0 : usual.batch});
  }
}

static bool check_bucket(Diagnostics *diagnostics, const Model *model, int sample_rate, int64_t samples) {
  if (samples > MOST_SAMPLES)
    return report_error(diagnostics, NOWHERE, "a bucket may last at most %d s at this sample rate",
                        MOST_SAMPLES / sample_rate);
  return makes_a_frame(model, samples) ||
         report_error(diagnostics, NOWHERE, "a bucket of %g s is too short to give an encoder frame",
                      (double)samples / sample_rate);
}

// --memory lowers these. A batch of more rows than its bucket has would be mostly filler.
static void allow_largest_batches(BucketList buckets, RowLengths rows) {
  assert(buckets.items != NULL);
  for (int index = 0; index < buckets.count; index++) buckets.items[index].batch = 0;
  for (int row = 0; row < rows.count; row++) {
    int index = first_bucket_for(buckets, rows.items[row]);
    if (index < buckets.count) buckets.items[index].batch++;
  }
  for (int index = 0; index < buckets.count; index++)
    buckets.items[index].batch =
        rows.count == 0 ? MOST_ROWS : larger(1, smaller(buckets.items[index].batch, MOST_ROWS));
}

// On a CPU, padding costs about a fifth of what audio does, and each length about a second of compiling. A
// GPU has time to spare, and a streaming model uses its buckets only to get through short files.
static BucketList ladder_of_buckets(const Invocation *invocation, const Spec *spec, const Model *model,
                                    RowLengths rows) {
  int sample_rate = spec->model.speech.sample_rate;
  const Arguments *arguments = &invocation->arguments;
  double longest = rows.count > 0 ? 0 : USUAL_WINDOW_SECONDS;
  for (int index = 0; index < rows.count; index++)
    longest = fmin(fmax(longest, (double)rows.items[index].samples / sample_rate), LONGEST_WINDOW_SECONDS);
  longest = fmin(longest, (double)limits_of(spec).samples / sample_rate);
  double doublings = log2(fmax(1, longest / SHORTEST_RUNG_SECONDS));
  bool is_coarse = arguments->streaming || arguments->device.target->capability > 0;
  int count = arguments->bucket_count > 0 ? arguments->bucket_count
                                          : 1 + (int)lround(doublings * (is_coarse ? 1 : RUNGS_TO_DOUBLE));
  BucketList buckets = {0};
  for (int below = count - 1; below >= 0; below--) {
    double seconds = below == 0 ? longest : longest / exp2(doublings * below / (count - 1));
    int64_t samples = round_up(llround(seconds * sample_rate), model->frame_samples);
    bool is_new = buckets.count == 0 || samples > buckets.items[buckets.count - 1].samples;
    if (is_new && (below == 0 || makes_a_frame(model, samples)))
      APPEND(invocation->arena, buckets, (StapesBucket){.samples = samples});
  }
  return buckets;
}

// Nothing limits a recording's tokens, and a longer one than any bucket is taken in windows.
static bool plan_inference_buckets(const Invocation *invocation, const Spec *spec, const Model *model,
                                   RowLengths rows, BucketList *buckets) {
  const Arguments *arguments = &invocation->arguments;
  int sample_rate = spec->model.speech.sample_rate;
  BucketList lengths = {0};
  bool has_window = spec->model.speech.window_samples > 0;
  if (has_window && (arguments->batch_size > 1 || arguments->bucket_count > 1))
    report_warning(invocation->diagnostics, NOWHERE,
                   "%s has no effect: the model takes one whole window at a time",
                   arguments->batch_size > 1 ? "--batch-size" : "--buckets");
  if (arguments->buckets.count > 0) {
    if (!take_requested_buckets(invocation, spec, &lengths)) return false;
  } else if (has_window) {
    APPEND(invocation->arena, lengths, (StapesBucket){.samples = spec->model.speech.window_samples});
  } else if (arguments->bucket_count > 0 && rows.count > 0) {
    if (!choose_buckets(invocation, spec, model, rows, &lengths)) return false;
  } else {
    lengths = ladder_of_buckets(invocation, spec, model, rows);
  }
  for (int index = 0; index < lengths.count; index++) {
    int64_t samples = smaller(lengths.items[index].samples, limits_of(spec).samples);
    if (!check_bucket(invocation->diagnostics, model, sample_rate, samples)) return false;
    if (index == 0 || samples > buckets->items[buckets->count - 1].samples)
      APPEND(invocation->arena, *buckets,
             (StapesBucket){samples, 0, has_window ? 1 : larger(1, arguments->batch_size)});
  }
  return true;
}

bool plan_buckets(const Invocation *invocation, const Spec *spec, const Model *model,
                  const Tokenizer *tokenizer, BucketPlan *plan) {
  const Arguments *arguments = &invocation->arguments;
  const SpeechSpec *speech = &spec->model.speech;
  RowLengths rows = {0};
  BucketList buckets = {0};
  int training_count = 0;
  if (!read_planning_lengths(invocation, spec, tokenizer, &rows, &training_count)) return false;
  // A window's silence is part of what the model computes, and is no padding.
  for (int index = 0; index < rows.count; index++)
    rows.items[index].samples = larger(rows.items[index].samples, speech->window_samples);
  *plan = (BucketPlan){.padding = NAN, .rows = rows};
  if (arguments->inference) return plan_inference_buckets(invocation, spec, model, rows, &plan->buckets);
  // `stapes train` compiles anew each time, and a run resumes bit for bit only in the buckets that it has
  // trained in. So other data has no say in those.
  RowLengths deciding = rows;
  if (arguments->command == RUN_TRAIN) deciding.count = training_count;
  if (arguments->buckets.count == 0 && arguments->bucket_count == 0 && rows.count == 0)
    take_usual_buckets(invocation, spec, &buckets);
  bool chosen = buckets.count > 0              ? true
                : arguments->buckets.count > 0 ? take_requested_buckets(invocation, spec, &buckets)
                                               : choose_buckets(invocation, spec, model, deciding, &buckets);
  if (!chosen) return false;
  // The others are reported before step 1, and no bucket could help them.
  RowLengths possible = rows_within(invocation->arena, rows, limits_of(spec));
  if (arguments->command == RUN_TRAIN && arguments->buckets.count == 0)
    add_bucket_for_misfits(invocation->arena, possible, speech->frame_step, &buckets);
  for (int index = 0; index < buckets.count; index++) {
    buckets.items[index].samples = smaller(buckets.items[index].samples, limits_of(spec).samples);
    buckets.items[index].tokens = smaller(buckets.items[index].tokens, limits_of(spec).tokens);
    if (!check_bucket(invocation->diagnostics, model, speech->sample_rate, buckets.items[index].samples))
      return false;
    if (arguments->batch_size > 0) buckets.items[index].batch = arguments->batch_size;
    if (buckets.items[index].batch == 0) buckets.items[index].batch = spec->learning.batch_size;
  }
  if (arguments->memory > 0 && arguments->batch_size == 0) allow_largest_batches(buckets, deciding);
  if (possible.count < rows.count)
    report_warning(invocation->diagnostics, NOWHERE,
                   "%d of the data's %d rows are beyond the model's limits of %g s and %" PRId64 " tokens",
                   rows.count - possible.count, rows.count,
                   (double)limits_of(spec).samples / speech->sample_rate, (int64_t)limits_of(spec).tokens);
  BucketFit fit = fit_rows(buckets, possible, speech->frame_step);
  if (fit.misfits > 0)
    report_warning(invocation->diagnostics, NOWHERE,
                   "no bucket holds %d of the data's %d rows; a bucket of %gx%" PRId64 " would", fit.misfits,
                   rows.count, ceil(100.0 * (double)fit.most.samples / speech->sample_rate) / 100,
                   larger(1, fit.most.tokens));
  *plan = (BucketPlan){buckets, fit.padding, rows};
  return true;
}
