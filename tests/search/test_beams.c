// The searches against exhaustive ones, on models of three labels that C functions stand for.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/language_model.h"
#include "runtime/search/search.h"
#include "tests/runtime/image_builder.h"

enum { CLASSES = 4, ROWS = 3, LONGEST = 8, MOST_FRAMES = 2000 };
static const char LETTERS[] = "_ ab";
static const SearchSpec WEIGHTS = {.alpha = 0.75, .beta = 0.5};

// ---- The language model: bigrams of three words, some of which back off.

static const char ARPA[] =
    "\\data\\\nngram 1=6\nngram 2=4\n\n\\1-grams:\n-1.5 <unk>\n-99 <s> -0.25\n-0.5 </s>\n-0.75 a -0.5\n"
    "-1 ab -0.125\n-0.875 b\n\n\\2-grams:\n-0.25 <s> ab\n-0.125 a b\n-0.375 ab </s>\n-0.625 a a\n\n\\end\\\n";

static double log10_after(const char *previous, const char *word) {
  static const struct {
    const char *words;
    double log10, backoff;
  } ngrams[] = {{"<s>", -99, -0.25},    {"</s>", -0.5, 0},  {"a", -0.75, -0.5},
                {"ab", -1, -0.125},     {"b", -0.875, 0},   {"<s> ab", -0.25, 0},
                {"ab </s>", -0.375, 0}, {"a b", -0.125, 0}, {"a a", -0.625, 0}};
  // Each letter of an unknown word is one of a, b and the end.
  double backoff = 0, unigram = -1.5 - (double)strlen(word) * log10(3);
  char both[2 * LONGEST + 8];
  snprintf(both, sizeof both, "%s %s", previous, word);
  for (int index = 0; index < COUNT_OF(ngrams); index++) {
    if (same_string(ngrams[index].words, both)) return ngrams[index].log10;
    if (same_string(ngrams[index].words, previous)) backoff = ngrams[index].backoff;
    if (same_string(ngrams[index].words, word)) unigram = ngrams[index].log10;
  }
  return backoff + unigram;
}

static double language_score(const char *text) {
  char words[LONGEST + 1], *rest = NULL;
  snprintf(words, sizeof words, "%s", text);
  const char *previous = "<s>";
  double score = 0;
  for (const char *word = strtok_r(words, " ", &rest); word != NULL; word = strtok_r(NULL, " ", &rest)) {
    score += WEIGHTS.alpha * M_LN10 * log10_after(previous, word) + WEIGHTS.beta;
    previous = word;
  }
  return score + WEIGHTS.alpha * M_LN10 * log10_after(previous, "</s>");
}

// ---- The acoustic models

static void normalize(float *logits) {
  double sum = 0;
  for (int label = 0; label < CLASSES; label++) sum += exp((double)logits[label]);
  for (int label = 0; label < CLASSES; label++) logits[label] -= (float)log(sum);
}

static float *random_frames(unsigned short seed, int count, float spread, float blank_bias) {
  float *frames = NEW_ARRAY(test_arena, float, count *CLASSES);
  unsigned short random[3] = {1, 2, seed};
  for (int index = 0; index < count * CLASSES; index++)
    frames[index] = spread * (float)erand48(random) + (index % CLASSES == 0 ? blank_bias : 0);
  for (ptrdiff_t frame = 0; frame < count; frame++) normalize(frames + frame * CLASSES);
  return frames;
}

// The transducer's state is one number: four times the count of the labels that it has read, the first blank
// included, plus a term below 1 that depends on them and on their order.
static float next_state(float state, int32_t label) {
  return 4 * (roundf(state / 4) + 1) + sinf(2 * state + 1.3F * (float)label + 0.4F);
}

// After this many labels it gives only blanks.
static int longest_transcript;

static void join(const float *frame, float prediction, float *log_probabilities) {
  bool is_done = lroundf(prediction / 4) > longest_transcript;
  for (int label = 0; label < CLASSES; label++)
    log_probabilities[label] =
        is_done && label != 0 ? -INFINITY : frame[label] + sinf(3 * prediction * (float)(label + 1));
  normalize(log_probabilities);
}

static void predict_rows(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  for (int64_t row = begin; row < end; row++)
    ((float *)arguments[2])[row] = ((float *)arguments[3])[row] =
        next_state(((float *)arguments[1])[row], ((int32_t *)arguments[0])[row]);
}

static void join_rows(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  for (int64_t row = begin; row < end; row++)
    join(arguments[0], ((float *)arguments[1])[row], (float *)arguments[2] + row * CLASSES);
}

