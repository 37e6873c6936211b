#include "runtime/main/command_line.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/data/wav.h"
#include "runtime/transcripts/writer.h"

static const struct {
  const char *name, *usage, *summary;
} commands[] = {
    [COMMAND_TRAIN] = {"train", "--data MANIFEST --out DIR", "Trains the model, or resumes the run in DIR."},
    [COMMAND_EVAL] = {"eval", "--data MANIFEST --weights FILE",
                      "Prints transcripts, the loss and error rates."},
    [COMMAND_TEST] = {"test", "--data MANIFEST --weights FILE --results FILE",
                      "Writes TensorFlowASR's results file, and prints WER, CER, MER, WIL and WIP."},
    [COMMAND_TRANSCRIBE] = {"transcribe", "--weights FILE AUDIO...",
                            "Prints what each file says; - is standard input."},
    [COMMAND_INFO] = {"info", "", "Prints the model's size, memory and buckets."},
};

enum {
  TRAIN = 1 << COMMAND_TRAIN,
  EVAL = 1 << COMMAND_EVAL,
  TEST = 1 << COMMAND_TEST,
  TRANSCRIBE = 1 << COMMAND_TRANSCRIBE,
  INFO = 1 << COMMAND_INFO,
};

typedef enum { FLAG, NUMBER, REAL, CHOICE, PATH, PATHS } OptionKind;

typedef struct {
  const char *name, *value_name;
  OptionKind kind;
  size_t field;
  int taken_by, needed_by;
  int32_t lowest, highest;
  const char *help;
} Option;

