// An attention decoder's compiled steps and the searches over them. The reference is the interpreter's
// teacher-forced logits for every sequence that there is.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/codegen.h"
#include "models/heads/attention_decoder.h"
#include "models/heads/heads.h"
#include "passes/passes.h"
#include "passes/schedule.h"
#include "runtime/search/generator.h"
#include "tests/models/trial.h"

enum { CLASSES = 4, END = 3, START = -1, POSITIONS = 5, FRAMES = 5, WIDTH = 8, WIDEST = 8 };
enum { SEQUENCES = END * END * END * END };  // Of the tokens that can be read after the start.

static struct {
  Schedule *schedule;
  Program *program;
  LoadedKernels *kernels;
  StapesProgram *loaded;
  GeneratorSettings *settings;  // In the image.
  float frames[FRAMES * WIDTH];
  Values table;  // Log-probabilities, [SEQUENCES, POSITIONS, CLASSES].
} world;

static StapesError error;
#define assert_ok(call) \
  if ((call) != STAPES_OK) fail_msg("%s", error.message)

static Trial *force_all_sequences(const Spec *spec) {
  Module *module = module_create(arena, &diagnostics);
  Network *network = begin_network(module, "main", &spec->model);
  Builder *builder = &network->builder;
  float *labels = NEW_ARRAY(arena, float, SEQUENCES *POSITIONS);
  for (int sequence = 0; sequence < SEQUENCES; sequence++)
    for (int position = 0, rest = sequence; position < POSITIONS; position++, rest /= END)
      labels[sequence * POSITIONS + position] = (float)(rest % END);
  Node *frames = op_table_of(builder, TENSOR(F32, FRAMES, WIDTH), world.frames);
  frames = op_broadcast_along(builder, frames, TENSOR(F32, SEQUENCES, FRAMES, WIDTH), INTEGERS(0));
  Node *tokens = op_convert(builder, op_table_of(builder, TENSOR(F32, SEQUENCES, POSITIONS), labels), I32);
  op_output(builder, "table", log_probabilities(builder, attention_head.logits(network, frames, tokens)));
  Trial *trial = start_module(module);
  shake_weights(trial, 0.5);
  run_entry(trial, "main", (Feed){0});
  world.table = output_of(trial, "table");
  return trial;
}

static void compile_steps(const Spec *spec) {
  Module *module = module_create(arena, &diagnostics);
  build_decoder_steps(module, spec, WIDTH);
  // Random numbers are the dearest to compile, and the weights come from the interpreter.
  lift_variables(module, &(PassOptions){0});
  module->entries.count--;
  const Target *target = find_target(NULL);
  PassOptions options = {.panel_width = target->panel_width};
  assert_true(run_passes(module, &options));
  world.schedule = fuse(module, &options);
  plan_memory(world.schedule);
  GeneratorSettings settings = {START, END, POSITIONS, .widest_beam = WIDEST};
  Attachment attachment = {GENERATOR_ATTACHMENT, &settings, sizeof settings};
  world.program = generate_program(
      arena, world.schedule, &(ProgramOptions){target, .attachments = &attachment, .attachment_count = 1});
  assert_true(compile_kernels(arena, &diagnostics, world.program, NULL));
  world.kernels = load_kernels(arena, &diagnostics, world.program);
  world.settings = (GeneratorSettings *)find_generator_settings(world.program->image);
  assert_ok(stapes_load(world.program->image, loaded_kernel_table(world.kernels),
                        (StapesOptions){.threads = 1}, &world.loaded, &error));
}

static int begin_world(void **state) {
  begin_trials(state);
  Spec *spec = tiny_spec("tensor2tensor", NULL);
  spec->model.vocab_size = CLASSES;
  spec->model.decoder.stack.attention_biases = true;
  uint64_t seed = 3;
  for (int index = 0; index < COUNT_OF(world.frames); index++)
    world.frames[index] = (float)next_random(&seed);
  const Trial *reference = force_all_sequences(spec);
  compile_steps(spec);
  const StapesHeader *image = world.program->image;
  for (int index = 0; index < image->state_count; index++) {
    const StapesTensor *tensor = &STAPES_TABLE(image, StapesTensor, tensors)[index];
    Values values = state_of(reference, stapes_name(image, tensor->name));
    float *weights = NEW_ARRAY(arena, float, values.count);
    for (int item = 0; item < values.count; item++) weights[item] = (float)values.items[item];
    assert_ok(stapes_write(world.loaded, tensor, weights, (size_t)tensor->bytes, &error));
  }
  return 0;
}

