#include "cli/check/settings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/attachments.h"
#include "cli/option_values.h"

// Unlike `compile`'s, these do not follow the machine.
#define DEFAULT_PROCESSOR "x86-64-v3"
#define DEFAULT_GPU "sm_80"

static const LockRow *setting(const Lock *lock, const char *name) {
  return lock == NULL ? NULL : find_row(find_section(lock, SETTINGS_SECTION), name);
}

static bool adopt(Invocation *invocation, const Lock *lock, const char *name, ReadOption *read) {
  const LockRow *row = setting(lock, name);
  OptionReader reader = {invocation->arena, &(Diagnostics){0}, &invocation->arguments, .option = name};
  return row == NULL || read(&reader, row->text) ||
         report_error(invocation->diagnostics, (Location){invocation->arguments.check.lock, row->line},
                      "the lock is damaged, or from a newer stapes: '%s' is no value for --%s", row->text,
                      name);
}

static bool is_set_to(const Lock *lock, const char *name, const char *value) {
  return setting(lock, name) != NULL && same_string(setting(lock, name)->text, value);
}

// These do not carry over to another architecture.
static bool adopt_device_options(Invocation *invocation, const Lock *lock) {
  const Arguments *arguments = &invocation->arguments;
  return (arguments->device.precision_name != NULL || adopt(invocation, lock, "precision", take_precision)) &&
         (arguments->collectives != NULL || adopt(invocation, lock, "collectives", take_collectives)) &&
         adopt(invocation, lock, "local-batch-norm", take_local_batch_norm);
}

static bool adopt_device(Invocation *invocation, const Lock *lock) {
  DeviceChoice *device = &invocation->arguments.device;
  bool is_for_gpu = device->target_name != NULL && same_string(device->target_name, "cuda");
  if (device->architectures.count == 0 &&
      (device->target_name == NULL || is_set_to(lock, "target", device->target_name)) &&
      !adopt(invocation, lock, "arch", take_arch))
    return false;
  if (device->architectures.count == 0)
    APPEND(invocation->arena, device->architectures, is_for_gpu ? DEFAULT_GPU : DEFAULT_PROCESSOR);
  DeviceChoice plain = {device->target_name, .architectures = device->architectures};
  if (!settle_device(invocation->arena, invocation->diagnostics, &plain)) return false;
  if (is_set_to(lock, "arch", plain.target->name)) {
    if (!adopt_device_options(invocation, lock)) return false;
  } else if (lock != NULL && !invocation->arguments.check.update) {
    return report_error(invocation->diagnostics, (Location){invocation->arguments.check.lock, 0},
                        "the lock is for %s, not for %s; keep a lock for each target",
                        setting(lock, "arch")->text, plain.target->name);
  }
  return settle_device(invocation->arena, invocation->diagnostics, device) &&
         check_collectives(&invocation->arguments, invocation->diagnostics);
}

bool adopt_settings(Invocation *invocation, const Lock *lock) {
  const Arguments *arguments = &invocation->arguments;
  bool has_limit = arguments->memory > 0 || arguments->working_memory > 0;
  return adopt_device(invocation, lock) &&
         (arguments->batch_size > 0 || adopt(invocation, lock, "batch-size", take_batch_size)) &&
         (has_limit || (adopt(invocation, lock, "memory", take_memory) &&
                        adopt(invocation, lock, "working-memory", take_working_memory)));
}

// Under --memory a batch is at most its bucket's rows in the data. Without the data, the lock's batch stands
// for that.
static void limit_to_locked_batches(const Lock *lock, BucketList buckets) {
  char *next = (char *)setting(lock, "batches")->text;
  for (int index = 0; index < buckets.count; index++, next += *next == ',')
    buckets.items[index].batch = larger(1, smaller(buckets.items[index].batch, strtoll(next, &next, 10)));
}

bool plan_locked_buckets(const Invocation *given, const Lock *lock, const Spec *spec, const Model *model,
                         BucketList *buckets) {
  Invocation invocation = *given;
  const Arguments *arguments = &invocation.arguments;
  bool wants_data = arguments->bucket_count > 0 || arguments->manifests.count > 0;
  bool keeps_buckets = lock != NULL && !wants_data && arguments->buckets.count == 0;
  if (keeps_buckets && !adopt(&invocation, lock, "buckets", take_buckets)) return false;
  Spec without_data = *spec;
  without_data.data = (DataSpec){0};
  Tokenizer *tokenizer = NULL;
  if (wants_data || arguments->buckets.count == 0) {
    tokenizer = load_vocabulary(&invocation, spec, &(Attachment){0});
    if (tokenizer == NULL) return false;
  }
  // So that --data alone asks whether new data still gives the lock's buckets.
  if (lock != NULL && arguments->bucket_count == 0 && arguments->buckets.count == 0)
    for (const char *next = setting(lock, "buckets")->text; *next != '\0'; next++)
      invocation.arguments.bucket_count += *next == 'x';
  BucketPlan plan = {0};
  bool planned = plan_buckets(&invocation, tokenizer != NULL ? spec : &without_data, model, tokenizer, &plan);
  tokenizer_destroy(tokenizer);
  *buckets = plan.buckets;
  if (planned && keeps_buckets && arguments->memory > 0 && arguments->batch_size == 0)
    limit_to_locked_batches(lock, *buckets);
  return planned;
}

const char *bucket_name(Arena *arena, const Spec *spec, StapesBucket bucket) {
  return format_string(arena, "%.11gx%" PRId64, (double)bucket.samples / spec->model.speech.sample_rate,
                       bucket.tokens);
}

static void record_if_given(LockSection *section, const char *name, int64_t value) {
  if (value > 0) add_row(section, name)->text = format_string(section->by_name.arena, "%" PRId64, value);
}

void record_settings(Lock *lock, const Arguments *arguments, const Spec *spec, BucketList buckets) {
  const DeviceChoice *device = &arguments->device;
  Text names = text_create(lock->arena), batches = text_create(lock->arena);
  for (int index = 0; index < buckets.count; index++) {
    text_print(&names, "%s%s", index > 0 ? "," : "", bucket_name(lock->arena, spec, buckets.items[index]));
    text_print(&batches, "%s%" PRId64, index > 0 ? "," : "", buckets.items[index].batch);
  }
  LockSection *section = add_section(lock, SETTINGS_SECTION);
  add_row(section, "target")->text = device->target->capability > 0 ? "cuda" : "cpu";
  add_row(section, "arch")->text = device->target->name;
  add_row(section, "precision")->text = precision_name(device->precision);
  add_row(section, "buckets")->text = names.bytes;
  add_row(section, "batches")->text = batches.bytes;
  if (arguments->collectives != NULL) add_row(section, "collectives")->text = arguments->collectives;
  if (arguments->local_batch_norm) add_row(section, "local-batch-norm")->text = "yes";
  record_if_given(section, "batch-size", arguments->batch_size);
  record_if_given(section, "memory", arguments->memory);
  record_if_given(section, "working-memory", arguments->working_memory);
}
