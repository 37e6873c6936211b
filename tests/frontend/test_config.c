#include <math.h>
#include <string.h>

#include "tests/frontend/fixture.h"

#define MODEL "model_config.config."
#define SPEECH MODEL "speech_config."
#define STAGES MODEL "encoder_subsampling.config."
#define LEARNING "learning_config."
#define ADAM LEARNING "optimizer_config.config."

static const char *const RNNT = "transducer.rnnt>RnnTransducer", *const CONFORMER = "ctc.conformer>Conformer",
                         *const DEEPSPEECH2 = "ctc.deepspeech2>DeepSpeech2",
                         *const TRANSFORMER = "ctc.transformer>Transformer",
                         *const CONTEXTNET = "transducer.contextnet>ContextNet",
                         *const JASPER = "ctc.jasper>Jasper";

// The least that a family needs, with the overrides.
static Spec *load_family(const char *family, const char *const *overrides) {
  save("c.yml",
       "decoder_config: {type: characters, vocabulary: letters}\n"
       "learning_config: {optimizer_config: {class_name: Adam}}\n"
       "model_config:\n"
       "  class_name: tensorflow_asr.models.{{ family }}\n"
       "  config:\n"
       "    vocab_size: 29\n"
       "{% if 'Conformer' in family %}\n"
       "    encoder_subsampling:\n"
       "      class_name: tensorflow_asr.models.layers.subsampling>Conv2dSubsampling\n"
       "      config: {filters: [8, 4]}\n"
       "{% endif %}\n");
  return load("c.yml", STRINGS(format_string(fixture.arena, "family=%s", family)), overrides);
}

static Spec *load_quietly(const char *family, const char *const *overrides) {
  Spec *spec = load_family(family, overrides);
  assert_string_equal(take_messages(), "");
  return spec;
}

static void assert_one_message(const char *part) {
  const char *messages = take_messages();
  assert_contains(messages, part);
  assert_string_equal(strchr(messages, '\n'), "\n");
}

static void transducers_have_their_own_defaults(void **state) {
  (void)state;
  const ModelSpec *rnnt = &load_quietly(RNNT, NULL)->model;
  assert_int_equal(rnnt->encoder.rnn.nlayers, 8);
  assert_int_equal(rnnt->encoder.rnn.reductions[0].factor, 6);
  assert_int_equal(rnnt->prediction.projection_units, 640);
  assert_int_equal(rnnt->joint.dim, 640);
  assert_true(rnnt->kernel_regularizer.l2 == 0 && !rnnt->prediction.layer_norm && rnnt->encoder.trainable);

  const ModelSpec *conformer = &load_quietly("transducer.conformer>Conformer", NULL)->model;
  assert_int_equal(conformer->prediction.projection_units, 0);
  assert_int_equal(conformer->joint.dim, 1024);
  assert_true(conformer->kernel_regularizer.l2 == 1e-6 && conformer->prediction.layer_norm);
  ConvStageSpec stage = conformer->encoder.conformer.subsampling.stack.stages[1];
  assert_true(stage.filters == 4 && stage.kernel.frequency == 3 && stage.stride.time == 2 &&
              stage.stride.frequency == 1);
}

static void features_and_learning_have_defaults(void **state) {
  (void)state;
  const Spec *spec = load_quietly(CONFORMER, STRINGS("learning_config=null"));
  const SpeechSpec *speech = &spec->model.speech;
  assert_true(speech->frame_length == 400 && speech->frame_step == 160 && speech->nfft == 512);
  assert_true(speech->preemphasis == 0.97 && speech->pad_end && speech->feature_augment.count == 0);
  const OptimizerSpec *adam = &spec->learning.optimizer;
  assert_true(adam->learning_rate.initial_learning_rate == 0.001 && adam->epsilon == 1e-7 &&
              adam->weight_decay == 0);
  assert_true(spec->learning.batch_size == 2 && spec->learning.ga_steps == 1 &&
              spec->learning.num_epochs == 300);
  assert_true(spec->model.ctc.regularized && spec->model.ctc.trainable && spec->data.train.shuffle);
  assert_string_equal(spec->tokenizer.normalization_form, "NFKC");
}

