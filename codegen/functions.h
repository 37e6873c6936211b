// Elementary functions as vector arithmetic. MLIR's own would call libm once for each lane.
#pragma once

#include "codegen/code.h"

// Each is within a few units in the last place; results below twice the smallest normal number may be 0.
// On a GPU, exp and sigmoid also have the rounding error of their argument: 6e-8 |value|, relatively.
Value emit_exp(Code *code, Value value);
Value emit_log(Code *code, Value value);
Value emit_tanh(Code *code, Value value);
// On a CPU, exp(rate * value) for a positive rate and a value that is not. It is 0 at -inf.
Value emit_decay(Code *code, Value value, double rate);
Value emit_sigmoid(Code *code, Value value);
Value emit_sine(Code *code, Value value, bool is_cosine);  // Within 2e-7 absolutely, for |value| < 10^5.
Value emit_divide(Code *code, Value left, Value right);
Value emit_rsqrt(Code *code, Value value);
Value emit_round_to_bf16(Code *code, Value value);
Value emit_floor(Code *code, Value value);
Value emit_hash(Code *code, Value left, Value right);
// Whether dropout keeps the element with this hash: what op_dropout's f32 comparison comes to.
Value emit_survives(Code *code, Value hash, double rate);
