#include "runtime/training/step_log.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char step_key[] = "\"step\":";

static bool cannot_write(const StepLog *log, Diagnostics *diagnostics) {
  return report_error(diagnostics, (Location){log->path, 0}, "cannot write the file: %s", strerror(errno));
}

// Finds where the last line of a step up to `step` ends. Lines that an editor has changed or added on the way
// stay, since the history that follows them cannot be had again.
static bool find_end(StepLog *log, int64_t step) {
  FILE *file = fopen(log->path, "re");
  if (file == NULL) return false;
  char *line = NULL;
  size_t capacity = 0;
  for (ssize_t length; (length = getline(&line, &capacity, file)) > 0;) {
    const char *key = strstr(line, step_key);
    int64_t line_step = key != NULL ? strtoll(key + strlen(step_key), NULL, 10) : 0;
    if (line_step > step) break;
    if (line_step < 1 || strchr(line, '}') == NULL) continue;
    log->last_step = line_step;
    log->bytes = ftello(file);
    log->lacks_newline = line[length - 1] != '\n';
  }
  bool is_read = !ferror(file);
  free(line);
  fclose(file);
  return is_read;
}

bool step_log_open(StepLog *log, const char *path, int64_t step, Diagnostics *diagnostics) {
  *log = (StepLog){.path = path, .descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)};
  log->is_open = log->descriptor >= 0;
  return (log->is_open && find_end(log, step) && ftruncate(log->descriptor, log->bytes) == 0) ||
         cannot_write(log, diagnostics);
}

static bool write_all(int descriptor, const char *bytes, size_t length) {
  for (ssize_t count = 0; length > 0; bytes += count, length -= (size_t)count)
    if ((count = write(descriptor, bytes, length)) < 0) return false;
  return true;
}

bool step_log_append(StepLog *log, int64_t step, const LogField *fields, int count,
                     Diagnostics *diagnostics) {
  if (!log->is_open) return true;
  enum { MOST_FIELDS = 16, FIELD_BYTES = 64 };
  assert(count <= MOST_FIELDS);
  char line[(MOST_FIELDS + 2) * FIELD_BYTES], *end = line;
  end += snprintf(end, FIELD_BYTES, "%s{%s %" PRId64, log->lacks_newline ? "\n" : "", step_key, step);
  for (const LogField *field = fields; field < fields + count; field++)
    end += isfinite(field->value) ? snprintf(end, FIELD_BYTES, ", \"%.32s\": %.9g", field->key, field->value)
                                  : snprintf(end, FIELD_BYTES, ", \"%.32s\": null", field->key);
  end = stpcpy(end, "}\n");
  if (write_all(log->descriptor, line, (size_t)(end - line))) {
    log->last_step = step;
    log->bytes += end - line;
    log->lacks_newline = false;
    return true;
  }
  cannot_write(log, diagnostics);
  if (ftruncate(log->descriptor, log->bytes) != 0)  // A full disk may have taken half of the line.
    cannot_write(log, diagnostics);
  return false;
}

bool step_log_sync(StepLog *log, Diagnostics *diagnostics) {
  return !log->is_open || fsync(log->descriptor) == 0 || cannot_write(log, diagnostics);
}

void step_log_close(StepLog *log) {
  if (log->is_open) close(log->descriptor);
}
