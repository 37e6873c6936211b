#include "cli/arguments.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cli/bundle.h"
#include "cli/check/options.h"
#include "cli/inference_options.h"
#include "cli/manual/completion.h"
#include "cli/option_values.h"
#include "cli/run_flags.h"
#include "cli/vocab_options.h"

static const struct {
  const char *name, *usage;
  int operand_count;
  const char *summary;
} commands[] = {
    [RUN_TRAIN] = {"train", "CONFIG --modeldir DIR", 1, "Compiles and trains, with TensorFlowASR's flags."},
    [RUN_TEST] = {"test", "CONFIG --h5 FILE --outputdir DIR", 1,
                  "Compiles, and scores the config's test sets."},
    [RUN_COMPILE] = {"compile", "CONFIG -o PROGRAM", 1,
                     "Builds a program that trains, scores and transcribes."},
    [RUN_PLAN] = {"plan", "CONFIG", 1, "Prints the size, memory and costs that compile would give."},
    [RUN_CHECK] = {"check", "CONFIG --lock FILE", 1,
                   "Fails if the costs or numbers are worse than a lock's."},
    [RUN_IMPORT] = {"import", "CONFIG WEIGHTS -o OUT", 2,
                    "Converts a Keras .weights.h5 file or a model folder to safetensors."},
    [RUN_EXPORT] = {"export", "CONFIG WEIGHTS -o OUT", 2,
                    "Converts a checkpoint to a Keras .weights.h5 file or a model folder."},
    [RUN_OPT] = {"opt", "FILE --passes A,B", 1, "Runs passes on IR text, and prints the result."},
    [RUN_VOCAB] = {"vocab", "[CONFIG]", 1, "Builds a vocabulary from the transcripts of manifests."},
    [RUN_DATA] = {"data", "CONFIG --data MANIFEST", 1,
                  "Gives the hours and lengths of data, and the rows that cannot be used."},
    [RUN_DOCTOR] = {"doctor", "", 0, "Says which tools and libraries are here, and how to get the rest."},
    [RUN_COMPLETION] = {"completion", "bash|zsh|fish", 1, "Prints a shell's script for completing stapes."},
    [RUN_MANUAL] = {"manual", "", 0, "Prints the manual page, for `man -l -`."},
};

enum {
  COMPILE = 1 << RUN_COMPILE,
  PLAN = 1 << RUN_PLAN,
  IMPORT = 1 << RUN_IMPORT | 1 << RUN_EXPORT,  // The two take the same options.
  OPT = 1 << RUN_OPT,
  VOCAB = 1 << RUN_VOCAB,
  DATA = 1 << RUN_DATA,
  CHECK = 1 << RUN_CHECK,
  DOCTOR = 1 << RUN_DOCTOR,
  MANUAL = 1 << RUN_MANUAL | 1 << RUN_COMPLETION,
  PLANNING = COMPILE | PLAN | CHECK,
  REPEATS = 1 << COUNT_OF(commands),
  NEEDS_BUCKETS = REPEATS << 1,         // It has no bearing on `--emit model`.
  FITS_A_MACHINE = NEEDS_BUCKETS << 1,  // Nor on `--emit stablehlo`.
};

