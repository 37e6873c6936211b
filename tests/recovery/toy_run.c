#include "tests/recovery/toy_run.h"

static ToyProgram toy;
const char *toy_messages;

int enter_toy_corpus(void **state) {
  if (enter_scratch(state) != 0) return -1;
  static const char *const texts[] = {"a",           "be",           "cab",         "door",
                                      "a b c d e f", "far too long", "go on and on"};
  Text manifest = text_create(test_arena);
  text_print(&manifest, HEADER);
  for (int row = 0; row < 8; row++) {
    const char *text = texts[row % COUNT_OF(texts)];
    put_toy_speech(format_string(test_arena, "%d.wav", row), format_string(test_arena, "_%s__", text));
    text_print(&manifest, "%d.wav\t1\t%s\n", row, text);
  }
  put_text("m.tsv", manifest.bytes);
  toy_hook = NULL;
  use_toy((ToyOptions){0});
  return 0;
}

void use_toy(ToyOptions options) {
  Text json = text_create(test_arena);
  for (const char *next = options.more_settings; next != NULL && *next != '\0'; next++)
    text_print(&json, "%s", *next == '\'' ? "\"" : *next == '`' ? "\\\"" : (char[]){*next, '\0'});
  if (json.length > 0) options.more_settings = json.bytes;
  toy = toy_program(options);
}

int run_toy(const char *format, ...) {
  Text words = text_create(test_arena);
  va_list arguments;
  va_start(arguments, format);
  text_print_list(&words, format, arguments);
  va_end(arguments);
  CommandResult result = run_command_line(toy.image, toy.kernels, words.bytes);
  toy_messages = result.messages;
  return result.status;
}
