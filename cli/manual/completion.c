// `stapes completion`: a shell's script for completing commands, options and their values, from the tables
// that parse them.
#include "cli/manual/completion.h"

#include <string.h>

#include "cli/commands.h"

typedef enum { NO_VALUE, ANY_VALUE, A_CHOICE, A_FILE, A_FOLDER } ValueKind;

typedef struct {
  ValueKind kind;
  const char *choices;  // Between spaces.
} Completion;

static Completion completion_of(Arena *arena, const char *value_name, const char *choices) {
  static const char choice_characters[] = "abcdefghijklmnopqrstuvwxyz0123456789_-|";
  if (*value_name == '\0') return (Completion){NO_VALUE, ""};
  if (choices == NULL && value_name[strspn(value_name, choice_characters)] == '\0') choices = value_name;
  if (choices != NULL) {
    char *words = format_string(arena, "%s", choices);
    for (char *bar = strchr(words, '|'); bar != NULL; bar = strchr(bar, '|')) *bar = ' ';
    return (Completion){A_CHOICE, words};
  }
  if (same_string(value_name, "DIR")) return (Completion){A_FOLDER, ""};
  bool is_file = same_string(value_name, "FILE") || same_string(value_name, "MANIFEST");
  return (Completion){is_file ? A_FILE : ANY_VALUE, ""};
}

static Completion of_option(Arena *arena, const OptionUsage *option) {
  return completion_of(arena, option->value_name, option->choices);
}

static Completion of_operands(Arena *arena, const CommandUsage *command) {
  Completion completion = completion_of(arena, command->operands, NULL);
  return completion.kind == ANY_VALUE ? (Completion){A_FILE, ""} : completion;
}

static bool has_short_form(const OptionUsage *option) { return same_string(option->name, "output"); }

// Puts `before` ahead of each of the characters `special`.
static const char *escaped(Arena *arena, const char *string, const char *special, const char *before) {
  Text text = text_create(arena);
  for (; *string != '\0'; string++)
    text_print(&text, "%s%c", strchr(special, *string) != NULL ? before : "", *string);
  return text.bytes;
}

// ---- bash

static void print_bash_action(Text *script, Completion completion) {
  if (completion.kind == A_FILE)
    text_print(script, "return");
  else if (completion.kind == A_FOLDER)
    text_print(script, "compopt -o dirnames 2>/dev/null");
  else
    text_print(script, "choices='%s'", completion.choices);
}

static void print_bash_command(Text *script, const CommandUsage *command) {
  Text names = text_create(script->arena);
  text_print(script, "    %s)\n      case $before in\n", command->name);
  for (int index = 0; index < command->options.count; index++) {
    const OptionUsage *option = &command->options.items[index];
    Completion completion = of_option(script->arena, option);
    text_print(&names, "--%s ", option->name);
    if (completion.kind == NO_VALUE) continue;
    text_print(script, "        %s--%s) ", has_short_form(option) ? "-o | " : "", option->name);
    print_bash_action(script, completion);
    text_print(script, " ;;\n");
  }
  text_print(script, "        *) if [[ $word == -* ]]; then choices='%s--help'; else ", names.bytes);
  print_bash_action(script, of_operands(script->arena, command));
  text_print(script, "; fi ;;\n      esac\n      ;;\n");
}

static void print_bash(Text *script, CommandUsages commands) {
  text_print(
      script,
      "# Completes stapes in bash. Where the function returns early, bash offers files.\n"
      "_stapes() {\n"
      "  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} command='' choices=''\n"
      "  COMPREPLY=()\n"
      "  # bash splits --a=b into three words.\n"
      "  if [[ $word == = ]]; then word=''; elif [[ $before == = ]]; then "
      "before=${COMP_WORDS[COMP_CWORD - 2]}; fi\n"
      "  ((COMP_CWORD == 1)) || command=${COMP_WORDS[1]}\n"
      "  case $command in\n    '') choices='");
  for (int index = 0; index < commands.count; index++) text_print(script, "%s ", commands.items[index].name);
  text_print(script, "--help --version' ;;\n");
  for (int index = 0; index < commands.count; index++) print_bash_command(script, &commands.items[index]);
  text_print(script,
             "  esac\n"
             "  compopt +o default 2>/dev/null\n"
             "  mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n"
             "}\n"
             "complete -o default -F _stapes stapes\n");
}

// ---- zsh

// For a part of a specification that is within single quotes.
static const char *as_zsh(Arena *arena, const char *string) {
  return escaped(arena, escaped(arena, string, "[]:\\", "\\"), "'", "'\\'");
}

static const char *zsh_action(Arena *arena, Completion completion) {
  if (completion.kind == A_CHOICE) return format_string(arena, "(%s)", completion.choices);
  return completion.kind == A_FILE ? "_files" : completion.kind == A_FOLDER ? "_files -/" : " ";
}

