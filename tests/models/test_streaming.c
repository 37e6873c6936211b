// The derived entry point for a chunk, against the graph of the whole utterance.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/streaming.h"
#include "passes/passes.h"
#include "runtime/inference/stream_source.h"
#include "tests/models/trial.h"

#define SPEECH MODEL "speech_config."
#define CAUSAL_SUBSAMPLING MODEL "encoder_subsampling.config.paddings=[causal]"
#define CHUNKED(chunk, history) MODEL "encoder_chunk_size=" #chunk, MODEL "encoder_history_size=" #history
#define ONE_WAY MODEL "rnn_bidirectional=false", MODEL "conv_padding=causal"

enum { RATE = 1000, RANDOM_MODELS = 100, LONG_FRAMES = 22, SETTLED_FRAMES = 16 };

typedef struct {
  Trial *trial;
  StreamLayout layout;
  int64_t frame_samples;
} Stream;

static Model *streaming_model(const Spec *spec, int64_t chunk, StreamLayout *layout) {
  Model *model = build_inference_model(arena, &diagnostics, spec, (Shipping){.batch = 1});
  assert_non_null(model);
  Attachment attachment;
  if (!add_streaming_entry(model->module, &spec->model, (double)chunk / RATE, &attachment)) return NULL;
  memcpy(layout, attachment.bytes, sizeof *layout);
  return model;
}

// `lowering` is NULL for no more passes than the interpreter needs.
static Stream start_stream(const Spec *spec, int64_t chunk, const PassOptions *lowering) {
  Stream stream = {0};
  Model *model = streaming_model(spec, chunk, &stream.layout);
  assert_non_null(model);
  if (lowering != NULL) assert_true(run_passes(model->module, lowering));
  stream.trial = start_module(model->module);
  stream.frame_samples = model->frame_samples;
  shake_weights(stream.trial, 0.5);
  return stream;
}

// Feeds whole chunks, with NaN outside the audio, and tells of its end only in the run after the last full
// chunk. From the frame `jump_at` on, it pretends that days have passed.
static Values stream_frames(const Stream *stream, Values audio, int64_t jump_at) {
  const StreamLayout *layout = &stream->layout;
  int64_t chunk = layout->chunk_samples, rows = chunk / stream->frame_samples;
  double *samples = NEW_ARRAY(arena, double, chunk);
  LIST(double) frames = {0};
  for (int64_t run = 0;; run++) {
    int64_t start = run * chunk - layout->sample_lead, first = run * rows - layout->frame_lead;
    for (int64_t at = 0; at < chunk; at++)
      samples[at] = start + at >= 0 && start + at < audio.count ? audio.items[start + at] : NAN;
    double index = (double)run + (first >= jump_at ? 2e9 : 0),
           count = (double)smaller(chunk, audio.count - start);
    NamedValues inputs[] = {
        {"samples", samples, chunk}, {"chunk_index", &index, 1}, {"sample_count", &count, 1}};
    assert_true(interpret(stream->trial->interpreter, "stream", 0, inputs, COUNT_OF(inputs)));
    Values block = output_of(stream->trial, "frames");
    int64_t left = (int64_t)output_of(stream->trial, "frame_count").items[0], width = block.count / rows;
    if (count == (double)chunk && first + rows > 0) assert_true(left >= rows);
    assert_int_equal(start + chunk - first * stream->frame_samples, layout->look_ahead_samples);
    for (int64_t at = larger(0, -first) * width; at < smaller(left, rows) * width; at++)
      APPEND(arena, frames, block.items[at]);
    if (count < (double)chunk && left <= rows) return (Values){frames.items, frames.count};
  }
}

static void assert_streams_like(const Stream *stream, Trial *whole, int samples, int64_t jump_at) {
  Utterance utterance = random_utterance(samples, samples, 0);
  run_entry(whole, "decode", (Feed){&utterance, 1, .spare_samples = (int)larger(0, 400 - samples)});
  Values wanted = output_of(whole, "frames"), got = stream_frames(stream, utterance.audio, jump_at);
  assert_int_equal(got.count, wanted.count);
  // A stream's absolute positions come from a table of f32.
  if (wanted.count > 0) assert_same_values(got, wanted, 1e-5);
}