static int end_world(void **state) {
  stapes_unload(world.loaded);
  unload_kernels(world.kernels);
  return end_trials(state);
}

static int open_generator(void **state) {
  Generator *generator = NULL;
  world.settings->length_penalty = 1;
  assert_ok(generator_open(world.program->image, world.loaded, WIDEST, &generator, &error));
  // Longer frames come first, so that the cache holds something beyond the real ones.
  float others[(FRAMES + 1) * WIDTH];
  for (int index = 0; index < COUNT_OF(others); index++) others[index] = NAN;
  assert_ok(generator_attend(generator, others, FRAMES + 1, &error));
  assert_ok(generator_predict(generator, (int32_t[]){START, 0, 0, 0, 0}, POSITIONS, &(const float *){NULL},
                              &error));
  assert_ok(generator_attend(generator, world.frames, FRAMES, &error));
  *state = generator;
  return 0;
}

static int close_generator(void **state) {
  generator_close(*state);
  return 0;
}

// Its settings are read when it opens.
static Generator *reopen(void **state, double length_penalty, EarlyStopping stopping) {
  generator_close(*state);
  world.settings->length_penalty = (float)length_penalty;
  world.settings->early_stopping = stopping;
  assert_ok(generator_open(world.program->image, world.loaded, WIDEST, (Generator **)state, &error));
  assert_ok(generator_attend(*state, world.frames, FRAMES, &error));
  return *state;
}

// ---- The reference

typedef struct {
  int32_t tokens[POSITIONS + 1];  // From the start token on.
  int count;
  double log_probability, score;
} Path;

typedef LIST(Path) Paths;

static const double *prediction_after(const Path *path) {
  int sequence = 0;
  for (int position = path->count - 1; position > 0; position--)
    sequence = sequence * END + path->tokens[position];
  return world.table.items + (int64_t)(sequence * POSITIONS + path->count - 1) * CLASSES;
}

static bool has_ended(const Path *path) { return path->tokens[path->count - 1] == END; }

static Paths children_of(Paths parents, int prompt_count) {
  Paths children = {0};
  for (int index = 0; index < parents.count * CLASSES; index++) {
    Path child = parents.items[index / CLASSES];
    child.log_probability += prediction_after(&child)[index % CLASSES];
    child.tokens[child.count++] = index % CLASSES;
    child.score = child.log_probability / pow(child.count - prompt_count, world.settings->length_penalty);
    APPEND(arena, children, child);
  }
  return children;
}

static int by_score(const void *left, const void *right) {
  double difference = ((const Path *)right)->score - ((const Path *)left)->score;
  return (difference > 0) - (difference < 0);
}

static Paths best_of(Paths paths, int count) {
  if (paths.count > 0) qsort(paths.items, (size_t)paths.count, sizeof(Path), by_score);
  paths.count = (int)smaller(paths.count, count);
  return paths;
}

// transformers' search. With a beam that holds everything, it is the exhaustive one.
static Paths search_plainly(Path prompt, int beam, int most_tokens) {
  Paths running = {&prompt, 1, 1}, finished = {0};
  for (int length = 1; running.count > 0; length++) {
    Paths children = best_of(children_of(running, prompt.count), 2 * beam);
    running = (Paths){0};
    for (int rank = 0; rank < children.count; rank++) {
      bool ends = has_ended(&children.items[rank]) || length == most_tokens;
      if (ends && rank < beam) APPEND(arena, finished, children.items[rank]);
      if (!ends && running.count < beam) APPEND(arena, running, children.items[rank]);
    }
    finished = best_of(finished, beam);
    if (finished.count < beam || running.count == 0 ||
        world.settings->early_stopping == STOP_IF_UNABLE_TO_IMPROVE)
      continue;
    if (world.settings->early_stopping == STOP_AT_ONCE ||
        running.items[0].score <= finished.items[beam - 1].score)
      break;
  }
  return finished;
}

static void assert_generations(const Generator *generator, Paths wanted, int prompt_count) {
  assert_int_equal(generation_count(generator), wanted.count);
  for (int rank = 0; rank < wanted.count; rank++) {
    Generation got = generation_at(generator, rank);
    Path path = wanted.items[rank];
    assert_int_equal(got.has_ended, has_ended(&path));
    assert_int_equal(got.count, path.count - prompt_count - got.has_ended);
    assert_near(got.log_probability, path.log_probability, 1e-4);
    assert_near(got.score, path.score, 1e-4 * fmax(1, fabs(path.score)));
    for (int index = 0; index < got.count; index++) {
      path.count = prompt_count + index;
      assert_int_equal(got.tokens[index], path.tokens[path.count]);
      assert_near(got.log_probabilities[index], prediction_after(&path)[got.tokens[index]], 1e-4);
    }
  }
}

