// learning_config: frozen layers and LoRA.
#include "frontend/keys/parts.h"

static bool read_patterns(Setting setting, const Rule *rule, void *field) {
  (void)rule;
  NamePatterns patterns = {0};
  bool is_list = setting.item->kind == ITEM_LIST;
  for (int index = 0; index < (is_list ? setting.item->children.count : 1); index++) {
    Setting element = is_list ? setting_element(setting, index) : setting;
    NamePattern pattern = {.key = setting.path, .location = element.item->location};
    if (!text_rule.read(element, &text_rule, &pattern.text)) return false;
    APPEND(setting.reader->arena, patterns, pattern);
  }
  *(NamePatterns *)field = patterns;
  return true;
}

const Rule patterns_rule = {.read = read_patterns, .size = sizeof(NamePatterns)};

static const Key tuning_keys[] = {
    {"freeze", &patterns_rule, "null", FIELD(TuningSpec, frozen)},
    {"trainable", &patterns_rule, "null", FIELD(TuningSpec, trainable)},
    {0},
};

// The defaults are PEFT's.
static const Key lora_keys[] = {
    {"layers", &patterns_rule, "[q_proj, v_proj]", FIELD(LoraSpec, layers)},
    {"rank", &(const Rule)INTEGER_RULE(1, 4096), "8", FIELD(LoraSpec, rank)},
    {"alpha", &positive_rule, "8", FIELD(LoraSpec, alpha)},
    {"dropout", &fraction_rule, "0", FIELD(LoraSpec, dropout)},
    {0},
};

void config_read_tuning(Section *learning, TuningSpec *tuning) {
  section_read(learning, tuning_keys, tuning);
  Setting lora = section_get(learning, "lora"), trainable = section_get(learning, "trainable");
  if (lora.item->kind != ITEM_NULL && section_read_whole(lora, lora_keys, &tuning->lora) &&
      tuning->lora.layers.count == 0)
    setting_error(lora, "its list of layers is empty");
  if (tuning->trainable.count > 0 && tuning->frozen.count == 0 && lora.item->kind == ITEM_NULL)
    setting_warning(trainable, "has no effect: nothing is frozen; `freeze: \"*\"` freezes all else");
}
