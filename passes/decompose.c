// Replaces whole ops by the plain ones that they stand for.
#include "ir/rewrite.h"
#include "passes/passes.h"

// Ops without a gradient rule are differentiated through their decomposition.
void decompose(Module *module, const PassOptions *options) {
  (void)options;
  decompose_ops(module, true);
}

// A convolution stays whole until here because its own gradient beats that of its windows, a scatter.
void lower_convolutions(Module *module, const PassOptions *options) {
  (void)options;
  decompose_ops(module, false);
}
