// `stapes train` and `stapes test`: each finds its data, compiles a program for this machine, and runs it.
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/datasets.h"
#include "cli/pretrained/weights.h"
#include "cli/run_device.h"
#include "cli/run_folder.h"
#include "cli/shared_program.h"
#include "cli/training_settings.h"
#include "cli/weight_files.h"
#include "codegen/tools.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/recognizer/json_output.h"
#include "runtime/replicas/launch.h"

// ---- Data

static int find_manifests(Arena *arena, const DatasetSpec *dataset, Words *paths) {
  for (int index = 0; index < dataset->manifest_count; index++)
    if (missing_manifest(arena, &dataset->manifests[index]) == NULL)
      APPEND(arena, *paths, dataset->manifests[index].path);
  return paths->count;
}

static const char *describe_shards(Arena *arena, const DatasetSpec *dataset) {
  PathSpec folder = dataset->tfrecords_dir;
  if (folder.undefined_variable != NULL)
    return format_string(arena, "its tfrecords_dir needs --%s", folder.undefined_variable);
  if (folder.path == NULL) return "it has no tfrecords_dir";
  return format_string(arena, "there is no %s*.tfrecord", join_path(arena, folder.path, dataset->stage));
}

static void warn_of_missing_manifests(const Invocation *invocation, const DatasetSpec *dataset) {
  for (int index = 0; index < dataset->manifest_count; index++) {
    const char *problem = missing_manifest(invocation->arena, &dataset->manifests[index]);
    if (problem != NULL)
      report_warning(invocation->diagnostics, dataset->manifests[index].location, "%s", problem);
  }
}

// As TensorFlowASR does, it goes on without the manifests that are missing. Where that would first write
// shards from the manifests, this reads them as they are. No file at all is for the caller to report.
static Words choose_files(const Invocation *invocation, const DatasetSpec *dataset, bool may_take_shards) {
  Arena *arena = invocation->arena;
  DatasetType type = invocation->arguments.run.dataset_type;
  Words manifests = {0}, shards = {0};
  find_manifests(arena, dataset, &manifests);
  bool wants_shards = type == DATASET_TFRECORD || (type == DATASET_ANY && manifests.count == 0);
  if (wants_shards && may_take_shards && find_shards(arena, dataset, &shards) > 0) return shards;
  warn_of_missing_manifests(invocation, dataset);
  if (type == DATASET_TFRECORD && may_take_shards && manifests.count + dataset->manifest_count > 0)
    fprintf(invocation->diagnostics->stream, "note: '%s' has no shards (%s)%s\n", dataset->name,
            describe_shards(arena, dataset),
            manifests.count > 0 ? ", so its manifests are read, and none are written" : "");
  return manifests;
}

// The compiler is to plan for just these files. Metadata describes only the config's own.
static Words settle_files(const Invocation *invocation, DatasetSpec *dataset, Words given,
                          bool may_take_shards) {
  Words files = given.count > 0 ? given : choose_files(invocation, dataset, may_take_shards);
  PathSpec *manifests = NEW_ARRAY(invocation->arena, PathSpec, files.count);
  for (int index = 0; index < files.count; index++) manifests[index].path = files.items[index];
  dataset->manifests = manifests;
  dataset->manifest_count = files.count;
  dataset->tfrecords_dir = (PathSpec){0};
  if (given.count > 0) dataset->metadata = (PathSpec){0};
  return files;
}

static bool check_given(const Invocation *invocation, Words paths) {
  for (int index = 0; index < paths.count; index++) {
    const char *problem = missing_manifest(invocation->arena, &(PathSpec){.path = paths.items[index]});
    if (problem != NULL) return report_error(invocation->diagnostics, NOWHERE, "%s", problem);
  }
  return true;
}

// ---- The program's command line

static void add_path(Arena *arena, Words *command, const char *option, const char *path) {
  APPEND(arena, *command, format_string(arena, "--%s=%s", option, path));
}