#define FIELD(name) offsetof(ProgramArguments, name)
static const Option options[] = {
    {"--data", "MANIFEST", PATHS, FIELD(data), TRAIN | EVAL | TEST, TRAIN | EVAL | TEST,
     .help = "a TSV, CSV or JSON lines file, a Kaldi or LibriSpeech folder, or shards; repeatable"},
    {"--out", "DIR", PATH, FIELD(out), TRAIN, TRAIN, .help = "where last.safetensors and metrics.jsonl go"},
    {"--eval", "MANIFEST", PATHS, FIELD(eval), TRAIN,
     .help = "scored after each epoch and at the end; repeatable"},
    {"--weights", "FILE", PATH, FIELD(weights), TRAIN | EVAL | TEST | TRANSCRIBE, EVAL | TEST | TRANSCRIBE,
     .help = "a checkpoint, a file from `stapes import`, or a model's folder"},
    {"--results", "FILE", PATH, FIELD(results), TEST, TEST, .help = "where the transcripts go, as TSV"},
    {"--steps", "N", NUMBER, FIELD(steps), TRAIN, 0, 1, INT32_MAX, "optimizer steps in all"},
    {"--epochs", "N", NUMBER, FIELD(epochs), TRAIN, 0, 1, INT32_MAX, "epochs in all (default: the config's)"},
    {"--seed", "N", NUMBER, FIELD(seed), TRAIN, 0, 0, INT32_MAX,
     "of weights, shuffles and dropout (default: 0)"},
    {"--checkpoint-seconds", "X", REAL, FIELD(checkpoint_seconds), TRAIN, 0, 0, INT32_MAX,
     "between checkpoints (default: 60, more if saving is slow)"},
    {"--beam", "N", NUMBER, FIELD(beam), EVAL | TEST | TRANSCRIBE, 0, 1, SEARCH_WIDEST_BEAM,
     "the search's width; 1 is greedy (default: beam_width, but 1 for eval)"},
    {"--alpha", "X", REAL, FIELD(alpha), EVAL | TEST | TRANSCRIBE, 0, 0, 1000,
     "the language model's weight (default: lm_config's)"},
    {"--beta", "X", REAL, FIELD(beta), EVAL | TEST | TRANSCRIBE, 0, -1000, 1000,
     "what each word adds to a score (default: lm_config's)"},
    {"--language", "NAME", PATH, FIELD(language), EVAL | TEST | TRANSCRIBE,
     .help = "Whisper's: a code or a name, or auto to detect it (default: the config's)"},
    {"--task", "transcribe|translate", PATH, FIELD(task), EVAL | TEST | TRANSCRIBE,
     .help = "Whisper's: translate writes English (default: the config's)"},
    {"--timestamps", "", FLAG, FIELD(timestamps), EVAL | TEST | TRANSCRIBE,
     .help = "Whisper times its segments, as it does for subtitles and long audio"},
    {"--n-best", "N", NUMBER, FIELD(n_best), TRANSCRIBE, 0, 1, SEARCH_WIDEST_BEAM,
     "list up to N transcripts, with their scores"},
    {"--format", "text|json|srt|vtt", CHOICE, FIELD(format), TRANSCRIBE,
     .help = "default: text; JSON has each word's times and confidence"},
    {"--raw", "u8|s16le|s24le|s32le|f32le", CHOICE, FIELD(raw), TRANSCRIBE,
     .help = "the audio is such samples, without a header"},
    {"--rate", "N", NUMBER, FIELD(rate), TRANSCRIBE, 0, 1000, 1000000,
     "of raw audio, in Hz (default: the model's)"},
    {"--channels", "N", NUMBER, FIELD(channels), TRANSCRIBE, 0, 1, WAV_MAX_CHANNELS,
     "of raw audio (default: 1)"},
    {"--threads", "N", NUMBER, FIELD(threads), TRAIN | EVAL | TEST | TRANSCRIBE, 0, 1, STAPES_MAX_THREADS,
     "changes no result (default: every processor allowed)"},
    {"--device", "N", NUMBER, FIELD(device), TRAIN | EVAL | TEST | TRANSCRIBE, 0, 0, INT32_MAX,
     "the GPU of a CUDA program, among those visible (default: 0)"},
    {"--devices", "N,...", PATH, FIELD(devices), TRAIN, .help = "the GPUs to train on, each with a replica"},
    {"--timeout-seconds", "N", NUMBER, FIELD(timeout_seconds), TRAIN, 0, 1, INT32_MAX,
     "how long a replica waits for the others (default: 600)"},
    {"--skip-invalid", "", FLAG, FIELD(skip_invalid), TRAIN | EVAL | TEST,
     .help = "go on without rows that cannot be used"},
    {"--clean", "", FLAG, FIELD(clean), TRAIN, .help = "start anew, in place of the run that DIR holds"},
    {"--verbose", "N", NUMBER, FIELD(verbose), TRAIN, 0, 0, 2,
     "progress: 0 none, 1 by step (the default), 2 by epoch"},
    {"--profile", "FILE", PATH, FIELD(profile), TRAIN,
     .help = "write a trace for Perfetto, and print the time by layer and kernel"},
    {"--json", "", FLAG, FIELD(json), EVAL | TEST | TRANSCRIBE | INFO, .help = "print one JSON document"},
};

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  const char *program;
  ProgramArguments *arguments;
  bool is_for_inference, has_weights;
  bool given[COUNT_OF(options)];
} Parser;

static bool takes(const Parser *parser, const Option *option) {
  return (option->taken_by >> parser->arguments->command & 1) &&
         !(parser->is_for_inference && option->field == FIELD(weights));
}

static bool needs(const Parser *parser, const Option *option) {
  return (option->needed_by >> parser->arguments->command & 1) && takes(parser, option) &&
         !(parser->has_weights && option->field == FIELD(weights));
}

static bool has_command(const Parser *parser, int command) {
  return !parser->is_for_inference || command == COMMAND_TRANSCRIBE || command == COMMAND_INFO;
}

