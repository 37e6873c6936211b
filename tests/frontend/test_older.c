// Configs of TensorFlowASR 0, 1 and 2, and where a config's vocabulary is found.
#include <math.h>
#include <string.h>

#include "tests/frontend/fixture.h"

static const Spec *load_text(const char *text, const char *const *variables, const char *const *overrides) {
  save("c.yml", text);
  return load("c.yml", variables, overrides);
}

static const Spec *load_quietly(const char *text, const char *const *overrides) {
  const Spec *spec = load_text(text, NULL, overrides);
  assert_string_equal(take_messages(), "");
  return spec;
}

static const char CONFORMER_0_3[] =
    "speech_config: {}\n"
    "model_config: {name: mine, subsampling: {filters: 12}, positional_encoding: sinusoid_concat, dmodel: "
    "16,\n"
    "  fc_factor: 0.25, embed_dropout: 0.125, rnn_units: 24}\n"
    "learning_config:\n"
    "  augmentations: {after: {time_masking: {mask_factor: 30, p_upperbound: 0.5}}}\n"
    "  dataset_config: {train_paths: [a.tsv, b.tsv], eval_paths: [c.tsv], test_paths: null}\n"
    "  optimizer_config: {warmup_steps: 400, beta1: 0.5, beta2: 0.75}\n"
    "  running_config: {batch_size: 3, accumulation_steps: 4}\n";

static void reads_the_earliest_conformer(void **state) {
  (void)state;
  const Spec *spec = load_quietly(CONFORMER_0_3, NULL);
  const ConformerSpec *encoder = &spec->model.encoder.conformer;
  assert_true(spec->model.encoder.type == ENCODER_CONFORMER && spec->model.head == HEAD_TRANSDUCER);
  const ConvStageSpec *stage = &encoder->subsampling.stack.stages[1];
  assert_true(stage->filters == 12 && stage->stride.frequency == 2 && stage->padding == PADDING_SAME);
  assert_true(encoder->kernel_size == 32 && encoder->padding == PADDING_SAME && encoder->dropout == 0);
  assert_true(!encoder->attention.interleave_relpe && encoder->ffm_residual_factor.factor == 0.25);
  assert_true(spec->model.prediction.embed_dropout == 0.125 && spec->model.prediction.rnn_units == 24);
  assert_true(spec->model.bias_regularizer.l2 == 1e-6 && spec->model.vocab_size == 0);
  assert_true(!spec->model.speech.center && spec->model.speech.pad_end);
  const AugmentationSpec *mask = &spec->model.speech.feature_augment.items[0];
  assert_true(mask->width_limit == 30 && mask->p_upperbound == 0.5 && mask->skip_prob == 0.8);
  const OptimizerSpec *adam = &spec->learning.optimizer;
  assert_true(adam->beta_1 == 0.5 && adam->beta_2 == 0.75 &&
              adam->learning_rate.type == SCHEDULE_TRANSFORMER);
  assert_true(adam->learning_rate.dmodel == 16 && adam->learning_rate.max_lr == 0.0125 &&
              adam->learning_rate.warmup_steps == 400);
  assert_true(spec->learning.batch_size == 3 && spec->learning.ga_steps == 4 &&
              spec->learning.num_epochs == 20);
  assert_true(spec->data.train.manifest_count == 2 && spec->data.train.shuffle &&
              spec->data.eval.manifest_count == 1);
  assert_true(spec->tokenizer.vocabulary == NULL && spec->tokenizer.add_blank && spec->model.blank == 0);
}

static void reads_the_grouped_deepspeech2(void **state) {
  (void)state;
  const Spec *spec = load_quietly(
      "decoder_config: {blank_at_zero: False}\nmodel_config:\n"
      "  conv_conf: {conv_type: 2, conv_dropout: 0.5}\n"
      "  rnn_conf: {rnn_layers: 2, rnn_rowconv: False}\n  fc_conf: {fc_units: [9, 9]}\n",
      NULL);
  const DeepSpeech2Spec *encoder = &spec->model.encoder.deepspeech2;
  assert_true(encoder->conv.stage_count == 3 && encoder->conv.stages[0].stride.time == 2 &&
              encoder->conv.stages[2].dropout == 0.5);
  assert_true(encoder->rnn_nlayers == 2 && encoder->rnn_type == RNN_GRU &&
              encoder->rnn_norm == RNN_NORM_SEQUENCE);
  assert_true(encoder->rnn_input_dropout == 0.2 && encoder->rnn_dropout == 0);
  assert_true(encoder->fc_nlayers == 2 && encoder->fc_units == 9 && encoder->fc_batch_norm &&
              spec->model.blank == -1);
}