static void add_paths(Arena *arena, Words *command, const char *option, Words paths) {
  for (int index = 0; index < paths.count; index++) add_path(arena, command, option, paths.items[index]);
}

static void add_number(Arena *arena, Words *command, const char *option, int number, int unset) {
  if (number != unset) APPEND(arena, *command, format_string(arena, "--%s=%d", option, number));
}

static Words start_command(const Invocation *invocation, const char *name, Words data) {
  const Arguments *arguments = &invocation->arguments;
  Arena *arena = invocation->arena;
  Words command = {0};
  APPEND(arena, command, arguments->output);
  APPEND(arena, command, name);
  add_paths(arena, &command, "data", data);
  add_number(arena, &command, "threads", arguments->run.threads, 0);
  const GpuList *gpus = &arguments->run.gpus;
  Text list = text_create(arena);
  for (int index = 0; index < gpus->count; index++)
    text_print(&list, "%s%d", index > 0 ? "," : "", gpus->items[index]);
  if (gpus->count > 0)
    add_path(arena, &command, arguments->command == RUN_TRAIN ? "devices" : "device", list.bytes);
  if (arguments->run.skip_invalid) APPEND(arena, command, "--skip-invalid");
  return command;
}

static bool cannot_run(const Invocation *invocation, int cause) {
  return report_error(invocation->diagnostics, (Location){invocation->arguments.output, 0},
                      "cannot run the program: %s", strerror(cause));
}

static bool make_folder(const Invocation *invocation, const char *folder) {
  return (make_folders(invocation->arena, folder) && access(folder, W_OK) == 0) ||
         report_error(invocation->diagnostics, (Location){folder, 0}, "cannot write there: %s",
                      strerror(errno));
}

static Spec *begin_run(Invocation *invocation) {
  const RunFlags *run = &invocation->arguments.run;
  if (!check_given(invocation, run->data) || !check_given(invocation, run->eval) ||
      !choose_run_device(invocation->arena, invocation->diagnostics, &invocation->arguments))
    return NULL;
  return load_spec(invocation);
}

// ---- Training

// The program takes this process's place: signals reach it, and the compiler's memory is freed.
static bool become_training(const Invocation *invocation, Words data, Words eval) {
  Arena *arena = invocation->arena;
  const RunFlags *run = &invocation->arguments.run;
  Words command = start_command(invocation, "train", data);
  add_paths(arena, &command, "eval", eval);
  add_path(arena, &command, "out", run->modeldir);
  add_number(arena, &command, "steps", run->steps, 0);
  add_number(arena, &command, "epochs", run->epochs, 0);
  add_number(arena, &command, "seed", run->seed, 0);
  add_number(arena, &command, "verbose", run->verbose, 1);
  add_number(arena, &command, "timeout-seconds", run->timeout_seconds, 0);
  if (run->given_weights != NULL) add_path(arena, &command, "weights", run->given_weights);
  if (run->checkpoint_seconds != NULL)
    add_path(arena, &command, "checkpoint-seconds", run->checkpoint_seconds);
  if (run->clean) APPEND(arena, command, "--clean");
  APPEND(arena, command, NULL);
  fflush(NULL);
  execv(command.items[0], (char *const *)command.items);
  return cannot_run(invocation, errno);
}