static const char *usage_of(const Parser *parser, int command) {
  static const char weights[] = "--weights FILE";
  const char *usage = commands[command].usage, *place = strstr(usage, weights);
  if (place == NULL || !(parser->is_for_inference || parser->has_weights)) return usage;
  const char *rest = place + strlen(weights);
  int length = (int)(place - usage) - (*rest == '\0');
  return format_string(parser->arena, "%.*s%s", length, usage, rest + (*rest == ' '));
}

static bool asks_for_help(const char *word) { return same_string(word, "--help") || same_string(word, "-h"); }

static void print_overview(const Parser *parser, FILE *stream) {
  const char *program = parser->program;
  fprintf(stream, "usage: %s COMMAND [options]\n\nA speech-recognition model, compiled by stapes.\n\n",
          program);
  for (int index = 0; index < COUNT_OF(commands); index++)
    if (has_command(parser, index))
      fprintf(stream, "  %-11s %-*s %s\n", commands[index].name, parser->is_for_inference ? 10 : 46,
              usage_of(parser, index), commands[index].summary);
  fprintf(stream, "\n`%s COMMAND --help` lists a command's options, and `--version` prints the version.\n",
          program);
}

static void print_help(const Parser *parser, FILE *stream) {
  enum { HELP_COLUMN = 23 };
  ProgramCommand command = parser->arguments->command;
  fprintf(stream, "usage: %s %s [options] %s\n\n%s\n\n", parser->program, commands[command].name,
          usage_of(parser, command), commands[command].summary);
  for (const Option *option = options; option < options + COUNT_OF(options); option++) {
    if (!takes(parser, option)) continue;
    const char *form = format_string(parser->arena, "%s %s", option->name, option->value_name);
    if (strlen(form) > HELP_COLUMN) fprintf(stream, "  %s\n", form);
    fprintf(stream, "  %-*s %s\n", HELP_COLUMN, strlen(form) > HELP_COLUMN ? "" : form, option->help);
  }
}

CommandUsages describe_program_commands(Arena *arena) {
  CommandUsages usages = {0};
  for (int index = 0; index < COUNT_OF(commands); index++) {
    CommandUsage usage = {commands[index].name, commands[index].usage, .summary = commands[index].summary};
    for (const Option *option = options; option < options + COUNT_OF(options); option++)
      if (option->taken_by >> index & 1)
        APPEND(arena, usage.options,
               (OptionUsage){option->name + 2, option->value_name, option->help,
                             .repeats = option->kind == PATHS});
    APPEND(arena, usages, usage);
  }
  return usages;
}

static const char *suggestion(const Parser *parser, const char *word, const char *const *names, int count) {
  const char *closest = closest_word(word, names, count);
  return closest == NULL ? "" : format_string(parser->arena, "; did you mean %s?", closest);
}

static bool find_command(Parser *parser, const char *word) {
  const char *names[COUNT_OF(commands)];
  for (int index = 0; index < COUNT_OF(commands); index++) {
    names[index] = commands[index].name;
    parser->arguments->command = (ProgramCommand)index;
    if (same_string(names[index], word) && has_command(parser, index)) return true;
  }
  if (parser->is_for_inference)
    return report_error(
        parser->diagnostics, NOWHERE,
        "'%s' is not transcribe or info, which are all that a program compiled with --inference does", word);
  return report_error(parser->diagnostics, NOWHERE, "'%s' is not train, eval, test, transcribe or info%s",
                      word, suggestion(parser, word, names, COUNT_OF(names)));
}

static const Option *find_option(const Parser *parser, const char *name) {
  const char *names[COUNT_OF(options)];
  int count = 0;
  for (const Option *option = options; option < options + COUNT_OF(options); option++) {
    if (!takes(parser, option)) continue;
    if (same_string(option->name, name)) return option;
    names[count++] = option->name;
  }
  report_error(parser->diagnostics, NOWHERE, "%s has no option %s%s",
               commands[parser->arguments->command].name, name, suggestion(parser, name, names, count));
  return NULL;
}

