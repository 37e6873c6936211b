#include "cli/run_flags.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/commands.h"
#include "cli/inference_options.h"

typedef struct Flag Flag;
typedef bool ReadFlag(OptionReader *reader, const Flag *flag, const char *value);

enum { TRAIN = 1, TEST = 2, BOTH = TRAIN | TEST, REPEATS = 4, IS_SWITCH = 8 };

struct Flag {
  const char *name, *value_name;
  int traits;
  ReadFlag *read;
  const char *help;
  size_t field;
  int least;
  ReadOption *option;  // As another command reads it.
};

static void *field_of(const OptionReader *reader, const Flag *flag) {
  return (char *)reader->arguments + flag->field;
}

static bool has_no_effect(OptionReader *reader, const char *reason) {
  report_warning(reader->diagnostics, NOWHERE, "--%s has no effect: %s", reader->option, reason);
  return true;
}

static void set_variable(OptionReader *reader, const char *name, const char *value) {
  APPEND(reader->arena, reader->arguments->variables, format_string(reader->arena, "%s=%s", name, value));
}

static bool read_as_option(OptionReader *reader, const Flag *flag, const char *value) {
  return flag->option(reader, value);
}

static bool read_path(OptionReader *reader, const Flag *flag, const char *value) {
  value = expand_home(reader->arena, value);
  if (strstr(value, "://") != NULL) return bad_value(reader, "a path on this machine", value);
  if ((flag->traits & REPEATS) != 0)
    APPEND(reader->arena, *(Words *)field_of(reader, flag), value);
  else
    *(const char **)field_of(reader, flag) = value;
  return true;
}

static bool read_folder(OptionReader *reader, const Flag *flag, const char *value) {
  if (!read_path(reader, flag, value)) return false;
  set_variable(reader, flag->name, *(const char **)field_of(reader, flag));
  return true;
}

static bool parse_number(OptionReader *reader, const char *value, int least, int *number) {
  char *end = NULL;
  long long parsed = strtoll(value, &end, 10);
  *number = (int)parsed;
  return (isdigit((unsigned char)value[0]) && *end == '\0' && parsed >= least && parsed <= INT32_MAX) ||
         bad_value(reader, format_string(reader->arena, "a whole number from %d", least), value);
}

static bool read_number(OptionReader *reader, const Flag *flag, const char *value) {
  return parse_number(reader, value, flag->least, field_of(reader, flag));
}

static bool read_seconds(OptionReader *reader, const Flag *flag, const char *value) {
  char *end = NULL;
  double seconds = strtod(value, &end);
  *(const char **)field_of(reader, flag) = value;
  return (*end == '\0' && seconds >= 0 && seconds <= INT32_MAX) ||
         bad_value(reader, "a number from 0", value);
}

static bool is_truth(const char *value) { return strcasecmp(value, "true") == 0 || same_string(value, "1"); }
static bool is_untruth(const char *value) {
  return strcasecmp(value, "false") == 0 || same_string(value, "0");
}

static bool read_switch(OptionReader *reader, const Flag *flag, const char *value) {
  *(bool *)field_of(reader, flag) = is_truth(value);
  return true;
}

// The value is its index among the words of `value_name`.
static bool read_choice(OptionReader *reader, const Flag *flag, const char *value) {
  char *rest = format_string(reader->arena, "%s", flag->value_name);
  for (int index = flag->least; rest != NULL; index++) {
    if (strcasecmp(strsep(&rest, "|"), value) != 0) continue;
    *(int *)field_of(reader, flag) = index;
    return true;
  }
  return bad_value(reader, flag->value_name, value);
}

static bool read_devices(OptionReader *reader, const Flag *flag, const char *value) {
  const char *wanted = parse_gpu_list(value, field_of(reader, flag));
  return wanted == NULL || bad_value(reader, wanted, value);
}

static bool read_jit_compile(OptionReader *reader, const Flag *flag, const char *value) {
  (void)flag;
  return is_truth(value) || has_no_effect(reader, "a model is always compiled");
}