static bool compile_and_train(const Invocation *given, HeldMessages *held) {
  Invocation invocation = *given;
  const RunFlags *run = &invocation.arguments.run;
  Spec *spec = begin_run(&invocation);
  if (spec == NULL) return false;
  if (run->ga_steps > 0) spec->learning.ga_steps = run->ga_steps;
  Words data = settle_files(&invocation, &spec->data.train, run->data, true);
  if (data.count == 0)
    return report_error(
        invocation.diagnostics, spec->data.train.location,
        "there is no training data; check --datadir and --dataset-type, or give --data MANIFEST");
  bool wants_evaluation = spec->data.eval.manifest_count > 0;
  Words eval = settle_files(&invocation, &spec->data.eval, run->eval, true);
  if (wants_evaluation && eval.count == 0)
    report_warning(invocation.diagnostics, spec->data.eval.location, "training goes on without evaluation");
  spec->data.test_count = 0;
  invocation.arguments.output = format_string(invocation.arena, "%s/program", run->modeldir);
  int lock = -1;
  bool trained = make_folder(&invocation, run->modeldir) && check_output(&invocation) &&
                 check_run_folder(&invocation, spec, run->modeldir, &lock) &&
                 compile_once(&invocation, spec, held) && become_training(&invocation, data, eval);
  if (lock >= 0) close(lock);
  return trained;
}

// Returns only after an error.
bool run_train(const Invocation *given) {
  int replica = find_job_launch().index;
  HeldMessages held = {0};
  if (replica > 0) hold_messages(&held, given->diagnostics);
  bool trained = compile_and_train(given, &held);
  show_held_errors(&held, replica);
  release_messages(&held);
  return trained;
}

// ---- Testing

typedef struct {
  const char *name;
  Words files;
} TestSet;

typedef LIST(TestSet) TestSets;

static bool have_same_shards(const DatasetSpec *left, const DatasetSpec *right) {
  return left->tfrecords_dir.path != NULL && right->tfrecords_dir.path != NULL &&
         same_string(left->tfrecords_dir.path, right->tfrecords_dir.path) &&
         same_string(left->stage, right->stage);
}

// TensorFlowASR's own test sets share a stage and a folder, so their shards cannot be told apart.
static bool may_take_shards(const Invocation *invocation, const DataSpec *data, int index) {
  const DatasetSpec *dataset = &data->tests[index];
  Arena *arena = invocation->arena;
  if (find_shards(arena, dataset, &(Words){0}) == 0) return true;
  for (int other = 0; other < data->test_count; other++) {
    if (other == index || !have_same_shards(dataset, &data->tests[other])) continue;
    bool takes_them = other > index && find_manifests(arena, dataset, &(Words){0}) == 0;
    if (invocation->arguments.run.dataset_type == DATASET_TFRECORD)
      report_warning(invocation->diagnostics, dataset->location,
                     "'%s' has the same shards as '%s', %s; give each a stage of its own", dataset->name,
                     data->tests[other].name,
                     takes_them ? "and stands for both" : "so its manifests are read");
    return takes_them;
  }
  return true;
}

static const char *file_stem(Arena *arena, const char *path) {
  if (ends_with(path, "/")) return file_stem(arena, copy_string(arena, path, strlen(path) - 1));
  const char *slash = strrchr(path, '/'), *name = slash != NULL ? slash + 1 : path, *dot = strrchr(name, '.');
  return copy_string(arena, name, dot != NULL && dot != name ? (size_t)(dot - name) : strlen(name));
}

// A set's name is part of a file's, so it must not lead to another folder.
static const char *without_slashes(Arena *arena, const char *name) {
  char *copy = format_string(arena, "%s", name);
  for (char *slash = strchr(copy, '/'); slash != NULL; slash = strchr(slash, '/')) *slash = '_';
  return copy;
}

static const char *unused_name(Arena *arena, TestSets sets, const char *name) {
  for (int index = 0; index < sets.count; index++)
    if (same_string(without_slashes(arena, sets.items[index].name), without_slashes(arena, name)))
      return unused_name(arena, sets, format_string(arena, "%s-%d", name, sets.count + 1));
  return name;
}

