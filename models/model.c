#include "models/model.h"

#include <assert.h>

#include "models/audio/features.h"
#include "models/encoders/encoders.h"
#include "models/heads/attention_decoder.h"
#include "models/heads/heads.h"
#include "models/heads/transducer.h"
#include "models/training/optimizer.h"
#include "models/training/replicas.h"
#include "models/training/tuning.h"

static Size symbol(Network *network, const char *name) {
  return size_symbol(&network->builder.module->sizes, name);
}

static Node *scalar_input(Network *network, const char *name) {
  return op_parameter(&network->builder, name, SCALAR(I32));
}

// [batch, size], of which each row has as many real elements as the input `counts_name` says.
static Node *ragged_input(Network *network, const char *name, Element element, Axis batch, Size size,
                          const char *counts_name) {
  Type type = TENSOR(element, batch.size, size);
  Node *values = op_parameter(&network->builder, name, type);
  type.axes[0] = batch;
  type.axes[1].lengths = op_parameter(&network->builder, counts_name, TENSOR(I32, batch.size));
  return op_mark_padding(&network->builder, values, type);
}

Node *audio_input(Network *network) {
  Axis batch = {symbol(network, BATCH_SYMBOL), scalar_input(network, "row_count")};
  return ragged_input(network, "audio", F32, batch, symbol(network, SAMPLES_SYMBOL), "sample_counts");
}

Node *labels_input(Network *network, const Node *audio) {
  return ragged_input(network, "labels", I32, audio->type.axes[0], symbol(network, TOKENS_SYMBOL),
                      "label_counts");
}

// Sets the network's step, and returns the key that belongs to it.
static Node *step_inputs(Network *network) {
  Node *seed = scalar_input(network, "seed");
  network->step = scalar_input(network, "step");
  return op_binary(&network->builder, OP_HASH, seed, network->step);
}

Node *start_training(Network *network, const LearningSpec *spec) {
  Node *step_key = step_inputs(network);
  Node *micro_batch = scalar_input(network, "micro_batch");
  network->key = op_binary(&network->builder, OP_HASH, step_key, micro_batch);
  network->replication = spec->replication;
  network->row_key = spec->replication.is_replicated ? key_for_own_rows(network) : network->key;
  network->weight_noise = spec->weight_noise;
  return micro_batch;
}

static Node *encode_audio(Network *network, Node *audio) {
  return encode_features(network, extract_features(network, audio));
}

static Node *accumulated_rows(Builder *builder) {
  return read_variable(builder, "optimizer/accumulated_rows", SCALAR(F32), ROLE_SLOT, filled_with(0));
}

// Kept on the device, so that the host has nothing to wait for until the step ends.
static Node *accumulated_loss(Builder *builder) {
  return read_variable(builder, "optimizer/accumulated_loss", SCALAR(F32), ROLE_SLOT, filled_with(0));
}

// NULL unless the head's gradient is a mean over other things than rows.
static Node *accumulated_terms(Builder *builder, const ModelSpec *spec) {
  if (head_of(spec)->count_terms == NULL) return NULL;
  return read_variable(builder, "optimizer/accumulated_terms", SCALAR(F32), ROLE_SLOT, filled_with(0));
}

// A step's first micro-batch overwrites the sum, so an interrupted or skipped step leaves nothing behind.
static void add_to_sum(Builder *builder, Node *is_first, Node *sum, Node *term) {
  Node *earlier = op_select(builder, is_first, op_real(builder, 0), sum);
  assign_variable(builder, sum, op_add(builder, earlier, term));
}

// Sums over utterances and counts them, so that a short batch weighs no more than its rows do. Returns
// whether this batch's gradient is finite.
static Node *accumulate(Network *network, Node *loss_sum, Node *rows, Node *terms, Node *micro_batch) {
  Builder builder = builder_in_scope(&network->builder, "optimizer");
  Node *is_first = op_with_number(&builder, OP_EQUAL, micro_batch, 0);
  Node **gradients = gradients_of(network, loss_sum);
  Node *finite = all_finite(network, gradients, rows);
  for (int index = 0; index < network->weights.count; index++) {
    Node *sum = optimizer_slot(&builder, "accumulated_gradient", &network->weights.items[index]);
    add_to_sum(&builder, is_first, sum, gradients[index]);
  }
  add_to_sum(&builder, is_first, accumulated_rows(&builder), rows);
  add_to_sum(&builder, is_first, accumulated_loss(&builder), loss_sum);
  if (terms != NULL) add_to_sum(&builder, is_first, accumulated_terms(&builder, network->spec), terms);
  return finite;
}

