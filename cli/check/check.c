// `stapes check`: writes a lock, or holds a config against one.
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "cli/check/compare.h"
#include "cli/check/reports.h"
#include "cli/check/settings.h"
#include "cli/check/structure.h"

// ---- Files

static Invocation writing_to(const Invocation *invocation, const char *path) {
  Invocation writer = *invocation;
  writer.arguments.output = path;
  return writer;
}

// One name for all the ways to spell a file that need not exist yet.
static const char *plain_name(Arena *arena, const char *path) {
  const char *folder = realpath(folder_of(arena, path), arena_allocate(arena, PATH_MAX));
  const char *slash = strrchr(path, '/');
  return folder == NULL ? path : join_path(arena, folder, slash != NULL ? slash + 1 : path);
}

// The lock is an input to the reports, and each report to the next.
static bool check_outputs(const Invocation *invocation) {
  const Arguments *arguments = &invocation->arguments;
  const char *paths[] = {arguments->check.lock, arguments->check.junit, arguments->check.markdown};
  for (int index = arguments->check.update ? 0 : 1; index < COUNT_OF(paths); index++) {
    if (paths[index] == NULL) continue;
    Invocation writer = writing_to(invocation, paths[index]);
    if (!check_output(&writer)) return false;
    for (int manifest = 0; manifest < arguments->manifests.count; manifest++)
      if (!check_not_overwritten(&writer, arguments->manifests.items[manifest])) return false;
    for (int earlier = 0; earlier < index; earlier++) {
      if (paths[earlier] == NULL) continue;
      if (!check_not_overwritten(&writer, paths[earlier])) return false;
      if (same_string(plain_name(invocation->arena, paths[earlier]),
                      plain_name(invocation->arena, paths[index])))
        return report_error(invocation->diagnostics, (Location){paths[index], 0}, "is named for two outputs");
    }
  }
  return true;
}

// What the lock's file holds. With --update, there may be no `settings`, or nothing but them.
typedef struct {
  const char *text;
  const Lock *settings, *whole;
} Earlier;

static bool read_earlier(const Invocation *invocation, Earlier *earlier) {
  Arena *arena = invocation->arena;
  const CheckFlags *flags = &invocation->arguments.check;
  Location location = {flags->lock, 0};
  size_t length = 0;
  const char *bytes = read_file(arena, flags->lock, &length);
  if (flags->update && (bytes == NULL ? errno == ENOENT : length == 0)) return true;
  if (bytes == NULL)
    return report_error(invocation->diagnostics, location, "the lock cannot be read: %s%s", strerror(errno),
                        errno == ENOENT ? "; --update writes one" : "");
  earlier->text = text_from_bytes(arena, bytes, length);
  if (earlier->text == NULL)
    return report_error(invocation->diagnostics, location,
                        "this is not a lock, or a damaged one: it is not text");
  earlier->settings = earlier->whole = parse_lock(
      arena, flags->update ? &(Diagnostics){0} : invocation->diagnostics, flags->lock, earlier->text, false);
  if (earlier->whole == NULL && flags->update)
    earlier->settings = parse_lock(arena, invocation->diagnostics, flags->lock, earlier->text, true);
  return earlier->settings != NULL;
}

// To standard output if `path` is NULL.
static bool write_report(const Invocation *invocation, const char *path, PrintReport *print,
                         const CheckResult *result) {
  Invocation writer = writing_to(invocation, path);
  Text text = text_create(invocation->arena);
  print(&text, result);
  return write_text(&writer, &text);
}

// ---- What stapes would build now

// Planning takes one processor, and compiling the fingerprint's kernels all the others.
typedef struct {
  Invocation invocation;
  const Spec *spec;
  Fingerprint *fingerprint;
  bool is_taken;
} FingerprintJob;

static void *run_job(void *argument) {
  FingerprintJob *job = argument;
  job->is_taken = take_fingerprint(&job->invocation, job->spec, fingerprint_target(), job->fingerprint);
  return NULL;
}

