// The model_config of versions 0 and 1: the arguments of a class that the training script chose.
#include <string.h>

#include "frontend/older/parts.h"

static void translate_transducer(Draft *model) {
  if (draft_has(model, "prejoint_linear")) {
    Item linear = *draft_take(model, "prejoint_linear").item;
    draft_put(model, "prejoint_encoder_linear", linear);
    draft_put(model, "prejoint_prediction_linear", linear);
  }
  draft_fill(model, "{prejoint_prediction_bias: false, prediction_layer_norm: true}");
}

// One value served both of a Conv2dSubsampling's convolutions, and VGG's strides were its pool's size too.
static void translate_subsampling(Draft *model) {
  Draft subsampling = draft_take_section(model, "encoder_subsampling");
  draft_fill(&subsampling, "{type: conv2d, kernel_size: 3, strides: 2}");
  if (same_string(text_of(draft_peek(&subsampling, "type")), "vgg")) {
    draft_put(&subsampling, "pool_size", *draft_peek(&subsampling, "strides").item);
  } else {
    static const char *const keys[][2] = {
        {"filters", "filters"}, {"kernel_size", "kernels"}, {"strides", "strides"}};
    for (int index = 0; index < COUNT_OF(keys); index++)
      if (draft_has(&subsampling, keys[index][0]))
        draft_put(&subsampling, keys[index][1], repeated(draft_take(&subsampling, keys[index][0]), 2));
    draft_fill(&subsampling, "{paddings: [same, same]}");
  }
  draft_put(model, "encoder_subsampling", subsampling.item);
}

static double translate_conformer(Draft *model) {
  // Up to 0.3, keys had no prefix.
  static const char *const keys[][2] = {{"subsampling", "encoder_subsampling"},
                                        {"positional_encoding", "encoder_positional_encoding"},
                                        {"dmodel", "encoder_dmodel"},
                                        {"num_blocks", "encoder_num_blocks"},
                                        {"head_size", "encoder_head_size"},
                                        {"num_heads", "encoder_num_heads"},
                                        {"mha_type", "encoder_mha_type"},
                                        {"kernel_size", "encoder_kernel_size"},
                                        {"depth_multiplier", "encoder_depth_multiplier"},
                                        {"fc_factor", "encoder_fc_factor"},
                                        {"dropout", "encoder_dropout"},
                                        {"embed_dim", "prediction_embed_dim"},
                                        {"embed_dropout", "prediction_embed_dropout"},
                                        {"num_rnns", "prediction_num_rnns"},
                                        {"rnn_units", "prediction_rnn_units"},
                                        {"rnn_type", "prediction_rnn_type"},
                                        {"layer_norm", "prediction_layer_norm"},
                                        {"encoder_fc_factor", "encoder_ffm_residual_factor"},
                                        {NULL, NULL}};
  const Rule interleaves_rule = CHOICES({"sinusoid", true}, {"sinusoid_v2", true}, {"sinusoid_concat", false},
                                        {"sinusoid_concat_v2", false}, {"subsampling", NOT_SUPPORTED});
  draft_move_all(model, model, keys);
  translate_subsampling(model);
  int interleaves = true;
  if (draft_has(model, "encoder_positional_encoding"))
    interleaves_rule.read(draft_take(model, "encoder_positional_encoding"), &interleaves_rule, &interleaves);
  Setting multiplier = draft_take(model, "encoder_depth_multiplier");
  if (multiplier.item->kind != ITEM_NULL && !same_string(text_of(multiplier), "1"))
    setting_error(multiplier, "only 1 is supported");
  draft_fill(
      model,
      "{encoder_interleave_relpe: %d, encoder_kernel_size: 32, encoder_padding: same, encoder_dropout: 0,"
      " encoder_mhsam_use_attention_bias: true, encoder_unbiased_heads: true, bias_regularizer: " SMALL_L2
      "}",
      interleaves);
  translate_transducer(model);
  return draft_number(model, "encoder_dmodel", 144);
}

