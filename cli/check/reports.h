// The forms in which a check's result is given. docs/checking.md describes them.
#pragma once

#include "cli/check/findings.h"

typedef enum { CHECK_PASSED, CHECK_FAILED, LOCK_WRITTEN, LOCK_UNCHANGED } CheckStatus;

typedef struct {
  const char *lock, *target, *arch;
  CheckStatus status;
  bool is_update;
  Findings findings;  // After an update, those against the lock as it was.
} CheckResult;

typedef void PrintReport(Text *text, const CheckResult *result);

PrintReport print_text_report, print_json_report, print_junit_report, print_markdown_report;
