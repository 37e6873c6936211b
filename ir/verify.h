// Checks what every pass may assume of a module, in time linear in its size.
#pragma once

#include "ir/graph.h"

// Reports the first fault, sets `module->failed` and returns false. A module that has failed already is false
// without a word.
bool verify_module(Module *module);

// Whether the node's op takes its operands and attributes, and gives the type that it has. Reports what is
// wrong.
bool verify_shape(Module *module, Node *node);

int body_count_of(Opcode op);