static void add_transducer(ImageBuilder *builder) {
  StapesArgument ports[4];
  image_entry(builder, "predict", -1);
  ports[0] = image_tensor(builder, "last_token", STAPES_INPUT, STAPES_I32, ROWS, 0);
  ports[1] = image_tensor(builder, "state", STAPES_INPUT, STAPES_F32, ROWS, 1);
  ports[2] = image_tensor(builder, "predictions", STAPES_OUTPUT, STAPES_F32, ROWS, 1);
  ports[3] = image_tensor(builder, "next_state", STAPES_OUTPUT, STAPES_F32, ROWS, 1);
  image_command(builder, "predict", predict_rows, (StapesCommand){.count = ROWS}, ports, 4);
  image_entry(builder, "join", -1);
  ports[0] = image_tensor(builder, "frame", STAPES_INPUT, STAPES_F32, CLASSES, 0);
  ports[1] = image_tensor(builder, "predictions", STAPES_INPUT, STAPES_F32, ROWS, 1);
  ports[2] = image_tensor(builder, "log_probabilities", STAPES_OUTPUT, STAPES_F32, ROWS, CLASSES);
  image_command(builder, "join", join_rows, (StapesCommand){.count = ROWS}, ports, 3);
}

// ---- A search, and all that it has committed

typedef struct {
  StapesProgram *program;
  Search *search;
  LIST(SearchToken) tokens;
} Trial;

static StapesStatus collect(void *context, const SearchToken *tokens, int count, StapesError *error) {
  (void)error;
  Trial *trial = context;
  for (int index = 0; index < count; index++) {
    assert_true(trial->tokens.count == 0 ||
                trial->tokens.items[trial->tokens.count - 1].frame <= tokens[index].frame);
    APPEND(test_arena, trial->tokens, tokens[index]);
  }
  return STAPES_OK;
}

static Trial *start(bool is_transducer, SearchOptions options) {
  ImageBuilder builder = image_begin();
  if (is_transducer) add_transducer(&builder);
  longest_transcript = INT32_MAX;
  const char *vocabulary = "<blank>\n \na\nb\n";
  TokenizerSettings settings = {"characters", "NFC", vocabulary, .vocabulary_bytes = strlen(vocabulary)};
  Tokenizer *tokenizer = tokenizer_create(test_arena, &settings, NOWHERE, &test_diagnostics);
  put_text("lm.arpa", ARPA);
  Attachment table = build_language_table(test_arena, read_arpa(test_arena, "lm.arpa", &test_diagnostics),
                                          tokenizer, CLASSES, WEIGHTS);
  image_attach(&builder, table.name, table.bytes, table.length);
  const StapesHeader *image = image_finish(&builder);
  Trial *trial = NEW(test_arena, Trial);
  StapesError error;
  assert_ok(
      stapes_load(image, builder.kernels.items, (StapesOptions){.threads = 1}, &trial->program, &error));
  options.frame_width = CLASSES;
  assert_ok(search_open(image, trial->program, options, (TokenSink){collect, trial}, &trial->search, &error));
  return trial;
}

static void stop(Trial *trial) {
  search_close(trial->search);
  stapes_unload(trial->program);
}

static void push(Trial *trial, const float *frames, int64_t first, int64_t count) {
  StapesError error;
  assert_ok(search_push(trial->search, frames + first * CLASSES, first, count, &error));
}

static void finish(Trial *trial) {
  StapesError error;
  assert_ok(search_finish(trial->search, &error));
}

static void restart(Trial *trial) {
  search_reset(trial->search);
  trial->tokens.count = 0;
}

// A bar marks a pause.
static const char *text_of(const Trial *trial, int rank) {
  SearchHypothesis hypothesis = search_hypothesis(trial->search, rank);
  Text text = text_create(test_arena);
  for (int64_t index = 0; index < hypothesis.shared_count + hypothesis.count; index++) {
    SearchToken token = index < hypothesis.shared_count ? trial->tokens.items[index]
                                                        : hypothesis.tokens[index - hypothesis.shared_count];
    text_print(&text, "%s%c", token.follows_pause ? "|" : "", LETTERS[token.label]);
  }
  return text.bytes;
}

// ---- Exhaustive search

typedef struct {
  char text[LONGEST + 1];
  double probability, score;
} Transcript;

typedef LIST(Transcript) Transcripts;

// Sums over every path of labels and blanks.
static Transcripts all_ctc_transcripts(const float *frames, int count) {
  Transcripts all = {0};
  for (int path = 0; path < 1 << 2 * count; path++) {
    Transcript one = {.probability = 1};
    for (int frame = 0, previous = 0, length = 0; frame < count; frame++) {
      int label = path >> 2 * frame & 3;
      one.probability *= exp((double)frames[frame * CLASSES + label]);
      if (label != 0 && label != previous) one.text[length++] = LETTERS[label];
      previous = label;
    }
    int place = 0;
    while (place < all.count && !same_string(all.items[place].text, one.text)) place++;
    if (place < all.count)
      all.items[place].probability += one.probability;
    else
      APPEND(test_arena, all, one);
  }
  return all;
}