static const struct {
  const char *name, *value_name;
  int flags;
  ReadOption *read;
  const char *help;
} options[] = {
    {"output", "FILE", VOCAB | COMPILE | IMPORT | OPT | MANUAL, take_output,
     "also -o; without it, IR and code go to standard output"},
    {"var", "NAME=VALUE", VOCAB | DATA | PLANNING | IMPORT | REPEATS, take_variable,
     "a template variable; repeatable"},
    {"set", "KEY.PATH=VALUE", VOCAB | DATA | PLANNING | IMPORT | REPEATS, take_override,
     "overrides a config value; repeatable"},
    {"data", "MANIFEST", VOCAB | DATA | PLANNING | REPEATS | NEEDS_BUCKETS, take_data,
     "the data to check, or to plan buckets or a vocabulary from; repeatable (default: the config's)"},
    {"buckets", "N|SECONDSxTOKENS,...", DATA | PLANNING | NEEDS_BUCKETS, take_buckets,
     "how many to choose (default: 8), or which, as in 4x30,8x60; for --inference also 4s,8s"},
    {"batch-size", "N", PLANNING | NEEDS_BUCKETS, take_batch_size,
     "utterances in a batch (default: the config's, or 1 for --inference)"},
    {"memory", "SIZE", PLANNING | NEEDS_BUCKETS | FITS_A_MACHINE, take_memory,
     "a limit on the peak, as in 40G; picks each bucket's largest batch, unless --batch-size is given. Leave "
     "a GPU's driver about 1G"},
    {"working-memory", "SIZE", PLANNING | OPT | NEEDS_BUCKETS | FITS_A_MACHINE, take_working_memory,
     "a limit, as in 500M, on memory beside the state; activations are recomputed to meet it"},
    {"target", "cpu|cuda", PLANNING | OPT | NEEDS_BUCKETS | FITS_A_MACHINE, take_target,
     "default: cpu, or cuda with --arch sm_N"},
    {"arch", "NAME[,NAME]", PLANNING | OPT | NEEDS_BUCKETS | FITS_A_MACHINE, take_arch,
     "native (the default), x86-64, x86-64-v3, x86-64-v4 or aarch64; for cuda, as in sm_80,sm_90 (the "
     "default)"},
    {"precision", "f32|tf32|bf16", PLANNING | OPT | NEEDS_BUCKETS, take_precision,
     "default: tf32 on a GPU that has it, else f32"},
    {"inference", NULL, COMPILE | PLAN, take_inference, "only transcribe, with the weights built in"},
    {"weights", "FILE", COMPILE | PLAN, take_weights,
     "for --inference: a checkpoint, a Keras file or a model folder"},
    {"streaming", NULL, COMPILE | PLAN, take_streaming,
     "for --inference: answer as the audio comes, if the model is causal or chunked"},
    {"chunk", "SECONDS", COMPILE | PLAN, take_chunk,
     "for --streaming: the audio that is encoded at once; default: the model's least from 0.16 up"},
    {"name", "NAME", COMPILE, take_name, "of a library and its functions (default: its folder's)"},
    {"collectives", "mpi|nccl", PLANNING, take_collectives,
     "lets replicas train together: mpi for a CPU, nccl for cuda"},
    {"local-batch-norm", NULL, PLANNING, take_local_batch_norm,
     "each replica normalises by its own rows, which spares a slow network"},
    {"emit", "KIND", COMPILE, take_emit,
     "program (the default); library, into the folder -o; or as text, model, ir, schedule, mlir, llvm, ptx "
     "or stablehlo"},
    {"bundle", "DIR", COMPILE, take_bundle,
     "put the program there with the libraries that it needs, for a machine with only glibc"},
    {"entry", "NAME", COMPILE, take_entry, "for --emit stablehlo: only this entry point, as main"},
    {"disable", "NAME[:LAYER]", PLANNING | REPEATS | NEEDS_BUCKETS | FITS_A_MACHINE, take_disable,
     "for debugging, turns off fusion, buffer_reuse or an optional pass; repeatable"},
    {"html", "FILE", PLAN, take_output, "also write a page with the lengths, memory, layers and fused graph"},
    {"lock", "FILE", CHECK, take_lock, "its target, precision, buckets and limits are the defaults"},
    {"update", NULL, CHECK, take_update, "write the lock; a new one is for x86-64-v3, or sm_80 with cuda"},
    {"tolerance", "[WHAT=]PERCENT%", CHECK | REPEATS, take_tolerance,
     "of all costs, or of flops, moved, memory, launches, collectives or numbers; repeatable"},
    {"max-memory", "SIZE", CHECK, take_max_memory, "fail if the peak is higher"},
    {"max-launches", "N", CHECK, take_max_launches, "fail if a bucket's step takes more"},
    {"junit", "FILE", CHECK, take_junit, "also write a report in JUnit's XML"},
    {"markdown", "FILE", CHECK, take_markdown, "also write a report in Markdown"},
    {"json", NULL, DATA | PLANNING | IMPORT | DOCTOR, take_json, "print one JSON document"},
    {"type", "KIND", VOCAB, take_vocabulary_type,
     "characters, or SentencePiece's unigram, bpe, word or char (default: the config's)"},
    {"vocab-size", "N", VOCAB, take_vocabulary_size, "how many pieces (default: the config's, or 1000)"},
    {"passes", "A,B", OPT, take_passes, "the passes, in order (default: none)"},
    {"size", "NAME=N", OPT | REPEATS, take_size, "a symbolic size's value, for resolve_buckets; repeatable"},
};

