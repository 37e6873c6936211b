// The batched greedy search against one that takes a frame at a time. C functions stand for the model.
#include <math.h>
#include <stdlib.h>

#include "runtime/search/search.h"
#include "tests/runtime/image_builder.h"

enum { ROWS = 3, RUN_FRAMES = 4, TOKENS_PER_FRAME = 2, ROUNDS = RUN_FRAMES * TOKENS_PER_FRAME };
enum { MOST_SPANS = 7, LONGEST_SPAN = 12 };

// ---- The model. A frame and a state are one whole number each, and a label depends on all that came before.

typedef struct {
  float state;
  int32_t last_token;
} History;

static int32_t best_label(float frame, History *history) {
  int32_t state = ((int32_t)history->state * 31 + history->last_token + 7) % 1009;
  int32_t label = (state + (int32_t)frame) % 7;
  if (label > 3) return 0;
  if (label != 0) *history = (History){(float)state, label};
  return label;
}

static float log_probability_of(float frame, int32_t label) { return -(frame + (float)label) / 64; }

enum { FRAMES, FRAME_COUNTS, LAST_TOKEN, STATE, TOKENS, TOKEN_FRAMES, LOG_PROBABILITIES, NEXT_STATE, PORTS };

static int runs_with_rows[ROWS + 1];

// As the real loop does, a row that has ended goes on with rounds that mean nothing.
static void run_loop(void *const *ports, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  runs_with_rows[*(const int *)ports[PORTS]] += begin == 0;
  for (int64_t row = begin; row < end; row++) {
    History history = {((float *)ports[STATE])[row], ((int32_t *)ports[LAST_TOKEN])[row]};
    int32_t frame = 0, on_frame = 0;
    for (int64_t round = row * ROUNDS; round < (row + 1) * ROUNDS; round++) {
      bool is_real = frame < ((int32_t *)ports[FRAME_COUNTS])[row];
      float value = is_real ? ((float *)ports[FRAMES])[row * RUN_FRAMES + frame] : NAN;
      int32_t label = ((int32_t *)ports[TOKENS])[round] = is_real ? best_label(value, &history) : 0;
      ((int32_t *)ports[TOKEN_FRAMES])[round] = frame;
      ((float *)ports[LOG_PROBABILITIES])[round] = log_probability_of(value, label);
      on_frame = label != 0 ? (on_frame + 1) % TOKENS_PER_FRAME : 0;
      frame += on_frame == 0;
    }
    ((float *)ports[NEXT_STATE])[row] = history.state;
  }
}

static void add_loop(ImageBuilder *builder, const char *name, int rows) {
  image_entry(builder, name, -1);
  StapesArgument ports[PORTS + 1];
  ports[FRAMES] = image_tensor(builder, "frames", STAPES_INPUT, STAPES_F32, rows, RUN_FRAMES);
  StapesTensor *frames = &builder->tensors.items[builder->tensors.count - 1];
  frames->sizes[frames->rank++] = 1;
  ports[FRAME_COUNTS] = image_tensor(builder, "frame_counts", STAPES_INPUT, STAPES_I32, rows, 0);
  ports[LAST_TOKEN] = image_tensor(builder, "last_token", STAPES_INPUT, STAPES_I32, rows, 0);
  ports[STATE] = image_tensor(builder, "state", STAPES_INPUT, STAPES_F32, rows, 1);
  ports[TOKENS] = image_tensor(builder, "tokens", STAPES_OUTPUT, STAPES_I32, rows, ROUNDS);
  ports[TOKEN_FRAMES] = image_tensor(builder, "token_frames", STAPES_OUTPUT, STAPES_I32, rows, ROUNDS);
  ports[LOG_PROBABILITIES] =
      image_tensor(builder, "log_probabilities", STAPES_OUTPUT, STAPES_F32, rows, ROUNDS);
  ports[NEXT_STATE] = image_tensor(builder, "next_state", STAPES_OUTPUT, STAPES_F32, rows, 1);
  ports[PORTS] = image_constant(builder, &rows, sizeof rows);
  image_command(builder, name, run_loop, (StapesCommand){.count = rows}, ports, PORTS + 1);
}

// ---- The two searches

typedef struct {
  LIST(SearchToken) tokens;
  double score;
} Result;

typedef struct {
  StapesProgram *program;
  Search *search;
  Result found, expected;
  History history;
  bool is_after_pause;
} Trial;

static StapesStatus collect(void *context, const SearchToken *tokens, int count, StapesError *error) {
  (void)error;
  for (int index = 0; index < count; index++)
    APPEND(test_arena, ((Trial *)context)->found.tokens, tokens[index]);
  return STAPES_OK;
}

static Trial *start(void) {
  ImageBuilder builder = image_begin();
  image_entry(&builder, "join", -1);
  add_loop(&builder, "greedy", ROWS);
  add_loop(&builder, "greedy_single", 1);
  const StapesHeader *image = image_finish(&builder);
  Trial *trial = NEW(test_arena, Trial);
  StapesError error;
  assert_ok(
      stapes_load(image, builder.kernels.items, (StapesOptions){.threads = 1}, &trial->program, &error));
  SearchOptions options = {1, .limits = {MOST_SPANS, (int64_t)MOST_SPANS * LONGEST_SPAN}};
  assert_ok(search_open(image, trial->program, options, (TokenSink){collect, trial}, &trial->search, &error));
  runs_with_rows[1] = runs_with_rows[ROWS] = 0;
  return trial;
}

