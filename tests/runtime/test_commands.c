// The commands of a compiled program, through its command line.
#include <fcntl.h>
#include <jansson.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/main/commands.h"
#include "tests/runtime/toy_program.h"

static ToyProgram toy;
static const char *output, *messages;  // Of the last command.

static int run(const char *command) {
  CommandResult result = run_command_line(toy.image, toy.kernels, command);
  output = result.output;
  messages = result.messages;
  return result.status;
}

#define assert_fails(command, status, message) \
  do {                                         \
    assert_int_equal(run(command), status);    \
    assert_contains(messages, message);        \
  } while (0)

static void put_weights(const char *path, float weight, int count) {
  float weights[] = {weight, 0}, statistic = 0;
  SafetensorsTable table = {0};
  APPEND(test_arena, table.tensors, (StoredTensor){"dense/vars/0", "F32", 1, {count}, .data = weights});
  APPEND(test_arena, table.tensors, (StoredTensor){"norm/vars/2", "F32", .data = &statistic});
  assert_true(write_safetensors(path, &table, &test_diagnostics));
}

// Five rows for the first bucket and three for the second: 4 batches an epoch, one of them short.
static int enter_corpus(void **state) {
  if (enter_scratch(state) != 0) return -1;
  const char *rows[][2] = {
      {"o_ne", "One"}, {"far__too__long", "fartoo"}, {"two", "two"}, {"a b c d", "a b c d"},
      {"six", "sex"},  {"x y z___ w w", "x y z w"},  {"g_o", "go"},  {"__", ""}};
  Text manifest = text_create(test_arena);
  text_print(&manifest, HEADER);
  for (int index = 0; index < COUNT_OF(rows); index++) {
    put_toy_speech(format_string(test_arena, "%d.wav", index), rows[index][0]);
    text_print(&manifest, "%d.wav\t99\t%s\n", index, rows[index][1]);
  }
  put_text("m.tsv", manifest.bytes);
  put_weights("w", 1, 1);
  toy = toy_program((ToyOptions){0});
  toy_hook = NULL;
  return 0;
}

// One field of each line of a log.
static const char *column(const char *path, const char *key) {
  Text text = text_create(test_arena);
  char *rest = read_file(test_arena, path, NULL);
  assert_non_null(rest);
  while (*rest != '\0') {
    json_t *line = json_loads(strsep(&rest, "\n"), 0, NULL), *value = json_object_get(line, key);
    assert_true(rest != NULL && (json_is_number(value) || json_is_null(value)));
    text_print(&text, "%.7g ", json_is_null(value) ? NAN : json_number_value(value));
    json_decref(line);
  }
  return text.bytes;
}

static const char *compact_output(void) {
  json_t *document = json_loads(output, 0, NULL);
  char *text = json_dumps(document, JSON_COMPACT | JSON_REAL_PRECISION(4));
  assert_non_null(text);
  char *result = copy_string(test_arena, text, strlen(text));
  for (char *quote = strchr(result, '"'); quote != NULL; quote = strchr(quote, '"')) *quote = '\'';
  free(text);
  json_decref(document);
  return result;
}

static void info_reports_the_plan(void **state) {
  (void)state;
  toy = toy_program((ToyOptions){.weight_count = 5});
  assert_int_equal(run("info --json"), 0);
  assert_contains(compact_output(), "'parameters':5,'peak_bytes':");
  assert_contains(
      compact_output(),
      "'padding':0.25,'buckets':[{'seconds':1.0,'tokens':6,'batch':3,'flops':1000,'moved_bytes':0,"
      "'launches':2},{'seconds':2.0,'tokens':12,'batch':2,'flops':2000,'moved_bytes':0,"
      "'launches':2}],'all_reduces':[]}");
  assert_int_equal(run("info"), 0);
  assert_contains(output, "parameters  5\n");
}

