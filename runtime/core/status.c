#include "runtime/core/status.h"

#include <stdarg.h>
#include <stdio.h>

StapesStatus stapes_fail(StapesError *error, StapesStatus status, const char *format, ...) {
  if (error == NULL) return status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return status;
}