// Adds the transcript and all longer ones. `arrivals` has the probability of emitting its last label at each
// frame.
static void add_transducer_transcripts(const float *frames, int count, Transcript one, float state,
                                       const double *arrivals, Transcripts *all) {
  double next[CLASSES][LONGEST];
  one.probability = 0;
  for (ptrdiff_t frame = 0; frame < count; frame++) {
    float scores[CLASSES];
    join(frames + frame * CLASSES, state, scores);
    for (int label = 0; label < CLASSES; label++)
      next[label][frame] = (one.probability + arrivals[frame]) * exp((double)scores[label]);
    one.probability = next[0][frame];
  }
  APPEND(test_arena, *all, one);
  size_t length = strlen(one.text);
  for (int32_t label = 1; label < CLASSES && (int)length < longest_transcript; label++) {
    one.text[length] = LETTERS[label];
    add_transducer_transcripts(frames, count, one, next_state(state, label), next[label], all);
  }
}

static int best_first(const void *left, const void *right) {
  return ((const Transcript *)left)->score > ((const Transcript *)right)->score ? -1 : 1;
}

static void assert_ranked_as(const Trial *trial, Transcripts all, bool with_language) {
  for (Transcript *one = all.items; one < all.items + all.count; one++)
    one->score = log(one->probability) + (with_language ? language_score(one->text) : 0);
  qsort(all.items, (size_t)all.count, sizeof(Transcript), best_first);
  assert_int_equal(search_hypothesis_count(trial->search), all.count);
  for (int rank = 0; rank < all.count; rank++) {
    SearchHypothesis found = search_hypothesis(trial->search, rank);
    assert_string_equal(text_of(trial, rank), all.items[rank].text);
    assert_float_equal(found.log_probability, log(all.items[rank].probability), 1e-5);
    assert_float_equal(found.score, all.items[rank].score, 1e-5);
  }
}

static void a_wide_ctc_beam_is_exhaustive(void **state) {
  (void)state;
  for (int with_language = 0; with_language < 2; with_language++) {
    Trial *trial = start(false, (SearchOptions){.beam = 1024, .without_language_model = !with_language});
    for (unsigned short seed = 0; seed < 18; seed++) {
      int count = 1 + seed % 6;
      const float *frames = random_frames(seed, count, 2.5F, 0);
      restart(trial);
      push(trial, frames, 0, count);
      finish(trial);
      Transcripts all = all_ctc_transcripts(frames, count);
      assert_ranked_as(trial, all, with_language);
    }
    stop(trial);
  }
}

static void a_wide_transducer_beam_is_exhaustive(void **state) {
  (void)state;
  for (int with_language = 0; with_language < 2; with_language++) {
    Trial *trial = start(true, (SearchOptions){.beam = 512, .without_language_model = !with_language});
    longest_transcript = 5;
    for (unsigned short seed = 0; seed < 12; seed++) {
      int count = 1 + seed % 4;
      const float *frames = random_frames(seed, count, 1.5F, 0);
      restart(trial);
      push(trial, frames, 0, count);
      finish(trial);
      Transcripts all = {0};
      add_transducer_transcripts(frames, count, (Transcript){0}, next_state(0, 0), (double[LONGEST]){1},
                                 &all);
      assert_ranked_as(trial, all, with_language);
    }
    stop(trial);
  }
}

// ---- Long recordings

static void pieces_change_nothing_and_tokens_do_not_wait_long(void **state) {
  (void)state;
  enum { PATIENCE = 12, FRAMES = 300 };
  const float *frames = random_frames(7, FRAMES, 8, -1);
  for (int is_transducer = 0; is_transducer < 2; is_transducer++) {
    SearchOptions options = {.beam = 8, .patience = PATIENCE};
    Trial *whole = start(is_transducer, options), *pieces = start(is_transducer, options);
    push(whole, frames, 0, FRAMES);
    for (int frame = 0; frame < FRAMES; frame++) {
      push(pieces, frames, frame, 1);
      for (int rank = 0; rank < search_hypothesis_count(pieces->search); rank++) {
        SearchHypothesis guess = search_hypothesis(pieces->search, rank);
        assert_true(guess.count == 0 || guess.tokens[0].frame > frame - PATIENCE);
      }
    }
    finish(whole);
    finish(pieces);
    assert_true(whole->tokens.count > FRAMES / 10);
    assert_int_equal(whole->tokens.count, strlen(text_of(whole, 0)));
    assert_string_equal(text_of(whole, 0), text_of(pieces, 0));
    assert_true(search_hypothesis(whole->search, 0).score == search_hypothesis(pieces->search, 0).score);
    stop(whole);
    stop(pieces);
  }
}

