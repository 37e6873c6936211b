// `stapes manual`: the manual page, in roff. Its commands and options come from the tables that parse them.
#include <string.h>

#include "cli/commands.h"
#include "runtime/main/command_line.h"

typedef struct {
  const char *term, *meaning;
} Definition;

static const Definition environment[] = {
    {"STAPES_CACHE",
     "The cache of kernels and programs, which is safe to delete. The default is $XDG_CACHE_HOME/stapes, or "
     "else ~/.cache/stapes."},
    {"STAPES_PTXAS",
     "The ptxas that makes cubins, or empty for none. The default is looked for on PATH, then under "
     "CUDA_HOME "
     "or /usr/local/cuda."},
    {"STAPES_QUICK_COMPILE",
     "1 compiles for a CPU in about half the time, into a slower program with the same results; for tests."},
    {"CC, OBJCOPY, AR", "The tools that link programs and libraries."},
    {"CROSS_CC, CROSS_OBJCOPY, CROSS_AR", "The same, for the other processor family."}};

static const Definition files[] = {
    {"PREFIX/lib/stapes",
     "The runtime that programs are linked with. PREFIX holds bin/stapes, and can be moved."},
    {"PREFIX/share/doc/stapes", "The whole manual, from README.md on, and examples."}};

// For one line. A plain hyphen or quote would be typeset as one that cannot be pasted into a shell.
static const char *as_roff(Arena *arena, const char *string) {
  static const char special[] = "\\-'`\"~^\n";
  static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(dq", "\\(ti", "\\(ha", " "};
  Text text = text_create(arena);
  if (*string == '.') text_print(&text, "\\&");
  for (; *string != '\0'; string++) {
    const char *place = strchr(special, *string);
    if (place != NULL)
      text_print(&text, "%s", escapes[place - special]);
    else
      text_append(&text, string, 1);
  }
  return text.bytes;
}

static void print_paragraph(Text *page, const char *paragraph) {
  text_print(page, ".PP\n%s\n", as_roff(page->arena, paragraph));
}

static void print_section(Text *page, const char *title, const char *paragraph) {
  text_print(page, ".SH %s\n%s\n", title, as_roff(page->arena, paragraph));
}

static void print_definitions(Text *page, const char *title, const Definition *definitions, int count) {
  text_print(page, ".SH %s\n", title);
  for (int index = 0; index < count; index++)
    text_print(page, ".TP\n\\fB%s\\fR\n%s\n", as_roff(page->arena, definitions[index].term),
               as_roff(page->arena, definitions[index].meaning));
}

static void print_commands(Text *page, const char *program, CommandUsages commands) {
  Arena *arena = page->arena;
  for (int index = 0; index < commands.count; index++) {
    const CommandUsage *command = &commands.items[index];
    text_print(page, ".SS \"%s %s%s%s\"\n%s\n", program, command->name, *command->operands != '\0' ? " " : "",
               as_roff(arena, command->operands), as_roff(arena, command->summary));
    for (int place = 0; place < command->options.count; place++) {
      const OptionUsage *option = &command->options.items[place];
      text_print(page, ".TP\n\\fB\\-\\-%s\\fR", as_roff(arena, option->name));
      if (*option->value_name != '\0') text_print(page, " \\fI%s\\fR", as_roff(arena, option->value_name));
      text_print(page, "\n%s\n", as_roff(arena, option->help));
    }
    if (command->note != NULL) print_paragraph(page, command->note);
  }
}

bool run_manual(const Invocation *invocation) {
  Arena *arena = invocation->arena;
  Text page = text_create(arena);
  text_print(&page,
             ".TH STAPES 1 \"\" \"stapes " STAPES_VERSION
             "\" \"User Commands\"\n.nh\n.ad l\n"
             ".SH NAME\nstapes \\- compile a speech\\-recognition model into one native program\n"
             ".SH SYNOPSIS\n\\fBstapes\\fR \\fICOMMAND\\fR [\\fIoptions\\fR]\n.br\n"
             "\\fBstapes\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n.br\n\\fBstapes \\-\\-version\\fR\n");
  print_section(&page, "DESCRIPTION",
                "stapes turns a model's config, ahead of time, into one program that trains, scores and "
                "transcribes, on a CPU or an NVIDIA GPU. The program needs no Python, LLVM or CUDA toolkit.");
  print_paragraph(
      &page, "Options take --a b or --a=b. Results go to standard output, and messages to standard error.");
  text_print(&page, ".SH COMMANDS\n");
  print_commands(&page, "stapes", describe_commands(arena));
  print_section(
      &page, "\"COMPILED PROGRAMS\"",
      "A program takes these commands, --help and --version. One that was compiled with --inference "
      "has only transcribe and info, and no --weights.");
  print_commands(&page, "PROGRAM", describe_program_commands(arena));
  print_section(&page, "\"EXIT STATUS\"", "0 for success, 1 for failure, and 2 for wrong usage.");
  print_definitions(&page, "ENVIRONMENT", environment, COUNT_OF(environment));
  print_definitions(&page, "FILES", files, COUNT_OF(files));
  text_print(&page, ".SH EXAMPLES\n.nf\n%s\n%s\n%s\n.fi\n",
             as_roff(arena, "stapes compile config.yml --data train.tsv -o recognizer"),
             as_roff(arena, "./recognizer train --data train.tsv --out run"),
             as_roff(arena, "./recognizer transcribe --weights run/last.safetensors speech.flac"));
  return write_text(invocation, &page);
}
