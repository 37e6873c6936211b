#include "runtime/replicas/held_messages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

void hold_messages(HeldMessages *held, Diagnostics *diagnostics) {
  *held = (HeldMessages){diagnostics, .shown = diagnostics->stream};
  diagnostics->stream = open_memstream(&held->text, &held->length);
  if (diagnostics->stream == NULL) exit_out_of_memory(BUFSIZ);
}

void release_messages(HeldMessages *held) {
  if (held->diagnostics == NULL) return;
  fclose(held->diagnostics->stream);
  free(held->text);
  held->diagnostics->stream = held->shown;
  *held = (HeldMessages){0};
}

void forget_held_messages(HeldMessages *held) {
  if (held->diagnostics != NULL) rewind(held->diagnostics->stream);
}

void show_held_errors(HeldMessages *held, int replica) {
  static const char mark[] = "error: ";
  if (held->diagnostics == NULL || fflush(held->diagnostics->stream) != 0) return;
  for (const char *line = held->text, *end = line + held->length; line < end;) {
    const char *newline = memchr(line, '\n', (size_t)(end - line));
    size_t length = (size_t)((newline != NULL ? newline : end) - line);
    if (memmem(line, length, mark, strlen(mark)) != NULL)
      fprintf(held->shown, "%s: %.*s\n", name_replica(replica).text, (int)length, line);
    line += length + 1;
  }
  fflush(held->shown);
  forget_held_messages(held);
}

ReplicaName name_replica(int replica) {
  struct utsname machine = {0};
  uname(&machine);
  ReplicaName name;
  snprintf(name.text, sizeof name.text, "replica %d on %s", replica, machine.nodename);
  return name;
}
