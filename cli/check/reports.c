#include "cli/check/reports.h"

#include <string.h>

#include "cli/markup.h"
#include "runtime/recognizer/json_output.h"

enum { REPORT_VERSION = 1, MARKDOWN_ROWS = 20 };

static const char *const status_names[] = {"passed", "failed", "written", "unchanged"};
static const char *const verdict_names[VERDICT_COUNT] = {"regression", "improvement", "note"};
static const char *const verdict_titles[VERDICT_COUNT] = {"Regressions", "Improvements", "Notes"};
static const struct {
  const char *name;
  int lines;  // In the text report.
} topics[TOPIC_COUNT] = {{"budgets", 2}, {"settings", 1}, {"variables", 3},
                         {"totals", 2},  {"layers", 4},   {"numbers", 2}};

static const char *title_of(const CheckResult *result, Verdict verdict) {
  return verdict == REGRESSION && result->status != CHECK_FAILED ? "Accepted" : verdict_titles[verdict];
}

// NULL if there is nothing to do.
static const char *advice_for(const CheckResult *result) {
  if (result->is_update) return result->status == CHECK_FAILED ? "The lock was not written." : NULL;
  if (digest_findings(&result->findings, TOPIC_BUDGETS, REGRESSION).count > 0) return NULL;
  if (result->status == CHECK_FAILED) return "If this is meant, run the command again with --update.";
  return result->findings.list.count > 0 ? "Run the command again with --update to hold on to this." : NULL;
}

// ---- Text

static void print_digests(Text *text, DigestList digests, int most, const char *indent) {
  // "And 1 more" would take the line that it saves.
  if (digests.count == most + 1) most++;
  for (int index = 0; index < digests.count && index < most; index++) {
    Digest digest = digests.items[index];
    text_print(text, "%s%s: %s%s%s\n", indent, digest.subject, digest.changes,
               *digest.buckets != '\0' ? " in " : "", digest.buckets);
  }
  if (digests.count > most) text_print(text, "%s  and %d more like that\n", indent, digests.count - most);
}

void print_text_report(Text *text, const CheckResult *result) {
  text_print(text, "%s (%s): %s\n", result->lock, result->arch, status_names[result->status]);
  for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
    if (count_findings(&result->findings, verdict) == 0) continue;
    text_print(text, "%s:\n", title_of(result, verdict));
    for (Topic topic = 0; topic < TOPIC_COUNT; topic++)
      print_digests(text, digest_findings(&result->findings, topic, verdict), topics[topic].lines, "  ");
    if (result->status == CHECK_FAILED) break;
  }
  if (advice_for(result) != NULL) text_print(text, "%s\n", advice_for(result));
}

// ---- JSON

// Counts are whole, and nine digits would round them.
static json_t *json_amount(const Finding *finding, double number) {
  return finding->topic != TOPIC_NUMBERS && fabs(number) < 0x1p63 ? json_integer((json_int_t)number)
                                                                  : json_number_or_null(number);
}

void print_json_report(Text *text, const CheckResult *result) {
  json_t *list = json_array();
  for (int index = 0; index < result->findings.list.count; index++) {
    const Finding *finding = &result->findings.list.items[index];
    json_array_append_new(
        list, json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "kind", verdict_names[finding->verdict],
                        "topic", topics[finding->topic].name, "subject", json_text(finding->subject),
                        "bucket", json_text(finding->bucket), "quantity", json_text(finding->quantity),
                        "before", json_amount(finding, finding->before), "after",
                        json_amount(finding, finding->after), "change", json_text(finding->change)));
  }
  append_json(text,
              json_pack("{s:i, s:o, s:s, s:s, s:s, s:o}", "version", REPORT_VERSION, "lock",
                        json_text(result->lock), "target", result->target, "arch", result->arch, "status",
                        status_names[result->status], "findings", list),
              JSON_INDENT(2));
  text_print(text, "\n");
}

// ---- JUnit: a test case for each topic

// Returns whether it failed.
static bool print_test_case(Text *text, const CheckResult *result, Topic topic) {
  Arena *arena = text->arena;
  Text lines[VERDICT_COUNT];
  for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
    DigestList digests = digest_findings(&result->findings, topic, verdict);
    lines[verdict] = text_create(arena);
    print_digests(&lines[verdict], digests, digests.count, "");
  }
  const char *regressions = lines[REGRESSION].bytes;
  bool failed = result->status == CHECK_FAILED && *regressions != '\0';
  text_print(text, "    <testcase classname=\"%s\" name=\"%s\">\n", as_xml(arena, result->lock),
             topics[topic].name);
  if (failed)
    text_print(text, "      <failure message=\"%s\">%s</failure>\n",
               as_xml(arena, copy_string(arena, regressions, strcspn(regressions, "\n"))),
               as_xml(arena, regressions));
  Text rest = text_create(arena);
  for (Verdict verdict = failed ? IMPROVEMENT : REGRESSION; verdict < VERDICT_COUNT; verdict++)
    if (lines[verdict].length > 0)
      text_print(&rest, "%s:\n%s", title_of(result, verdict), lines[verdict].bytes);
  if (rest.length > 0) text_print(text, "      <system-out>%s</system-out>\n", as_xml(arena, rest.bytes));
  text_print(text, "    </testcase>\n");
  return failed;
}

void print_junit_report(Text *text, const CheckResult *result) {
  Text cases = text_create(text->arena);
  int failures = 0;
  for (Topic topic = 0; topic < TOPIC_COUNT; topic++) failures += print_test_case(&cases, result, topic);
  text_print(text,
             "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
             "  <testsuite name=\"stapes check %s\" tests=\"%d\" failures=\"%d\" errors=\"0\">\n"
             "%s  </testsuite>\n</testsuites>\n",
             as_xml(text->arena, result->lock), TOPIC_COUNT, failures, cases.bytes);
}

// ---- Markdown

static void print_markdown_rows(Text *text, DigestList digests) {
  Arena *arena = text->arena;
  for (int index = 0; index < digests.count && index < MARKDOWN_ROWS; index++) {
    Digest digest = digests.items[index];
    text_print(text, "| %s | %s | %s |\n", as_markdown(arena, digest.subject),
               as_markdown(arena, digest.changes), as_markdown(arena, digest.buckets));
  }
  if (digests.count > MARKDOWN_ROWS)
    text_print(text, "| and %d more like that | | |\n", digests.count - MARKDOWN_ROWS);
}

void print_markdown_report(Text *text, const CheckResult *result) {
  text_print(text, "### %s (%s): %s\n", as_markdown(text->arena, result->lock),
             as_markdown(text->arena, result->arch), status_names[result->status]);
  for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
    if (count_findings(&result->findings, verdict) == 0) continue;
    text_print(text, "\n**%s**\n\n| Where | What changed | In |\n|---|---|---|\n", title_of(result, verdict));
    for (Topic topic = 0; topic < TOPIC_COUNT; topic++)
      print_markdown_rows(text, digest_findings(&result->findings, topic, verdict));
  }
  if (advice_for(result) != NULL) text_print(text, "\n%s\n", advice_for(result));
  text_print(text, "\n");
}