static Node *update_with_replicas(Network *network, const LearningSpec *spec, Node *loss_sum, Node *rows,
                                  Node *terms) {
  Update update = begin_update(network, spec, network->key, network->step);
  Node **sums = gradients_of(network, loss_sum);
  if (network->builder.module->failed) return loss_sum;
  sum_over_replicas(network, sums, &loss_sum, &rows);
  if (terms != NULL) terms = op_all_reduce(&update.builder, terms);
  return finish_update_from_sums(&update, sums, loss_sum, rows, terms);
}

static Network *build_train(Module *module, const Spec *spec) {
  Network *network = begin_network(module, "train", &spec->model);
  Builder *builder = &network->builder;
  Node *audio = audio_input(network);
  Node *labels = labels_input(network, audio);
  Node *micro_batch = start_training(network, &spec->learning);
  Node *rows = op_convert(builder, op_lengths(builder, audio->type.axes[0]), F32);
  Node *share = share_of_each(builder, rows);
  const Head *head = head_of(&spec->model);
  Node *terms = head->count_terms != NULL ? head->count_terms(network, labels) : NULL;
  Node *losses = head->losses(network, encode_audio(network, audio), labels);
  Node *loss_sum = op_reduce_sum(builder, losses, INTEGERS(0));
  Node *loss = op_multiply(builder, loss_sum, share);
  bool sums_replicas = network->replication.is_replicated && spec->learning.ga_steps == 1;
  if (!sums_replicas) op_output(builder, "loss", loss);
  check_patterns(network, &spec->learning);
  if (network->weights.count == 0)
    builder_error(builder, "every part of the model is frozen, so nothing can train");
  if (module->failed) return network;

  Node *finite;
  if (spec->learning.ga_steps > 1) {
    finite = accumulate(network, loss_sum, rows, terms, micro_batch);
  } else if (sums_replicas) {
    finite = update_with_replicas(network, &spec->learning, loss_sum, rows, terms);
  } else {
    Update update = begin_update(network, &spec->learning, network->key, network->step);
    if (terms != NULL) loss = op_multiply(builder, loss_sum, share_of_each(builder, terms));
    finite =
        finish_update(&update, gradients_of(network, op_add(builder, loss, update.regularization)), loss);
  }
  for (int index = 0; index < network->statistics.count; index++) {
    MovingStatistic statistic = network->statistics.items[index];
    assign_if(builder, finite, statistic.variable, statistic.next);
  }
  return network;
}

// Gradients travel once for each update, however many batches it has.
static void sum_accumulators(Builder *builder, const Network *trained) {
  for (int index = 0; index < trained->weights.count; index++) {
    const Weight *weight = &trained->weights.items[index];
    sum_variable(builder, weight->variable->scope, optimizer_slot(builder, "accumulated_gradient", weight));
  }
  sum_variable(builder, builder->scope, accumulated_rows(builder));
  sum_variable(builder, builder->scope, accumulated_loss(builder));
  Node *terms = accumulated_terms(builder, trained->spec);
  if (terms != NULL) sum_variable(builder, builder->scope, terms);
}

static void build_update(Module *module, const Spec *spec, const Network *trained) {
  Network *network = begin_network(module, "update", &spec->model);
  Builder builder = builder_in_scope(&network->builder, "optimizer");
  Node *key = step_inputs(network);
  for (int index = 0; index < trained->weights.count; index++) {
    Weight weight = trained->weights.items[index];
    weight.variable = read_variable(&builder, weight.name, weight.type, ROLE_WEIGHT, weight.first_value);
    APPEND(module->arena, network->weights, weight);
  }
  if (spec->learning.replication.is_replicated) sum_accumulators(&builder, trained);
  Update update = begin_update(network, &spec->learning, key, network->step);
  Node **sums = NEW_ARRAY(module->arena, Node *, network->weights.count);
  for (int index = 0; index < network->weights.count; index++)
    sums[index] = optimizer_slot(&builder, "accumulated_gradient", &network->weights.items[index]);
  Node *rows = accumulated_rows(&builder);
  Node *terms = accumulated_terms(&builder, &spec->model);
  finish_update_from_sums(&update, sums, accumulated_loss(&builder), rows, terms);
}