static void null_differs_from_absent(void **state) {
  (void)state;
  const ModelSpec *model =
      &load_quietly(CONFORMER,
                    STRINGS(MODEL "kernel_regularizer=null", MODEL "bias_regularizer=l1", SPEECH "nfft=null",
                            SPEECH "preemphasis=null", SPEECH "sample_rate=22050"))
           ->model;
  assert_true(model->kernel_regularizer.l2 == 0 && model->bias_regularizer.l1 == 0.01 &&
              model->speech.preemphasis == 0);
  assert_int_equal(model->speech.nfft, 551);
  assert_int_equal(model->speech.frame_step, 220);  // 220.5 rounds to even.
}

static void reads_deepspeech2(void **state) {
  (void)state;
  const ModelSpec *model =
      &load_quietly(DEEPSPEECH2, STRINGS(MODEL "conv_type=conv1d", MODEL "conv_filters=[8, 9]",
                                         MODEL "conv_kernels=[5, [7]]", MODEL "conv_strides=[2, 1]",
                                         MODEL "initializer=he_normal", MODEL "fc_initializer=he_uniform"))
           ->model;
  const DeepSpeech2Spec *encoder = &model->encoder.deepspeech2;
  ConvStageSpec stage = encoder->conv.stages[1];
  assert_true(stage.kernel.time == 7 && stage.kernel.frequency == 1 && stage.norm == NORM_BATCH &&
              stage.padding == PADDING_SAME);
  assert_true(encoder->rnn_initializer == INITIALIZER_HE_NORMAL &&
              encoder->fc_initializer == INITIALIZER_HE_UNIFORM);
  assert_true(model->encoder.trainable && !model->ctc.regularized);
}

static void augmentations_apply_in_name_order(void **state) {
  (void)state;
  AugmentationList list =
      load_quietly(RNNT, STRINGS(SPEECH "augmentation_config.feature_augment="
                                        "{time_masking: {mask_value: -1.5, mask_factor: -1}, gauss_noise: "
                                        "null, freq_masking: {mask_value: mean}}"))
          ->model.speech.feature_augment;
  assert_int_equal(list.count, 3);
  assert_true(list.items[0].type == AUGMENT_FREQ_MASKING && list.items[0].mask_value.fill == MASK_MEAN &&
              list.items[0].mask_factor == 27);
  assert_true(list.items[1].type == AUGMENT_GAUSS_NOISE && list.items[1].prob == 0.5);
  assert_true(list.items[2].mask_value.fill == MASK_NUMBER && list.items[2].mask_value.number == -1.5);
}

static ScheduleSpec load_schedule(const char *yaml) {
  const char *override = format_string(fixture.arena, ADAM "learning_rate=%s", yaml);
  return load_quietly(RNNT, STRINGS(override))->learning.optimizer.learning_rate;
}

static void reads_schedules(void **state) {
  (void)state;
  ScheduleSpec schedule = load_schedule(
      "{class_name: tensorflow_asr.optimizers.schedules>TransformerSchedule, config: {dmodel: 144, min_lr: "
      "1/4}}");
  assert_true(schedule.type == SCHEDULE_TRANSFORMER && schedule.min_lr == 0.25 && isinf(schedule.max_lr));
  schedule = load_schedule("{class_name: CosineDecay, config: {initial_learning_rate: 0.5, decay_steps: 9}}");
  assert_true(schedule.type == SCHEDULE_COSINE && schedule.warmup_target == 0.5 &&
              schedule.warmup_steps == 0);
  schedule = load_schedule(
      "{class_name: CosineDecay, config: {initial_learning_rate: 0, decay_steps: 9, warmup_target: 2, "
      "warmup_steps: 3}}");
  assert_true(schedule.warmup_target == 2 && schedule.warmup_steps == 3);
  assert_true(
      load_quietly(RNNT, STRINGS(LEARNING "optimizer_config=adamw"))->learning.optimizer.weight_decay ==
      0.004);
}