static bool has_absolute_positions(const EncoderSpec *encoder) {
  if (encoder->type == ENCODER_CONFORMER) return encoder->conformer.attention.mha_type == ATTENTION_MHA;
  return encoder->type == ENCODER_TRANSFORMER && encoder->transformer.attention.mha_type == ATTENTION_MHA;
}

// ---- Random models

typedef struct {
  uint64_t state;
  LIST(const char *) overrides;
} Dice;

static int roll(Dice *dice, int low, int high) {
  return low + (int)((next_random(&dice->state) + 1) / 2 * (high - low + 1));
}

#define PICK(dice, ...) \
  ((const char *[]){__VA_ARGS__})[roll(dice, 0, COUNT_OF(((const char *[]){__VA_ARGS__})) - 1)]
#define SET_ONE_OF(dice, key, ...) set_text(dice, key, PICK(dice, __VA_ARGS__))

static void set_text(Dice *dice, const char *key, const char *value) {
  APPEND(arena, dice->overrides, format_string(arena, MODEL "%s=%s", key, value));
}

static void set_between(Dice *dice, const char *key, int low, int high) {
  set_text(dice, key, format_string(arena, "%d", roll(dice, low, high)));
}

static void roll_features(Dice *dice) {
  SET_ONE_OF(dice, "speech_config.feature_type", "log_mel_spectrogram", "spectrogram", "mfcc");
  SET_ONE_OF(dice, "speech_config.pad_end", "true", "false");
  SET_ONE_OF(dice, "speech_config.center", "false", "false", "true");
  SET_ONE_OF(dice, "speech_config.preemphasis", "0.97", "0.97", "null");
  SET_ONE_OF(dice, "speech_config.padding", "0", "0", "5", "45");
  SET_ONE_OF(dice, "speech_config.stride_ms", "3", "5", "8");
  // Longer than the transform, as long, shorter, and shorter than the stride.
  const char *frame = PICK(dice, "19", "16", "11", "4");
  set_text(dice, "speech_config.frame_ms", frame);
  if (!same_string(frame, "19")) SET_ONE_OF(dice, "speech_config.use_librosa_like_stft", "false", "true");
  if (roll(dice, 0, 3) > 0) return;
  set_text(dice, "speech_config.normalize_zscore", "true");
  set_text(dice, "speech_config.zscore_over", "frequency");
}

// Kernel, stride and padding. A strided `same` convolution streams if its centre never moves.
static const char *const convolutions[][3] = {
    {"3", "2", "causal"}, {"4", "3", "causal"}, {"1", "2", "causal"}, {"3", "2", "valid"},
    {"2", "1", "valid"},  {"5", "1", "same"},   {"2", "2", "same"},   {"4", "2", "same"}};

static void roll_subsampling(Dice *dice) {
  const char *const *first = convolutions[roll(dice, 0, COUNT_OF(convolutions) - 1)];
  const char *const *second = convolutions[roll(dice, 0, COUNT_OF(convolutions) - 1)];
  const char *type = PICK(dice, "conv1d", "conv2d", "vgg");
  if (same_string(type, "vgg")) {
    const char *pooling =
        PICK(dice, "pool_size: 2, strides: 2", "pool_size: 3, strides: 1", "pool_size: 2, strides: 3");
    set_text(dice, "encoder_subsampling",
             format_string(arena, "{type: vgg, filters: [2, 2], activation: tanh, %s, padding: %s}", pooling,
                           PICK(dice, "same", "causal")));
    return;
  }
  set_text(dice, "speech_config.num_feature_bins", "9");
  set_text(
      dice, "encoder_subsampling",
      format_string(arena,
                    "{type: %s, filters: [2, 3], kernels: [%s, %s], strides: [%s, %s], paddings: [%s, %s], "
                    "norms: [batch, layer], activations: [tanh, swish]}",
                    type, first[0], second[0], first[1], second[1], first[2], second[2]));
}

static void roll_attention(Dice *dice) {
  roll_subsampling(dice);
  set_between(dice, "encoder_num_blocks", 1, 2);
  set_between(dice, "encoder_chunk_size", 1, 4);
  set_between(dice, "encoder_history_size", 0, 5);
  SET_ONE_OF(dice, "encoder_mha_type", "relmha", "relmha", "mha");
  SET_ONE_OF(dice, "encoder_interleave_relpe", "true", "false");
  SET_ONE_OF(dice, "encoder_use_attention_causal_mask", "false", "false", "true");
}