// encoder_reductions maps a layer's number to the factor that shortens its input.
static void translate_reductions(Draft *model) {
  Arena *arena = model->reader->arena;
  double layers = draft_number(model, "encoder_nlayers", 8);
  int count = layers >= 1 && layers <= depth_rule.most ? (int)layers : 1;
  bool is_given = draft_has(model, "encoder_reductions");
  Draft reductions = draft_take_section(model, "encoder_reductions");
  if (!is_given) draft_fill(&reductions, count > 1 ? "{0: 3, 1: 2}" : "{0: 3}");
  Setting origin = draft_setting(&reductions);
  Item factors = repeated(origin, 0), positions = factors;
  for (int layer = 0; layer < count; layer++) {
    Setting factor = draft_take(&reductions, format_string(arena, "%d", layer));
    APPEND(arena, factors.children, factor.item->kind != ITEM_NULL ? *factor.item : with_text(origin, "0"));
    APPEND(arena, positions.children, with_text(origin, "pre"));
  }
  while (reductions.item.children.count > 0)
    draft_drop(&reductions, reductions.item.children.items[0].key, "the encoder has no layer of this number");
  draft_put(model, "encoder_reduction_factors", factors);
  draft_put(model, "encoder_reduction_positions", positions);
}

static double translate_rnn_transducer(Draft *model) {
  translate_reductions(model);
  draft_fill(model, "{encoder_layer_norm: true}");
  translate_transducer(model);
  return draft_number(model, "encoder_dmodel", 640);
}

// The schedule's width is the last block's filters, before encoder_alpha scales them.
static double translate_contextnet(Draft *model) {
  double filters = 256;
  if (draft_peek(model, "encoder_blocks").item->kind == ITEM_LIST) {
    Setting written = draft_take(model, "encoder_blocks");
    Item blocks = repeated(written, 0);
    for (int index = 0; index < written.item->children.count; index++) {
      Draft block = draft_open(setting_element(written, index));
      draft_fill(&block, "{padding: same, activate_gate: true}");
      filters = draft_number(&block, "filters", 256);
      APPEND(model->reader->arena, blocks.children, block.item);
    }
    draft_put(model, "encoder_blocks", blocks);
  }
  draft_fill(model, "{bias_regularizer: " SMALL_L2 "}");
  translate_transducer(model);
  return filters;
}

// The dense layers were a list of widths.
static void translate_dense_widths(Draft *dense) {
  Setting widths = draft_peek(dense, "fc_units");
  if (widths.item->kind == ITEM_SCALAR) return;
  int count = draft_has(dense, "fc_units") ? widths.item->children.count : 1;
  draft_take(dense, "fc_units");
  draft_fill(dense, "{fc_nlayers: %d}", count);
  if (widths.item->children.count > 0) draft_put(dense, "fc_units", *setting_element(widths, 0).item);
  for (int index = 1; index < count; index++)
    if (!same_string(text_of(setting_element(widths, index)), text_of(setting_element(widths, 0))))
      setting_error(setting_element(widths, index), "dense layers of different widths are not supported");
}

// In 0.2, DeepSpeech2's keys were in three groups, and had other defaults.
static void ungroup_deepspeech2(Draft *model) {
  Draft groups[] = {draft_take_section(model, "conv_conf"), draft_take_section(model, "rnn_conf"),
                    draft_take_section(model, "fc_conf")};
  Draft *convolutions = &groups[0], *recurrent = &groups[1];
  Setting type = draft_take(convolutions, "conv_type"), activation = draft_take(recurrent, "rnn_activation");
  if (type.item->kind != ITEM_NULL)
    draft_put(convolutions, "conv_type",
              with_text(type, format_string(model->reader->arena, "conv%sd", text_of(type))));
  if (activation.item->kind != ITEM_NULL && !same_string(text_of(activation), "tanh"))
    setting_error(activation, "only tanh is supported");
  draft_move(recurrent, "rnn_layers", recurrent, "rnn_nlayers");
  if (draft_take_flag(recurrent, "rnn_rowconv", false)) {
    draft_move(recurrent, "rnn_rowconv_context", recurrent, "rnn_rowconv");
    draft_fill(recurrent, "{rnn_rowconv: 2}");
  }
  draft_drop(recurrent, "rnn_rowconv_context", "rnn_rowconv is false");
  translate_dense_widths(&groups[2]);
  for (Draft *group = groups; group < groups + COUNT_OF(groups); group++)
    for (int index = 0; index < group->item.children.count; index++)
      draft_put(model, group->item.children.items[index].key, group->item.children.items[index]);
  draft_fill(model,
             "{conv_dropout: 0.2, rnn_nlayers: 3, rnn_type: gru, rnn_units: 350, rnn_dropout: 0.2, "
             "fc_dropout: 0.2}");
}

