// A time axis is one whose size is a formula over the audio's. The formula tells its rate and its end.
#include <assert.h>

#include "passes/streaming/flow.h"

bool is_time(const StreamTrace *trace, Size size) {
  if (!is_symbolic(size) || size == trace->audio->time) return is_symbolic(size);
  const SizeFormula *formula = formula_of(&trace->module->sizes, size);
  return formula->name == NULL && (is_time(trace, formula->base) || is_time(trace, formula->other) ||
                                   is_time(trace, formula->factor) || is_time(trace, formula->divisor));
}

int time_axis(const StreamTrace *trace, const Node *value) {
  for (int axis = 0; axis < value->type.rank; axis++)
    if (is_time(trace, size_of(value, axis))) return axis;
  return -1;
}

int64_t step_of(const SizeTable *sizes, Size time) {
  const SizeFormula *formula = formula_of(sizes, time);
  if (formula->name != NULL) return 1;
  if (formula->other != 0 || is_symbolic(formula->factor) || is_symbolic(formula->divisor)) return 0;
  int64_t group = step_of(sizes, formula->base) * formula->divisor;
  return group % formula->factor == 0 ? group / formula->factor : 0;
}

int64_t common_multiple(int64_t left, int64_t right) {
  assert(left > 0 && right > 0);
  int64_t divisor = left;
  for (int64_t rest = right; rest != 0;) {
    int64_t next = divisor % rest;
    divisor = rest;
    rest = next;
  }
  return left / divisor * right;
}

int64_t period_of(const SizeTable *sizes, Size time) {
  const SizeFormula *formula = formula_of(sizes, time);
  if (formula->name != NULL) return 1;
  return common_multiple(period_of(sizes, formula->base), step_of(sizes, formula->base) * formula->divisor);
}

int64_t samples_for(const SizeTable *sizes, Size time, int64_t count) {
  const SizeFormula *formula = formula_of(sizes, time);
  if (formula->name != NULL) return count;
  return samples_for(sizes, formula->base,
                     -floor_divide(formula->offset - count * formula->divisor, formula->factor));
}

int64_t convolution_reach(const Node *convolution, int axis) {
  return (size_of(operand(convolution, 1), axis - 1) - 1) * convolution->attributes.dilations.items[axis - 1];
}

int64_t convolution_lead(const Node *convolution, int axis) {
  int64_t reach = convolution_reach(convolution, axis),
          stride = convolution->attributes.strides.items[axis - 1];
  Alignment alignment = convolution->attributes.alignment;
  if (alignment != ALIGN_SAME) return alignment == ALIGN_CAUSAL ? reach : 0;
  Size size = size_of(operand(convolution, 0), axis);
  if (!is_symbolic(size)) return larger(0, reach - (size + stride - 1) % stride) / 2;
  return larger(0, reach - (stride - 1)) / 2 == reach / 2 ? reach / 2 : -1;
}
