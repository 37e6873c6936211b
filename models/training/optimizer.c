#include "models/training/optimizer.h"

#include <float.h>

#include "models/training/adafactor.h"
#include "models/training/replicas.h"
#include "models/training/schedules.h"

static Node *sum_of_elements(Builder *builder, Node *value) {
  return op_reduce_sum(builder, value, integer_range(0, value->type.rank));
}

static Node *sum_of_squares(Builder *builder, Node *value) {
  return sum_of_elements(builder, op_multiply(builder, value, value));
}

// Pairwise, so that hundreds of terms make a shallow expression.
static Node *sum_of_terms(Builder *builder, Node *const *terms, int count) {
  if (count <= 1) return count == 1 ? terms[0] : op_real(builder, 0);
  Node *first_half = sum_of_terms(builder, terms, count / 2);
  return op_add(builder, first_half, sum_of_terms(builder, terms + count / 2, count - count / 2));
}

static Node *regularization(Network *network) {
  Builder builder = builder_in_scope(&network->builder, "regularization");
  NodeList terms = {0};
  for (int index = 0; index < network->weights.count; index++) {
    const Weight *weight = &network->weights.items[index];
    if (weight->regularizer.l1 != 0) {
      Node *magnitude = sum_of_elements(&builder, op_unary(&builder, OP_ABS, weight->variable));
      APPEND(builder.module->arena, terms, op_scale(&builder, magnitude, weight->regularizer.l1));
    }
    if (weight->regularizer.l2 != 0) {
      Node *squares = sum_of_squares(&builder, weight->variable);
      APPEND(builder.module->arena, terms, op_scale(&builder, squares, weight->regularizer.l2));
    }
  }
  return sum_of_terms(&builder, terms.items, terms.count);
}

static Node *one_minus(Builder *builder, Node *value) {
  return op_subtract(builder, op_real(builder, 1), value);
}

static void correct_adams_bias(Update *update) {
  const OptimizerSpec *adam = &update->spec->optimizer;
  Builder *builder = &update->builder;
  Node *count = op_convert(builder, op_offset(builder, update->step, 1), F32);
  Node *first_correction = one_minus(builder, power_of(builder, adam->beta_1, count));
  Node *second_correction = one_minus(builder, power_of(builder, adam->beta_2, count));
  Node *root = op_unary(builder, OP_SQRT, second_correction);
  update->step_size = op_multiply(builder, update->learning_rate, op_divide(builder, root, first_correction));
  if (adam->is_pytorchs) update->epsilon = op_scale(builder, root, adam->epsilon);
}

Update begin_update(Network *network, const LearningSpec *spec, Node *key, Node *step) {
  const OptimizerSpec *optimizer = &spec->optimizer;
  Update update = {network, spec, builder_in_scope(&network->builder, "optimizer"),
                   key,     step, .regularization = regularization(network)};
  Builder *builder = &update.builder;
  update.step_size = update.learning_rate = scheduled_rate(builder, &optimizer->learning_rate, step);
  if (optimizer->type == OPTIMIZER_ADAM) correct_adams_bias(&update);
  if (optimizer->type == OPTIMIZER_ADAFACTOR)
    update.step_size = update.learning_rate =
        adafactor_rate(builder, &optimizer->adafactor, update.learning_rate, step);
  update.decay = op_scale(builder, update.learning_rate, optimizer->weight_decay);
  return update;
}

Node **gradients_of(Network *network, Node *loss) {
  int count = network->weights.count;
  Node **variables = NEW_ARRAY(network->builder.module->arena, Node *, count);
  Node **gradients = NEW_ARRAY(network->builder.module->arena, Node *, count);
  for (int index = 0; index < count; index++) variables[index] = network->weights.items[index].variable;
  op_gradient(&network->builder, loss, count, variables, gradients);
  return gradients;
}

static Node **squared_norms(Builder *builder, Node *const *gradients, int count) {
  Node **squares = NEW_ARRAY(builder->module->arena, Node *, count);
  for (int index = 0; index < count; index++) squares[index] = sum_of_squares(builder, gradients[index]);
  return squares;
}

static Node *is_finite(Builder *builder, Node *norm) {
  return op_with_number(builder, OP_LESS_EQUAL, norm, FLT_MAX);
}