static bool read_dataset_cache(OptionReader *reader, const Flag *flag, const char *value) {
  (void)flag;
  return !is_truth(value) || has_no_effect(reader, "audio is decoded ahead of each step");
}

static bool read_steps_per_execution(OptionReader *reader, const Flag *flag, const char *value) {
  int steps = 0;
  return parse_number(reader, value, flag->least, &steps) &&
         (steps == 1 || has_no_effect(reader, "there is no Python between steps"));
}

static bool read_tpu_flag(OptionReader *reader, const Flag *flag, const char *value) {
  (void)flag;
  return is_untruth(value) || has_no_effect(reader, "stapes does not run on TPUs");
}

#define RUN(member) .field = offsetof(Arguments, run.member)
static const Flag flags[] = {
    {"config-path", "FILE", BOTH, read_path, "the config", RUN(config)},
    {"modeldir", "DIR", BOTH, read_folder, "the run's folder, and a template variable", RUN(modeldir)},
    {"datadir", "DIR", BOTH, read_folder, "a template variable", RUN(datadir)},
    {"repodir", "DIR", BOTH, read_folder, "a template variable, and where imports start", RUN(repodir)},
    {"dataset-type", "tfrecord|slice|generator", BOTH, read_choice,
     "shards, or manifests (default: manifests if there are any)", RUN(dataset_type), 1},
    {"h5", "FILE", TEST, read_path, "a Keras .weights.h5 file, or a checkpoint (default: a folder's own)",
     RUN(weights)},
    {"outputdir", "DIR", TEST, read_path, "where each test set's results go", RUN(outputdir)},
    {"bs", "N", BOTH, read_as_option, "utterances in each replica's batch (default: the config's)",
     .option = take_batch_size},
    {"ga-steps", "N", TRAIN, read_number, "batches in a step (default: the config's)", RUN(ga_steps), 1},
    {"mxp", "none|auto|strict|strict_auto", BOTH, read_choice, "all but none are bf16, on a GPU that has it",
     RUN(mixed_precision)},
    {"device-type", "gpu|cpu|tpu", BOTH, read_choice, "default: GPUs if there are any", RUN(device_type), 1},
    {"devices", "[N,...]", BOTH, read_devices, "which GPUs (default: all; test takes the first)", RUN(gpus)},
    {"verbose", "0|1|2", TRAIN, read_choice, "no progress, by step (the default), or by epoch", RUN(verbose)},
    {"clean", "", TRAIN | IS_SWITCH, read_switch, "start anew, in place of the run in modeldir", RUN(clean)},
    {"jit-compile", "", BOTH | IS_SWITCH, read_jit_compile, .help = "always on"},
    {"dataset-cache", "", BOTH | IS_SWITCH, read_dataset_cache, .help = "no effect"},
    {"spx", "N", TRAIN, read_steps_per_execution, "no effect", .least = 1},
    {"tpu-address", "NAME", TRAIN, read_tpu_flag, .help = "no effect"},
    {"tpu-vm", "", TRAIN | IS_SWITCH, read_tpu_flag, .help = "no effect"},
    // The rest are not TensorFlowASR's.
    {"steps", "N", TRAIN, read_number, "optimizer steps in all", RUN(steps), 1},
    {"epochs", "N", TRAIN, read_number, "epochs in all (default: the config's)", RUN(epochs), 1},
    {"seed", "N", TRAIN, read_number, "of weights, shuffles and dropout (default: 0)", RUN(seed)},
    {"weights", "FILE", BOTH, read_path, "a checkpoint for a new run to start from; for test, as --h5",
     RUN(given_weights)},
    {"checkpoint-seconds", "X", TRAIN, read_seconds,
     "between checkpoints (default: 60, more if saving is slow)", RUN(checkpoint_seconds)},
    {"data", "MANIFEST", BOTH | REPEATS, read_path, "in place of the config's data; repeatable", RUN(data)},
    {"eval", "MANIFEST", TRAIN | REPEATS, read_path, "in place of its evaluation data; repeatable",
     RUN(eval)},
    {"skip-invalid", "", BOTH | IS_SWITCH, read_switch, "go on without rows that cannot be used",
     RUN(skip_invalid)},
    {"threads", "N", BOTH, read_number, "changes no result (default: every processor allowed)", RUN(threads),
     1},
    {"timeout-seconds", "N", TRAIN, read_number, "how long a replica waits for the others (default: 600)",
     RUN(timeout_seconds), 1},
    {"local-batch-norm", "", TRAIN | IS_SWITCH, read_switch, "as for compile",
     .field = offsetof(Arguments, local_batch_norm)},
    {"json", "", TEST | IS_SWITCH, read_switch, "print one JSON document", RUN(json)},
    {"set", "KEY.PATH=VALUE", BOTH | REPEATS, read_as_option, "overrides a config value; repeatable",
     .option = take_override},
    {"var", "NAME=VALUE", BOTH | REPEATS, read_as_option,
     "a template variable with a flag's name; repeatable", .option = take_variable},
    {"buckets", "N|SECONDSxTOKENS,...", BOTH, read_as_option, "as for compile", .option = take_buckets},
    {"memory", "SIZE", TRAIN, read_as_option, "as for compile", .option = take_memory},
    {"precision", "f32|tf32|bf16", BOTH, read_as_option, "in place of --mxp", .option = take_precision},
};

