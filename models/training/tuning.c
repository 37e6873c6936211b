#include "models/training/tuning.h"

// What is new has to learn, whatever becomes of the layer around it.
static bool is_new(const ModelSpec *spec, const char *name) {
  return ends_with(name, "." LORA_DOWN ".weight") || ends_with(name, "." LORA_UP ".weight") ||
         (spec->pretrained.has_new_head && starts_with(name, CTC_HEAD_MODULE "."));
}

bool is_frozen(const ModelSpec *spec, const char *variable_name) {
  const TuningSpec *tuning = &spec->tuning;
  if (is_new(spec, variable_name) || any_pattern_matches(tuning->trainable, variable_name)) return false;
  return tuning->lora.layers.count > 0 || any_pattern_matches(tuning->frozen, variable_name);
}

static void check_against(Module *module, NamePatterns patterns, NameList names, const char *kind) {
  for (int index = 0; index < patterns.count; index++) {
    NamePattern pattern = patterns.items[index];
    bool matches = pattern.key == NULL;  // A default.
    for (int name = 0; name < names.count && !matches; name++)
      matches = name_matches(pattern.text, names.items[name]);
    if (matches) continue;
    module->failed = true;
    if (names.count == 0)
      report_error(module->diagnostics, pattern.location, "%s: this model has no %s for it", pattern.key,
                   kind);
    else
      report_error(module->diagnostics, pattern.location,
                   "%s: '%s' matches no %s; their names are like '%s' and '%s'", pattern.key, pattern.text,
                   kind, names.items[0], names.items[names.count / 2]);
  }
}

void check_patterns(Network *network, const LearningSpec *learning) {
  Module *module = network->builder.module;
  const TuningSpec *tuning = &network->spec->tuning;
  if (module->failed) return;
  check_against(module, tuning->frozen, network->variable_names, "weight");
  check_against(module, tuning->trainable, network->variable_names, "weight");
  check_against(module, learning->optimizer.undecayed, network->variable_names, "weight");
  check_against(module, tuning->lora.layers, network->linear_names, "linear layer");
}