static double translate_deepspeech2(Draft *model) {
  if (draft_has(model, "conv_conf") || draft_has(model, "rnn_conf") || draft_has(model, "fc_conf"))
    ungroup_deepspeech2(model);
  if (draft_number(model, "rnn_rowconv", 0) > 0)
    setting_warning(
        draft_peek(model, "rnn_rowconv"),
        "this is today's row convolution, which looks back; that of TensorFlowASR 0 and 1 looked ahead");
  draft_fill(model, "{conv_strides: [[2, 2], [1, 2], [1, 2]], rnn_norm: sequence}");
  translate_deepspeech2_layers(model);
  return 0;
}

static double translate_jasper(Draft *model) {
  draft_fill(model, "{padding: same}");
  return 0;
}

typedef struct {
  const char *class_name;
  double (*translate)(Draft *model);
  const char *key_starts[6];  // Only this family, of those from here on, has keys that start so.
  const char *names[2];       // What its examples have in `name`.
} Family;

static const Family families[] = {
    {"tensorflow_asr.models.transducer.contextnet>ContextNet",
     translate_contextnet,
     {"encoder_blocks"},
     {"contextnet"}},
    {"tensorflow_asr.models.transducer.conformer>Conformer",
     translate_conformer,
     {"encoder_subsampling", "subsampling"},
     {"conformer"}},
    {"tensorflow_asr.models.transducer.rnnt>RnnTransducer",
     translate_rnn_transducer,
     {"encoder_reductions", "encoder_rnn_", "encoder_nlayers"},
     {"transducer", "rnnt"}},
    {"tensorflow_asr.models.ctc.deepspeech2>DeepSpeech2",
     translate_deepspeech2,
     {"conv_", "rnn_", "fc_"},
     {"deepspeech", "ds2"}},
    {"tensorflow_asr.models.ctc.jasper>Jasper",
     translate_jasper,
     {"block_", "nsubblocks", "first_additional_"},
     {"jasper"}},
};

static bool has_own_key(const Item *model, const Family *family) {
  for (int index = 0; index < model->children.count; index++)
    for (const char *const *start = family->key_starts; *start != NULL; start++)
      if (starts_with(model->children.items[index].key, *start)) return true;
  return false;
}

// `name` is only a label, so the keys count first.
static const Family *find_family(const Item *model) {
  if (model->kind != ITEM_MAPPING) return NULL;
  for (int index = 0; index < COUNT_OF(families); index++)
    if (has_own_key(model, &families[index])) return &families[index];
  const Item *name = document_find(model, "name");
  for (int index = 0; name != NULL && name->kind == ITEM_SCALAR && index < COUNT_OF(families); index++)
    for (int place = 0; place < COUNT_OF(families[index].names); place++)
      if (families[index].names[place] != NULL &&
          strcasestr(name->text, families[index].names[place]) != NULL)
        return &families[index];
  return NULL;
}

bool names_a_family(const Item *model) { return find_family(model) != NULL; }

const char *translate_model(Draft *model, double *dmodel) {
  const Family *family = find_family(&model->item);
  if (family == NULL) {
    setting_error(draft_peek(model, "name"),
                  "the keys do not tell the model's family; set this to conformer, "
                  "contextnet, deepspeech2, jasper or rnn_transducer");
    return NULL;
  }
  *dmodel = family->translate(model);
  return family->class_name;
}