static bool is_taken(CommandKind command, const Flag *flag) {
  return (flag->traits & (command == RUN_TRAIN ? TRAIN : TEST)) != 0;
}

void describe_run_flags(Arena *arena, CommandKind command, CommandUsage *usage) {
  for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
    if (is_taken(command, flag))
      APPEND(
          arena, usage->options,
          (OptionUsage){flag->name, flag->value_name, flag->help, .repeats = (flag->traits & REPEATS) != 0});
  usage->note = "A name may have _ for -. Any other --NAME=VALUE sets a template variable.";
}

typedef struct {
  OptionReader *reader;
  bool given[COUNT_OF(flags)];
} FlagParser;

static char *respelt(Arena *arena, const char *name, char from, char into) {
  char *copy = format_string(arena, "%s", name);
  for (char *mark = strchr(copy, from); mark != NULL; mark = strchr(mark, from)) *mark = into;
  return copy;
}

static const Flag *find_flag(const char *name) {
  for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
    if (same_string(flag->name, name)) return flag;
  return NULL;
}

static bool read_flag(FlagParser *parser, const Flag *flag, const char *value) {
  OptionReader *reader = parser->reader;
  CommandKind command = reader->arguments->command;
  reader->option = flag->name;
  if (!is_taken(command, flag))
    return has_no_effect(reader, command == RUN_TEST ? "it is for train" : "it is for test");
  if (parser->given[flag - flags] && (flag->traits & REPEATS) == 0)
    return report_error(reader->diagnostics, NOWHERE, "--%s is given twice", flag->name);
  parser->given[flag - flags] = true;
  if ((flag->traits & IS_SWITCH) != 0 && value == NULL) value = "True";
  if (value == NULL || value[0] == '\0')
    return report_error(reader->diagnostics, NOWHERE, "--%s needs a value: %s", flag->name, flag->value_name);
  if (same_string(value, "None")) return true;
  if ((flag->traits & IS_SWITCH) != 0 && !is_truth(value) && !is_untruth(value))
    return bad_value(reader, "True or False", value);
  return flag->read(reader, flag, value);
}

static bool read_variable(OptionReader *reader, const char *name, const char *value) {
  if (name[0] == '\0') return report_error(reader->diagnostics, NOWHERE, "a flag has no name");
  Words names = {0};
  for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
    if (is_taken(reader->arguments->command, flag) && strlen(flag->name) > 4)
      APPEND(reader->arena, names, flag->name);
  const char *suggestion = suggest_name(reader->arena, name, "--", names.items, names.count);
  if (suggestion[0] != '\0')
    report_warning(reader->diagnostics, NOWHERE, "--%s only sets a template variable%s", name, suggestion);
  set_variable(reader, respelt(reader->arena, name, '-', '_'),
               value != NULL ? expand_home(reader->arena, value) : "True");
  return true;
}