static void eval_and_transcribe_keep_their_order(void **state) {
  (void)state;
  assert_int_equal(run("eval --data=m.tsv --weights w --json --beam 1"), 0);
  // 3 errors in 13 words, and 7 in 31 characters.
  assert_contains(compact_output(),
                  "{'wer':0.2308,'cer':0.2258,'loss':13.88,'skipped':0,'utterances':["
                  "{'path':'0.wav','loss':4.0,'tokens':[16,15,6],'text':'one','reference':'one'},"
                  "{'path':'1.wav','loss':25.0,");
  assert_int_equal(run("eval --data m.tsv --data m.tsv --weights w"), 0);
  assert_contains(output, "WER 23.08% (6 errors in 26 words)");
  assert_int_equal(run("transcribe 5.wav --weights w 7.wav -- 0.wav"), 0);
  assert_string_equal(output, "x y z w w\n\none\n");
  assert_fails("transcribe --weights w 0.wav absent.wav", 1, "'absent.wav' cannot be opened");
  assert_string_equal(output, "");
}

static void neighbouring_files_share_a_batch_if_a_bucket_holds_them(void **state) {
  (void)state;
  toy_decodings = 0;
  assert_int_equal(run("transcribe --weights w 0.wav 2.wav 4.wav 6.wav 5.wav 2.wav 0.wav 5.wav"), 0);
  assert_string_equal(output, "one\ntwo\nsix\ngo\nx y z w w\ntwo\none\nx y z w w\n");
  // Three short ones, a short and a long, two short ones that the last would not fit beside, and that.
  assert_int_equal(toy_decodings, 4);
}

static void a_step_averages_over_utterances(void **state) {
  (void)state;
  toy = toy_program((ToyOptions){.accumulation_steps = 4});
  assert_int_equal(run("train --data m.tsv --weights w --steps 1 --out a --profile a/trace.json"), 0);
  assert_string_equal(column("a/metrics.jsonl", "loss"), "13.875 ");
  assert_string_equal(column("a/metrics.jsonl", "total_loss"), "14.375 ");
  assert_string_equal(column("a/metrics.jsonl", "learning_rate"), "0.125 ");
  assert_string_equal(column("a/metrics.jsonl", "audio_seconds"), "4.8 ");
  assert_contains(output, "dot toy/dense [1]\n");
  assert_contains(output, "  momentum\n");
  assert_contains(output, "ms/step of decoding");
  assert_contains(messages, "step 1/1  loss 13.88");
}

// The runs of entry points in a trace, as in "train 1, update 1, ".
static const char *traced_runs(const char *path) {
  json_t *trace = json_load_file(path, 0, NULL), *event = NULL;
  Text runs = text_create(test_arena);
  size_t index = 0;
  json_array_foreach(json_object_get(trace, "traceEvents"), index, event) {
    const char *name = NULL;
    int step = 0;
    if (json_unpack(event, "{s:s, s:{s:i}}", "name", &name, "args", "step", &step) == 0)
      text_print(&runs, "%s %d, ", name, step);
  }
  json_decref(trace);
  return runs.bytes;
}

static void a_trace_numbers_its_steps_and_replaces_only_a_trace(void **state) {
  (void)state;
  toy = toy_program((ToyOptions){.accumulation_steps = 2});
  assert_int_equal(run("train --data m.tsv --steps 1 --out a --profile new/trace.json"), 0);
  assert_int_equal(run("train --data m.tsv --steps 3 --out a --profile new/trace.json"), 0);
  assert_contains(output, "new/trace.json holds the 2 steps");
  assert_string_equal(traced_runs("new/trace.json"),
                      "train 2, train 2, update 2, train 3, train 3, update 3, ");
  assert_int_equal(run("train --data m.tsv --steps 3 --out a --profile new/trace.json"), 0);
  assert_contains(messages, "--profile has nothing to write");
  assert_fails("train --data m.tsv --out b --profile m.tsv", 1, "a new file or an earlier trace");
  assert_fails("train --data m.tsv --out b --profile m.tsv/trace", 1, "the trace cannot be written");
  assert_false(path_exists("b/last.safetensors"));
  assert_fails("train --data m.tsv --steps 1 --out c --profile c/last.safetensors", 1, "an earlier trace");
  assert_int_equal(run("eval --data m.tsv --weights c/last.safetensors"), 0);
}

