#include "models/heads/heads.h"

Node *exchange_blank(Builder *builder, const ModelSpec *spec, Node *labels) {
  if (spec->blank == 0) return labels;
  Node *is_zero = op_with_number(builder, OP_EQUAL, labels, 0);
  Node *is_blank = op_with_number(builder, OP_EQUAL, labels, spec->blank);
  Node *other = op_subtract(builder, op_integer(builder, spec->blank), labels);
  return op_select(builder, op_binary(builder, OP_OR, is_zero, is_blank), other, labels);
}

Node *with_blank_first(Builder *builder, const ModelSpec *spec, Node *logits) {
  if (spec->blank == 0 || builder->module->failed) return logits;
  Node *classes = op_iota(builder, without_padding(logits->type), last_axis(logits));
  Node *order = exchange_blank(builder, spec, classes);
  return op_permute(builder, logits, last_axis(logits), order, order);
}