static void each_mistake_draws_one_error(void **state) {
  (void)state;
  const struct {
    const char *family, *const *overrides, *message;
  } cases[] = {
      {RNNT, STRINGS(MODEL "encoder_dmodle=4"),
       "error: model_config.config.encoder_dmodle: unknown key; did you mean 'encoder_dmodel'?"},
      {RNNT, STRINGS("lerning_config.batch_size=1"), "did you mean 'learning_config'?"},
      {RNNT, STRINGS(MODEL "joint_activation=tahn"), "unknown value 'tahn'; did you mean 'tanh'?"},
      {RNNT, STRINGS(MODEL "joint_mode=concatenate"),
       "expected one of add, mul, concat, found 'concatenate'"},
      {RNNT, STRINGS(LEARNING "optimizer_config=Nadam"), "'Nadam' is not supported"},
      {RNNT, STRINGS(MODEL "encoder_dmodel=2.5"), "expected a whole number from 1 to 1000000, found '2.5'"},
      {RNNT, STRINGS(MODEL "encoder_dmodel=null"), "found no value"},
      {RNNT, STRINGS(MODEL "encoder_rnn_unroll=maybe"), "expected true or false"},
      {RNNT, STRINGS(MODEL "encoder_reduction_factors=[2]"),
       "this list has 1 value, but encoder_nlayers calls for 8"},
      {RNNT, STRINGS(MODEL "blank=5000"), "the blank, 5000, is not among the model's"},
      {RNNT, STRINGS(MODEL "blank=2", "decoder_config.blank_index=0"), "0 differs from the model's blank, 2"},
      {RNNT, STRINGS(MODEL "prediction_embed_dim=0"), "an embedding needs a width"},
      {RNNT,
       STRINGS(MODEL "prejoint_encoder_linear=false",
               MODEL "encoder_reduction_positions=[pre, pre, pre, pre, pre, pre, pre, post]",
               MODEL "encoder_reduction_factors=[0, 0, 0, 0, 0, 0, 0, 2]"),
       "a width of 1280 from the encoder and of 640"},
      {RNNT, STRINGS(SPEECH "stride_ms=0.01"), "0.01 ms is 0 samples"},
      {RNNT, STRINGS(SPEECH "feature_type=spectrogram", SPEECH "num_feature_bins=258"),
       "more than the 257 bins"},
      {RNNT, STRINGS(SPEECH "nfft=65537"), "from 2 to 65536"},
      {RNNT, STRINGS(SPEECH "lower_edge_hertz=9000"), "must be below upper_edge_hertz"},
      {RNNT, STRINGS(SPEECH "use_librosa_like_stft=true", SPEECH "nfft=256"),
       "less than the frame's 400 samples"},
      {RNNT, STRINGS(SPEECH "augmentation_config.signal_augment.freq_masking=null"),
       "a signal has no frequency bins"},
      {RNNT, STRINGS(ADAM "clipnorm=1", ADAM "global_clipnorm=1"), "only one of"},
      {RNNT, STRINGS(ADAM "use_ema=true"), "not supported"},
      {RNNT, STRINGS(ADAM "learning_rate={class_name: CosineDecay, config: {decay_steps: 1}}"),
       "initial_learning_rate: this key is required"},
      {RNNT, STRINGS(LEARNING "pretrained=[a.h5]"), "expected a path"},
      {RNNT, STRINGS(LEARNING "gwn_config=1"), "expected a mapping of keys, found '1'"},
      {RNNT, STRINGS("decoder_config={type: wordpiece}"), "vocabulary: a file is required"},
      {RNNT, STRINGS("decoder_config=null"), "decoder_config: this section is required"},
      {RNNT, STRINGS("speech_config.sample_rate=1"), "this belongs in model_config.config"},
      {CONFORMER, STRINGS(MODEL "encoder_dropout=1"), "expected a number from 0 to below 1"},
      {CONFORMER, STRINGS(MODEL "encoder_dmodel=9", MODEL "encoder_interleave_relpe=false"), "must be even"},
      {CONFORMER, STRINGS(MODEL "joint_dim=4"), "unknown key"},
      {CONFORMER, STRINGS(STAGES "kernels=[[3, 3, 3], 3]"),
       "kernels.0: expected one size or [time, frequency]"},
      {CONFORMER, STRINGS(STAGES "kernels=[41, 41]", STAGES "paddings=[valid, valid]"),
       "only 40 bins reach it"},
      {CONFORMER, STRINGS(MODEL "encoder_ffm_residual_factor=zero"), "expected a number or rezero"},
      {CONFORMER, STRINGS(MODEL "encoder_convm_use_group_conv=true", MODEL "encoder_convm_scale_factor=3"),
       "must be even"},
      {TRANSFORMER, NULL, "encoder_subsampling.type: this key is required"},
      {TRANSFORMER, STRINGS(MODEL "encoder_subsampling={type: vgg, filters: [1, 2, 3]}"),
       "3 values, but VGG calls for 2"},
      {TRANSFORMER, STRINGS(MODEL "encoder_subsampling={type: vgg, kernel_size: 21, padding: valid}"),
       "leave none of the 80 bins"},
      {CONTEXTNET, NULL, "encoder_blocks: expected a list of at least one block"},
      {CONTEXTNET, STRINGS(MODEL "encoder_blocks=[{}, {filters: 15}]"),
       "encoder_blocks.1.filters: times encoder_alpha makes 7.5 channels"},
      {CONTEXTNET, STRINGS(MODEL "encoder_blocks=[{padding: valid}]"), "shorter than its residual"},
      {JASPER, STRINGS(MODEL "second_additional_block_strides=2"),
       "must be 1, as this block's dilation is 2"},
      {JASPER, STRINGS(MODEL "block_kernels=[3]"), "but block_channels calls for 5"},
      {RNNT, STRINGS(LEARNING "optimizer_config={class_name: SGD, config: {beta_1: 0.5}}"),
       "beta_1: unknown key"},
      {"ctc.conformer>Conformr", NULL, "did you mean 'tensorflow_asr.models.ctc.conformer>Conformer'?"},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    assert_null(load_family(cases[index].family, cases[index].overrides));
    assert_one_message(cases[index].message);
  }
}

