#include "tests/runtime/toy_program.h"

#include <math.h>
#include <sndfile.h>
#include <string.h>

enum { CLASSES = 29 };

float (*toy_hook)(int step);
int toy_decodings;

// The tensors of the state, which lie side by side.
typedef struct {
  float statistic, momentum, gradient, loss_sum, rows, weight;
} State;

static void initialize(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)begin, (void)end, (void)scratch;
  *(State *)arguments[0] = (State){.weight = (float)*(int32_t *)arguments[1]};
}

static float loss_of(const State *state, int32_t label_count) {
  return powf(state->weight - (float)label_count, 2);
}

static void accumulate(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)begin, (void)end, (void)scratch;
  State *state = arguments[0];
  const StapesBucket *bucket = arguments[1];
  const float *audio = arguments[2];
  const int32_t *labels = arguments[3], *label_counts = arguments[4], *row_count = arguments[5];
  const int32_t *seed = arguments[6], *step = arguments[7], *micro_batch = arguments[8];
  float *loss = arguments[9];
  *loss = 0;
  for (int row = 0; row < *row_count; row++) {
    *loss += loss_of(state, label_counts[row]) / (float)*row_count;
    state->gradient += (state->weight - (float)label_counts[row]) / (float)*row_count;
    state->statistic =
        0.9f * state->statistic + audio[row * bucket->samples] * (float)labels[row * bucket->tokens];
  }
  if (*micro_batch == 0) state->loss_sum = state->rows = 0;
  state->loss_sum += *loss * (float)*row_count;
  state->rows += (float)*row_count;
  state->gradient += 0.01f * sinf((float)(*seed + 7 * *step + 3 * *micro_batch));
}

static void average_loss(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)begin, (void)end, (void)scratch;
  const State *state = arguments[0];
  *(float *)arguments[1] = state->loss_sum / state->rows;
}

static void update(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)begin, (void)end, (void)scratch;
  State *state = arguments[0];
  const int32_t *step = arguments[1];
  float *regularization = arguments[2], *learning_rate = arguments[3], *gradient_norm = arguments[4];
  *regularization = 0.5f;
  *learning_rate = 1 / (float)(8 + *step);
  state->gradient *= toy_hook != NULL ? toy_hook(*step) : 1;
  *gradient_norm = fabsf(state->gradient);
  if (isfinite(*gradient_norm)) {
    state->momentum = 0.5f * state->momentum + state->gradient;
    state->weight -= *learning_rate * state->momentum;
  }
  state->gradient = 0;
}

// In these three a task is a row.
static void read_frames(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  int64_t frames = ((const StapesBucket *)arguments[0])->samples / TOY_FRAME;
  const float *audio = arguments[1];
  const int32_t *sample_counts = arguments[2];
  int32_t *tokens = arguments[3];
  if (begin == 0) toy_decodings++;
  for (int64_t frame = begin * frames; frame < end * frames; frame++) {
    bool is_real = frame % frames < sample_counts[frame / frames] / TOY_FRAME;
    tokens[frame] = is_real ? (int32_t)lroundf(64 * audio[frame * TOY_FRAME + TOY_FRAME / 2]) : 0;
  }
}

// Each frame is sure of its token.
static void spread_tokens(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  int64_t frames = ((const StapesBucket *)arguments[0])->samples / TOY_FRAME;
  const int32_t *sample_counts = arguments[1], *tokens = arguments[2];
  for (int64_t row = begin; row < end; row++) ((int32_t *)arguments[4])[row] = sample_counts[row] / TOY_FRAME;
  for (int64_t at = begin * frames * CLASSES; at < end * frames * CLASSES; at++)
    ((float *)arguments[3])[at] = at % CLASSES == tokens[at / CLASSES] ? 0 : -30;
}

static void score_rows(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  for (int64_t row = begin; row < end; row++)
    ((float *)arguments[2])[row] = loss_of(arguments[0], ((const int32_t *)arguments[1])[row]);
}

static StapesArgument integers(ImageBuilder *builder, const char *name, int64_t rows, int64_t columns) {
  return image_tensor(builder, name, STAPES_INPUT, STAPES_I32, rows, columns);
}

static StapesArgument result(ImageBuilder *builder, const char *name, int64_t rows) {
  return image_tensor(builder, name, STAPES_OUTPUT, STAPES_F32, rows, 0);
}

static void add_update(ImageBuilder *builder, StapesArgument state, StapesArgument step) {
  StapesArgument regularization = result(builder, "regularization", 0);
  StapesArgument learning_rate = result(builder, "learning_rate", 0);
  StapesArgument gradient_norm = result(builder, "gradient_norm", 0);
  image_command(builder, "momentum optimizer []", update, (StapesCommand){.count = 1},
                ARGUMENTS(state, step, regularization, learning_rate, gradient_norm));
}

static void add_training(ImageBuilder *builder, int index, StapesArgument state, bool updates) {
  StapesBucket bucket = builder->buckets.items[index];
  image_entry(builder, "train", index);
  StapesArgument arguments[10] = {state, image_constant(builder, &bucket, sizeof bucket)};
  arguments[2] = image_tensor(builder, "audio", STAPES_INPUT, STAPES_F32, bucket.batch, bucket.samples);
  arguments[3] = integers(builder, "labels", bucket.batch, bucket.tokens);
  arguments[4] = integers(builder, "label_counts", bucket.batch, 0);
  const char *scalars[] = {"row_count", "seed", "step", "micro_batch"};
  for (int scalar = 0; scalar < COUNT_OF(scalars); scalar++)
    arguments[5 + scalar] = integers(builder, scalars[scalar], 0, 0);
  arguments[9] = result(builder, "loss", 0);
  image_command(builder, "dot toy/dense [1]", accumulate,
                (StapesCommand){.count = 1, .flops = bucket.samples}, arguments, COUNT_OF(arguments));
  if (updates) add_update(builder, state, arguments[7]);
}

