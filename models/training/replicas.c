#include "models/training/replicas.h"

#include "models/training/optimizer.h"

Node *key_for_own_rows(Network *network) {
  Builder *builder = &network->builder;
  Node *parts[] = {network->key, op_parameter(builder, "first_row", SCALAR(I32))};
  for (int index = 0; index < COUNT_OF(parts); index++)
    parts[index] = op_reshape(builder, parts[index], 0, 0, INTEGERS(1));
  return op_concatenate(builder, parts, COUNT_OF(parts), 0);
}

Node *share_of_each(Builder *builder, Node *count) {
  return op_reciprocal(builder, op_with_number(builder, OP_MAXIMUM, count, 1));
}

bool shares_moments(const Layer *layer) {
  ReplicationSpec replication = layer->network->replication;
  return replication.is_replicated && !replication.has_local_norms;
}

// A variance from sums of squares loses the digits that it shares with the squared mean. So each replica sums
// around its own mean, and only then moves its sums to the origin. That holds for any centre, so no gradient
// passes through this one.
Moments moments_over_replicas(Builder *builder, Node *input, Node *origin) {
  Integers others = integer_range(0, last_axis(input));
  Node *centre = op_reduce_mean(builder, op_unary(builder, OP_STOP_GRADIENT, input), others);
  Node *deviations = op_subtract(builder, input, centre);
  Node *own_sum = op_reduce_sum(builder, deviations, others);
  Node *squares = op_reduce_sum(builder, op_multiply(builder, deviations, deviations), others);
  Node *count = op_count_terms(builder, own_sum, input->type, others);
  Node *distance = op_subtract(builder, centre, origin);
  Node *sum = op_add(builder, own_sum, op_multiply(builder, count, distance));
  squares = op_add(builder, squares, op_multiply(builder, distance, op_add(builder, own_sum, sum)));

  sum = op_all_reduce(builder, sum);
  squares = op_all_reduce(builder, squares);
  Node *share = share_of_each(builder, op_all_reduce(builder, count));
  Node *offset = op_multiply(builder, sum, share);
  Node *mean_square = op_multiply(builder, squares, share);
  Node *variance = op_subtract(builder, mean_square, op_multiply(builder, offset, offset));
  // Rounding can take it below 0. Unlike a maximum, this leaves the gradient whole.
  Node *deficit = op_with_number(builder, OP_MINIMUM, op_unary(builder, OP_STOP_GRADIENT, variance), 0);
  variance = op_subtract(builder, variance, deficit);
  Node *mean = op_add(builder, offset, origin);
  return (Moments){mean, variance, op_subtract(builder, input, mean)};
}

static Node *sum_in_scope(Builder builder, const char *scope, Node *value) {
  builder.scope = scope;
  return op_all_reduce(&builder, value);
}

// A replica's statistics count by its rows, so those of one that has none count for nothing.
void sum_over_replicas(Network *network, Node **gradients, Node **other, Node **rows) {
  Builder builder = builder_in_scope(&network->builder, "optimizer");
  MovingStatistic *statistics = network->statistics.items;
  int own_count = network->replication.has_local_norms ? network->statistics.count : 0;
  for (int index = 0; index < own_count; index++)
    statistics[index].next = sum_in_scope(builder, statistics[index].variable->scope,
                                          op_multiply(&builder, statistics[index].next, *rows));
  for (int index = 0; gradients != NULL && index < network->weights.count; index++)
    gradients[index] = sum_in_scope(builder, network->weights.items[index].variable->scope, gradients[index]);
  *other = op_all_reduce(&builder, *other);
  *rows = op_all_reduce(&builder, *rows);
  for (int index = 0; index < own_count; index++)
    statistics[index].next = op_multiply(&builder, statistics[index].next, share_of_each(&builder, *rows));
}

void sum_variable(const Builder *builder, const char *scope, Node *variable) {
  Builder here = *builder;
  assign_variable(&here, variable, sum_in_scope(here, scope, variable));
}