static void print_zsh_command(Text *script, const CommandUsage *command) {
  Arena *arena = script->arena;
  text_print(script, "    %s) _arguments '--help[list the options]'", command->name);
  for (int index = 0; index < command->options.count; index++) {
    const OptionUsage *option = &command->options.items[index];
    Completion completion = of_option(arena, option);
    const char *rest = format_string(arena, "[%s]", as_zsh(arena, option->help));
    if (completion.kind != NO_VALUE)
      rest = format_string(arena, "=%s:%s:%s", rest, as_zsh(arena, option->value_name),
                           zsh_action(arena, completion));
    text_print(script, " \\\n      '%s--%s%s'", option->repeats ? "*" : "", option->name, rest);
    if (has_short_form(option)) text_print(script, " \\\n      '-o+%s'", rest + 1);
  }
  Completion operands = of_operands(arena, command);
  if (operands.kind != NO_VALUE) text_print(script, " \\\n      '*:operand:%s'", zsh_action(arena, operands));
  text_print(script, " ;;\n");
}

static void print_zsh(Text *script, CommandUsages commands) {
  text_print(script, "#compdef stapes\n_stapes() {\n  local -a subcommands=(\n");
  for (int index = 0; index < commands.count; index++)
    text_print(script, "    '%s:%s'\n", commands.items[index].name,
               escaped(script->arena, commands.items[index].summary, "'", "'\\'"));
  text_print(script,
             "  )\n"
             "  if ((CURRENT == 2)); then\n"
             "    _arguments '--help[list the commands]' '--version[print the version]' \\\n"
             "      ':command:{_describe command subcommands}'\n"
             "    return\n"
             "  fi\n"
             "  shift words\n"
             "  ((CURRENT--))\n"
             "  case $words[1] in\n");
  for (int index = 0; index < commands.count; index++) print_zsh_command(script, &commands.items[index]);
  text_print(script,
             "  esac\n}\n"
             "# It is either loaded from $fpath, to complete now, or sourced.\n"
             "if [[ $funcstack[1] == _stapes ]]; then _stapes \"$@\"; else compdef _stapes stapes; fi\n");
}

// ---- fish

static void print_fish_action(Text *script, Completion completion) {
  if (completion.kind == A_CHOICE) text_print(script, " -a '%s'", completion.choices);
  if (completion.kind == A_FOLDER) text_print(script, " -a '(__fish_complete_directories)'");
  if (completion.kind == A_FILE) text_print(script, " -F");
}

static void print_fish_command(Text *script, const CommandUsage *command) {
  Arena *arena = script->arena;
  text_print(script, "complete -c stapes -n __fish_is_first_arg -a %s -d '%s'\n", command->name,
             escaped(arena, command->summary, "'\\", "\\"));
  const char *start = format_string(arena, "complete -c stapes -n '__stapes_command_is %s'", command->name);
  text_print(script, "%s", start);
  print_fish_action(script, of_operands(arena, command));
  for (int index = 0; index < command->options.count; index++) {
    const OptionUsage *option = &command->options.items[index];
    Completion completion = of_option(arena, option);
    text_print(script, "\n%s%s -l %s%s", start, has_short_form(option) ? " -s o" : "", option->name,
               completion.kind == NO_VALUE ? ""
               : completion.kind == A_FILE ? " -r"
                                           : " -x");
    print_fish_action(script, completion);
    text_print(script, " -d '%s'", escaped(arena, option->help, "'\\", "\\"));
  }
  text_print(script, "\n");
}

static void print_fish(Text *script, CommandUsages commands) {
  text_print(script,
             "# Completes stapes in fish.\n"
             "function __stapes_command_is\n"
             "    set -l words (commandline -opc)\n"
             "    test \"$words[2]\" = $argv[1]\n"
             "end\n"
             "complete -c stapes -f\n"
             "complete -c stapes -l help -d 'list the commands or options'\n"
             "complete -c stapes -n __fish_is_first_arg -l version -d 'print the version'\n");
  for (int index = 0; index < commands.count; index++) print_fish_command(script, &commands.items[index]);
}

static const struct {
  const char *name;
  void (*print)(Text *script, CommandUsages commands);
} shells[] = {{"bash", print_bash}, {"zsh", print_zsh}, {"fish", print_fish}};

static int find_shell(const Arguments *arguments) {
  for (int index = 0; index < COUNT_OF(shells); index++)
    if (same_string(shells[index].name, arguments->operands.items[0])) return index;
  return -1;
}

bool check_shell(const Arguments *arguments, Diagnostics *diagnostics) {
  return find_shell(arguments) >= 0 ||
         report_error(diagnostics, NOWHERE, "completion takes bash, zsh or fish, not '%s'",
                      arguments->operands.items[0]);
}

bool run_completion(const Invocation *invocation) {
  Text script = text_create(invocation->arena);
  shells[find_shell(&invocation->arguments)].print(&script, describe_commands(invocation->arena));
  return write_text(invocation, &script);
}