static void reads_what_the_examples_leave_to_their_scripts(void **state) {
  (void)state;
  const Spec *spec = load(shared_path("tfasr/v1/examples/contextnet/config.yml"), NULL, NULL);
  const ContextNetBlockSpec *block = &spec->model.encoder.contextnet.blocks[3];
  assert_true(block->padding == PADDING_SAME && block->activate_gate &&
              spec->tokenizer.type == TOKENIZER_SUBWORDS);
  assert_true(spec->learning.optimizer.learning_rate.dmodel == 640 &&
              spec->model.speech.feature_augment.items[0].skip_prob == 0.5);
  spec = load(shared_path("tfasr/v0/examples/streaming_transducer/config.yml"), NULL, NULL);
  const ReductionSpec *reductions = spec->model.encoder.rnn.reductions;
  assert_true(reductions[0].factor == 3 && reductions[1].factor == 2 && reductions[7].factor == 0);
  assert_true(spec->learning.optimizer.learning_rate.initial_learning_rate == 0.0001);
  assert_true(spec->model.speech.feature_augment.items[0].skip_prob == 0 &&
              spec->learning.callbacks.checkpoints.items[0].save_best_only);
  spec = load(shared_path("tfasr/v1/examples/jasper/config.yml"), NULL, NULL);
  assert_true(spec->model.encoder.jasper.padding == PADDING_SAME &&
              strstr(take_messages(), "padding") == NULL);
}

static void set_takes_old_keys_and_new(void **state) {
  (void)state;
  const Spec *spec =
      load_quietly(CONFORMER_0_3, STRINGS("model_config.dmodel=64", "learning_config.ga_steps=2",
                                          "learning_config.running_config.batch_size=5",
                                          "model_config.config.speech_config.nfft=400",
                                          "data_config.train_dataset_config.data_paths.1=other.tsv"));
  assert_true(spec->learning.optimizer.learning_rate.dmodel == 64 && spec->model.speech.nfft == 400);
  assert_true(spec->learning.ga_steps == 2 && spec->learning.batch_size == 5);
  assert_string_equal(spec->data.train.manifests[1].path, "other.tsv");
}

static void errors_name_the_key_as_it_was_written(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"speech_config:\n  normalize_signol: true\n",
       "c.yml:3: error: speech_config.normalize_signol: unknown key; did you mean 'normalize_signal'?\n"},
      {"speech_config: {normalize_feature: 3}\n",
       "c.yml:2: error: speech_config.normalize_feature: expected true or false, found '3'\n"},
      {"speech_config: [1]\n", "c.yml:2: error: speech_config: expected a mapping of keys, found a list\n"},
      {"learning_config:\n  running_config:\n    accumulation_steps: 0\n",
       "c.yml:4: error: learning_config.running_config.accumulation_steps: expected a whole number from 1 to "
       "1000000, found '0'\n"},
      {"learning_config: {running_config: {batch_sise: 1}}\n",
       "c.yml:2: error: learning_config.running_config.batch_sise: unknown key; did you mean "
       "'batch_size'?\n"},
      {"learning_config: {dataset_config: {train_path: a}}\n",
       "c.yml:2: error: learning_config.dataset_config.train_path: unknown key; did you mean "
       "'train_paths'?\n"},
      {"learning_config: {eval_dataset_config: {colour: red}}\n",
       "c.yml:2: error: learning_config.eval_dataset_config.colour: unknown key\n"},
      {"tensorflow_asr_version: 1\ncolour: red\n", "c.yml:3: error: colour: unknown key\n"},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    assert_null(load_text(format_string(fixture.arena, "model_config: {name: jasper}\n%s", cases[index][0]),
                          NULL, NULL));
    assert_string_equal(take_messages(), cases[index][1]);
  }
  assert_null(load_text("speech_config: {}\nmodel_config: {name: mine}\n", NULL, NULL));
  assert_contains(take_messages(),
                  "c.yml:2: error: model_config.name: the keys do not tell the model's family");
  assert_null(load_text("model_config:\n  encoder_reductions:\n    0: many\n", NULL, NULL));
  assert_contains(take_messages(),
                  "c.yml:3: error: model_config.encoder_reductions.0: expected a whole number");
}

