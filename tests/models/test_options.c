// What must hold for every family, whatever its options.

#include "tests/models/trial.h"

#define SPEECH MODEL "speech_config."
#define BLOCK "encoder/conformer_blocks/conformer_block/"
#define PREDICTION "layers/transducer_prediction/"

enum { CLASSES = 5, ROW_COUNT = 3 };
static const double shake = 0.7;  // Large weights, so that the search emits tokens.

typedef struct {
  const char *family;
  const char *overrides[8];
  const char *variables[4];  // Some that it must have, by Keras's names.
} Variant;

static const Variant variants[] = {
    {"rnnt", {NULL}, {"encoder/blocks/rnn_transducer_block_1/layers/lstm/cell/vars/2"}},
    {"rnnt",
     {MODEL "joint_mode=concat", MODEL "prejoint_prediction_bias=false"},
     {"joint_net/ffn_pred/vars/0"}},
    {"rnnt",
     {MODEL "encoder_rnn_type=gru", MODEL "encoder_reduction_factors=[3, 2]",
      MODEL "encoder_layer_norm=false", MODEL "prediction_rnn_type=gru", MODEL "prediction_num_rnns=2",
      MODEL "prediction_projection_units=3", SPEECH "pad_end=false"},
     {"encoder/blocks/rnn_transducer_block/layers/gru/cell/vars/2", PREDICTION "rnns/gru_1/cell/vars/0",
      PREDICTION "lns/layer_normalization_1/vars/0", PREDICTION "projections/dense_1/vars/0"}},
    {"rnnt",
     {MODEL "prediction_label_encode_mode=one_hot", MODEL "joint_mode=mul", MODEL "postjoint_linear=true",
      MODEL "joint_activation=gelu", MODEL "prejoint_encoder_linear=false", MODEL "joint_dim=5",
      SPEECH "padding=11"},
     {"joint_net/ffn/vars/0"}},
    {"rnnt",
     {MODEL "encoder_rnn_type=rnn", MODEL "prediction_rnn_type=rnn"},
     {"encoder/blocks/rnn_transducer_block/layers/simple_rnn/cell/vars/2",
      PREDICTION "rnns/simple_rnn/cell/vars/1"}},
    {"conformer", {SPEECH "normalize_zscore=true", SPEECH "normalize_signal=true"}, {"encoder/vars/1"}},
    {"conformer",
     {MODEL "encoder_mha_type=mha", MODEL "encoder_module_norm_position=post",
      MODEL "encoder_block_norm_position=pre", MODEL "encoder_convm_dw_norm_type=layer",
      MODEL "encoder_padding=same", MODEL "encoder_kernel_size=4"},
     {BLOCK "layers/mhsa_module/layers/multi_head_attention/query_dense/vars/0",
      BLOCK "convm/layers/layer_normalization_1/vars/0", BLOCK "ffm2/layers/layer_normalization/vars/0"}},
    {"conformer",
     {MODEL "encoder_convm_use_group_conv=true", MODEL "encoder_use_attention_causal_mask=true",
      MODEL "encoder_chunk_size=2", MODEL "encoder_history_size=1",
      MODEL "encoder_subsampling.class_name=tensorflow_asr.models.layers.subsampling>Conv1dSubsampling",
      MODEL "encoder_subsampling.config.paddings=[valid]", SPEECH "normalize_min_max=true"},
     {BLOCK "convm/layers/conv1d_2/vars/0",
      "encoder/conv_subsampling/convs/sequential/layers/conv1d/vars/0"}},
    {"conformer",
     {MODEL
      "encoder_subsampling={type: vgg, filters: [2, 2], pool_size: 3, strides: [2, 3], activation: tanh}",
      MODEL "encoder_convm_use_group_conv=true", MODEL "encoder_convm_scale_factor=4",
      MODEL "encoder_ffm_residual_factor=rezero", MODEL "encoder_mhsam_causal=true"},
     {"encoder/conv_subsampling/conv4/vars/0", BLOCK "ffm1/layers/residual/vars/0"}},
    {"transformer",
     {NULL},
     {"encoder/layers/vgg_subsampling/conv1/vars/0",
      "encoder/blocks/transformer_block/layers/residual_1/vars/0", "encoder/vars/1"}},
    {"transformer",
     {MODEL "encoder_subsampling={type: conv1d, filters: [3, 4]}", MODEL "encoder_norm_position=pre",
      MODEL "encoder_mha_type=mha", MODEL "encoder_residual_factor=0.5", MODEL "encoder_chunk_size=2",
      MODEL "encoder_history_size=0"},
     {"encoder/layers/conv1d_subsampling/convs/sequential_1/layers/conv1d/vars/0",
      "encoder/blocks/transformer_block/layers/layer_normalization_1/vars/0"}},
    {"contextnet",
     {MODEL "encoder_blocks.0.padding=valid"},
     {"encoder/blocks/conv_block/layers/se_module/fc2/vars/1",
      "encoder/blocks/conv_block_1/layers/conv_module_2/conv/vars/2"}},
    {"jasper",
     {MODEL "dense=true", MODEL "padding=same"},
     {"encoder/blocks/jasper_block_1/subblock_residual/residuals/jasper_residual_1/bn/vars/0",
      "encoder/layers/jasper_sub_block_2/conv1d/vars/0"}},
    {"jasper",
     {MODEL "padding=valid", MODEL "first_additional_block_kernels=2",
      MODEL "second_additional_block_kernels=2", MODEL "third_additional_block_kernels=1",
      MODEL "first_additional_block_strides=1"},
     {"encoder/first_additional_block/conv1d/vars/0"}},
    {"deepspeech2",
     {MODEL "rnn_norm=sequence", MODEL "fc_batch_norm=true", SPEECH "center=true", SPEECH "top_db=10",
      SPEECH "normalize_zscore=true", SPEECH "zscore_over=utterance", "decoder_config.blank_index=4"},
     {"encoder/layers/rnn_module/blocks/rnn_block/bn/vars/1"}},
    {"deepspeech2",
     {MODEL "rnn_type=gru"},
     {"encoder/layers/rnn_module/blocks/rnn_block/rnn/backward_layer/cell/vars/2"}},
    {"deepspeech2",
     {MODEL "conv_type=conv1d", MODEL "conv_kernels=[5]", MODEL "conv_strides=[3]",
      MODEL "rnn_bidirectional=false", MODEL "rnn_rowconv=1", MODEL "fc_nlayers=0",
      SPEECH "feature_type=mfcc"},
     {"encoder/layers/rnn_module/blocks/rnn_block/rowconv/bn/vars/3"}},
};