static void stop(Trial *trial) {
  search_close(trial->search);
  stapes_unload(trial->program);
}

static void search_plainly(Trial *trial, FrameSpan span) {
  for (int64_t index = 0; index < span.count + span.extra_count; index++)
    for (int count = 0; count < TOKENS_PER_FRAME; count++) {
      int32_t label = best_label(span.frames[index], &trial->history);
      SearchToken token = {span.first + (index < span.count ? index : span.count - 1), label,
                           log_probability_of(span.frames[index], label),
                           .follows_pause = trial->is_after_pause};
      trial->expected.score += token.log_probability;
      if (label == 0) break;
      APPEND(test_arena, trial->expected.tokens, token);
      trial->is_after_pause = false;
    }
  if (span.ending == SPAN_GOES_ON) return;
  trial->history = (History){0};
  trial->is_after_pause = span.ending == SPAN_ENDS_AT_PAUSE;
}

static void assert_same_result(const Trial *trial) {
  assert_true(search_hypothesis(trial->search, 0).score == trial->expected.score);
  assert_int_equal(trial->found.tokens.count, trial->expected.tokens.count);
  for (int index = 0; index < trial->found.tokens.count; index++) {
    SearchToken found = trial->found.tokens.items[index], expected = trial->expected.tokens.items[index];
    assert_int_equal(found.label, expected.label);
    assert_int_equal(found.frame, expected.frame);
    assert_true(found.log_probability == expected.log_probability &&
                found.follows_pause == expected.follows_pause);
  }
}

static void search_both_ways(Trial *trial, const FrameSpan *spans, int count) {
  StapesError error;
  assert_ok(search_begin_batch(trial->search, spans, count, &error));
  for (int index = 0; index < count; index++) {
    assert_ok(search_push_span(trial->search, index, &error));
    search_plainly(trial, spans[index]);
    assert_same_result(trial);
    if (spans[index].ending != SPAN_ENDS_RECORDING) continue;
    assert_ok(search_finish(trial->search, &error));
    search_reset(trial->search);
    trial->found = trial->expected = (Result){0};
  }
}

static unsigned short random_state[3] = {1, 2, 3};

static int below(int bound) { return (int)(nrand48(random_state) % bound); }

static FrameSpan span_of(int64_t first, int count, int extra_count, SpanEnding ending) {
  float *frames = NEW_ARRAY(test_arena, float, count + extra_count);
  for (int index = 0; index < count + extra_count; index++) frames[index] = (float)below(100);
  return (FrameSpan){frames, first, count, extra_count, ending};
}

// ---- Tests

static void any_batches_give_what_a_frame_at_a_time_does(void **state) {
  (void)state;
  Trial *trial = start();
  for (int batch = 0, first = 1; batch < 500; batch++) {
    FrameSpan spans[MOST_SPANS];
    int count = 1 + below(MOST_SPANS);
    for (int index = 0; index < count; index++, first += LONGEST_SPAN) {
      int frames = below(LONGEST_SPAN - 1), extra = below(3);
      spans[index] = span_of(first, frames, extra, (SpanEnding)below(3));
    }
    search_both_ways(trial, spans, count);
  }
  assert_true(runs_with_rows[1] > 0 && runs_with_rows[ROWS] > 0);
  stop(trial);
}

static void utterances_run_side_by_side_and_a_free_row_takes_the_next(void **state) {
  (void)state;
  Trial *trial = start();
  const int runs[] = {3, 1, 2, 2, 1};
  FrameSpan spans[COUNT_OF(runs)];
  for (int index = 0; index < COUNT_OF(runs); index++)
    spans[index] = span_of(0, runs[index] * RUN_FRAMES, 0, SPAN_ENDS_RECORDING);
  search_both_ways(trial, spans, COUNT_OF(spans));
  assert_int_equal(runs_with_rows[ROWS], 3);
  assert_int_equal(runs_with_rows[1], 0);
  stop(trial);
}

static void one_utterance_takes_one_row(void **state) {
  (void)state;
  Trial *trial = start();
  FrameSpan spans[] = {span_of(0, RUN_FRAMES, 0, SPAN_GOES_ON),
                       span_of(RUN_FRAMES, 1, 0, SPAN_ENDS_RECORDING)};
  search_both_ways(trial, spans, COUNT_OF(spans));
  assert_int_equal(runs_with_rows[ROWS], 0);
  assert_int_equal(runs_with_rows[1], 2);
  stop(trial);
}

static void more_than_it_was_opened_for_is_refused(void **state) {
  (void)state;
  Trial *trial = start();
  FrameSpan spans[MOST_SPANS + 1] = {span_of(0, MOST_SPANS * LONGEST_SPAN, 1, SPAN_GOES_ON)};
  assert_int_equal(search_begin_batch(trial->search, spans, 1, NULL), STAPES_INVALID_ARGUMENT);
  search_reset(trial->search);
  spans[0].count = 1;
  assert_int_equal(search_begin_batch(trial->search, spans, MOST_SPANS + 1, NULL), STAPES_INVALID_ARGUMENT);
  stop(trial);
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(any_batches_give_what_a_frame_at_a_time_does),
                                     SCRATCH_TEST(utterances_run_side_by_side_and_a_free_row_takes_the_next),
                                     SCRATCH_TEST(one_utterance_takes_one_row),
                                     SCRATCH_TEST(more_than_it_was_opened_for_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
