// SpecAugment, signal noise and dropout: what they may change, how much, and only while training.
#include <math.h>

#include "models/audio/augmentation.h"
#include "models/audio/span_masks.h"
#include "models/layers/layers.h"
#include "tests/models/trial.h"

enum { ROWS = 600, BINS = 10, MARK = 7 };

// `augmented` is made from features that repeat each sample in all bins.
static Trial *start_augmentation(AugmentationSpec augmentation) {
  Spec *spec = tiny_spec("rnnt", NULL);
  Network *network = begin_network(module_create(arena, &diagnostics), "main", &spec->model);
  Builder *builder = &network->builder;
  Node *audio = audio_input(network);
  start_training(network, &spec->learning);
  Node *features =
      op_broadcast_along(builder, audio, insert_axis(audio->type, 2, (Axis){.size = BINS}), INTEGERS(2));
  op_output(builder, "augmented",
            augment(builder, network->key, features, (AugmentationList){&augmentation, 1}));
  return start_module(builder->module);
}

static Feed many_rows(int frames) {
  Utterance *rows = NEW_ARRAY(arena, Utterance, ROWS);
  for (int row = 0; row < ROWS; row++) rows[row] = random_utterance(row, frames, 0);
  return (Feed){rows, ROWS, .spare_samples = 30};
}

static Values augmented(AugmentationSpec augmentation, Feed feed) {
  Trial *trial = start_augmentation(augmentation);
  run_entry(trial, "main", feed);
  return output_of(trial, "augmented");
}

typedef struct {
  int rows_of_width[32];
  int first, last;  // Of all masked indices.
} Masks;

// Checks that each row's one mask is a whole stripe, and that the rest is untouched.
static Masks survey_masks(AugmentationSpec augmentation, int frames) {
  Feed feed = many_rows(frames);
  augmentation.num_masks = 1;
  augmentation.mask_value.number = MARK;
  const double *value = augmented(augmentation, feed).items;
  bool along_time = augmentation.type == AUGMENT_TIME_MASKING;
  Masks masks = {.first = INT32_MAX};
  for (int row = 0; row < ROWS; row++) {
    int start = 0, width = 0;
    for (int index = 0; index < (along_time ? frames : BINS); index++)
      if (value[along_time ? index * BINS : index] == MARK && width++ == 0) start = index;
    for (int index = 0; index < frames * BINS; index++, value++) {
      int place = along_time ? index / BINS : index % BINS;
      assert_near(*value,
                  place >= start && place < start + width ? MARK : feed.rows[row].audio.items[index / BINS],
                  0);
    }
    masks.rows_of_width[width]++;
    if (width > 0) masks.first = (int)smaller(masks.first, start);
    masks.last = (int)larger(masks.last, start + width - 1);
  }
  return masks;
}

static void check_uniform_widths(Masks masks, int limit) {
  for (int width = 0; width < COUNT_OF(masks.rows_of_width); width++)
    assert_near(masks.rows_of_width[width], width < limit ? (double)ROWS / limit : 0, width < limit ? 40 : 0);
}

// As in TensorFlowASR, a start is drawn below length - width, so the last index is never masked.
static void masks_have_their_ranges(void **state) {
  (void)state;
  Masks masks = survey_masks((AugmentationSpec){AUGMENT_FREQ_MASKING, .prob = 1, .mask_factor = 4}, 3);
  check_uniform_widths(masks, 4);
  assert_true(masks.first == 0 && masks.last == BINS - 2);
  // The limit is a share of the row's 22 frames, not of the bucket's 52.
  masks = survey_masks((AugmentationSpec){AUGMENT_TIME_MASKING, .prob = 1, .p_upperbound = 0.25}, 22);
  check_uniform_widths(masks, 5);
  assert_true(masks.first == 0 && masks.last == 20);
}

static void masks_cope_with_extreme_limits(void **state) {
  (void)state;
  check_uniform_widths(
      survey_masks((AugmentationSpec){AUGMENT_TIME_MASKING, .prob = 1, .p_upperbound = 0.05}, 9), 1);
  Masks masks = survey_masks((AugmentationSpec){AUGMENT_FREQ_MASKING, .prob = 1, .mask_factor = 4 * BINS}, 2);
  assert_near(masks.rows_of_width[BINS], 0.75 * ROWS, 40);
}