static Spec *spec_of(const Variant *variant) { return tiny_spec(variant->family, variant->overrides); }

static Trial *start_variant(const Variant *variant) {
  Trial *trial = start_model(spec_of(variant));
  shake_weights(trial, shake);
  return trial;
}

static Utterance *rows_of_three_lengths(void) {
  Utterance rows[ROW_COUNT] = {random_utterance(1, 131, 2), random_utterance(2, 76, 1),
                               random_utterance(3, 104, 0)};
  return arena_copy(arena, rows, sizeof rows);
}

static Values tokens_of(const Trial *trial, int row) {
  Values all = output_of(trial, "tokens"), kept = {NEW_ARRAY(arena, double, all.count), 0};
  int64_t width = all.count / trial->sizes[0].value;
  for (int64_t index = row * width; index < (row + 1) * width; index++)
    if (all.items[index] != 0) kept.items[kept.count++] = all.items[index];
  return kept;
}

static void assert_same_tokens(Values got, Values wanted) {
  assert_int_equal(got.count, wanted.count);
  assert_memory_equal(got.items, wanted.items, sizeof(double) * (size_t)got.count);
}

static void assert_same_state(const Trial *got, const Trial *wanted) {
  for (int index = 0; index < wanted->module->state.count; index++) {
    const char *name = wanted->module->state.items[index].name;
    assert_same_values(state_of(got, name), state_of(wanted, name), 1e-7);
  }
}

static void variables_are_named_as_in_keras(void **state) {
  (void)state;
  for (const Variant *variant = variants; variant < variants + COUNT_OF(variants); variant++) {
    Trial *trial = start_variant(variant);
    for (int index = 0; index < COUNT_OF(variant->variables) && variant->variables[index] != NULL; index++)
      assert_true(state_of(trial, variant->variables[index]).count > 0);
  }
}

static void a_row_scores_alike_alone_and_in_a_bucket(void **state) {
  (void)state;
  Utterance *rows = rows_of_three_lengths();
  for (const Variant *variant = variants; variant < variants + COUNT_OF(variants); variant++) {
    Trial *trial = start_variant(variant);
    for (int row = 0; row < ROW_COUNT; row++) {
      run_entry(trial, "evaluate", (Feed){.rows = &rows[row], .count = 1});
      double loss = output_of(trial, "losses").items[0];
      Values tokens = tokens_of(trial, 0);
      Feed roomy = {rows, ROW_COUNT, .spare_rows = 2, .spare_samples = 45, .spare_tokens = 3};
      run_entry(trial, "evaluate", roomy);
      assert_near(output_of(trial, "losses").items[row], loss, 1e-9);
      run_entry(trial, "decode", roomy);
      assert_same_tokens(tokens_of(trial, row), tokens);
    }
  }
}