static void output_frames(Builder *builder, Node *frames) {
  if (builder->module->failed) return;
  op_output(builder, "frames", frames);
  Node *counts = op_lengths(builder, frames->type.axes[1]);
  if (counts->type.rank == 0) counts = op_broadcast_rows(builder, counts, TENSOR(I32, size_of(frames, 0)));
  op_output(builder, "frame_counts", counts);
}

static void build_evaluate(Module *module, const ModelSpec *spec) {
  Network *network = begin_network(module, "evaluate", spec);
  Node *audio = audio_input(network);
  Node *labels = labels_input(network, audio);
  Node *encoded = encode_audio(network, audio);
  op_output(&network->builder, "losses", head_of(spec)->losses(network, encoded, labels));
  if (head_of(spec)->greedy_tokens != NULL)
    op_output(&network->builder, "tokens", head_of(spec)->greedy_tokens(network, encoded));
  else
    output_frames(&network->builder, head_of(spec)->frames(network, encoded));
}

Node *build_frames(Network *network, Node *audio) {
  return head_of(network->spec)->frames(network, encode_audio(network, audio));
}

static void append_frame_rule(Model *model, Size size) {
  const SizeFormula *formula = formula_of(&model->module->sizes, size);
  if (formula->name != NULL) return;
  assert(formula->factor == 1 && formula->other == 0);  // No layer stretches time.
  append_frame_rule(model, formula->base);
  APPEND(model->module->arena, model->frame_rule, (LengthStep){formula->offset, formula->divisor});
  model->frame_samples *= formula->divisor;
}

static void find_frame_rule(Model *model, const ModelSpec *spec) {
  if (is_symbolic(model->frames)) {
    model->frame_samples = 1;
    append_frame_rule(model, model->frames);
    return;
  }
  // The model pads all audio to one window. These are the frames that the samples reach into.
  model->frame_samples = spec->decoder.most_samples / model->frames;
  APPEND(model->module->arena, model->frame_rule,
         (LengthStep){model->frame_samples - 1, model->frame_samples});
}

// Adds `decode`, and what a search needs beside its frames. `shipping` is NULL for a program that trains.
static Model *build_decoding(Model *model, const Spec *whole, const Shipping *shipping) {
  const ModelSpec *spec = &whole->model;
  Network *network = begin_network(model->module, "decode", spec);
  Builder *builder = &network->builder;
  Node *encoded = encode_audio(network, audio_input(network));
  if (shipping == NULL && head_of(spec)->greedy_tokens != NULL)
    op_output(builder, "tokens", head_of(spec)->greedy_tokens(network, encoded));
  Node *frames = head_of(spec)->frames(network, encoded);
  if (model->module->failed) return NULL;
  output_frames(builder, frames);
  // With as many rows as the search above has, the steps share its kernels, and so compile quickly.
  enum { BEAM_ROWS = 8 };
  Size batch = size_of(frames, 0);
  TransducerSteps steps = shipping == NULL ? (TransducerSteps){width_of(frames), batch, batch, false}
                                           : (TransducerSteps){width_of(frames), shipping->batch, BEAM_ROWS,
                                                               shipping->is_for_cpu};
  if (spec->head == HEAD_TRANSDUCER) build_transducer_steps(model->module, spec, steps);
  if (spec->head == HEAD_ATTENTION) build_decoder_steps(model->module, whole, width_of(frames));
  if (model->module->failed) return NULL;
  model->frames = size_of(frames, 1);
  find_frame_rule(model, spec);
  return model;
}

Model *build_model(Arena *arena, Diagnostics *diagnostics, const Spec *spec) {
  Model *model = NEW(arena, Model);
  Module *module = model->module = module_create(arena, diagnostics);
  const Network *trained = build_train(module, spec);
  if (module->failed) return NULL;
  if (spec->learning.ga_steps > 1) build_update(module, spec, trained);
  build_evaluate(module, &spec->model);
  return build_decoding(model, spec, NULL);
}

Model *build_inference_model(Arena *arena, Diagnostics *diagnostics, const Spec *spec, Shipping shipping) {
  Model *model = NEW(arena, Model);
  model->module = module_create(arena, diagnostics);
  return build_decoding(model, spec, &shipping);
}
