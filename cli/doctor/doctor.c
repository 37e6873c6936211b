// `stapes doctor`: what this machine has of all that stapes and its programs use, and how to get the rest.
#include <stdlib.h>
#include <string.h>

#include "cli/doctor/checks.h"
#include "codegen/codegen.h"
#include "runtime/recognizer/json_output.h"

enum { REPORT_VERSION = 1 };

Diagnostics *begin_capture(Capture *capture) {
  *capture = (Capture){0};
  capture->diagnostics.stream = open_memstream(&capture->bytes, &capture->length);
  return &capture->diagnostics;
}

const char *end_capture(Arena *arena, Capture *capture) {
  if (capture->diagnostics.stream == NULL) return "";
  fclose(capture->diagnostics.stream);
  char *line = copy_string(arena, capture->bytes, strcspn(capture->bytes, "\n"));
  free(capture->bytes);
  for (const char *const *label = (const char *[]){"error: ", "warning: ", NULL}; *label != NULL; label++) {
    char *found = strstr(line, *label);
    if (found != NULL) memmove(found, found + strlen(*label), strlen(found + strlen(*label)) + 1);
  }
  return line;
}

static void print_as_text(Diagnoses diagnoses, bool is_ready) {
  printf("stapes " STAPES_VERSION ", on a processor for %s\n\n", find_target(NULL)->name);
  for (int index = 0; index < diagnoses.count; index++) {
    const Diagnosis *diagnosis = &diagnoses.items[index];
    const char *state = diagnosis->advice == NULL ? "found" : diagnosis->is_required ? "MISSING" : "missing";
    printf("%-8s %-14s %s\n", state, diagnosis->name, diagnosis->detail);
    if (diagnosis->advice != NULL)
      printf("%24sIt is for %s.\n%24s%s.\n", "", diagnosis->purpose, "", diagnosis->advice);
  }
  puts(is_ready ? "\nstapes can compile programs here."
                : "\nstapes cannot link a program until what is MISSING is there.");
}

static void print_as_json(Diagnoses diagnoses, bool is_ready) {
  json_t *checks = json_array();
  for (int index = 0; index < diagnoses.count; index++) {
    const Diagnosis *diagnosis = &diagnoses.items[index];
    json_array_append_new(checks,
                          json_pack("{s:s, s:b, s:b, s:s, s:o, s:o}", "name", diagnosis->name, "found",
                                    diagnosis->advice == NULL, "required", diagnosis->is_required, "purpose",
                                    diagnosis->purpose, "detail", json_text(diagnosis->detail), "advice",
                                    json_text(diagnosis->advice)));
  }
  print_json_document(
      stdout, json_pack("{s:i, s:s, s:s, s:b, s:o}", "version", REPORT_VERSION, "stapes", STAPES_VERSION,
                        "arch", find_target(NULL)->name, "ready", is_ready, "checks", checks));
}

bool run_doctor(const Invocation *invocation) {
  Diagnoses diagnoses = {0};
  check_tools(invocation, &diagnoses);
  check_libraries(invocation->arena, &diagnoses);
  bool is_ready = true;
  for (int index = 0; index < diagnoses.count; index++)
    is_ready &= diagnoses.items[index].advice == NULL || !diagnoses.items[index].is_required;
  (invocation->arguments.json ? print_as_json : print_as_text)(diagnoses, is_ready);
  return is_ready;
}