Node *all_finite(Network *network, Node *const *gradients, Node *rows) {
  Builder builder = builder_in_scope(&network->builder, "optimizer");
  Node **squares = squared_norms(&builder, gradients, network->weights.count);
  Node *total = sum_of_terms(&builder, squares, network->weights.count);
  if (network->replication.is_replicated) sum_over_replicas(network, NULL, &total, &rows);
  return is_finite(&builder, total);
}

Node *optimizer_slot(Builder *builder, const char *kind, const Weight *weight) {
  const char *name = format_string(builder->module->arena, "optimizer/%s/%s", kind, weight->name);
  return read_variable(builder, name, weight->type, ROLE_SLOT, filled_with(0));
}

void assign_variable(Builder *builder, const Node *variable, Node *value) {
  if (!builder->module->failed) op_assign(builder, variable->attributes.name, value);
}

Node *assign_if(Builder *builder, Node *condition, Node *variable, Node *value) {
  value = op_select(builder, condition, value, variable);
  assign_variable(builder, variable, value);
  return value;
}

// What scales a gradient of this norm down to `limit`, or 1.
static Node *clipping_factor(Builder *builder, Node *norm, double limit) {
  Node *larger_one = op_with_number(builder, OP_MAXIMUM, norm, limit);
  return op_divide(builder, op_real(builder, limit), larger_one);
}

// Returns what to multiply each gradient by, or NULL for 1.
static Node **clipping_factors(Builder *builder, const OptimizerSpec *spec, Node *const *squares, int count,
                               Node *norm) {
  Node **factors = NEW_ARRAY(builder->module->arena, Node *, count);
  Node *shared = spec->global_clipnorm > 0 ? clipping_factor(builder, norm, spec->global_clipnorm) : NULL;
  for (int index = 0; index < count; index++)
    factors[index] = spec->clipnorm > 0 ? clipping_factor(builder, op_unary(builder, OP_SQRT, squares[index]),
                                                          spec->clipnorm)
                                        : shared;
  return factors;
}

static Node *clip_values(Builder *builder, Node *gradient, double limit) {
  return op_with_number(builder, OP_MINIMUM, op_with_number(builder, OP_MAXIMUM, gradient, -limit), limit);
}

static Node *moving_average(Builder *builder, Node *average, Node *sample, double beta) {
  return op_add(builder, average, op_scale(builder, op_subtract(builder, sample, average), 1 - beta));
}

// These three follow Keras. Each updates a weight's slots, and returns what to take from the weight.

// Keras's epsilon meets the second moment before its bias is corrected.
static Node *adam_change(Update *update, const Weight *weight, Node *gradient, Node *finite) {
  const OptimizerSpec *spec = &update->spec->optimizer;
  Builder *builder = &update->builder;
  Node *first = optimizer_slot(builder, "first_moment", weight);
  Node *second = optimizer_slot(builder, "second_moment", weight);
  Node *largest = spec->amsgrad ? optimizer_slot(builder, "largest_second_moment", weight) : NULL;
  first = assign_if(builder, finite, first, moving_average(builder, first, gradient, spec->beta_1));
  Node *square = op_multiply(builder, gradient, gradient);
  second = assign_if(builder, finite, second, moving_average(builder, second, square, spec->beta_2));
  if (spec->amsgrad)
    second = assign_if(builder, finite, largest, op_binary(builder, OP_MAXIMUM, largest, second));

  Node *spread = op_unary(builder, OP_SQRT, second);
  spread = spec->is_pytorchs ? op_add(builder, spread, update->epsilon)
                             : op_offset(builder, spread, spec->epsilon);
  return op_divide(builder, op_multiply(builder, first, update->step_size), spread);
}

// It sums changes, not gradients, so each keeps the learning rate of its own step.
static Node *with_momentum(Update *update, const Weight *weight, Node *change, Node *finite) {
  const OptimizerSpec *spec = &update->spec->optimizer;
  Builder *builder = &update->builder;
  if (spec->momentum == 0) return change;
  Node *velocity = optimizer_slot(builder, "velocity", weight);
  velocity = assign_if(builder, finite, velocity,
                       op_add(builder, op_scale(builder, velocity, spec->momentum), change));
  return spec->nesterov ? op_add(builder, op_scale(builder, velocity, spec->momentum), change) : velocity;
}

