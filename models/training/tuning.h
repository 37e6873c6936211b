// Which weights train, when a config freezes some or adds LoRA.
#pragma once

#include "models/network.h"

#define LORA_DOWN "lora_A"  // As PEFT names them.
#define LORA_UP "lora_B"

bool is_frozen(const ModelSpec *spec, const char *variable_name);

// Reports each of the config's patterns that matches nothing in the finished network.
void check_patterns(Network *network, const LearningSpec *learning);