static Spec *load_with_warning(const char *family, const char *const *overrides, const char *message) {
  Spec *spec = load_family(family, overrides);
  assert_one_message(message);
  assert_non_null(spec);
  return spec;
}

static void options_that_may_surprise_warn(void **state) {
  (void)state;
  Spec *spec =
      load_with_warning(CONFORMER, STRINGS(MODEL "encoder_chunk_size=4"), "without encoder_history_size");
  assert_int_equal(spec->model.encoder.conformer.attention.chunk_size, 4);
  assert_int_equal(spec->model.encoder.conformer.attention.history_size, -1);
  spec = load_with_warning(
      CONFORMER,
      STRINGS(MODEL "encoder_use_attention_causal_mask=true", MODEL "encoder_use_attention_auto_mask=false"),
      "masks stay on");
  assert_true(spec->model.encoder.conformer.attention.causal_mask);
  load_with_warning(CONFORMER, STRINGS(MODEL "encoder_mhsam_causal=true"), "is no mask");
  load_with_warning(CONFORMER, STRINGS(MODEL "encoder_memory_length=4"), "has no effect");
  load_with_warning(JASPER, STRINGS(MODEL "padding=same"), "applies to every block");
  spec = load_with_warning(DEEPSPEECH2, STRINGS(MODEL "rnn_rowconv=2"), "bidirectional");
  assert_int_equal(spec->model.encoder.deepspeech2.rnn_rowconv, 0);
  spec = load_with_warning(
      DEEPSPEECH2, STRINGS(LEARNING "gwn_config={joint_net_step: 1, joint_net_stddev: 1}"), "no such part");
  assert_true(spec->learning.weight_noise.joint_net.stddev == 0);
  spec = load_with_warning(RNNT, STRINGS(LEARNING "gradn_config.stddev=1"), "without step");
  assert_true(spec->learning.gradient_noise.stddev == 0);
  load_with_warning(RNNT, STRINGS("decoder_config.vocab_size=30"), "differs from the model's");
  load_with_warning(RNNT, STRINGS(SPEECH "sample_rate=8000"), "above half the sample rate");
  load_with_warning(RNNT, STRINGS(SPEECH "sample_rate=48000"), "512 is less than the frame's 1200 samples");
  load_with_warning(
      RNNT, STRINGS("data_config.test_dataset_configs=[{drop_remainder: true}, {drop_remainder: true}]"),
      "no row is dropped");
  load_quietly(RNNT, STRINGS(LEARNING "callbacks=[]", "decoder_config.lm_config={}", "x-mine=1"));
}

