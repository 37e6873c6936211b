// Values that the layers of every family take.
#include <float.h>

#include "frontend/keys/parts.h"

const Rule activation_rule =
    CHOICES({"linear", ACTIVATION_LINEAR}, {"relu", ACTIVATION_RELU}, {"relu6", ACTIVATION_RELU6},
            {"leaky_relu", ACTIVATION_LEAKY_RELU}, {"elu", ACTIVATION_ELU}, {"gelu", ACTIVATION_GELU},
            {"swish", ACTIVATION_SWISH}, {"silu", ACTIVATION_SWISH}, {"sigmoid", ACTIVATION_SIGMOID},
            {"tanh", ACTIVATION_TANH}, {"selu", ACTIVATION_SELU}, {"celu", ACTIVATION_ELU},
            {"softplus", ACTIVATION_SOFTPLUS}, {"softsign", ACTIVATION_SOFTSIGN}, {"mish", ACTIVATION_MISH},
            {"hard_sigmoid", ACTIVATION_HARD_SIGMOID}, {"hard_swish", ACTIVATION_HARD_SWISH},
            {"hard_silu", ACTIVATION_HARD_SWISH}, {"hard_tanh", ACTIVATION_HARD_TANH});

const Rule conv_padding_rule =
    CHOICES({"causal", PADDING_CAUSAL}, {"same", PADDING_SAME}, {"valid", PADDING_VALID});

const Rule full_padding_rule = CHOICES({"causal", PADDING_CAUSAL}, {"same", PADDING_SAME});

const Rule rnn_type_rule = CHOICES({"lstm", RNN_LSTM}, {"gru", RNN_GRU}, {"rnn", RNN_SIMPLE});

const Rule position_rule = CHOICES({"pre", POSITION_PRE}, {"post", POSITION_POST}, {"none", POSITION_NONE});

static bool read_residual(Setting setting, const Rule *rule, void *field) {
  ResidualSpec *residual = field;
  residual->rezero = setting.item->kind == ITEM_SCALAR && same_string(setting.item->text, "rezero");
  return residual->rezero || rule_read_real(setting, rule, &residual->factor);
}

const Rule residual_rule = {read_residual, sizeof(ResidualSpec), "a number or rezero", -FLT_MAX, FLT_MAX,
                            NULL};

const Key encoder_trainable_keys[] = {
    {"encoder_trainable", &flag_rule, "true", FIELD(EncoderSpec, trainable)}, {0}};

const Rule initializer_rule =
    CHOICES({"glorot_uniform", INITIALIZER_GLOROT_UNIFORM}, {"glorot_normal", INITIALIZER_GLOROT_NORMAL},
            {"he_uniform", INITIALIZER_HE_UNIFORM}, {"he_normal", INITIALIZER_HE_NORMAL},
            {"lecun_uniform", INITIALIZER_LECUN_UNIFORM}, {"lecun_normal", INITIALIZER_LECUN_NORMAL});

static bool read_regularizer(Setting setting, const Rule *rule, void *field) {
  static const Key keys[][3] = {
      {{"l1", &nonnegative_rule, "0.01", FIELD(RegularizerSpec, l1)}},
      {{"l2", &nonnegative_rule, "0.01", FIELD(RegularizerSpec, l2)}},
      {{"l1", &nonnegative_rule, "0", FIELD(RegularizerSpec, l1)},
       {"l2", &nonnegative_rule, "0", FIELD(RegularizerSpec, l2)}},
  };
  Setting config;
  int chosen = setting_class(setting, rule->choices, &config);
  return chosen != NOT_SUPPORTED && section_read_whole(config, keys[chosen], field);
}

const Rule regularizer_rule = {
    .read = read_regularizer,
    .size = sizeof(RegularizerSpec),
    .choices = (const Choice[]){{"l1", 0}, {"l2", 1}, {"l1_l2", 2}, {"L1L2", 2}, {0}},
};

// One size for every dimension, or a list with a size for each. The rule's `most` is the number of
// dimensions.
static bool read_extent(Setting setting, const Rule *rule, void *field) {
  int sizes[2] = {1, 1}, dimensions = (int)rule->most;
  bool is_list = setting.item->kind == ITEM_LIST;
  if (is_list && setting.item->children.count != dimensions) return setting_mismatch(setting, rule->expected);
  for (int index = 0; index < dimensions; index++)
    if (!size_rule.read(is_list ? setting_element(setting, index) : setting, &size_rule, &sizes[index]))
      return false;
  *(Extent *)field = (Extent){sizes[0], sizes[1]};
  return true;
}

const Rule *extent_rule(int dimensions) {
  static const Rule rules[] = {
      {read_extent, sizeof(Extent), "one size, as the convolution has one dimension", .most = 1},
      {read_extent, sizeof(Extent), "one size or [time, frequency]", .most = 2},
  };
  return &rules[dimensions == 1 ? 0 : 1];
}

int bins_after(int bins, Extent kernel, Extent stride, ConvPadding padding) {
  int reach = padding == PADDING_VALID ? kernel.frequency : 1;
  return reach > bins ? 0 : (bins - reach) / stride.frequency + 1;
}

void config_check_frequencies(Setting kernels, const ConvStackSpec *stack, int bins) {
  for (int index = 0; stack->dimensions == 2 && index < stack->stage_count; index++) {
    const ConvStageSpec *stage = &stack->stages[index];
    int left = bins_after(bins, stage->kernel, stage->stride, stage->padding);
    if (left == 0) {
      setting_error(kernels, "convolution %d is %d bins wide and has no padding, but only %d bins reach it",
                    index + 1, stage->kernel.frequency, bins);
      return;
    }
    bins = left;
  }
}
