// The entry points with which runtime/search generates an attention decoder's tokens.
//
// `attend` keeps an utterance's keys and values in caches, which all rows of a step share. A step reads one
// token in each row. It writes that token's keys and values to the place that the host has chosen, and finds
// the earlier tokens' by the row's list of places. The rows may be a beam's hypotheses or, since all write
// before any reads, a prompt's tokens.
//
// Unused places read no memory, but still take time. So each step has a short form, for the first positions.
#include <math.h>

#include "models/heads/attention_decoder.h"
#include "models/heads/heads.h"

enum { USUAL_BEAM = 5, NARROWEST_CACHE = 8, SHORT_STEPS_SHARE = 4 };

int widest_decoder_beam(const SearchSpec *search) { return (int)larger(NARROWEST_CACHE, search->beam_width); }

typedef struct {
  Mixers mixers;
  const AttentionDecoderSpec *decoder;
  int64_t place_count;
  Node *positions, *own_places;  // i32 [rows]
  Node *places;                  // i32 [rows, span], with -1 beyond the row's own.
  Node *frame_count;
} Step;

static const char *cache_name(const Layer *layer, const char *name) {
  return format_string(layer->builder.module->arena, "%s/%s", layer->builder.scope, name);
}

static Node *read_cache(Layer *layer, const char *name, Type type) {
  return read_variable(&layer->builder, cache_name(layer, name), type, ROLE_CACHE, filled_with(0));
}

static Node *frame_cache(Layer *layer, const char *name, const AttentionDecoderSpec *spec) {
  return read_cache(layer, name,
                    TENSOR(F32, spec->most_frames, spec->stack.heads, spec->stack.width / spec->stack.heads));
}

// Caches each row's value, and returns the values at `places`, or zeros.
static Node *remember(const Step *step, Layer *layer, const char *name, Node *value, Node *places) {
  Type type = value->type;
  type.axes[0].size = step->place_count;
  Node *cache = op_set_rows(&layer->builder, read_cache(layer, name, type), step->own_places, value);
  op_assign(&layer->builder, cache_name(layer, name), cache);
  return op_take(&layer->builder, cache, places);
}

// Of scores [rows, heads, keys], whose first `counts` keys are real.
static Node *attention_weights(Builder *builder, Node *scores, Node *counts, int64_t head_size) {
  scores = op_mark_axis(builder, op_scale(builder, scores, 1 / sqrt((double)head_size)), 2, counts);
  return op_zero_padding(builder, op_softmax(builder, scores, 2));
}

static Node *attend_to_earlier_tokens(const Mixers *mixers, Layer *layer, Attention heads) {
  const Step *step = (const Step *)mixers;
  Builder *builder = &layer->builder;
  Node *keys = remember(step, layer, "keys", heads.key, step->places);
  Node *values = remember(step, layer, "values", heads.value, step->places);
  Node *scores =
      op_dot(builder, "rhs,rhps->rhp", heads.query, op_transpose(builder, keys, INTEGERS(0, 2, 1, 3)));
  Node *weights =
      attention_weights(builder, scores, op_offset(builder, step->positions, 1), width_of(heads.query));
  return op_dot(builder, "rhp,rphs->rhs", weights, values);
}

static Node *attend_to_cached_frames(const Mixers *mixers, Layer *layer, Node *query) {
  const Step *step = (const Step *)mixers;
  Builder *builder = &layer->builder;
  Node *scores = op_dot(builder, "rhs,jhs->rhj", query, frame_cache(layer, "keys", step->decoder));
  Node *weights = attention_weights(builder, scores, step->frame_count, width_of(query));
  return op_dot(builder, "rhj,jhs->rhs", weights, frame_cache(layer, "values", step->decoder));
}

static Node *convolve_recent_tokens(const Mixers *mixers, Layer *layer, Node *input, Node *kernel) {
  const Step *step = (const Step *)mixers;
  Builder *builder = &layer->builder;
  int64_t taps = mixers->spec->inner_taps;
  // What lies before the first position reads as 0, which must become no place.
  Node *numbers = op_offset(builder, step->places, 1);
  numbers =
      op_dynamic_slice(builder, numbers, 1, op_offset(builder, step->positions, (double)(1 - taps)), taps);
  Node *window = remember(step, layer, "inputs", input, op_offset(builder, numbers, -1));
  return op_dot(builder, "rtc,tcf->rf", window, kernel);
}

static void build_step(Module *module, const Spec *spec, const char *name, int64_t rows, int64_t span) {
  const AttentionDecoderSpec *shape = &spec->model.decoder;
  Network *network = begin_network(module, name, &spec->model);
  Builder builder = builder_in_scope(&network->builder, "search");
  Step step = {{&shape->stack, attend_to_earlier_tokens, attend_to_cached_frames, convolve_recent_tokens},
               shape,
               .place_count = (int64_t)widest_decoder_beam(&spec->search) * shape->positions};
  Node *tokens = op_parameter(&builder, "tokens", TENSOR(I32, rows));
  step.positions = op_parameter(&builder, "positions", TENSOR(I32, rows));
  step.places = op_parameter(&builder, "places", TENSOR(I32, rows, span));
  step.frame_count = op_parameter(&builder, "frame_count", SCALAR(I32));
  // A spare row's position is -1, and it writes nothing.
  Node *own = op_gather(&builder, step.places, 1, step.positions);
  step.own_places = op_select_or(
      &builder, op_binary(&builder, OP_LESS_EQUAL, op_integer(&builder, 0), step.positions), own, -1);

  Layer decoder = attention_decoder_of(network);
  Node *hidden = run_stack(&decoder, embed_tokens(&decoder, tokens, step.positions), &step.mixers);
  op_output(&builder, "log_probabilities", log_probabilities(&builder, token_logits(&decoder, hidden)));
}

static void build_attend(Module *module, const ModelSpec *spec, int64_t frame_width) {
  const AttentionDecoderSpec *shape = &spec->decoder;
  Network *network = begin_network(module, "attend", spec);
  Layer decoder = attention_decoder_of(network);
  Builder *builder = &decoder.builder;
  Node *frames = op_parameter(builder, "frames", TENSOR(F32, shape->most_frames, frame_width));
  frames = op_zero_padding(
      builder, op_mark_axis(builder, frames, 0, op_parameter(builder, "frame_count", SCALAR(I32))));
  for (int index = 0; index < shape->stack.layers; index++) {
    Layer layer = frame_attention_of(&decoder, index, &shape->stack);
    Attention heads = project_keys_and_values(&layer, frames, &shape->stack);
    op_assign(&layer.builder, cache_name(&layer, "keys"), heads.key);
    op_assign(&layer.builder, cache_name(&layer, "values"), heads.value);
  }
}

void build_decoder_steps(Module *module, const Spec *spec, int64_t frame_width) {
  build_attend(module, &spec->model, frame_width);
  int64_t beam = spec->search.beam_width > 1 ? spec->search.beam_width : USUAL_BEAM;
  int64_t positions = spec->model.decoder.positions,
          first_positions = ceil_divide(positions, SHORT_STEPS_SHARE);
  build_step(module, spec, "step", 1, positions);
  build_step(module, spec, "beam_step", beam, positions);
  build_step(module, spec, "short_step", 1, first_positions);
  build_step(module, spec, "short_beam_step", beam, first_positions);
}
