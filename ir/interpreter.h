// The reference meaning of a module, in float64, at any stage of the pipeline once gradients are expanded.
//
// It follows the ragged semantics of ir/ops.h by itself, and poisons the padding of every result, so it shows
// what the masking passes must preserve. Values of every element type are doubles, dense and row-major.
#pragma once

#include "ir/graph.h"

typedef struct Interpreter Interpreter;

typedef struct {
  const char *name;
  const double *values;
  int64_t count;
} NamedValues;

// Decomposes the module's whole ops, in place, but for convolutions. The module must outlive the interpreter,
// and not change meanwhile. The state starts as zeros. NULL after an error.
Interpreter *interpreter_create(Module *module);
void interpreter_destroy(Interpreter *interpreter);

// Gives symbolic sizes their values for the runs to come. `bindings` must outlive those.
void bind_sizes(Interpreter *interpreter, const SizeBinding *bindings, int binding_count);

// A state slot's or variable's elements, to read or write between runs. NULL if there is none of that name.
// `count` may be NULL.
double *interpreter_state(Interpreter *interpreter, const char *name, int64_t *count);

// Runs an entry point; one that serves every bucket is found under any `bucket`. Inputs that it lacks are
// ignored. Reports a missing entry point or input, or an input of the wrong size, and returns false.
bool interpret(Interpreter *interpreter, const char *entry, int bucket, const NamedValues *inputs,
               int input_count);

// An output of the last run, valid until the next. NULL if there is none of that name. `count` may be NULL.
const double *interpreter_output(const Interpreter *interpreter, const char *name, int64_t *count);
// Whether each of that output's elements is real, not padding.
const bool *interpreter_output_mask(const Interpreter *interpreter, const char *name);