static void add_frames(ImageBuilder *builder, StapesBucket bucket, StapesArgument shape,
                       StapesArgument sample_counts, StapesArgument tokens) {
  integers(builder, "row_count", 0, 0);
  StapesArgument frames = image_tensor(builder, "frames", STAPES_OUTPUT, STAPES_F32, bucket.batch,
                                       bucket.samples / TOY_FRAME * CLASSES);
  StapesTensor *tensor = &builder->tensors.items[builder->tensors.count - 1];
  tensor->sizes[1] /= CLASSES;
  tensor->sizes[tensor->rank++] = CLASSES;
  StapesArgument counts = image_tensor(builder, "frame_counts", STAPES_OUTPUT, STAPES_I32, bucket.batch, 0);
  image_command(builder, "map toy", spread_tokens, (StapesCommand){.count = bucket.batch},
                ARGUMENTS(shape, sample_counts, tokens, frames, counts));
}

static void add_decoding(ImageBuilder *builder, int index, StapesArgument state, bool scores) {
  StapesBucket bucket = builder->buckets.items[index];
  StapesCommand by_rows = {.count = bucket.batch};
  image_entry(builder, scores ? "evaluate" : "decode", index);
  StapesArgument shape = image_constant(builder, &bucket, sizeof bucket);
  StapesArgument audio =
      image_tensor(builder, "audio", STAPES_INPUT, STAPES_F32, bucket.batch, bucket.samples);
  StapesArgument sample_counts = integers(builder, "sample_counts", bucket.batch, 0);
  StapesArgument tokens =
      image_tensor(builder, "tokens", STAPES_OUTPUT, STAPES_I32, bucket.batch, bucket.samples / TOY_FRAME);
  image_command(builder, "argmax toy", read_frames, by_rows, ARGUMENTS(shape, audio, sample_counts, tokens));
  if (!scores) {
    add_frames(builder, bucket, shape, sample_counts, tokens);
    return;
  }
  StapesArgument label_counts = integers(builder, "label_counts", bucket.batch, 0);
  StapesArgument losses = result(builder, "losses", bucket.batch);
  image_command(builder, "loss toy", score_rows, by_rows, ARGUMENTS(state, label_counts, losses));
}

ToyProgram toy_program(ToyOptions options) {
  ImageBuilder builder = image_begin();
  bool accumulates = options.accumulation_steps > 1;
  StapesArgument state = image_tensor(&builder, "norm/vars/2", STAPES_STATISTIC, STAPES_F32, 0, 0);
  image_tensor(&builder, "optimizer/momentum", STAPES_SLOT, STAPES_F32, 0, 0);
  image_tensor(&builder, "optimizer/gradient", STAPES_SLOT, STAPES_F32, 0, 0);
  image_tensor(&builder, "optimizer/loss_sum", STAPES_SLOT, STAPES_F32, 0, 0);
  image_tensor(&builder, "optimizer/rows", STAPES_SLOT, STAPES_F32, 0, 0);
  image_tensor(&builder, "dense/vars/0", STAPES_WEIGHT, STAPES_F32,
               options.weight_count ? options.weight_count : 1, 0);
  image_entry(&builder, "init", -1);
  StapesArgument seed = integers(&builder, "seed", 0, 0);
  image_command(&builder, "random toy", initialize, (StapesCommand){.count = 1}, ARGUMENTS(state, seed));
  if (accumulates) {
    image_entry(&builder, "update", -1);
    add_update(&builder, state, integers(&builder, "step", 0, 0));
    StapesArgument loss = result(&builder, "loss", 0);
    image_command(&builder, "divide toy", average_loss, (StapesCommand){.count = 1}, ARGUMENTS(state, loss));
  }
  for (int index = 0; index < 2; index++) {
    APPEND(test_arena, builder.buckets,
           index == 0 ? (StapesBucket){1000, 6, 3} : (StapesBucket){2000, 12, 2});
    add_training(&builder, index, state, !accumulates);
    add_decoding(&builder, index, state, true);
    add_decoding(&builder, index, state, false);
  }
  const char *vocabulary = options.vocabulary ? options.vocabulary : ENGLISH;
  const char *settings = format_string(
      test_arena,
      "{\"model\": \"toy\", \"decoder\": \"ctc\", \"sample_rate\": %d, \"tokenizer\": \"characters\", "
      "\"normalization_form\": \"NFKC\", \"vocabulary_size\": 29, \"accumulation_steps\": %d, "
      "\"epochs\": 2, \"shuffle\": true, \"frame_rule\": [[-50, 50], [1, 2]], \"padding\": 0.25, "
      "\"fingerprint\": \"%s\"%s%s}",
      TOY_RATE, accumulates ? options.accumulation_steps : 1, options.fingerprint ? options.fingerprint : "",
      options.more_settings ? ", " : "", options.more_settings ? options.more_settings : "");
  image_attach(&builder, "vocabulary", vocabulary, strlen(vocabulary));
  image_attach(&builder, "settings", settings, strlen(settings));
  return (ToyProgram){image_finish(&builder), builder.kernels.items};
}

void put_toy_speech(const char *path, const char *text) {
  int count = (int)strlen(text) * TOY_FRAME;
  float *samples = NEW_ARRAY(test_arena, float, count);
  for (int index = 0; index < count; index++) {
    char letter = text[index / TOY_FRAME];
    samples[index] = (float)(letter == '_' ? 0 : letter == ' ' ? 1 : letter - 'a' + 2) / 64;
  }
  put_audio(path, SF_FORMAT_WAV | SF_FORMAT_PCM_16, TOY_RATE, 1, samples, count);
}
