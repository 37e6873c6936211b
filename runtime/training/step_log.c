#include "runtime/training/step_log.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char line_start[] = "{\"step\": ";

static bool cannot_write(const StepLog *log, Diagnostics *diagnostics) {
  return report_error(diagnostics, (Location){log->path, 0}, "cannot write the file: %s", strerror(errno));
}

bool step_log_open(StepLog *log, const char *path, int64_t step, Diagnostics *diagnostics) {
  *log = (StepLog){.path = path, .file = fopen(path, "a+e")};
  if (log->file == NULL) return cannot_write(log, diagnostics);
  char line[1024];
  off_t kept_bytes = 0;
  while (fgets(line, sizeof line, log->file) != NULL && starts_with(line, line_start) &&
         ends_with(line, "\n")) {
    int64_t line_step = strtoll(line + strlen(line_start), NULL, 10);
    if (line_step > step) break;
    log->last_step = line_step;
    kept_bytes += (off_t)strlen(line);
  }
  return (ftruncate(fileno(log->file), kept_bytes) == 0 && fseeko(log->file, 0, SEEK_END) == 0) ||
         cannot_write(log, diagnostics);
}

bool step_log_append(StepLog *log, int64_t step, const LogField *fields, int count,
                     Diagnostics *diagnostics) {
  if (log->file == NULL) return true;
  off_t start = ftello(log->file);
  fprintf(log->file, "%s%" PRId64, line_start, step);
  for (int index = 0; index < count; index++) {
    if (isfinite(fields[index].value))
      fprintf(log->file, ", \"%s\": %.9g", fields[index].key, fields[index].value);
    else
      fprintf(log->file, ", \"%s\": null", fields[index].key);
  }
  fputs("}\n", log->file);
  log->last_step = step;
  if (fflush(log->file) == 0) return true;
  cannot_write(log, diagnostics);
  if (ftruncate(fileno(log->file), start) != 0)  // A full disk may have taken half of the line.
    cannot_write(log, diagnostics);
  return false;
}

bool step_log_sync(StepLog *log, Diagnostics *diagnostics) {
  return log->file == NULL || fsync(fileno(log->file)) == 0 || cannot_write(log, diagnostics);
}

void step_log_close(StepLog *log) {
  if (log->file != NULL) fclose(log->file);
}