static const Path prompts[] = {
    {{START}, .count = 1}, {{START, 0}, .count = 2}, {{START, 2}, .count = 2}, {{START, 1, 0}, .count = 3}};

// ---- The tests

static void cached_steps_give_the_teacher_forced_logits(void **state) {
  uint64_t seed = 1;
  Path prefix = {{START}, .count = 1};
  for (int trial = 0; trial < 200; trial++) {
    // It keeps a random start of the last one.
    int kept = (int)smaller(prefix.count, 1 + (int)((next_random(&seed) + 1) * POSITIONS / 2));
    prefix.count = 1 + (int)((next_random(&seed) + 1) * POSITIONS / 2);
    for (int index = kept; index < prefix.count; index++)
      prefix.tokens[index] = (int)((next_random(&seed) + 1) * END / 2);
    const float *got = NULL;
    assert_ok(generator_predict(*state, prefix.tokens, prefix.count, &got, &error));
    for (int label = 0; label < CLASSES; label++)
      assert_near(got[label], prediction_after(&prefix)[label], 1e-4);
  }
}

static void a_wide_beam_finds_what_an_exhaustive_search_does(void **state) {
  for (int index = 0; index < 3 * COUNT_OF(prompts); index++) {
    Generator *generator = reopen(state, index % 3, STOP_IF_UNABLE_TO_IMPROVE);
    Path prompt = prompts[index / 3];
    assert_ok(generator_search(generator, (GenerationRequest){prompt.tokens, prompt.count, 2, .beam = WIDEST},
                               &error));
    assert_generations(generator, best_of(search_plainly(prompt, 1000, 2), WIDEST), prompt.count);
  }
}

static void a_beam_follows_transformers(void **state) {
  static const double penalties[] = {-0.5, 0, 1, 2};
  for (int setting = 0; setting < 3 * COUNT_OF(penalties); setting++) {
    Generator *generator = reopen(state, penalties[setting / 3], (EarlyStopping)(setting % 3));
    for (int index = 0; index < (WIDEST - 1) * COUNT_OF(prompts); index++) {
      Path prompt = prompts[index % COUNT_OF(prompts)];
      int beam = 2 + index / COUNT_OF(prompts);
      assert_ok(generator_search(generator, (GenerationRequest){prompt.tokens, prompt.count, .beam = beam},
                                 &error));
      assert_generations(generator, search_plainly(prompt, beam, POSITIONS + 1 - prompt.count), prompt.count);
    }
  }
}

static void a_greedy_search_takes_each_best_token(void **state) {
  for (int index = 0; index < COUNT_OF(prompts); index++) {
    Path prompt = prompts[index];
    Paths best = {&prompt, 1, 1};
    while (!has_ended(best.items) && best.items->count <= POSITIONS)
      best = best_of(children_of(best, prompt.count), 1);
    assert_ok(
        generator_search(*state, (GenerationRequest){prompt.tokens, .prompt_count = prompt.count}, &error));
    assert_generations(*state, best, prompt.count);
  }
}

// Allows 2, then the token below the last, and after 0 none at all.
static void count_down(void *calls, const int32_t *tokens, int count, float *log_probabilities) {
  ++*(int *)calls;
  for (int label = 0; label < CLASSES; label++)
    if (label != (count == 0 ? 2 : tokens[count - 1] - 1)) log_probabilities[label] = -INFINITY;
}

static void rules_forbid_tokens(void **state) {
  for (int beam = 1; beam <= 3; beam += 2) {
    int calls = 0;
    assert_ok(generator_search(*state, (GenerationRequest){prompts[0].tokens, 1, 0, beam, count_down, &calls},
                               &error));
    Generation only = generation_at(*state, 0);
    assert_int_equal(generation_count(*state), 1);
    assert_int_equal(calls, 4);
    assert_int_equal(only.count, 3);
    assert_false(only.has_ended);
    assert_memory_equal(only.tokens, ((int32_t[]){2, 1, 0}), 3 * sizeof(int32_t));
  }
  // They did not touch what is remembered of the prompt.
  const float *got = NULL;
  assert_ok(generator_predict(*state, prompts[0].tokens, 1, &got, &error));
  assert_near(got[0], prediction_after(prompts)[0], 1e-4);
}

static void assert_refused(StapesStatus status, const char *reason) {
  assert_int_equal(status, STAPES_INVALID_ARGUMENT);
  if (strstr(error.message, reason) == NULL) fail_msg("%s", error.message);
}