// For the commands that mean less by an option than the table above says.
static const struct {
  const char *name;
  int commands;
  const char *help;
} own_helps[] = {
    {"output", VOCAB, "also -o; default: the config's vocabulary"},
    {"output", IMPORT, "also -o"},
    {"output", OPT | MANUAL, "also -o; default: standard output"},
    {"buckets", DATA, "buckets that every row must fit, as in 4x30,8x60"},
    {"buckets", CHECK, "how many to choose, or which, as in 4x30,8x60 (default: the lock's, or 8)"},
    {"batch-size", CHECK, "utterances in a batch (default: the lock's, or the config's)"},
    {"arch", CHECK, "x86-64, x86-64-v3, x86-64-v4 or aarch64; for cuda, as in sm_80 (default: the lock's)"},
};

static const char *help_of(int option, CommandKind command) {
  for (int index = 0; index < COUNT_OF(own_helps); index++)
    if ((own_helps[index].commands >> command & 1) != 0 &&
        same_string(own_helps[index].name, options[option].name))
      return own_helps[index].help;
  return options[option].help;
}

// What getopt_long returns for an operand, and for the options of the table.
enum { OPERAND = 1, FIRST_OPTION = 256 };

typedef struct {
  OptionReader reader;
  bool given[COUNT_OF(options)];
  bool wants_help;
} Parser;

static bool is_taken(const Parser *parser, int option) {
  return (options[option].flags >> parser->reader.arguments->command & 1) != 0;
}

static bool runs_a_program(CommandKind command) { return command == RUN_TRAIN || command == RUN_TEST; }

static void print_commands(FILE *stream) {
  fputs(
      "usage: stapes COMMAND [options]\n\nCompiles a speech-recognition model's config into one program.\n\n",
      stream);
  for (int index = 0; index < COUNT_OF(commands); index++)
    fprintf(stream, "  %-12s%-34s%s\n", commands[index].name, commands[index].usage, commands[index].summary);
  fputs("\n`stapes COMMAND --help` lists a command's options, and `stapes --version` prints the version.\n",
        stream);
}

static CommandUsage describe_command(Arena *arena, CommandKind command) {
  CommandUsage usage = {commands[command].name, commands[command].usage,
                        .summary = commands[command].summary};
  if (runs_a_program(command)) describe_run_flags(arena, command, &usage);
  for (int index = 0; index < COUNT_OF(options); index++) {
    const char *value_name = options[index].value_name;
    if ((options[index].flags >> command & 1) != 0)
      APPEND(arena, usage.options,
             (OptionUsage){options[index].name, value_name != NULL ? value_name : "", help_of(index, command),
                           (options[index].flags & REPEATS) != 0, choices_of(arena, options[index].read)});
  }
  return usage;
}

CommandUsages describe_commands(Arena *arena) {
  CommandUsages usages = {0};
  for (int index = 0; index < COUNT_OF(commands); index++)
    APPEND(arena, usages, describe_command(arena, (CommandKind)index));
  return usages;
}

static void print_options(Arena *arena, CommandKind command) {
  CommandUsage usage = describe_command(arena, command);
  printf("usage: stapes %s %s%s[options]\n\n%s\n\n", usage.name, usage.operands,
         *usage.operands != '\0' ? " " : "", usage.summary);
  int width = runs_a_program(command) ? 37 : 28;
  for (int index = 0; index < usage.options.count; index++) {
    OptionUsage option = usage.options.items[index];
    printf("  --%s %-*s %s\n", option.name, width - (int)strlen(option.name), option.value_name, option.help);
  }
  if (usage.note != NULL) printf("\n%s\n", usage.note);
}

static bool read_command(OptionReader *reader, const char *word) {
  const char *names[COUNT_OF(commands)];
  for (int index = 0; index < COUNT_OF(commands); index++) names[index] = commands[index].name;
  for (int index = 0; index < COUNT_OF(commands); index++) {
    if (!same_string(word, names[index])) continue;
    reader->arguments->command = (CommandKind)index;
    return true;
  }
  return report_error(reader->diagnostics, NOWHERE,
                      "'%s' is none of the commands that `stapes --help` lists%s", word,
                      suggest_name(reader->arena, word, "", names, COUNT_OF(names)));
}