static void training_is_the_same_in_any_bucket(void **state) {
  (void)state;
  Utterance *rows = rows_of_three_lengths();
  for (const Variant *variant = variants; variant < variants + COUNT_OF(variants); variant++) {
    Trial *tight = start_variant(variant), *roomy = start_variant(variant);
    Values before = all_state(tight, ROLE_WEIGHT, "");
    run_entry(tight, "train", (Feed){.rows = rows, .count = ROW_COUNT});
    run_entry(roomy, "train",
              (Feed){rows, ROW_COUNT, .spare_rows = 2, .spare_samples = 45, .spare_tokens = 3});
    assert_true(largest_difference(all_state(tight, ROLE_WEIGHT, ""), before) > 1e-3);
    assert_same_state(roomy, tight);
  }
}

static void the_passes_change_no_result(void **state) {
  (void)state;
  Feed feed = {rows_of_three_lengths(), ROW_COUNT, .spare_rows = 1, .spare_samples = 21, .spare_tokens = 1};
  for (const Variant *variant = variants; variant < variants + COUNT_OF(variants); variant++) {
    Trial *plain = start_variant(variant);
    run_entry(plain, "evaluate", feed);
    Trial *lowered = start_lowered_model(spec_of(variant), plain);
    shake_weights(lowered, shake);
    run_entry(lowered, "evaluate", feed);
    for (int row = 0; row < ROW_COUNT; row++) {
      assert_near(output_of(lowered, "losses").items[row], output_of(plain, "losses").items[row], 1e-6);
      assert_same_tokens(tokens_of(lowered, row), tokens_of(plain, row));
    }
    run_entry(plain, "train", feed);
    run_entry(lowered, "train", feed);
    assert_same_state(lowered, plain);
  }
}

static void the_frame_rule_counts_the_encoders_frames(void **state) {
  (void)state;
  for (const Variant *variant = variants; variant < variants + COUNT_OF(variants); variant++) {
    const Model *model = build_model(arena, &diagnostics, spec_of(variant));
    Trial *trial = start_variant(variant);
    for (int samples = 1; samples < 100; samples += 7) {
      int64_t frames = samples;
      for (int index = 0; index < model->frame_rule.count; index++)
        frames =
            larger(0, frames + model->frame_rule.items[index].add) / model->frame_rule.items[index].divisor;
      Utterance row = random_utterance(1, samples, 0);
      run_entry(trial, "stages", (Feed){&row, 1, .spare_samples = 100});
      assert_int_equal(output_of(trial, "logits").count, frames * CLASSES);
    }
  }
}

static int best_class(const double *logits) {
  int best = 0;
  for (int index = 1; index < CLASSES; index++)
    if (logits[index] > logits[best]) best = index;
  return best;
}

// Through logits [frames, places, classes], where a place is a number of tokens emitted.
static Values walk_lattice(Values logits, int64_t places, int *full_frames) {
  Values tokens = {NEW_ARRAY(arena, double, places), 0};
  for (const double *frame = logits.items; frame < logits.items + logits.count; frame += places * CLASSES) {
    int emitted = 0;
    for (; emitted < 3 && best_class(frame + tokens.count * CLASSES) != 0; emitted++) {
      tokens.items[tokens.count] = best_class(frame + tokens.count * CLASSES);
      assert_true(++tokens.count < places);
    }
    *full_frames += emitted == 3;
  }
  return tokens;
}

// The search feeds the prediction network one token at a time, and the loss a whole transcript at once.
static void the_transducers_search_follows_its_lattice(void **state) {
  (void)state;
  int full_frames = 0;
  for (const Variant *variant = variants; same_string(variant->family, "rnnt"); variant++) {
    Trial *trial = start_variant(variant);
    for (int seed = 0; seed < 4; seed++) {
      interpreter_state(trial->interpreter, "joint_net/ffn_out/vars/1", NULL)[0] =
          seed - 2;  // The blank's bias.
      Utterance row = random_utterance(seed, 150, 0);
      run_entry(trial, "decode", (Feed){.rows = &row, .count = 1});
      row.labels = tokens_of(trial, 0);
      run_entry(trial, "stages", (Feed){.rows = &row, .count = 1});
      assert_same_tokens(walk_lattice(output_of(trial, "logits"), row.labels.count + 1, &full_frames),
                         row.labels);
    }
  }
  assert_true(full_frames > 0);
}