static void roll_conformer(Dice *dice) {
  roll_attention(dice);
  set_between(dice, "encoder_kernel_size", 1, 5);
  SET_ONE_OF(dice, "encoder_padding", "causal", "same");
  SET_ONE_OF(dice, "encoder_mhsam_causal", "false", "true");
  SET_ONE_OF(dice, "encoder_mhsam_use_attention_bias", "false", "true");
  SET_ONE_OF(dice, "encoder_convm_use_group_conv", "false", "true");
  SET_ONE_OF(dice, "encoder_convm_dw_norm_type", "batch", "layer");
}

static void roll_transformer(Dice *dice) {
  roll_attention(dice);
  SET_ONE_OF(dice, "encoder_norm_position", "pre", "post");
}

static void roll_rnnt(Dice *dice) {
  SET_ONE_OF(dice, "encoder_rnn_type", "lstm", "gru", "rnn");
  SET_ONE_OF(dice, "encoder_reduction_positions", "[pre, post]", "[post, post]", "[post, pre]");
  SET_ONE_OF(dice, "encoder_reduction_factors", "[0, 0]", "[2, 0]", "[3, 2]", "[0, 3]");
}

static void roll_deepspeech2(Dice *dice) {
  const char *const *convolution = convolutions[roll(dice, 0, COUNT_OF(convolutions) - 1)];
  set_text(dice, "rnn_bidirectional", "false");
  set_text(dice, "conv_kernels", format_string(arena, "[[%s, 3]]", convolution[0]));
  set_text(dice, "conv_strides", format_string(arena, "[[%s, 2]]", convolution[1]));
  set_text(dice, "conv_padding", convolution[2]);
  set_between(dice, "rnn_nlayers", 1, 2);
  set_between(dice, "rnn_rowconv", 0, 2);
  SET_ONE_OF(dice, "rnn_type", "lstm", "gru");
  SET_ONE_OF(dice, "rnn_norm", "none", "batch");
}

static void roll_jasper(Dice *dice) {
  SET_ONE_OF(dice, "dense", "false", "true");
  SET_ONE_OF(dice, "padding", "causal", "same", "valid");
  set_between(dice, "first_additional_block_strides", 1, 2);
}

static const struct {
  const char *name;
  void (*roll)(Dice *dice);
} families[] = {{"conformer", roll_conformer},
                {"transformer", roll_transformer},
                {"rnnt", roll_rnnt},
                {"deepspeech2", roll_deepspeech2},
                {"jasper", roll_jasper}};

static Spec *random_spec(Dice *dice, int seed) {
  *dice = (Dice){.state = (uint64_t)seed * 0x9e3779b97f4a7c15U};
  roll_features(dice);
  families[seed % COUNT_OF(families)].roll(dice);
  APPEND(arena, dice->overrides, NULL);
  return tiny_spec(families[seed % COUNT_OF(families)].name, dice->overrides.items);
}

// Of what is asked here, some earns a warning, and most chunks are rounded.
static void silence_warnings(void) { diagnostics.stream = NULL; }

// One stream takes all the utterances in turn, so each starts over the state that the last one left.
static void a_random_model_streams_its_whole_frames(void **state) {
  int seed = *(const int *)*state;
  silence_warnings();
  Dice dice;
  const Spec *spec = random_spec(&dice, seed);
  Stream stream = start_stream(spec, roll(&dice, 1, 90), NULL);
  int chunk = (int)stream.layout.chunk_samples, step = (int)stream.frame_samples;
  int full = chunk * (2 + (int)stream.layout.sample_lead / chunk) - (int)stream.layout.sample_lead;
  int lengths[] = {
      full - 1, full, full + 1, 0, 1, roll(&dice, 2, 3 * step), roll(&dice, 3 * step, 12 * step)};
  for (int index = 0; index < COUNT_OF(lengths); index++)
    assert_streams_like(&stream, stream.trial, lengths[index], INT64_MAX);
  assert_streams_like(&stream, stream.trial, LONG_FRAMES * step + (int)stream.layout.look_ahead_samples,
                      has_absolute_positions(&spec->model.encoder) ? INT64_MAX : SETTLED_FRAMES);
}