static bool set_number(const Parser *parser, const Option *option, const char *value, int32_t *field) {
  char *end = NULL;
  long long number = strtoll(value, &end, 10);
  *field = (int32_t)number;
  return (*end == '\0' && number >= option->lowest && number <= option->highest) ||
         report_error(parser->diagnostics, NOWHERE, "%s takes a whole number from %d to %d, not '%s'",
                      option->name, option->lowest, option->highest, value);
}

static bool set_real(const Parser *parser, const Option *option, const char *value, float *field) {
  char *end = NULL;
  double number = strtod(value, &end);
  *field = (float)number;
  return (*end == '\0' && number >= option->lowest && number <= option->highest) ||
         report_error(parser->diagnostics, NOWHERE, "%s takes a number from %d to %d, not '%s'", option->name,
                      option->lowest, option->highest, value);
}

// Its place among those that the value's name lists.
static bool set_choice(const Parser *parser, const Option *option, const char *value, int32_t *field) {
  char *rest = format_string(parser->arena, "%s", option->value_name);
  for (*field = 0; rest != NULL; ++*field)
    if (same_string(strsep(&rest, "|"), value)) return true;
  return report_error(parser->diagnostics, NOWHERE, "%s takes %s, not '%s'", option->name, option->value_name,
                      value);
}

static bool set_option(Parser *parser, const Option *option, const char *value) {
  if (parser->given[option - options] && option->kind != PATHS)
    return report_error(parser->diagnostics, NOWHERE, "%s is given twice", option->name);
  parser->given[option - options] = true;
  void *field = (char *)parser->arguments + option->field;
  if (option->kind == FLAG) {
    *(bool *)field = true;
    return value == NULL || report_error(parser->diagnostics, NOWHERE, "%s takes no value", option->name);
  }
  if (value == NULL || value[0] == '\0')
    return report_error(parser->diagnostics, NOWHERE, "%s needs a value: %s", option->name,
                        option->value_name);
  if (option->kind == NUMBER) return set_number(parser, option, value, field);
  if (option->kind == CHOICE) return set_choice(parser, option, value, field);
  if (option->kind == REAL) return set_real(parser, option, value, field);
  if (option->kind == PATH)
    *(const char **)field = value;
  else
    APPEND(parser->arena, *(PathList *)field, value);
  return true;
}

static bool parse_options(Parser *parser, int count, char *const *words) {
  bool options_ended = false;
  for (int index = 0; index < count; index++) {
    const char *word = words[index];
    if (options_ended || word[0] != '-' || word[1] == '\0') {
      APPEND(parser->arena, parser->arguments->audio, word);
    } else if (same_string(word, "--")) {
      options_ended = true;
    } else {
      size_t length = strcspn(word, "=");
      const Option *option = find_option(parser, copy_string(parser->arena, word, length));
      if (option == NULL) return false;
      const char *value = word[length] == '=' ? word + length + 1 : NULL;
      if (value == NULL && option->kind != FLAG && index + 1 < count && !starts_with(words[index + 1], "--"))
        value = words[++index];
      if (!set_option(parser, option, value)) return false;
    }
  }
  return true;
}

// NULL if nothing is.
static const char *wrong_for_transcribe(const ProgramArguments *arguments) {
  int inputs = 0;
  for (int index = 0; index < arguments->audio.count; index++)
    inputs += same_string(arguments->audio.items[index], "-");
  bool has_subtitles = arguments->format == FORMAT_SRT || arguments->format == FORMAT_VTT;
  if (arguments->audio.count == 0) return "transcribe needs at least one audio file, or - for standard input";
  if (inputs > 1) return "standard input can be read only once";
  if (arguments->json && arguments->format != FORMAT_JSON) return "--json does not go with another --format";
  if (has_subtitles && arguments->audio.count > 1) return "subtitles are for one recording at a time";
  if (has_subtitles && arguments->n_best > 0) return "subtitles have no place for --n-best";
  if (arguments->beam > 0 && arguments->n_best > arguments->beam)
    return "--n-best needs a --beam that is as wide";
  if (arguments->raw < 0 && (arguments->rate > 0 || arguments->channels > 0))
    return "--rate and --channels describe --raw audio; a header gives its own";
  return NULL;
}