// How far the logits of an utterance's first half move when its second half is added.
static double effect_of_the_future(Variant variant) {
  Trial *trial = start_variant(&variant);
  Utterance row = random_utterance(1, 160, 0);
  run_entry(trial, "stages", (Feed){.rows = &row, .count = 1});
  Values whole = output_of(trial, "logits");
  row.audio.count = 72;  // Eight frames, so two whole chunks of the streaming models.
  run_entry(trial, "stages", (Feed){.rows = &row, .count = 1});
  Values start = output_of(trial, "logits");
  whole.count = start.count;
  return largest_difference(start, whole);
}

// TensorFlowASR drops the mask in the second and third of these.
static void causal_and_streaming_models_never_look_ahead(void **state) {
  (void)state;
#define CAUSAL_STAGES \
  SPEECH "pad_end=false", MODEL "encoder_subsampling={type: conv2d, filters: [2, 2], strides: [2, 1]}"
  const Variant causal[] = {
      {"conformer", .overrides = {CAUSAL_STAGES, MODEL "encoder_use_attention_causal_mask=true"}},
      {"transformer", .overrides = {CAUSAL_STAGES, MODEL "encoder_use_attention_causal_mask=true",
                                    MODEL "encoder_use_attention_auto_mask=false"}},
      {"transformer", .overrides = {CAUSAL_STAGES, MODEL "encoder_chunk_size=2"}},
      {"jasper", .overrides = {SPEECH "pad_end=false"}},
  };
  for (int index = 0; index < COUNT_OF(causal); index++)
    assert_near(effect_of_the_future(causal[index]), 0, 1e-9);
  assert_true(effect_of_the_future((Variant){"transformer", .overrides = {CAUSAL_STAGES}}) > 1e-3);
}

// Only the main blocks have more than one tap here, and TensorFlowASR would keep them causal.
static void same_padding_reaches_jaspers_main_blocks(void **state) {
  (void)state;
  Variant jasper = {
      "jasper",
      .overrides = {SPEECH "pad_end=false", MODEL "padding=same", MODEL "first_additional_block_kernels=1",
                    MODEL "second_additional_block_kernels=1", MODEL "third_additional_block_kernels=1"}};
  assert_true(effect_of_the_future(jasper) > 1e-3);
}

static void rezero_starts_at_zero_and_learns(void **state) {
  (void)state;
  const char *factor = "encoder/blocks/transformer_block/layers/residual/vars/0";
  Trial *trial = start_model(tiny_spec("transformer", NULL));
  assert_near(state_of(trial, factor).items[0], 0, 0);
  run_entry(trial, "train", (Feed){.rows = rows_of_three_lengths(), .count = ROW_COUNT});
  assert_true(largest_magnitude(state_of(trial, factor)) > 1e-3);
}

// With two frames, the first has one in its future and the second has none.
static void causal_positions_leave_the_past_alone(void **state) {
  (void)state;
  Values logits[2];
  Utterance row = random_utterance(1, 64, 0);
  for (int causal = 0; causal < 2; causal++) {
    Trial *trial = start_variant(
        &(Variant){"transformer", .overrides = {causal ? MODEL "encoder_mha_causal=true" : NULL}});
    run_entry(trial, "stages", (Feed){&row, 1, .spare_samples = 70});
    logits[causal] = output_of(trial, "logits");
    assert_int_equal(logits[causal].count, 2 * CLASSES);
  }
  assert_true(largest_difference(logits[0], logits[1]) > 1e-4);
  assert_same_values(((Values){logits[0].items + CLASSES, CLASSES}),
                     ((Values){logits[1].items + CLASSES, CLASSES}), 1e-9);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TRIAL_TEST(variables_are_named_as_in_keras),
      TRIAL_TEST(a_row_scores_alike_alone_and_in_a_bucket),
      TRIAL_TEST(training_is_the_same_in_any_bucket),
      TRIAL_TEST(the_passes_change_no_result),
      TRIAL_TEST(the_frame_rule_counts_the_encoders_frames),
      TRIAL_TEST(the_transducers_search_follows_its_lattice),
      TRIAL_TEST(causal_and_streaming_models_never_look_ahead),
      TRIAL_TEST(same_padding_reaches_jaspers_main_blocks),
      TRIAL_TEST(rezero_starts_at_zero_and_learns),
      TRIAL_TEST(causal_positions_leave_the_past_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