static void epochs_end_with_an_evaluation(void **state) {
  (void)state;
  assert_int_equal(run("train --data m.tsv --eval m.tsv --out a"), 0);
  assert_string_equal(column("a/metrics.jsonl", "step"), "1 2 3 4 5 6 7 8 ");
  assert_string_equal(column("a/eval.jsonl", "step"), "4 8 ");
  assert_int_equal(run("train --data m.tsv --eval m.tsv --out a"), 0);
  assert_contains(messages, "already at or past step 8");
  assert_int_equal(run("train --data m.tsv --eval m.tsv --out a --steps 13"), 0);
  assert_string_equal(column("a/eval.jsonl", "step"), "4 8 12 13 ");
  toy = toy_program((ToyOptions){.accumulation_steps = 3});
  assert_int_equal(run("train --data m.tsv --eval m.tsv --out b --epochs 4"), 0);
  assert_string_equal(column("b/eval.jsonl", "step"), "2 3 4 6 ");
  assert_fails("train --data m.tsv --out m.tsv/c --epochs 2147483647", 1,
               "give --steps, from 1 to 2147483647");
}

static void assert_same_run(const char *left, const char *right) {
  size_t left_length = 0, right_length = 0;
  const char *left_bytes =
      read_file(test_arena, join_path(test_arena, left, "last.safetensors"), &left_length);
  const char *right_bytes =
      read_file(test_arena, join_path(test_arena, right, "last.safetensors"), &right_length);
  assert_true(left_length > 0 && left_length == right_length);
  assert_memory_equal(left_bytes, right_bytes, left_length);
  const char *keys[] = {"step", "loss", "gradient_norm", "audio_seconds"};
  for (int index = 0; index < COUNT_OF(keys); index++)
    assert_string_equal(column(join_path(test_arena, left, "metrics.jsonl"), keys[index]),
                        column(join_path(test_arena, right, "metrics.jsonl"), keys[index]));
}

static float terminate_in_step_6(int step) {
  if (step == 5) raise(SIGTERM);
  return 1;
}

static void a_resumed_run_equals_an_unbroken_one(void **state) {
  (void)state;
  toy = toy_program((ToyOptions){.accumulation_steps = 3});
  assert_int_equal(run("train --data m.tsv --seed 3 --steps 11 --out whole --threads 1"), 0);
  assert_int_equal(run("train --data m.tsv --seed 3 --steps 3 --out broken --threads 3"), 0);
  // What a run leaves that is killed after its checkpoint.
  put_text("broken/metrics.jsonl",
           format_string(test_arena, "%s{\"step\": 4, \"loss\": 0}\n{\"step\": 5, \"lo",
                         read_file(test_arena, "broken/metrics.jsonl", NULL)));
  put_text("broken/last.safetensors.partial", "half");
  toy_hook = terminate_in_step_6;
  assert_fails("train --data m.tsv --seed 3 --steps 11 --out broken", EXIT_BY_SIGNAL + SIGTERM,
               "saved step 6");
  assert_int_equal(run("train --data m.tsv --seed 3 --steps 11 --out broken --eval m.tsv"), 0);
  assert_contains(messages, "resuming from broken/last.safetensors at step 6");
  assert_same_run("whole", "broken");
  assert_false(path_exists("broken/last.safetensors.partial"));
}

static void another_run_cannot_take_the_folder(void **state) {
  (void)state;
  assert_int_equal(run("train --data m.tsv --steps 2 --out a"), 0);
  assert_fails("train --data m.tsv --out a --seed 1", 1, "another --seed (0; now 1)");
  assert_fails("train --data m.tsv --data m.tsv --out a", 1, "other --data");
  int folder = open("a", O_RDONLY);
  assert_int_equal(flock(folder, LOCK_EX), 0);
  assert_fails("train --data m.tsv --out a", 1, "another run is training into this folder");
  close(folder);
  toy = toy_program((ToyOptions){.weight_count = 2});
  assert_fails("train --data m.tsv --out a", 1, "another model");
  toy = toy_program((ToyOptions){.fingerprint = "other rate"});
  assert_fails("train --data m.tsv --out a", 1, "another model or config");
  toy = toy_program((ToyOptions){.accumulation_steps = 2});
  assert_fails("train --data m.tsv --out a --steps 2", 0, "other batches (3 of 1x6, 2 of 2x12, 1 a step");
  assert_int_equal(run("eval --data m.tsv --weights a/last.safetensors"), 0);
  toy = toy_program((ToyOptions){.vocabulary = ENGLISH "-\n"});
  assert_fails("eval --data m.tsv --weights a/last.safetensors", 1, "another vocabulary");
  assert_string_equal(column("a/metrics.jsonl", "step"), "1 2 ");
}

