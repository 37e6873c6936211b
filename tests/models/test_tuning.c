// Fine-tuning: patterns, frozen layers, schedules, and what wav2vec2 does in training alone.

#include "tests/models/trial.h"

static Spec *wav2vec2_spec(const char *const *overrides) {
  return load_spec_at("tests/models/configs/wav2vec2", overrides);
}

static void patterns_match_whole_parts(void **state) {
  (void)state;
  const char *name = "model.decoder.layers.11.encoder_attn.q_proj.weight";
  const char *const hits[] = {"*",      "model", "q_proj", "layers.11", "layers/1[0-2]", "decoder.*.weight",
                              "*_attn", name};
  const char *const misses[] = {"encoder", "layers.1", "proj", "decoder.q_proj", "weight.model", "["};
  for (int index = 0; index < COUNT_OF(hits); index++) assert_true(name_matches(hits[index], name));
  for (int index = 0; index < COUNT_OF(misses); index++) assert_false(name_matches(misses[index], name));
}

static Values encoded_by(Trial *trial, const char *entry, Feed feed) {
  run_entry(trial, entry, feed);
  return output_of(trial, "encoded");
}

static void each_random_part_acts_in_training_whatever_the_padding(void **state) {
  (void)state;
  static const char *const parts[] = {MODEL "feat_proj_dropout=0.5",      MODEL "hidden_dropout=0.5",
                                      MODEL "attention_dropout=0.5",      MODEL "activation_dropout=0.5",
                                      MODEL "final_dropout=0.5",          MODEL "layerdrop=0.99",
                                      MODEL "mask_time_prob=0.3",         MODEL "mask_feature_prob=0.6",
                                      "learning_config.lora.dropout=0.5", "learning_config.lora.rank=2"};
  Utterance rows[] = {random_utterance(1, 70, 3), random_utterance(2, 45, 2)};
  Feed tight = {rows, 2, .seed = 3}, roomy = {rows, 2, 1, 23, 2, .seed = 3};
  for (int index = 0; index < COUNT_OF(parts); index++) {
    Trial *trial = start_model(wav2vec2_spec(OVERRIDES(parts[index])));
    shake_weights(trial, 0.5);
    Values trained = encoded_by(trial, "training_stages", tight);
    assert_same_values(encoded_by(trial, "training_stages", roomy), trained, 1e-12);
    double change = largest_difference(encoded_by(trial, "stages", roomy), trained);
    // The last has nothing random, and its merged weights must do what its factors do.
    assert_true(index == COUNT_OF(parts) - 1 ? change < 1e-9 : change > 1e-3);
  }
}

static void negative_labels_carry_no_loss(void **state) {
  (void)state;
  Trial *trial = start_model(wav2vec2_spec(NULL));
  Utterance plain = random_utterance(1, 70, 2), filled = random_utterance(1, 70, 4);
  filled.labels.items[2] = -100;
  filled.labels.items[3] = -1;
  run_entry(trial, "evaluate", (Feed){(Utterance[]){plain, filled}, 2, .spare_rows = 1});
  Values losses = output_of(trial, "losses");
  assert_near(losses.items[1], losses.items[0], 1e-12);
}

static void a_frozen_batch_norm_keeps_its_statistics(void **state) {
  (void)state;
  Trial *trial = start_model(tiny_spec("deepspeech2", OVERRIDES("learning_config.freeze=encoder")));
  Values frozen = all_state(trial, ROLE_STATISTIC, "encoder"), head = all_state(trial, ROLE_WEIGHT, "");
  assert_int_equal(all_state(trial, ROLE_WEIGHT, "encoder").count, 0);
  assert_int_equal(all_state(trial, ROLE_SLOT, "optimizer/first_moment/").count, head.count);
  Utterance row = random_utterance(1, 400, 2);
  run_entry(trial, "train", (Feed){&row, 1, .step = 1});
  assert_same_values(all_state(trial, ROLE_STATISTIC, "encoder"), frozen, 0);
  assert_true(largest_difference(all_state(trial, ROLE_WEIGHT, ""), head) > 0);
}

static void check_rates(const char *schedule, const double *rates, int count) {
  Trial *trial = start_model(wav2vec2_spec(OVERRIDES(format_string(
      arena, "learning_config.optimizer_config.config.learning_rate={class_name: LinearSchedule, config: %s}",
      schedule))));
  Utterance row = random_utterance(1, 30, 1);
  for (int step = 0; step < count; step++) {
    run_entry(trial, "train", (Feed){&row, 1, .step = step});
    assert_near(output_of(trial, "learning_rate").items[0], rates[step], 1e-7);
  }
}

static void a_linear_schedule_ends_at_zero_or_stays_at_its_peak(void **state) {
  (void)state;
  check_rates("{peak_learning_rate: 0.2, total_steps: 2}", (double[]){0.2, 0.1, 0, 0}, 4);
  check_rates("{peak_learning_rate: 0.2, warmup_steps: 2}", (double[]){0, 0.1, 0.2, 0.2}, 4);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TRIAL_TEST(patterns_match_whole_parts),
      TRIAL_TEST(each_random_part_acts_in_training_whatever_the_padding),
      TRIAL_TEST(negative_labels_carry_no_loss),
      TRIAL_TEST(a_frozen_batch_norm_keeps_its_statistics),
      TRIAL_TEST(a_linear_schedule_ends_at_zero_or_stays_at_its_peak),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
