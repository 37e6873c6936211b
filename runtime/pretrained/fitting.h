// How a set of tensors may differ from a model that was compiled from a Hugging Face folder.
#pragma once

#include "base/name_patterns.h"
#include "runtime/pretrained/tensor_set.h"

#define FITTING_ATTACHMENT "pretrained"

typedef struct {
  const char *base_prefix;
  NamePatterns unused;     // The set may have these, and the model not.
  NamePatterns optional;   // It may lack these, which as zeros change no transcript.
  NamePatterns untrained;  // It may lack these, or have them in other shapes, if training is to follow.
  NamePatterns tied;       // None, or a tensor of the model and another name that the set may have for it.
} FittingRules;

// As the attachment has them.
const char *write_fitting_rules(Arena *arena, const FittingRules *rules);
FittingRules read_fitting_rules(Arena *arena, const char *text);

// Reports LoRA's factors in a set, if the model has no place for them.
bool check_factors_are_used(const TensorSet *set, const SafetensorsTable *model);

// Gives what the set has for each of the model's tensors: NULL where the rules let it have nothing. Reports
// all other differences, and then returns NULL itself.
const FoundTensor **fit_tensors(const TensorSet *set, const FittingRules *rules,
                                const SafetensorsTable *model, bool will_train);