static void the_passes_keep_a_streams_frames(void **state) {
  (void)state;
  silence_warnings();
  SizeBinding sizes[] = {{BATCH_SYMBOL, 1}, {SAMPLES_SYMBOL, 400}};
  BucketSizes bucket = {sizes, COUNT_OF(sizes)};
  for (int seed = 0; seed < 2 * COUNT_OF(families); seed++) {
    Dice dice;
    const Spec *spec = random_spec(&dice, seed);
    PassOptions options = {&bucket, 1, .panel_width = 4, .is_for_gpu = seed >= COUNT_OF(families)};
    Stream plain = start_stream(spec, 40, NULL), lowered = start_stream(spec, 40, &options);
    assert_streams_like(&lowered, plain.trial, 333, INT64_MAX);
  }
}

// ---- The look-ahead

// A frame is 16 samples, and one starts every 8.
static void the_look_ahead_is_what_the_layers_need(void **state) {
  (void)state;
  const struct {
    const char *family;
    const char *overrides[6];
    int64_t chunk, look_ahead;
  } cases[] = {
      {"rnnt", {MODEL "encoder_reduction_factors=[0, 0]"}, 8, 16},
      {"rnnt", {MODEL "encoder_reduction_factors=[0, 0]"}, 40, 4 * 8 + 16},
      {"rnnt", {MODEL "encoder_reduction_factors=[3, 2]"}, 48, 5 * 8 + 16},
      // A causal convolution's window ends at the first of the frames that its stride covers.
      {"deepspeech2", {ONE_WAY, MODEL "rnn_rowconv=2"}, 16, 16},
      {"conformer", {CAUSAL_SUBSAMPLING, CHUNKED(3, 7), MODEL "encoder_num_blocks=2"}, 48, 2 * 16 + 16},
      // A convolution after attention needs one more frame, but not the rest of that frame's chunk as well.
      {"conformer", {CAUSAL_SUBSAMPLING, CHUNKED(3, 7), MODEL "encoder_padding=same"}, 48, 3 * 16 + 16},
      {"conformer",
       {CAUSAL_SUBSAMPLING, CHUNKED(3, 7), MODEL "encoder_padding=same", MODEL "encoder_num_blocks=2"},
       48,
       6 * 16 + 16},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    StreamLayout layout = {0};
    assert_non_null(
        streaming_model(tiny_spec(cases[index].family, cases[index].overrides), cases[index].chunk, &layout));
    assert_int_equal(layout.chunk_samples, cases[index].chunk);
    assert_int_equal(layout.look_ahead_samples, cases[index].look_ahead);
  }
  assert_int_equal(diagnostics.warning_count, 0);
}

// ---- Messages

static const char *messages_of(const char *family, const char *const *overrides, int64_t chunk,
                               bool streams) {
  const Spec *spec = tiny_spec(family, overrides);
  char *messages = NULL;
  size_t length = 0;
  diagnostics = (Diagnostics){.stream = open_memstream(&messages, &length)};
  assert_int_equal(streaming_model(spec, chunk, &(StreamLayout){0}) != NULL, streams);
  (void)fclose(diagnostics.stream);
  diagnostics.stream = NULL;
  const char *kept = copy_string(arena, messages, length);
  free(messages);
  return kept;
}

static void assert_says(const char *messages, const char *part) {
  if (strstr(messages, part) == NULL) fail_msg("\"%s\" is not in:\n%s", part, messages);
}

