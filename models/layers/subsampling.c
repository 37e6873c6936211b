#include "models/layers/subsampling.h"

#include "models/layers/convolutions.h"
#include "models/layers/layers.h"

static Node *as_image(Builder *builder, Node *features) {
  return op_reshape(builder, features, 3, 0, INTEGERS(1));
}

static Node *as_frames(Builder *builder, Node *image) {
  return op_reshape(builder, image, 2, 2, INTEGERS(size_of(image, 2) * size_of(image, 3)));
}

Node *convolution_stack(const Layer *parent, Node *features, const ConvStackSpec *spec,
                        StageNames (*names_of)(const ConvStackSpec *spec, const ConvStageSpec *stage)) {
  Builder builder = parent->builder;
  Node *hidden = spec->dimensions == 2 ? as_image(&builder, features) : features;
  for (int index = 0; index < spec->stage_count; index++) {
    const ConvStageSpec *stage = &spec->stages[index];
    StageNames names = names_of(spec, stage);
    Layer layer = sublayer(parent, numbered(parent, names.stage, index));
    hidden = stage_convolution(&layer, names.convolution, hidden, stage);
    hidden = normalize(&layer, names.norm, hidden, stage->norm);
    hidden = apply_activation(&layer.builder, hidden, stage->activation);
    hidden = dropout(&layer, hidden, stage->dropout);
  }
  return spec->dimensions == 2 ? as_frames(&builder, hidden) : hidden;
}

static Node *vgg_subsampling(Layer *layer, Node *features, const VggSpec *spec) {
  static const char *const names[2][2] = {{"conv1", "conv2"}, {"conv3", "conv4"}};
  Node *hidden = as_image(&layer->builder, features);
  for (int stage = 0; stage < 2; stage++) {
    ConvStageSpec shape = {spec->filters[stage], spec->kernel, {1, 1}, .padding = spec->padding};
    for (int index = 0; index < 2; index++) {
      hidden = stage_convolution(layer, names[stage][index], hidden, &shape);
      hidden = apply_activation(&layer->builder, hidden, spec->activation);
    }
    hidden = max_pool(&layer->builder, hidden, spec->pool, spec->pool_stride);
  }
  return as_frames(&layer->builder, hidden);
}

static StageNames sequential_names(const ConvStackSpec *spec, const ConvStageSpec *stage) {
  return (StageNames){
      .stage = "convs/sequential",
      .convolution = spec->dimensions == 2 ? "layers/conv2d" : "layers/conv1d",
      .norm = stage->norm == NORM_BATCH ? "layers/batch_normalization" : "layers/layer_normalization"};
}

Node *subsample(const Layer *parent, const char *name, Node *features, const SubsamplingSpec *spec) {
  Layer layer = sublayer(parent, name);
  if (spec->is_vgg) return vgg_subsampling(&layer, features, &spec->vgg);
  return convolution_stack(&layer, features, &spec->stack, sequential_names);
}