// Leaves the spec with no other data.
static TestSets choose_test_sets(const Invocation *invocation, Spec *spec) {
  Arena *arena = invocation->arena;
  Words given = invocation->arguments.run.data;
  int count = given.count > 0 ? 1 : spec->data.test_count;
  DatasetSpec *datasets = NEW_ARRAY(arena, DatasetSpec, count);
  TestSets sets = {0};
  for (int index = 0; index < count; index++) {
    datasets[index] = given.count > 0 ? (DatasetSpec){.name = "test"} : spec->data.tests[index];
    Words files = settle_files(invocation, &datasets[index], given,
                               given.count == 0 && may_take_shards(invocation, &spec->data, index));
    if (files.count > 0)
      APPEND(arena, sets, (TestSet){unused_name(arena, sets, datasets[index].name), files});
  }
  spec->data = (DataSpec){.tests = datasets, .test_count = count};
  return sets;
}

static bool score_set(const Invocation *invocation, TestSet set, const char *weights, bool is_first) {
  Arena *arena = invocation->arena;
  const RunFlags *run = &invocation->arguments.run;
  Words command = start_command(invocation, "test", set.files);
  add_path(arena, &command, "weights", weights);
  add_path(arena, &command, "results",
           format_string(arena, "%s/%s-%s.tsv", run->outputdir, without_slashes(arena, set.name),
                         file_stem(arena, run->weights)));
  if (run->json) {
    APPEND(arena, command, "--json");
    json_t *name = json_text(set.name);
    fputs(is_first ? "{" : ",", stdout);
    json_dumpf(name, stdout, JSON_ENCODE_ANY);
    fputs(": ", stdout);
    json_decref(name);
  } else {
    printf("%s%s\n", is_first ? "" : "\n", set.name);
  }
  APPEND(arena, command, NULL);
  fflush(NULL);
  int cause = run_tool(command.items);
  return cause > 0 ? cannot_run(invocation, cause) : cause == 0;
}

static void outlive_signal(int number) { (void)number; }

static bool score_sets(const Invocation *invocation, const Spec *spec, TestSets sets, const char *weights,
                       const char *converted) {
  bool converts = is_keras_file(weights);
  if ((converts && !import_keras_weights(invocation, spec, weights, converted)) ||
      !compile_spec(invocation, spec))
    return false;
  // Ctrl-C ends the program, and this process stays to remove it.
  sigaction(SIGINT, &(struct sigaction){.sa_handler = outlive_signal}, NULL);
  for (int index = 0; index < sets.count; index++)
    if (!score_set(invocation, sets.items[index], converts ? converted : weights, index == 0)) return false;
  if (invocation->arguments.run.json) puts("}");
  return true;
}

bool run_test(const Invocation *given) {
  Invocation invocation = *given;
  Arena *arena = invocation.arena;
  const RunFlags *run = &invocation.arguments.run;
  const char *weights = run->weights != NULL ? find_weights(&invocation, run->weights) : NULL;
  Spec *spec = weights == NULL || check_weight_file(&invocation, weights) ? begin_run(&invocation) : NULL;
  if (spec != NULL && weights == NULL)
    weights = invocation.arguments.run.weights = own_weights(&invocation, spec);
  if (spec == NULL || weights == NULL) return false;
  spec->learning.pretrained = (PathSpec){0};
  spec->learning.callbacks = (CallbacksSpec){0};
  TestSets sets = choose_test_sets(&invocation, spec);
  if (sets.count == 0)
    return report_error(invocation.diagnostics, (Location){run->config, 0},
                        "there is no test data; check test_dataset_configs, --datadir and --dataset-type, or "
                        "give --data MANIFEST");
  char *folder = format_string(arena, "%s/.stapes-XXXXXX", run->outputdir);
  if (!make_folder(&invocation, run->outputdir)) return false;
  if (mkdtemp(folder) == NULL)
    return report_error(invocation.diagnostics, (Location){folder, 0}, "cannot be made: %s", strerror(errno));
  const char *converted = join_path(arena, folder, "weights.safetensors");
  invocation.arguments.output = join_path(arena, folder, "program");
  bool scored = score_sets(&invocation, spec, sets, weights, converted);
  unlink(converted);
  unlink(invocation.arguments.output);
  rmdir(folder);
  return scored;
}
