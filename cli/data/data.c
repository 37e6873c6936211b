// `stapes data`: checks data sets as a program does before step 1, and describes them.
#include <math.h>

#include "cli/attachments.h"
#include "cli/buckets.h"
#include "cli/data/report.h"

// --buckets, or else one without bounds: `compile` would choose some that hold the data.
static bool choose_room(const Invocation *invocation, const Spec *spec, const Model *model,
                        const Tokenizer *tokenizer, BucketList *buckets) {
  if (invocation->arguments.buckets.count == 0) {
    APPEND(invocation->arena, *buckets, (StapesBucket){INT32_MAX, INT32_MAX, 1});
    return true;
  }
  Invocation without_data = *invocation;
  without_data.arguments.manifests = (Words){0};
  BucketPlan plan = {0};
  bool planned = plan_buckets(&without_data, spec, model, tokenizer, &plan);
  *buckets = plan.buckets;
  return planned;
}

// From the text that a program would carry, so that the two cannot disagree.
static bool derive_settings(const Invocation *invocation, const Spec *given, const Tokenizer *tokenizer,
                            ProgramSettings *settings) {
  Spec spec = *given;
  spec.data = (DataSpec){0};
  spec.learning.pretrained = (PathSpec){0};
  spec.learning.callbacks = (CallbacksSpec){0};
  const Model *model = build_model(invocation->arena, invocation->diagnostics, &spec);
  BucketList buckets = {0};
  Attachment text;
  if (model == NULL || !choose_room(invocation, &spec, model, tokenizer, &buckets) ||
      !describe_settings(invocation, &spec, model, NAN, &text))
    return false;
  *settings = (ProgramSettings){.buckets = buckets.items, .bucket_count = buckets.count};
  return parse_program_settings(invocation->arena, text.bytes, settings, invocation->diagnostics);
}

static bool take_census(const Invocation *invocation, NamedSets sets, Census *census) {
  bool read = true;
  for (int index = 0; index < sets.count; index++)
    read = count_data_set(census, sets.items[index], invocation->diagnostics) && read;
  if (!read) return false;
  finish_census(census);
  (invocation->arguments.json ? print_census_as_json : print_census)(census);
  fflush(stdout);
  return census->bad_rows.count == 0 ||
         report_error(invocation->diagnostics, NOWHERE,
                      "%d of %d rows cannot be used; with --skip-invalid, training goes on without them",
                      census->bad_rows.count, census->bad_rows.count + census->samples.count);
}

bool run_data(const Invocation *invocation) {
  const Spec *spec = load_spec(invocation);
  NamedSets sets = {0};
  if (spec == NULL || !list_data_sets(invocation, &spec->data, &sets)) return false;
  Tokenizer *tokenizer = load_vocabulary(invocation, spec, &(Attachment){0});
  ProgramSettings settings;
  bool is_sound =
      tokenizer != NULL && derive_settings(invocation, spec, tokenizer, &settings) &&
      take_census(invocation, sets, &(Census){invocation->arena, &settings, .tokenizer = tokenizer});
  tokenizer_destroy(tokenizer);
  return is_sound;
}