static void each_mask_has_its_own_chance(void **state) {
  (void)state;
  AugmentationSpec whole = {AUGMENT_FREQ_MASKING, .prob = 0.3, .num_masks = 2, .mask_factor = 100000};
  Values values = augmented(whole, many_rows(1));
  int untouched = 0;
  for (int64_t row = 0; row < ROWS; row++) untouched += values.items[row * BINS] != 0;
  assert_near(untouched, 0.7 * 0.7 * ROWS, 40);
}

static void masks_are_filled_from_their_own_row(void **state) {
  (void)state;
  Utterance rows[] = {{.audio = {(double[]){1, 2, 6}, 3}}, {.audio = {(double[]){-4, -2}, 2}}};
  const double wanted[][2] = {[MASK_MEAN] = {3, -3}, [MASK_MIN] = {1, -4}, [MASK_MAX] = {6, -2}};
  for (MaskFill fill = MASK_MEAN; fill <= MASK_MAX; fill++) {
    AugmentationSpec whole = {AUGMENT_FREQ_MASKING, .prob = 1, .num_masks = 1, .mask_value.fill = fill,
                              .mask_factor = 100000};
    Values values = augmented(whole, (Feed){rows, 2, .spare_rows = 1, .spare_samples = 2});
    for (int index = 0; index < values.count; index++)
      assert_near(values.items[index], wanted[fill][index >= 3 * BINS], 1e-6);
  }
}

static void noise_has_its_chance_mean_and_deviation(void **state) {
  (void)state;
  enum { FRAMES = 4, SIZE = FRAMES * BINS };
  Feed feed = many_rows(FRAMES);
  Values values =
      augmented((AugmentationSpec){AUGMENT_GAUSS_NOISE, .prob = 0.25, .mean = 2, .stddev = 0.5}, feed);
  Values noise = {NEW_ARRAY(arena, double, values.count), 0};
  for (int64_t index = 0; index < values.count; index++) {
    double added = values.items[index] - feed.rows[index / SIZE].audio.items[index % SIZE / BINS];
    if (added != 0) noise.items[noise.count++] = added;
  }
  assert_int_equal(noise.count % SIZE, 0);
  assert_near((double)noise.count / SIZE, 0.25 * ROWS, 40);
  assert_near(mean_of(noise), 2, 0.03);
  assert_near(deviation_of(noise), 0.5, 0.02);
}

static void dropout_zeroes_its_share_and_scales_the_rest(void **state) {
  (void)state;
  Spec *spec = tiny_spec("rnnt", NULL);
  Network *network = begin_network(module_create(arena, &diagnostics), "main", &spec->model);
  Node *audio = audio_input(network);
  start_training(network, &spec->learning);
  Layer layer = top_layer(network, "layer", true, (NoiseSpec){0});
  op_output(&layer.builder, "first", dropout(&layer, audio, 0.2));
  op_output(&layer.builder, "second", dropout(&layer, audio, 0.2));
  Trial *trial = start_module(layer.builder.module);
  Utterance row = random_utterance(1, 20000, 0);
  run_entry(trial, "main", (Feed){.rows = &row, .count = 1});
  Values first = output_of(trial, "first"), second = output_of(trial, "second");
  double dropped = 0, dropped_twice = 0;
  for (int64_t index = 0; index < first.count; index++) {
    if (first.items[index] != 0) assert_near(first.items[index], row.audio.items[index] / 0.8, 1e-6);
    dropped += first.items[index] == 0;
    dropped_twice += first.items[index] == 0 && second.items[index] == 0;
  }
  assert_near(dropped / (double)first.count, 0.2, 0.01);
  assert_near(dropped_twice / (double)first.count, 0.04, 0.005);
}

static Values logits_of(Trial *trial, const char *entry, Feed feed) {
  run_entry(trial, entry, feed);
  return output_of(trial, "logits");
}

#define AUGMENTATION MODEL "speech_config.augmentation_config="