static bool unknown_option(const Parser *parser, const char *word) {
  const OptionReader *reader = &parser->reader;
  Words names = {0};
  for (int index = 0; index < COUNT_OF(options); index++)
    if (is_taken(parser, index)) APPEND(reader->arena, names, options[index].name);
  word = copy_string(reader->arena, word, strcspn(word, "="));
  return report_error(reader->diagnostics, NOWHERE, "%s has no option %s%s",
                      commands[reader->arguments->command].name, word,
                      suggest_name(reader->arena, word + strspn(word, "-"), "--", names.items, names.count));
}

static bool read_option(Parser *parser, int index, const char *word, const char *value) {
  OptionReader *reader = &parser->reader;
  const char *name = reader->option = options[index].name, *value_name = options[index].value_name;
  if (!is_taken(parser, index)) return unknown_option(parser, word);
  if (parser->given[index] && (options[index].flags & REPEATS) == 0)
    return report_error(reader->diagnostics, NOWHERE, "--%s is given twice", name);
  parser->given[index] = true;
  if (value_name != NULL && (value == NULL || value[0] == '\0' || starts_with(value, "--")))
    return report_error(reader->diagnostics, NOWHERE, "--%s needs a value: %s", name, value_name);
  return options[index].read(reader, value);
}

// `words` starts with the command.
static bool read_words(Parser *parser, int count, char **words) {
  OptionReader *reader = &parser->reader;
  struct option table[COUNT_OF(options) + 2] = {{"help", no_argument, NULL, 'h'}};
  for (int index = 0; index < COUNT_OF(options); index++) {
    int takes = options[index].value_name != NULL ? required_argument : no_argument;
    table[index + 1] = (struct option){options[index].name, takes, NULL, FIRST_OPTION + index};
  }
  optind = 0;
  for (int place = 1; !parser->wants_help; place = optind) {
    int found = getopt_long(count, words, "-:ho:", table, NULL);
    if (found == -1) break;
    if (found == '?' && optopt >= FIRST_OPTION)
      return report_error(reader->diagnostics, NOWHERE, "--%s takes no value",
                          options[optopt - FIRST_OPTION].name);
    if (found == '?') return unknown_option(parser, words[place]);
    const char *value = found == ':' ? NULL : optarg;
    if (found == ':') found = optopt;
    if (found == 'h')
      parser->wants_help = true;
    else if (found == OPERAND)
      APPEND(reader->arena, reader->arguments->operands, value);
    else if (!read_option(parser, found == 'o' ? 0 : found - FIRST_OPTION, words[place], value))
      return false;
  }
  for (int index = optind; index < count; index++)
    APPEND(reader->arena, reader->arguments->operands, words[index]);
  return true;
}

bool check_collectives(const Arguments *arguments, Diagnostics *diagnostics) {
  bool is_gpu = arguments->device.target->capability > 0;
  if (arguments->collectives != NULL && arguments->inference)
    return report_error(diagnostics, NOWHERE,
                        "--collectives is for training, so it does not go with --inference");
  if (arguments->collectives == NULL)
    return !arguments->local_batch_norm ||
           report_error(diagnostics, NOWHERE, "--local-batch-norm needs --collectives");
  return arguments->emit == EMIT_STABLEHLO || same_string(arguments->collectives, is_gpu ? "nccl" : "mpi") ||
         report_error(diagnostics, NOWHERE, "--collectives %s does not go with --target %s, which takes %s",
                      arguments->collectives, is_gpu ? "cuda" : "cpu", is_gpu ? "nccl" : "mpi");
}

static bool check_export(const Parser *parser) {
  const Arguments *arguments = parser->reader.arguments;
  Diagnostics *diagnostics = parser->reader.diagnostics;
  if (arguments->emit != EMIT_STABLEHLO)
    return arguments->entry == NULL || report_error(diagnostics, NOWHERE, "--entry needs --emit stablehlo");
  for (int index = 0; index < COUNT_OF(options); index++)
    if (parser->given[index] && (options[index].flags & FITS_A_MACHINE) != 0)
      return report_error(diagnostics, NOWHERE,
                          "--%s has no bearing on --emit stablehlo: the compiler that reads it decides that",
                          options[index].name);
  if (arguments->streaming)
    return report_error(diagnostics, NOWHERE, "--streaming needs a program or a library to drive the stream");
  const char *precision = arguments->device.precision_name;
  return precision == NULL || !same_string(precision, "tf32") ||
         report_error(diagnostics, NOWHERE, "--emit stablehlo has the precisions f32 and bf16");
}