static void callbacks_have_their_defaults(void **state) {
  (void)state;
  const Spec *spec = load_quietly(
      RNNT, STRINGS(LEARNING "callbacks=[TerminateOnNaN, TensorBoard, AverageCheckpoints, "
                             "{class_name: EarlyStopping, config: {monitor: val_wer, min_delta: -1}}, "
                             "{class_name: ModelCheckpoint, config: {filepath: a.weights.h5, mode: max}}, "
                             "{class_name: ModelCheckpoint, config: {filepath: a.h5, save_freq: 7}}]",
                    "data_config.train_dataset_config.speed_perturbation=[0.9, 1]"));
  const CallbacksSpec *callbacks = &spec->learning.callbacks;
  const CheckpointSpec *newer = &callbacks->checkpoints.items[0], *older = newer + 1;
  assert_true(newer->keep_checkpoints == 5 && newer->save_freq == 0 && newer->monitor.maximizes);
  assert_true(older->keep_checkpoints == 0 && older->save_freq == 7 && !older->monitor.maximizes);
  assert_string_equal(older->monitor.metric, "val_loss");
  assert_string_equal(callbacks->early_stopping->monitor.metric, "val_wer");
  assert_true(callbacks->early_stopping->min_delta == 1 && callbacks->terminate_on_nan);
  assert_true(callbacks->averaging->count == 10 && callbacks->averaging->monitor.metric == NULL);
  assert_string_equal(callbacks->tensorboard->log_dir.text, "logs");
  assert_true(spec->data.train.speed_perturbation.factors[0] == 0.9);
  load_with_warning(RNNT,
                    STRINGS(LEARNING "callbacks=[tensorflow_asr.callbacks>KaggleModelBackupAndRestore]"),
                    "nothing goes to Kaggle");
}

static void paths_resolve_and_may_stay_undefined(void **state) {
  (void)state;
  save("configs/c.yml",
       "model_config: {class_name: tensorflow_asr.models.ctc.deepspeech2>DeepSpeech2, config: {vocab_size: "
       "9}}\n"
       "decoder_config:\n  type: characters\n  vocabulary: {{ letters }}\n"
       "data_config:\n  train_dataset_config:\n    tfrecords_dir: {{ modeldir }}/records\n    data_paths:\n"
       "      - both.tsv\n      - here.tsv\n      - {{ datadir }}/train.tsv\n"
       "  eval_dataset_config: {enabled: false, data_paths: both.tsv}\n");
  assert_null(load("configs/c.yml", NULL, NULL));
  assert_one_message("configs/c.yml:4: error: decoder_config.vocabulary: 'letters' is undefined");

  for (const char *const *path = STRINGS("both.tsv", "configs/both.tsv", "here.tsv"); *path != NULL; path++)
    save(*path, "");
  const Spec *spec = load("configs/c.yml", STRINGS("letters=both.tsv"), NULL);
  assert_string_equal(take_messages(), "");
  assert_string_equal(spec->tokenizer.vocabulary, "both.tsv");
  const PathSpec *manifests = spec->data.train.manifests;
  assert_string_equal(manifests[0].path, "configs/both.tsv");
  assert_string_equal(manifests[1].path, "here.tsv");
  assert_null(manifests[2].path);
  assert_string_equal(manifests[2].undefined_variable, "datadir");
  assert_int_equal(manifests[2].location.line, 11);
  assert_int_equal(spec->data.eval.manifest_count, 0);
  assert_false(spec->data.train.shuffle);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(transducers_have_their_own_defaults),
      TEST(features_and_learning_have_defaults),
      TEST(null_differs_from_absent),
      TEST(reads_deepspeech2),
      TEST(augmentations_apply_in_name_order),
      TEST(reads_schedules),
      TEST(each_mistake_draws_one_error),
      TEST(options_that_may_surprise_warn),
      TEST(callbacks_have_their_defaults),
      TEST(paths_resolve_and_may_stay_undefined),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