static void unfit_weights_are_refused(void **state) {
  (void)state;
  put_weights("wide", 1, 2);
  assert_fails("eval --data m.tsv --weights wide", 1,
               "'dense/vars/0' is F32 [2] in the file and F32 [1] in the model");
  put_weights("nan", NAN, 1);
  assert_fails("train --data m.tsv --weights nan --out a", 1,
               "'dense/vars/0' has values that are not finite");
  assert_true(write_safetensors("none", &(SafetensorsTable){0}, &test_diagnostics));
  assert_fails("transcribe 0.wav --weights none", 1, "'norm/vars/2' is missing in the file");

  assert_int_equal(run("train --data m.tsv --steps 2 --out a"), 0);
  size_t length = 0;
  char *bytes = read_file(test_arena, "a/last.safetensors", &length);
  bytes[length - 4] ^= 1;
  assert_true(write_file(test_arena, "a/last.safetensors", bytes, length));
  assert_fails("train --data m.tsv --out a", 1, "the checkpoint is damaged");
  strstr(strstr(bytes + 8, "stapes_checkpoint"), "\"1\"")[1] = '2';
  assert_true(write_file(test_arena, "newer", bytes, length));
  assert_fails("eval --data m.tsv --weights newer", 1, "format version 2");
}

static void every_bad_row_is_named_before_step_1(void **state) {
  (void)state;
  put_toy_speech("long.wav", "_______________________");
  put_toy_speech("none.wav", "");
  put_text("bad.tsv", HEADER
           "0.wav\t1\tfour\n"
           "0.wav\t1\tseen\n"
           "0.wav\t1\tn\u00e9\n"
           "absent.wav\t1\ta\n"
           "none.wav\t1\ta\n"
           "long.wav\t1\tab\n"
           "1.wav\t1\tabcdefghijklm\n"
           "0.wav 1 a\n");
  assert_fails("train --data bad.tsv --out a", 1, "7 of 8 rows cannot be used; --skip-invalid");
  const char *causes[] = {"bad.tsv:3: error: the audio (0.400 s) gives 4 frames, and CTC needs 5",
                          "bad.tsv:4: error: the vocabulary lacks the character '\u00e9' (U+00E9)",
                          "bad.tsv:5: error: 'absent.wav' cannot be opened",
                          "bad.tsv:6: error: 'none.wav' has no samples",
                          "bad.tsv:7: error: no bucket holds 2.30 s with 2 tokens",
                          "compile with --data bad.tsv, or add 3x2 to --buckets",
                          "bad.tsv:8: error: no bucket holds 1.40 s with 13 tokens",
                          "bad.tsv:9: error: the row has 1 of the 3"};
  for (int index = 0; index < COUNT_OF(causes); index++) assert_contains(messages, causes[index]);
  assert_fails("train --data m.tsv --eval bad.tsv --out a", 1, causes[0]);
  assert_false(path_exists("a"));
  assert_fails("train --data bad.tsv --out a --skip-invalid", 0, "bad.tsv:4: warning: the vocabulary lacks");
  assert_string_equal(column("a/metrics.jsonl", "audio_seconds"), "0.4 0.4 ");
  assert_int_equal(run("transcribe --weights w long.wav"), 0);
}

static float overflow_in_step_2_and_from_5(int step) { return step == 1 || step >= 4 ? NAN : 1; }

static void gradients_that_stay_infinite_stop_the_run(void **state) {
  (void)state;
  toy_hook = overflow_in_step_2_and_from_5;
  assert_fails("train --data m.tsv --steps 4 --out a", 0, "step 2: the gradient is not finite");
  assert_contains(messages, "its rows were m.tsv:");
  assert_contains(column("a/metrics.jsonl", "gradient_norm"), " nan ");
  assert_fails("train --data m.tsv --steps 99 --out a", 1,
               "not finite in the last 5 steps; the last checkpoint is kept");
  assert_fails("train --data m.tsv --steps 99 --out b", 1, "step 9: the gradient is not finite");
  assert_fails("train --data m.tsv --steps 4 --out a", 0, "at step 4");
}