static bool record_lock(const Invocation *invocation, const Lock *earlier, Lock *lock,
                        Fingerprint *fingerprint) {
  const Spec *spec = load_spec(invocation);
  const Model *model = spec == NULL ? NULL : build_model(invocation->arena, invocation->diagnostics, spec);
  BucketList buckets = {0};
  if (model == NULL || !plan_locked_buckets(invocation, earlier, spec, model, &buckets)) return false;

  // Its messages wait, since they would only repeat an error of planning.
  char *messages = NULL;
  size_t length = 0;
  Diagnostics held = {.stream = open_memstream(&messages, &length)};
  if (held.stream == NULL) exit_out_of_memory(BUFSIZ);
  FingerprintJob job = {
      {arena_branch(invocation->arena), &held, invocation->arguments}, spec, fingerprint, false};
  fingerprint->section = add_section(&(Lock){.arena = job.invocation.arena}, FINGERPRINT_SECTION);
  pthread_t thread;
  bool has_thread = pthread_create(&thread, NULL, run_job, &job) == 0;
  bool is_planned = record_structure(invocation, spec, model->module, buckets, lock);
  if (has_thread)
    pthread_join(thread, NULL);
  else if (is_planned)
    run_job(&job);
  fclose(held.stream);
  if (is_planned) fputs(messages, invocation->diagnostics->stream);
  free(messages);
  APPEND(lock->arena, lock->sections, fingerprint->section);
  return is_planned && job.is_taken;
}

// ---- The two things that `check` does

static void compare_with_lock(Findings *findings, const CheckFlags *flags, const Lock *locked,
                              const Lock *now, const Fingerprint *fingerprint) {
  compare_structure(findings, flags, locked, now);
  compare_numbers(findings, flags, find_section(locked, FINGERPRINT_SECTION), fingerprint);
}

// Then the lock keeps its own, so that neither rounding nor another machine shows in its diff.
static bool has_same_fingerprint(Arena *arena, const Lock *locked, const Fingerprint *now) {
  const LockSection *before = find_section(locked, FINGERPRINT_SECTION);
  for (int index = 0; index < before->rows.count; index++) {
    const LockRow *row = find_row(now->section, before->rows.items[index]->name);
    if (row == NULL || row->numbers.count != before->rows.items[index]->numbers.count) return false;
  }
  Findings findings = {.arena = arena};
  compare_numbers(&findings, &(CheckFlags){0}, before, now);
  return findings.list.count == 0 && before->rows.count == now->section->rows.count;
}

static bool update_lock(const Invocation *invocation, const Earlier *earlier, Lock *lock,
                        const Fingerprint *fingerprint, CheckResult *result) {
  const CheckFlags *flags = &invocation->arguments.check;
  compare_numbers(&result->findings, flags, NULL, fingerprint);
  result->status = CHECK_FAILED;
  if (result->findings.list.count > 0) return true;
  if (earlier->whole != NULL) {
    compare_with_lock(&result->findings, flags, earlier->whole, lock, fingerprint);
    if (has_same_fingerprint(invocation->arena, earlier->whole, fingerprint))
      lock->sections.items[lock->sections.count - 1] = find_section(earlier->whole, FINGERPRINT_SECTION);
  }
  Text text = text_create(invocation->arena);
  print_lock(&text, lock);
  result->status =
      earlier->text != NULL && same_string(earlier->text, text.bytes) ? LOCK_UNCHANGED : LOCK_WRITTEN;
  Invocation writer = writing_to(invocation, flags->lock);
  return result->status == LOCK_UNCHANGED || write_text(&writer, &text);
}

bool run_check(const Invocation *given) {
  Invocation invocation = *given;
  const CheckFlags *flags = &invocation.arguments.check;
  Earlier earlier = {0};
  Lock lock = {.arena = invocation.arena};
  Fingerprint fingerprint = {0};
  if (!check_outputs(&invocation) || !read_earlier(&invocation, &earlier) ||
      !adopt_settings(&invocation, earlier.settings) ||
      !record_lock(&invocation, earlier.settings, &lock, &fingerprint))
    return false;

  const LockSection *settings = find_section(&lock, SETTINGS_SECTION);
  CheckResult result = {flags->lock, find_row(settings, "target")->text, find_row(settings, "arch")->text,
                        .is_update = flags->update, .findings.arena = invocation.arena};
  compare_budgets(&result.findings, flags, &lock);
  if (flags->update) {
    if (!update_lock(&invocation, &earlier, &lock, &fingerprint, &result)) return false;
  } else {
    compare_with_lock(&result.findings, flags, earlier.whole, &lock, &fingerprint);
    result.status = count_findings(&result.findings, REGRESSION) > 0 ? CHECK_FAILED : CHECK_PASSED;
  }
  return write_report(&invocation, NULL, invocation.arguments.json ? print_json_report : print_text_report,
                      &result) &&
         (flags->junit == NULL || write_report(&invocation, flags->junit, print_junit_report, &result)) &&
         (flags->markdown == NULL ||
          write_report(&invocation, flags->markdown, print_markdown_report, &result)) &&
         result.status != CHECK_FAILED;
}
