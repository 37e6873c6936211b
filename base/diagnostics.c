#include "base/diagnostics.h"

static void report(FILE *stream, Location location, const char *severity, const char *format,
                   va_list arguments) {
  if (stream == NULL) return;
  flockfile(stream);
  if (location.file != NULL && location.line > 0)
    fprintf(stream, "%s:%d: ", location.file, location.line);
  else if (location.file != NULL)
    fprintf(stream, "%s: ", location.file);
  fprintf(stream, "%s: ", severity);
  vfprintf(stream, format, arguments);
  fputc('\n', stream);
  fflush(stream);
  funlockfile(stream);
}

bool report_error(Diagnostics *diagnostics, Location location, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  report(diagnostics->stream, location, "error", format, arguments);
  va_end(arguments);
  diagnostics->error_count++;
  return false;
}

void report_warning(Diagnostics *diagnostics, Location location, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  report(diagnostics->stream, location, "warning", format, arguments);
  va_end(arguments);
  diagnostics->warning_count++;
}