static float remove_audio_in_step_1(int step) {
  if (step == 0) unlink("0.wav");
  return 1;
}

static void audio_lost_during_a_run_costs_no_work(void **state) {
  (void)state;
  assert_int_equal(run("train --data m.tsv --steps 20 --out whole"), 0);
  toy_hook = remove_audio_in_step_1;
  assert_fails("train --data m.tsv --steps 20 --out broken", 1, "m.tsv:2: error: '0.wav' cannot be opened");
  put_toy_speech("0.wav", "o_ne");
  assert_fails("train --data m.tsv --steps 20 --out broken", 0, "resuming");
  assert_same_run("whole", "broken");
}

static void usage_errors_exit_with_2(void **state) {
  (void)state;
  const char *cases[][2] = {{"trian", "did you mean train?"},
                            {"train --data m.tsv", "train needs --out DIR"},
                            {"train --data --out a", "--data needs a value"},
                            {"train --data m.tsv --out a --step 1", "did you mean --steps?"},
                            {"train --data m.tsv --out a --out b", "--out is given twice"},
                            {"train --data m.tsv --out a --steps=1e3", "--steps takes a whole number"},
                            {"train --data m.tsv --out a --steps 2147483648", "from 1 to 2147483647"},
                            {"eval --data m.tsv --weights w --beam 4097", "from 1 to 4096"},
                            {"train --data m.tsv --out a --seed -1", "--seed takes a whole number from 0"},
                            {"train --data m.tsv --out a --steps 1 --epochs 1", "not both"},
                            {"train --data m.tsv other.tsv --out a", "not 'other.tsv'"},
                            {"eval --data m.tsv --weights w --alpha 1,5", "takes a number from 0 to 1000"},
                            {"transcribe --weights w", "at least one audio file"},
                            {"transcribe --weights w - -", "only once"},
                            {"transcribe --weights w - --format ass", "takes text|json|srt|vtt, not 'ass'"},
                            {"transcribe --weights w - --json --format text", "another --format"},
                            {"transcribe --weights w a b --format srt", "one recording"},
                            {"transcribe --weights w a --format vtt --n-best 2", "no place for --n-best"},
                            {"transcribe --weights w a --beam 2 --n-best 3", "as wide"},
                            {"transcribe --weights w a --rate 8000", "describe --raw audio"},
                            {"info --json=yes", "--json takes no value"},
                            {"info --threads 2", "info has no option --threads"}};
  for (int index = 0; index < COUNT_OF(cases); index++)
    assert_fails(cases[index][0], EXIT_USAGE, cases[index][1]);
  assert_int_equal(run("--help"), 0);
  assert_contains(output, "transcribe");
  assert_int_equal(run("train --help"), 0);
  assert_contains(output, "--skip-invalid");
}

#define CORPUS_TEST(test) cmocka_unit_test_setup_teardown(test, enter_corpus, leave_scratch)

int main(void) {
  const struct CMUnitTest tests[] = {CORPUS_TEST(info_reports_the_plan),
                                     CORPUS_TEST(eval_and_transcribe_keep_their_order),
                                     CORPUS_TEST(neighbouring_files_share_a_batch_if_a_bucket_holds_them),
                                     CORPUS_TEST(a_step_averages_over_utterances),
                                     CORPUS_TEST(a_trace_numbers_its_steps_and_replaces_only_a_trace),
                                     CORPUS_TEST(epochs_end_with_an_evaluation),
                                     CORPUS_TEST(a_resumed_run_equals_an_unbroken_one),
                                     CORPUS_TEST(another_run_cannot_take_the_folder),
                                     CORPUS_TEST(unfit_weights_are_refused),
                                     CORPUS_TEST(every_bad_row_is_named_before_step_1),
                                     CORPUS_TEST(gradients_that_stay_infinite_stop_the_run),
                                     CORPUS_TEST(audio_lost_during_a_run_costs_no_work),
                                     CORPUS_TEST(usage_errors_exit_with_2)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