static Node *sgd_change(Update *update, const Weight *weight, Node *gradient, Node *finite) {
  return with_momentum(update, weight, op_multiply(&update->builder, gradient, update->step_size), finite);
}

// Epsilon is under the root.
static Node *rmsprop_change(Update *update, const Weight *weight, Node *gradient, Node *finite) {
  const OptimizerSpec *spec = &update->spec->optimizer;
  Builder *builder = &update->builder;
  Node *second = optimizer_slot(builder, "second_moment", weight);
  Node *square = op_multiply(builder, gradient, gradient);
  second = assign_if(builder, finite, second, moving_average(builder, second, square, spec->rho));
  if (spec->centered) {
    Node *mean = optimizer_slot(builder, "first_moment", weight);
    mean = assign_if(builder, finite, mean, moving_average(builder, mean, gradient, spec->rho));
    // Rounding can take the variance of a steady gradient below 0.
    second = op_with_number(builder, OP_MAXIMUM,
                            op_subtract(builder, second, op_multiply(builder, mean, mean)), 0);
  }
  Node *spread = op_unary(builder, OP_SQRT, op_offset(builder, second, spec->epsilon));
  Node *change = op_divide(builder, op_multiply(builder, gradient, update->step_size), spread);
  return with_momentum(update, weight, change, finite);
}

// With every optimizer the weight decay is decoupled from the gradient.
static void update_weight(Update *update, const Weight *weight, Node *gradient, Node *finite) {
  static Node *(*const changes[])(Update *, const Weight *, Node *, Node *) = {
      [OPTIMIZER_ADAM] = adam_change,
      [OPTIMIZER_SGD] = sgd_change,
      [OPTIMIZER_RMSPROP] = rmsprop_change,
      [OPTIMIZER_ADAFACTOR] = adafactor_change};
  const OptimizerSpec *spec = &update->spec->optimizer;
  Builder *builder = &update->builder;
  Node *change = changes[spec->type](update, weight, gradient, finite);
  if (spec->weight_decay != 0 && !any_pattern_matches(spec->undecayed, weight->name))
    change = op_add(builder, change, op_multiply(builder, weight->variable, update->decay));
  assign_if(builder, finite, weight->variable, op_subtract(builder, weight->variable, change));
}

Node *finish_update(Update *update, Node *const *gradients, Node *loss) {
  const OptimizerSpec *spec = &update->spec->optimizer;
  Builder *builder = &update->builder;
  int count = update->network->weights.count;
  Node **noisy = NEW_ARRAY(builder->module->arena, Node *, count);
  for (int index = 0; index < count; index++)
    noisy[index] =
        add_noise(builder, gradients[index], update->spec->gradient_noise, update->key, update->step);
  Node **squares = squared_norms(builder, noisy, count);
  Node *norm = op_unary(builder, OP_SQRT, sum_of_terms(builder, squares, count));
  Node *norm_is_finite = is_finite(builder, norm);
  Node *finite =
      op_binary(builder, OP_AND, norm_is_finite, is_finite(builder, op_unary(builder, OP_ABS, loss)));
  Node **factors = clipping_factors(builder, spec, squares, count, norm);
  op_output(builder, "regularization", update->regularization);
  op_output(builder, "learning_rate", update->learning_rate);
  op_output(builder, "gradient_norm", norm);

  for (int index = 0; index < count; index++) {
    Node *gradient = noisy[index];
    if (factors[index] != NULL) gradient = op_multiply(builder, gradient, factors[index]);
    if (spec->clipvalue > 0) gradient = clip_values(builder, gradient, spec->clipvalue);
    update_weight(update, &update->network->weights.items[index], gradient, finite);
  }
  return finite;
}

Node *finish_update_from_sums(Update *update, Node *const *sums, Node *loss_sum, Node *rows, Node *terms) {
  Builder *builder = &update->builder;
  Node *share = share_of_each(builder, rows);
  Node *loss = op_multiply(builder, loss_sum, share);
  op_output(builder, "loss", loss);
  if (terms != NULL) share = share_of_each(builder, terms);
  Node **gradients = gradients_of(update->network, update->regularization);
  for (int index = 0; index < update->network->weights.count && !builder->module->failed; index++)
    gradients[index] = op_add(builder, op_multiply(builder, sums[index], share), gradients[index]);
  return builder->module->failed ? placeholder(builder) : finish_update(update, gradients, loss);
}
