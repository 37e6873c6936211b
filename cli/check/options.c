#include "cli/check/options.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool take_lock(OptionReader *reader, const char *value) {
  reader->arguments->check.lock = value;
  return true;
}

bool take_update(OptionReader *reader, const char *value) {
  (void)value;
  reader->arguments->check.update = true;
  return true;
}

bool take_junit(OptionReader *reader, const char *value) {
  reader->arguments->check.junit = value;
  return true;
}

bool take_markdown(OptionReader *reader, const char *value) {
  reader->arguments->check.markdown = value;
  return true;
}

bool take_max_memory(OptionReader *reader, const char *value) {
  return take_bytes(reader, value, &reader->arguments->check.most_memory);
}

bool take_max_launches(OptionReader *reader, const char *value) {
  reader->arguments->check.most_launches = positive_number(value, INT_MAX);
  return reader->arguments->check.most_launches > 0 || bad_value(reader, "a whole number above 0", value);
}

// The percent sign is needed, since 0.05 could mean either.
bool take_tolerance(OptionReader *reader, const char *value) {
  CheckFlags *flags = &reader->arguments->check;
  const char *names[TOLERANCE_COUNT] = {[TOLERANCE_OF_NUMBERS] = "numbers"};
  memcpy(names, metric_names, sizeof metric_names);
  const char *equals = strchr(value, '='), *percent = equals != NULL ? equals + 1 : value;
  size_t length = strspn(percent, "0123456789.");
  char *end = NULL;
  double share = strtod(copy_string(reader->arena, percent, length), &end) / 100;
  if (length == 0 || *end != '\0' || !same_string(percent + length, "%"))
    return bad_value(reader, "a percentage, as in 5% or memory=10%", value);
  if (equals == NULL) {
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
      if (!flags->has_tolerance[metric]) flags->tolerances[metric] = share;
      flags->has_tolerance[metric] = true;
    }
    return true;
  }
  int index = choose_name(reader, copy_string(reader->arena, value, (size_t)(equals - value)), names,
                          TOLERANCE_COUNT);
  if (index < 0) return false;
  flags->tolerances[index] = share;
  flags->has_tolerance[index] = true;
  return true;
}

bool check_lock_arguments(const OptionReader *reader) {
  const Arguments *arguments = reader->arguments;
  if (arguments->check.lock == NULL)
    return report_error(reader->diagnostics, NOWHERE, "check needs --lock FILE");
  DeviceChoice device = arguments->device;
  for (int index = 0; index < device.architectures.count; index++)
    if (same_string(device.architectures.items[index], "native"))
      return report_error(reader->diagnostics, NOWHERE,
                          "a lock is the same on every machine, so --arch cannot be native; here that is %s",
                          find_target(NULL)->name);
  return device.architectures.count == 0 || settle_device(reader->arena, reader->diagnostics, &device);
}