// Each frame is nearly sure of its letter. '?' is a or, a little less likely, b.
static float *frames_of(const char *letters) {
  float *frames = NEW_ARRAY(test_arena, float, strlen(letters) * CLASSES);
  for (float *frame = frames; *letters != '\0'; letters++, frame += CLASSES) {
    frame[*letters == '?' ? 2 : strchr(LETTERS, *letters) - LETTERS] = 12;
    if (*letters == '?') frame[3] = 11.9F;
    normalize(frame);
  }
  return frames;
}

static void a_doubt_that_never_ends_is_settled_when_room_runs_out(void **state) {
  (void)state;
  Text letters = text_create(test_arena);
  text_print(&letters, "?");
  while (letters.length < MOST_FRAMES) text_print(&letters, " b");
  Trial *trial =
      start(false, (SearchOptions){.beam = 2, .patience = INT32_MAX, .without_language_model = true});
  const float *frames = frames_of(letters.bytes);
  push(trial, frames, 0, 200);
  assert_int_equal(trial->tokens.count, 0);
  push(trial, frames, 200, (int64_t)letters.length - 200);
  assert_true(trial->tokens.count > MOST_FRAMES - SEARCH_MOST_UNDECIDED);
  letters.bytes[0] = 'a';
  assert_string_equal(text_of(trial, 0), letters.bytes);
  stop(trial);
}

static void tokens_have_their_frames_and_a_pause_parts_them(void **state) {
  (void)state;
  const float *frames = frames_of("_aa_a__bbb_");
  for (int beam = 1; beam <= 4; beam += 3) {
    Trial *trial = start(false, (SearchOptions){.beam = beam, .without_language_model = true});
    StapesError error;
    push(trial, frames, 0, 9);
    assert_ok(search_pause(trial->search, &error));
    push(trial, frames, 9, 2);
    finish(trial);
    assert_string_equal(text_of(trial, 0), "aab|b");
    for (int index = 0; index < 4; index++) {
      assert_int_equal(trial->tokens.items[index].frame, ((int[]){1, 4, 7, 9})[index]);
      assert_true(trial->tokens.items[index].log_probability == frames[0]);
    }
    assert_int_equal(search_push(trial->search, frames, 11, 1, &error), STAPES_INVALID_ARGUMENT);
    stop(trial);
  }
}

static void a_transducer_starts_anew_after_a_pause(void **state) {
  (void)state;
  const float *frames = random_frames(3, 6, 12, -2);
  Trial *trial = start(true, (SearchOptions){.beam = 16, .without_language_model = true});
  StapesError error;
  longest_transcript = 3;
  push(trial, frames, 0, 6);
  const char *once = text_of(trial, 0);
  double log_probability = search_hypothesis(trial->search, 0).log_probability;
  assert_ok(search_pause(trial->search, &error));
  assert_ok(search_push(trial->search, frames, 6, 6, &error));
  finish(trial);
  assert_string_equal(text_of(trial, 0), format_string(test_arena, "%s|%s", once, once));
  assert_float_equal(search_hypothesis(trial->search, 0).log_probability, 2 * log_probability, 0.2);
  stop(trial);
}

static void the_language_model_settles_a_doubt_unless_alpha_is_zero(void **state) {
  (void)state;
  for (int is_zero = 0; is_zero < 2; is_zero++) {
    Trial *trial = start(false, (SearchOptions){.beam = 4, .has_alpha = is_zero});
    push(trial, frames_of("a_?"), 0, 3);
    finish(trial);
    assert_string_equal(text_of(trial, 0), is_zero ? "aa" : "ab");
    stop(trial);
  }
}

static void frames_that_are_not_numbers_give_no_tokens(void **state) {
  (void)state;
  const float frames[2 * CLASSES] = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
  for (int is_transducer = 0; is_transducer < 2; is_transducer++) {
    Trial *trial = start(is_transducer, (SearchOptions){.beam = 4});
    push(trial, frames, 0, 2);
    finish(trial);
    assert_string_equal(text_of(trial, 0), "");
    stop(trial);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(a_wide_ctc_beam_is_exhaustive),
                                     SCRATCH_TEST(a_wide_transducer_beam_is_exhaustive),
                                     SCRATCH_TEST(pieces_change_nothing_and_tokens_do_not_wait_long),
                                     SCRATCH_TEST(a_doubt_that_never_ends_is_settled_when_room_runs_out),
                                     SCRATCH_TEST(tokens_have_their_frames_and_a_pause_parts_them),
                                     SCRATCH_TEST(a_transducer_starts_anew_after_a_pause),
                                     SCRATCH_TEST(the_language_model_settles_a_doubt_unless_alpha_is_zero),
                                     SCRATCH_TEST(frames_that_are_not_numbers_give_no_tokens)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