static void randomness_follows_the_step_and_only_trains(void **state) {
  (void)state;
  const char *const cases[][2] = {
      {"conformer", MODEL "encoder_dropout=0.3"},
      {"deepspeech2", MODEL "rnn_dropout=0.3"},
      {"deepspeech2", MODEL "fc_dropout=0.3"},
      {"rnnt", AUGMENTATION "{signal_augment: {gauss_noise: {prob: 1}}}"},
      {"rnnt", AUGMENTATION "{signal_augment: {time_masking: {mask_value: mean}}}"},
      {"rnnt",
       AUGMENTATION "{feature_augment: {time_masking: {num_masks: 2}, freq_masking: {mask_factor: 4}}}"},
  };
  Utterance rows[] = {random_utterance(1, 90, 2), random_utterance(2, 61, 3)};
  Feed feed = {.rows = rows, .count = 2};
  for (int index = 0; index < COUNT_OF(cases); index++) {
    Trial *plain = start_model(tiny_spec(cases[index][0], NULL));
    Trial *trial = start_model(tiny_spec(cases[index][0], OVERRIDES(cases[index][1])));
    Values inferred = logits_of(plain, "stages", feed);
    assert_same_values(logits_of(trial, "stages", feed), inferred, 0);

    Values trained = logits_of(trial, "training_stages", feed);
    assert_true(largest_difference(logits_of(plain, "training_stages", feed), trained) > 1e-3);
    Feed roomy = {rows, 2, .spare_rows = 2, .spare_samples = 41, .spare_tokens = 3};
    assert_same_values(logits_of(trial, "training_stages", roomy), trained, 1e-12);
    Feed others[] = {{rows, 2, .seed = 1}, {rows, 2, .step = 1}, {rows, 2, .micro_batch = 1}};
    for (int other = 0; other < COUNT_OF(others); other++)
      assert_true(largest_difference(logits_of(trial, "training_stages", others[other]), trained) > 1e-3);
  }
}

static Values with_spans_masked(SpanMasksSpec masks, Feed feed) {
  Spec *spec = tiny_spec("rnnt", NULL);
  Network *network = begin_network(module_create(arena, &diagnostics), "main", &spec->model);
  Builder *builder = &network->builder;
  Node *audio = audio_input(network);
  start_training(network, &spec->learning);
  Node *features =
      op_broadcast_along(builder, audio, insert_axis(audio->type, 2, (Axis){.size = BINS}), INTEGERS(2));
  Layer layer = top_layer(network, "masks", true, (NoiseSpec){0});
  op_output(builder, "masked",
            mask_time_and_features(&layer, features, op_constant(builder, TENSOR(F32, BINS), MARK), &masks));
  Trial *trial = start_module(builder->module);
  run_entry(trial, "main", feed);
  return output_of(trial, "masked");
}

static double share_equal_to(Values values, double value) {
  int64_t count = 0;
  for (int64_t index = 0; index < values.count; index++) count += values.items[index] == value;
  return (double)count / (double)values.count;
}

static void spans_cover_their_share_of_the_real_frames(void **state) {
  (void)state;
  Feed feed = many_rows(20);
  // Half of the rows get a span, which lies wholly inside them.
  assert_near(share_equal_to(with_spans_masked((SpanMasksSpec){.time = {0.1, 4, 0}}, feed), MARK), 0.1,
              0.015);
  assert_near(share_equal_to(with_spans_masked((SpanMasksSpec){.time = {0.001, 15, 3}}, feed), MARK), 0.75,
              1e-9);
  assert_near(share_equal_to(with_spans_masked((SpanMasksSpec){.time = {0.5, 21, 2}}, feed), MARK), 0, 0);
  assert_near(share_equal_to(with_spans_masked((SpanMasksSpec){.features = {0.001, 6, 1}}, feed), 0), 0.6,
              1e-9);
  SpanMasksSpec both = {{0.3, 2, 2}, {0.2, 2, 0}};
  feed.count = 20;
  Values padded = with_spans_masked(both, feed);
  feed.spare_samples = 0;
  assert_same_values(with_spans_masked(both, feed), padded, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TRIAL_TEST(spans_cover_their_share_of_the_real_frames),
      TRIAL_TEST(masks_have_their_ranges),
      TRIAL_TEST(masks_cope_with_extreme_limits),
      TRIAL_TEST(each_mask_has_its_own_chance),
      TRIAL_TEST(masks_are_filled_from_their_own_row),
      TRIAL_TEST(noise_has_its_chance_mean_and_deviation),
      TRIAL_TEST(dropout_zeroes_its_share_and_scales_the_rest),
      TRIAL_TEST(randomness_follows_the_step_and_only_trains),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