// A word after a switch is its value only if it is a truth.
static bool is_value_for(const Flag *flag, const char *word) {
  if (word == NULL || starts_with(word, "--")) return false;
  return flag == NULL || (flag->traits & IS_SWITCH) == 0 || is_truth(word) || is_untruth(word);
}

// Moves `*index` past a value that it takes from the next word.
static bool read_word(FlagParser *parser, int count, char **words, int *index) {
  Arena *arena = parser->reader->arena;
  const char *word = words[*index] + 2;
  size_t length = strcspn(word, "=");
  const char *name = respelt(arena, copy_string(arena, word, length), '_', '-');
  const char *value = word[length] == '=' ? word + length + 1 : NULL;
  const Flag *flag = find_flag(name);
  const Flag *denied = starts_with(name, "no") ? find_flag(name + 2 + (name[2] == '-')) : NULL;
  if (denied != NULL && (denied->traits & IS_SWITCH) != 0 && value == NULL)
    return read_flag(parser, denied, "False");
  if (value == NULL && is_value_for(flag, *index + 1 < count ? words[*index + 1] : NULL))
    value = words[++*index];
  return flag != NULL ? read_flag(parser, flag, value) : read_variable(parser->reader, name, value);
}

// Words without a flag fill, in order, the required arguments of TensorFlowASR's script that are still unset.
static bool read_operands(FlagParser *parser, Words operands) {
  static const char *const for_train[] = {"config-path", "modeldir", "datadir", "dataset-type"};
  static const char *const for_test[] = {"config-path", "dataset-type", "datadir", "outputdir"};
  const char *const *names = parser->reader->arguments->command == RUN_TRAIN ? for_train : for_test;
  int used = 0;
  for (int index = 0; index < COUNT_OF(for_train) && used < operands.count; index++) {
    const Flag *flag = find_flag(names[index]);
    if (!parser->given[flag - flags] && !read_flag(parser, flag, operands.items[used++])) return false;
  }
  return used == operands.count ||
         report_error(parser->reader->diagnostics, NOWHERE, "'%s' belongs to no flag", operands.items[used]);
}

static bool check_flags(OptionReader *reader) {
  RunFlags *run = &reader->arguments->run;
  Diagnostics *diagnostics = reader->diagnostics;
  bool trains = reader->arguments->command == RUN_TRAIN;
  if (run->weights != NULL && run->given_weights != NULL)
    return report_error(diagnostics, NOWHERE, "give --h5 or --weights, not both");
  if (!trains && run->given_weights != NULL) run->weights = run->given_weights;
  if (trains && (run->config == NULL || run->modeldir == NULL))
    return report_error(diagnostics, NOWHERE, "train needs --config-path FILE and --modeldir DIR");
  if (!trains && (run->config == NULL || run->outputdir == NULL ||
                  (run->weights == NULL && !has_own_weights(reader->arena, reader->arguments, run->config))))
    return report_error(diagnostics, NOWHERE, "test needs --config-path FILE, --h5 FILE and --outputdir DIR");
  if (run->steps > 0 && run->epochs > 0)
    return report_error(diagnostics, NOWHERE, "give --steps or --epochs, not both");
  if (run->mixed_precision != 0 && reader->arguments->device.precision_name != NULL)
    return report_error(diagnostics, NOWHERE, "give --mxp or --precision, not both");
  APPEND(reader->arena, reader->arguments->operands, run->config);
  return true;
}

bool read_run_flags(OptionReader *reader, int count, char **words, bool *wants_help) {
  for (int index = 0; index < count; index++)
    *wants_help |= same_string(words[index], "--help") || same_string(words[index], "-h");
  if (*wants_help) return false;
  reader->arguments->run = (RunFlags){.verbose = 1};
  FlagParser parser = {.reader = reader};
  Words operands = {0};
  for (int index = 0; index < count; index++) {
    if (words[index][0] != '-')
      APPEND(reader->arena, operands, words[index]);
    else if (words[index][1] != '-')
      return report_error(reader->diagnostics, NOWHERE, "'%s' is no flag; flags start with --", words[index]);
    else if (!read_word(&parser, count, words, &index))
      return false;
  }
  return read_operands(&parser, operands) && check_flags(reader);
}
