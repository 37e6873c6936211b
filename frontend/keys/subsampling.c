// encoder_subsampling, in the Conformer and the Transformer.
#include "frontend/keys/parts.h"

// The first two are their number of dimensions.
enum { CONV_1D = 1, CONV_2D, VGG };

static const Rule norm_rule = CHOICES({"none", NORM_NONE}, {"batch", NORM_BATCH}, {"layer", NORM_LAYER});

static void read_stack(Section *section, int dimensions, int bins, ConvStackSpec *stack) {
  const Rule *extent = extent_rule(dimensions);
  const Key stage_keys[] = {
      {"filters", &size_rule, NULL, FIELD(ConvStageSpec, filters)},
      {"kernels", extent, "[3, 3]", FIELD(ConvStageSpec, kernel)},
      {"strides", extent, dimensions == 1 ? "[2, 2]" : "[[2, 1], [2, 1]]", FIELD(ConvStageSpec, stride)},
      {"paddings", &conv_padding_rule, "[causal, causal]", FIELD(ConvStageSpec, padding)},
      {"norms", &norm_rule, "[none, none]", FIELD(ConvStageSpec, norm)},
      {"activations", &activation_rule, "[relu, relu]", FIELD(ConvStageSpec, activation)},
      {0},
  };
  stack->dimensions = dimensions;
  stack->stages =
      section_read_columns(section, stage_keys, sizeof(ConvStageSpec), &stack->stage_count, "filters");
  if (section_is_sound(section) && bins > 0)
    config_check_frequencies(section_get(section, "kernels"), stack, bins);
}

static void read_vgg(Section *section, int bins, VggSpec *vgg) {
  const Key filter_keys[] = {{"filters", &size_rule, "[32, 64]", .size = sizeof(int)}, {0}};
  const Key keys[] = {
      {"kernel_size", extent_rule(2), "3", FIELD(VggSpec, kernel)},
      {"pool_size", extent_rule(2), "2", FIELD(VggSpec, pool)},
      {"strides", extent_rule(2), "2", FIELD(VggSpec, pool_stride)},
      {"padding", &conv_padding_rule, "same", FIELD(VggSpec, padding)},
      {"activation", &activation_rule, "relu", FIELD(VggSpec, activation)},
      {0},
  };
  int stages = COUNT_OF(vgg->filters);
  const int *filters = section_read_columns(section, filter_keys, sizeof(int), &stages, "VGG");
  section_read(section, keys, vgg);
  if (!section_is_sound(section) || bins == 0) return;
  int left = bins;
  for (int stage = 0; stage < stages; stage++) {
    vgg->filters[stage] = filters[stage];
    for (int layer = 0; layer < 2; layer++)
      left = bins_after(left, vgg->kernel, (Extent){1, 1}, vgg->padding);
    left = bins_after(left, vgg->pool, vgg->pool_stride, PADDING_SAME);
  }
  if (left == 0)
    setting_error(section_get(section, "kernel_size"),
                  "convolutions %d bins wide and without padding leave none of the %d bins",
                  vgg->kernel.frequency, bins);
}

// TensorFlowASR's Conformer takes a class and its config, and its Transformer a `type` among the other keys.
// Either form will do for both.
void config_read_subsampling(Setting setting, const SpeechSpec *speech, SubsamplingSpec *subsampling) {
  static const Choice classes[] = {
      {"tensorflow_asr.models.layers.subsampling>Conv1dSubsampling", CONV_1D},
      {"tensorflow_asr.models.layers.subsampling>Conv2dSubsampling", CONV_2D},
      {"tensorflow_asr.models.layers.subsampling>VggSubsampling", VGG},
      {0},
  };
  const Rule type_rule = CHOICES({"conv1d", CONV_1D}, {"conv2d", CONV_2D}, {"vgg", VGG});
  const Key type_keys[] = {{"type", &type_rule, NULL, .size = sizeof(int)}, {0}};
  bool has_class = setting.item->kind == ITEM_SCALAR || document_find(setting.item, "class_name") != NULL;
  Setting config = setting;
  int chosen = has_class ? setting_class(setting, classes, &config) : NOT_SUPPORTED;
  if (has_class && chosen == NOT_SUPPORTED) return;
  Section section = section_open(config);
  if (!has_class) section_read(&section, type_keys, &chosen);
  if (chosen == NOT_SUPPORTED) return;
  subsampling->is_vgg = chosen == VGG;
  if (subsampling->is_vgg)
    read_vgg(&section, speech->num_feature_bins, &subsampling->vgg);
  else
    read_stack(&section, chosen, speech->num_feature_bins, &subsampling->stack);
  section_close(&section);
}
