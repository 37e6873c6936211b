// Checks what every pass may assume of a module, in time linear in its size.
#pragma once

#include "ir/graph.h"

// Reports the first fault, sets `module->failed` and returns false. A module that has failed already is false
// without a word.
bool verify_module(Module *module);