static void bad_requests_are_refused(void **state) {
  const float *got = NULL;
  Generator *wider = NULL;
  assert_refused(generator_open(world.program->image, world.loaded, WIDEST + 1, &wider, &error),
                 "decoder_config.beam_width=9");
  assert_refused(generator_predict(*state, (int32_t[POSITIONS + 1]){0}, POSITIONS + 1, &got, &error),
                 "between 1 and 5 tokens, not 6");
  assert_refused(generator_predict(*state, (int32_t[]){CLASSES}, 1, &got, &error), "token 4 is not among");
  assert_refused(
      generator_search(*state, (GenerationRequest){prompts[0].tokens, 1, .beam = WIDEST + 1}, &error),
      "opened for a beam of 8");
  assert_refused(generator_attend(*state, world.frames, 7, &error), "between 1 and 6 frames, not 7");
  assert_refused(generator_predict(*state, prompts[0].tokens, 1, &got, &error), "no frames");
}

static StapesStatus take_tokens(void *context, const SearchToken *tokens, int count, StapesError *failure) {
  (void)failure;
  Values *labels = context;
  for (int index = 0; index < count; index++) labels->items[labels->count++] = tokens[index].label;
  return STAPES_OK;
}

static void a_search_takes_frames_in_pieces_and_utterances_in_turn(void **state) {
  reopen(state, 2, STOP_IF_UNLIKELY_TO_IMPROVE);
  Paths wanted = search_plainly(prompts[0], 3, POSITIONS);
  int count = wanted.items->count - 1 - has_ended(wanted.items);
  assert_true(count > 0);
  Values labels = {NEW_ARRAY(arena, double, 2 * POSITIONS), 0};
  Search *search = NULL;
  assert_ok(search_open(world.program->image, world.loaded, (SearchOptions){WIDTH, .beam = 3},
                        (TokenSink){take_tokens, &labels}, &search, &error));
  assert_ok(search_push(search, world.frames, 0, FRAMES, &error));
  assert_ok(search_pause(search, &error));
  assert_int_equal(labels.count, count);
  for (int64_t frame = 0; frame < FRAMES; frame++)
    assert_ok(search_push(search, world.frames + frame * WIDTH, 10 + frame, 1, &error));
  assert_ok(search_finish(search, &error));
  assert_int_equal(labels.count, 2 * count);
  for (int index = 0; index < labels.count; index++)
    assert_int_equal(labels.items[index], wanted.items->tokens[1 + index % count]);
  assert_int_equal(search_hypothesis_count(search), 3);
  for (int rank = 0; rank < 3; rank++) {
    assert_int_equal(search_hypothesis(search, rank).shared_count, count);
    assert_near(search_hypothesis(search, rank).score, wanted.items[0].score + wanted.items[rank].score,
                1e-4);
  }
  SearchToken first = search_hypothesis(search, 0).tokens[0];
  assert_true(first.follows_pause && first.frame == 10);
  search_close(search);
}

// So that it costs no more than reading the weights and the filled part of the caches.
static void a_step_packs_nothing_and_copies_no_cache(void **state) {
  (void)state;
  int cache_writes = 0;
  for (int index = 0; index < world.schedule->entries.count; index++) {
    const ScheduledEntry *entry = &world.schedule->entries.items[index];
    for (int step = 0; ends_with(entry->entry->name, "step") && step < entry->steps.count; step++) {
      const Kernel *kernel = entry->steps.items[step]->kernel;
      assert_true(kernel->anchor == NULL || kernel->anchor->op != OP_PACK);
      for (int store = 0; store < kernel->stores.count; store++) {
        bool is_cache = kernel->stores.items[store].address.buffer->is_permanent;
        assert_int_equal(is_cache, kernel->stores.items[store].value->op == OP_ADD_ROWS);
        cache_writes += is_cache;
      }
    }
  }
  assert_int_equal(cache_writes, 4 * 2 * 3);  // Entry points, layers and caches.
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, open_generator, close_generator)

int main(void) {
  const struct CMUnitTest tests[] = {TEST(cached_steps_give_the_teacher_forced_logits),
                                     TEST(a_wide_beam_finds_what_an_exhaustive_search_does),
                                     TEST(a_beam_follows_transformers),
                                     TEST(a_greedy_search_takes_each_best_token),
                                     TEST(rules_forbid_tokens),
                                     TEST(bad_requests_are_refused),
                                     TEST(a_search_takes_frames_in_pieces_and_utterances_in_turn),
                                     TEST(a_step_packs_nothing_and_copies_no_cache)};
  return cmocka_run_group_tests(tests, begin_world, end_world);
}