static void paths_of_another_machine_move_to_this_ones_folders(void **state) {
  (void)state;
  const char *text =
      "model_config: {name: jasper}\ndecoder_config: {vocabulary: /home/author/fa.characters}\n"
      "learning_config:\n  train_dataset_config: {data_paths: ['H:\\speech\\train\\t.tsv']}\n"
      "  running_config: {checkpoint: {filepath: 'D:/runs/{epoch:02d}.h5'}}\n";
  save("fa.characters", "a\n");
  save("corpus/train/t.tsv", "");
  const Spec *spec = load_text(text, STRINGS("datadir=corpus", "modeldir=out"), NULL);
  const char *messages = take_messages();
  assert_true(ends_with(spec->tokenizer.vocabulary, "fa.characters") && spec->tokenizer.vocabulary[0] != '/');
  assert_string_equal(spec->data.train.manifests[0].path, "corpus/train/t.tsv");
  assert_string_equal(spec->learning.callbacks.checkpoints.items[0].filepath.text,
                      "out/checkpoints/{epoch:02d}.h5");
  assert_contains(messages,
                  "c.yml:2: warning: decoder_config.vocabulary: '/home/author/fa.characters' does not exist");
  assert_int_equal(fixture.diagnostics.warning_count, 3);
  assert_int_equal(load_text(text, NULL, NULL)->learning.callbacks.checkpoints.count, 0);
  assert_contains(take_messages(), "is on a Windows drive");
}

#define DEEPSPEECH2 "model_config: {class_name: tensorflow_asr.models.ctc.deepspeech2>DeepSpeech2}\n"

static void version_2_is_told_by_its_marks(void **state) {
  (void)state;
  const char *text = DEEPSPEECH2 "decoder_config: {type: characters}\n";
  const Spec *spec = load_quietly(text, NULL);
  assert_true(spec->model.speech.nfft == 512 && spec->model.encoder.deepspeech2.rnn_norm == RNN_NORM_NONE);
  spec = load_text(text, NULL, STRINGS("learning_config.optimizer_config.class_name=Custom>SGD"));
  assert_contains(take_messages(), "marks a config of TensorFlowASR 2");
  assert_true(spec->model.speech.nfft == 400 && spec->model.speech.output_floor == 1e-10 &&
              isinf(spec->model.speech.top_db));
  assert_true(spec->model.encoder.deepspeech2.rnn_norm == RNN_NORM_BATCH &&
              spec->learning.optimizer.type == OPTIMIZER_SGD);
  assert_int_equal(load_quietly(text, STRINGS("tensorflow_asr_version=2"))->model.speech.nfft, 400);
  spec = load_quietly(text, STRINGS("tensorflow_asr_version=3", "model_config.config.conv_dropout=0.5"));
  assert_int_equal(spec->model.speech.nfft, 512);
}

static void a_model_file_alone_takes_the_vocabulary_beside_it(void **state) {
  (void)state;
  assert_null(load_text(DEEPSPEECH2, NULL, NULL));
  assert_contains(take_messages(),
                  "no vocabulary lies beside the config; or give --set decoder_config.vocabulary=FILE");
  save("a.vocab", "<unk>\na\n##a\n");
  assert_int_equal(load_quietly(DEEPSPEECH2, NULL)->tokenizer.type, TOKENIZER_WORDPIECE);
  save("a.vocab", "## letters\n<blank>\na\n");
  assert_int_equal(load_quietly(DEEPSPEECH2, NULL)->tokenizer.type, TOKENIZER_CHARACTERS);
  save("a.model", "");
  assert_int_equal(load_quietly(DEEPSPEECH2, NULL)->tokenizer.type, TOKENIZER_SENTENCEPIECE);
  save("b.subwords", "");
  assert_null(load_text(DEEPSPEECH2, NULL, NULL));
  assert_contains(take_messages(), "several vocabularies (a.model, b.subwords)");
  assert_int_equal(load_quietly(DEEPSPEECH2, STRINGS("decoder_config.vocabulary=b.subwords"))->tokenizer.type,
                   TOKENIZER_SUBWORDS);
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(reads_the_earliest_conformer),
                                     TEST(reads_the_grouped_deepspeech2),
                                     TEST(reads_what_the_examples_leave_to_their_scripts),
                                     TEST(set_takes_old_keys_and_new),
                                     TEST(errors_name_the_key_as_it_was_written),
                                     TEST(paths_of_another_machine_move_to_this_ones_folders),
                                     TEST(version_2_is_told_by_its_marks),
                                     TEST(a_model_file_alone_takes_the_vocabulary_beside_it)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