static bool check_combination(const Parser *parser) {
  const ProgramArguments *arguments = parser->arguments;
  Diagnostics *diagnostics = parser->diagnostics;
  const char *command = commands[arguments->command].name;
  if (arguments->command != COMMAND_TRANSCRIBE && arguments->audio.count > 0)
    return report_error(diagnostics, NOWHERE, "%s takes only options, not '%s'", command,
                        arguments->audio.items[0]);
  for (int index = 0; index < COUNT_OF(options); index++)
    if (needs(parser, &options[index]) && !parser->given[index])
      return report_error(diagnostics, NOWHERE, "%s needs %s %s", command, options[index].name,
                          options[index].value_name);
  if (arguments->format < 0) parser->arguments->format = arguments->json ? FORMAT_JSON : FORMAT_TEXT;
  const char *problem = arguments->command == COMMAND_TRANSCRIBE ? wrong_for_transcribe(arguments) : NULL;
  if (problem != NULL) return report_error(diagnostics, NOWHERE, "%s", problem);
  if (arguments->devices != NULL && arguments->device >= 0)
    return report_error(diagnostics, NOWHERE, "give --device or --devices, not both");
  problem = arguments->devices != NULL ? parse_gpu_list(arguments->devices, &parser->arguments->gpus) : NULL;
  if (problem != NULL)
    return report_error(diagnostics, NOWHERE, "--devices takes %s, not '%s'", problem, arguments->devices);
  if (arguments->steps > 0 && arguments->epochs > 0)
    return report_error(diagnostics, NOWHERE, "give --steps or --epochs, not both");
  return true;
}

SearchOptions search_options_of(const ProgramArguments *arguments, int usual_beam) {
  return (SearchOptions){.beam = arguments->beam > 0 ? arguments->beam : usual_beam,
                         .has_alpha = !isnan(arguments->alpha),
                         .has_beta = !isnan(arguments->beta),
                         .alpha = arguments->alpha,
                         .beta = arguments->beta,
                         .whisper = {arguments->language, arguments->task, arguments->timestamps}};
}

ParseOutcome parse_program_arguments(Arena *arena, bool is_for_inference, bool has_weights, int count,
                                     char *const *words, ProgramArguments *arguments, FILE *output,
                                     Diagnostics *diagnostics) {
  *arguments = (ProgramArguments){.device = -1,
                                  .verbose = 1,
                                  .format = -1,
                                  .raw = -1,
                                  .checkpoint_seconds = NAN,
                                  .alpha = NAN,
                                  .beta = NAN};
  Parser parser = {arena,
                   diagnostics,
                   count > 0 ? words[0] : "PROGRAM",
                   arguments,
                   .is_for_inference = is_for_inference,
                   .has_weights = has_weights};
  if (count < 2 || asks_for_help(words[1])) {
    print_overview(&parser, count < 2 ? diagnostics->stream : output);
    return count < 2 ? PARSED_BADLY : PARSED_HELP;
  }
  if (same_string(words[1], "--version")) {
    fprintf(output, "%s (stapes) " STAPES_VERSION "\n", basename(parser.program));
    return PARSED_HELP;
  }
  if (!find_command(&parser, words[1])) return PARSED_BADLY;
  for (int index = 2; index < count && !same_string(words[index], "--"); index++) {
    if (!asks_for_help(words[index])) continue;
    print_help(&parser, output);
    return PARSED_HELP;
  }
  if (parse_options(&parser, count - 2, words + 2) && check_combination(&parser)) return PARSED_COMMAND;
  fprintf(diagnostics->stream, "`%s %s --help` lists the options.\n", parser.program, words[1]);
  return PARSED_BADLY;
}