static bool check_arguments(const Parser *parser) {
  const Arguments *arguments = parser->reader.arguments;
  Diagnostics *diagnostics = parser->reader.diagnostics;
  CommandKind command = arguments->command;
  int wanted = commands[command].operand_count;
  if (arguments->operands.count > wanted)
    return report_error(diagnostics, NOWHERE, "%s takes %s, and has no use for '%s'", commands[command].name,
                        wanted > 0 ? commands[command].usage : "only options",
                        arguments->operands.items[wanted]);
  if (!check_bundle_options(&parser->reader)) return false;
  if (command == RUN_VOCAB) return check_vocab_arguments(&parser->reader);
  bool needs_output = command == RUN_IMPORT || command == RUN_EXPORT ||
                      (command == RUN_COMPILE && is_linked(arguments->emit));
  bool converts = command == RUN_IMPORT || command == RUN_EXPORT;
  if (converts && arguments->operands.count == 1 &&
      has_own_weights(parser->reader.arena, arguments, arguments->operands.items[0]))
    wanted = 1;
  if (arguments->operands.count < wanted || (needs_output && arguments->output == NULL))
    return report_error(diagnostics, NOWHERE, "%s needs %s", commands[command].name, commands[command].usage);
  if (command == RUN_COMPLETION) return check_shell(arguments, diagnostics);
  if (!check_inference_options(&parser->reader)) return false;
  if (arguments->json && !is_linked(arguments->emit))
    return report_error(diagnostics, NOWHERE,
                        "--json describes a program, so it does not go with this --emit");
  for (int index = 0; index < COUNT_OF(options); index++)
    if (arguments->emit == EMIT_MODEL && parser->given[index] && (options[index].flags & NEEDS_BUCKETS) != 0)
      return report_error(diagnostics, NOWHERE,
                          "--%s has no bearing on --emit model, whose sizes are symbolic",
                          options[index].name);
  if (!check_export(parser)) return false;
  if (arguments->memory > 0 && arguments->working_memory > 0)
    return report_error(
        diagnostics, NOWHERE,
        "--memory already limits the working memory, so --working-memory does not go with it");
  if (command == RUN_CHECK) return check_lock_arguments(&parser->reader);
  if (!settle_device(parser->reader.arena, diagnostics, &parser->reader.arguments->device)) return false;
  if (!check_collectives(arguments, diagnostics)) return false;
  return arguments->emit != EMIT_PTX || arguments->device.target->capability > 0 ||
         report_error(diagnostics, NOWHERE, "--emit ptx needs --target cuda");
}

bool parse_arguments(Arena *arena, Diagnostics *diagnostics, int count, char **words, Arguments *arguments,
                     int *status) {
  *arguments = (Arguments){0};
  *status = count < 2 ? EXIT_USAGE : EXIT_SUCCESS;
  bool says_help = count > 1 && same_string(words[1], "help");
  if (count < 2 || same_string(words[1], "--help") || same_string(words[1], "-h") ||
      (says_help && count == 2)) {
    print_commands(count < 2 ? stderr : stdout);
    return false;
  }
  if (same_string(words[1], "--version")) {
    puts("stapes " STAPES_VERSION);
    return false;
  }
  Parser parser = {.reader = {.arena = arena, .diagnostics = diagnostics, .arguments = arguments}};
  bool read = read_command(&parser.reader, words[says_help ? 2 : 1]);
  if (says_help)
    parser.wants_help = read;
  else if (read && runs_a_program(arguments->command))
    read = read_run_flags(&parser.reader, count - 2, words + 2, &parser.wants_help);
  else
    read =
        read && read_words(&parser, count - 1, words + 1) && (parser.wants_help || check_arguments(&parser));
  if (parser.wants_help) {
    print_options(arena, arguments->command);
    return false;
  }
  if (read) return true;
  *status = EXIT_USAGE;
  return false;
}
