#include "cli/stablehlo.h"

#include <inttypes.h>

#include "cli/inference.h"
#include "cli/memory_fit.h"
#include "cli/vocabulary.h"
#include "codegen/stablehlo/stablehlo.h"

static bool report_unknown_entry(const Invocation *invocation, const Module *module) {
  Text names = text_create(invocation->arena);
  for (int index = 0; index < module->entries.count; index++)
    if (module->entries.items[index].bucket <= 0)
      text_print(&names, "%s%s", names.length > 0 ? ", " : "", module->entries.items[index].name);
  return report_error(invocation->diagnostics, NOWHERE, "--entry '%s' is none of this model's: %s",
                      invocation->arguments.entry, names.bytes);
}

static bool report_several_buckets(const Invocation *invocation, const Source *source) {
  Text names = text_create(invocation->arena);
  for (int index = 0; index < source->buckets.count; index++) {
    StapesBucket bucket = source->buckets.items[index];
    text_print(&names, "%s%.9g", index > 0 ? ", " : "",
               (double)bucket.samples / source->spec->model.speech.sample_rate);
    text_print(&names, bucket.tokens > 0 ? "x%" PRId64 : "s", bucket.tokens);
  }
  return report_error(invocation->diagnostics, NOWHERE,
                      "--entry %s exports one bucket, so give --buckets just one of these: %s",
                      invocation->arguments.entry, names.bytes);
}

static bool keep_chosen_entry(const Invocation *invocation, const Source *source) {
  Module *module = source->module;
  const char *name = invocation->arguments.entry;
  if (name == NULL) return true;
  if (find_entry(module, name, 1) != NULL) return report_several_buckets(invocation, source);
  const Entry *entry = find_entry(module, name, 0);
  if (entry == NULL) entry = find_entry(module, name, -1);
  if (entry == NULL) return report_unknown_entry(invocation, module);
  module->entries.items[0] = *entry;
  module->entries.count = 1;
  return true;
}

static bool describe_model(const Invocation *invocation, const Spec *spec, BucketList buckets,
                           ModelFacts *facts) {
  TokenizerSettings settings;
  Tokenizer *tokenizer = open_vocabulary(invocation, spec, &settings);
  if (tokenizer == NULL) return false;
  const char **spellings = NEW_ARRAY(invocation->arena, const char *, spec->model.vocab_size);
  for (int label = 0; label < spec->model.vocab_size; label++)
    spellings[label] = tokenizer_spelling(tokenizer, invocation->arena, label);
  tokenizer_destroy(tokenizer);
  *facts = (ModelFacts){.sample_rate = spec->model.speech.sample_rate,
                        .accumulation_steps = spec->learning.ga_steps,
                        .is_replicated = spec->learning.replication.is_replicated,
                        .tokenizer = settings.kind,
                        .spellings = spellings,
                        .label_count = spec->model.vocab_size,
                        .buckets = buckets.items,
                        .bucket_count = buckets.count};
  return true;
}

// A program does these things around the graph. With an export, they fall to the host.
static void warn_of_what_is_left_out(const Invocation *invocation, const Spec *spec) {
  Diagnostics *diagnostics = invocation->diagnostics;
  if (spec->search.language_model.path != NULL)
    report_warning(diagnostics, spec->search.language_model.location,
                   "lm_config: an export has no beam search, and so no language model");
  if (invocation->arguments.inference) return;
  if (spec->learning.pretrained.path != NULL)
    report_warning(diagnostics, spec->learning.pretrained.location,
                   "learning_config.pretrained is not in an export, whose init gives new weights; load them "
                   "in the host, as train.py's --weights does");
  if (spec->model.pretrained.folder != NULL)
    report_warning(diagnostics, spec->model.pretrained.location,
                   "the folder's weights are not in an export, whose init gives new ones; `stapes import` "
                   "writes them for the host to load");
  if (spec->data.train.speed_perturbation.count > 0)
    report_warning(diagnostics, spec->data.train.location,
                   "speed_perturbation is not in an export, which takes the samples that the host gives it");
}

bool emit_stablehlo(const Invocation *invocation, const Source *source) {
  warn_of_what_is_left_out(invocation, source->spec);
  PassOptions passes = lowering_options(invocation->arena, &invocation->arguments, source->buckets, 0);
  if (!run_portable_passes(source->module, &passes)) return false;
  if (invocation->arguments.inference && !embed_weights(invocation, source->spec, source->module))
    return false;
  ModelFacts facts;
  Text text = text_create(invocation->arena);
  return keep_chosen_entry(invocation, source) &&
         describe_model(invocation, source->spec, source->buckets, &facts) &&
         print_stablehlo(&text, source->module, &facts) && write_text(invocation, &text);
}