static void a_model_without_bounds_is_refused(void **state) {
  (void)state;
  silence_warnings();
  const char *attention =
      "conformer_block/layers/mhsa_module/layers/multi_head_relative_attention cannot stream";
  const struct {
    const char *family;
    const char *overrides[6];
    const char *layer, *cause, *change;
  } cases[] = {
      {"deepspeech2",
       {MODEL "conv_padding=causal"},
       "rnn_block/rnn cannot",
       "backwards",
       "rnn_bidirectional: false"},
      {"deepspeech2",
       {ONE_WAY, MODEL "rnn_norm=sequence"},
       "rnn_block/bn cannot",
       "statistic",
       "rnn_norm: batch"},
      {"deepspeech2",
       {MODEL "rnn_bidirectional=false", MODEL "conv_kernels=[[3, 3]]"},
       "conv_block/conv cannot",
       "centres",
       "conv_padding: causal"},
      {"jasper",
       {MODEL "padding=same", MODEL "first_additional_block_kernels=5"},
       "first_additional_block/conv1d cannot",
       "centres",
       "padding: causal"},
      {"rnnt",
       {SPEECH "normalize_zscore=true"},
       "features cannot",
       "statistic",
       "with normalize_zscore: false in"},
      {"rnnt",
       {SPEECH "normalize_min_max=true"},
       "features cannot",
       "statistic",
       "with normalize_min_max: false in"},
      {"rnnt",
       {SPEECH "normalize_signal=true", SPEECH "top_db=80"},
       "features cannot",
       "statistic",
       "normalize_signal: false and top_db: null in speech_config"},
      {"conformer", {CAUSAL_SUBSAMPLING}, attention, "every later frame", "encoder_chunk_size"},
      {"conformer",
       {CAUSAL_SUBSAMPLING, MODEL "encoder_use_attention_causal_mask=true"},
       attention,
       "every earlier frame",
       "an encoder_chunk_size and an encoder_history_size"},
      {"conformer",
       {CAUSAL_SUBSAMPLING, CHUNKED(2, -1)},
       attention,
       "every earlier frame",
       "an encoder_history_size of 0 or more"},
      {"conformer",
       {CHUNKED(2, 2)},
       "layers/conv2d cannot",
       "centres",
       "causal paddings in encoder_subsampling"},
      {"transformer",
       {CHUNKED(2, 2), MODEL "encoder_subsampling.pool_size=3"},
       "vgg_subsampling cannot",
       "centres",
       "pool_size: 2"},
      {"contextnet", {NULL}, "conv_block/layers/se_module cannot", "statistic", "utterance\n"},
      {"conformer",
       {CAUSAL_SUBSAMPLING, CHUNKED(2, 1000000), SPEECH "stride_ms=100"},
       "multi_head_relative_attention",
       "can span at most",
       "samples"},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    const char *messages = messages_of(cases[index].family, cases[index].overrides, 0, false);
    assert_says(messages, cases[index].layer);
    assert_says(messages, cases[index].cause);
    assert_says(messages, cases[index].change);
    assert_int_equal(diagnostics.error_count, 1);
  }
}

static void each_cause_is_named_once(void **state) {
  (void)state;
  const char *messages = messages_of(
      "conformer", OVERRIDES(MODEL "encoder_num_blocks=3", SPEECH "normalize_zscore=true"), 0, false);
  assert_says(messages, "normalize_zscore");
  assert_says(messages, "encoder_subsampling");
  assert_says(messages, "encoder_chunk_size");
  assert_int_equal(diagnostics.error_count, 3);
}

static void a_chunk_that_does_not_fit_is_rounded_aloud(void **state) {
  (void)state;
  assert_says(messages_of("conformer", OVERRIDES(CAUSAL_SUBSAMPLING, CHUNKED(3, 1)), 100, true),
              "warning: --chunk 0.1 is rounded to 0.096 s: this model's chunks are multiples of 0.048 s");
}

int main(void) {
  const struct CMUnitTest plain[] = {
      TRIAL_TEST(the_passes_keep_a_streams_frames),
      TRIAL_TEST(the_look_ahead_is_what_the_layers_need),
      TRIAL_TEST(a_model_without_bounds_is_refused),
      TRIAL_TEST(each_cause_is_named_once),
      TRIAL_TEST(a_chunk_that_does_not_fit_is_rounded_aloud),
  };
  static int seeds[RANDOM_MODELS];
  static char names[RANDOM_MODELS][32];
  struct CMUnitTest random[RANDOM_MODELS];
  for (int seed = 0; seed < RANDOM_MODELS; seed++) {
    seeds[seed] = seed;
    (void)snprintf(names[seed], sizeof names[seed], "%s/%d", families[seed % COUNT_OF(families)].name, seed);
    random[seed] = (struct CMUnitTest){names[seed], a_random_model_streams_its_whole_frames, begin_trials,
                                       end_trials, &seeds[seed]};
  }
  return cmocka_run_group_tests(plain, NULL, NULL) + cmocka_run_group_tests(random, NULL, NULL);
}
