// model_config: the families, and the keys of their heads.
//
// A new family is a row in `classes` and in `families`, and a file with the keys of its encoder.
#include "frontend/keys/parts.h"

static const Key model_keys[] = {
    {"name", &text_rule, NULL, FIELD(ModelSpec, name)},
    {"blank", &blank_rule, "null", FIELD(ModelSpec, blank)},
    {"vocab_size", &output_count_rule, "null", FIELD(ModelSpec, vocab_size)},
    {"kernel_regularizer", &regularizer_rule, "null", FIELD(ModelSpec, kernel_regularizer)},
    {"bias_regularizer", &regularizer_rule, "null", FIELD(ModelSpec, bias_regularizer)},
    {0},
};

static const Rule label_encoding_rule = CHOICES({"embedding", LABELS_EMBEDDING}, {"one_hot", LABELS_ONE_HOT});
static const Rule joint_mode_rule = CHOICES({"add", JOINT_ADD}, {"mul", JOINT_MUL}, {"concat", JOINT_CONCAT});

static const Key transducer_keys[] = {
    {"prediction_label_encode_mode", &label_encoding_rule, "embedding",
     FIELD(ModelSpec, prediction.label_encode_mode)},
    {"prediction_embed_dim", &optional_size_rule, "512", FIELD(ModelSpec, prediction.embed_dim)},
    {"prediction_embed_dropout", &fraction_rule, "0", FIELD(ModelSpec, prediction.embed_dropout)},
    {"prediction_num_rnns", &depth_rule, "1", FIELD(ModelSpec, prediction.num_rnns)},
    {"prediction_rnn_units", &size_rule, "320", FIELD(ModelSpec, prediction.rnn_units)},
    {"prediction_rnn_type", &rnn_type_rule, "lstm", FIELD(ModelSpec, prediction.rnn_type)},
    {"prediction_rnn_implementation", &(const Rule)INTEGER_RULE(1, 2), "2", NO_EFFECT},
    {"prediction_rnn_unroll", &flag_rule, "false", NO_EFFECT},
    {"prediction_layer_norm", &flag_rule, "true", FIELD(ModelSpec, prediction.layer_norm)},
    {"prediction_projection_units", &optional_size_rule, "0", FIELD(ModelSpec, prediction.projection_units)},
    {"prediction_trainable", &flag_rule, "true", FIELD(ModelSpec, prediction.trainable)},
    {"recurrent_regularizer", &regularizer_rule, "null", FIELD(ModelSpec, prediction.recurrent_regularizer)},
    {"joint_dim", &size_rule, "1024", FIELD(ModelSpec, joint.dim)},
    {"joint_activation", &activation_rule, "tanh", FIELD(ModelSpec, joint.activation)},
    {"joint_mode", &joint_mode_rule, "add", FIELD(ModelSpec, joint.mode)},
    {"joint_trainable", &flag_rule, "true", FIELD(ModelSpec, joint.trainable)},
    {"prejoint_encoder_linear", &flag_rule, "true", FIELD(ModelSpec, joint.prejoint_encoder_linear)},
    {"prejoint_prediction_linear", &flag_rule, "true", FIELD(ModelSpec, joint.prejoint_prediction_linear)},
    {"prejoint_prediction_bias", &flag_rule, "true", FIELD(ModelSpec, joint.prejoint_prediction_bias)},
    {"postjoint_linear", &flag_rule, "false", FIELD(ModelSpec, joint.postjoint_linear)},
    {0},
};

static const Key ctc_keys[] = {{"decoder_trainable", &flag_rule, "true", FIELD(ModelSpec, ctc.trainable)},
                               {0}};

typedef struct {
  EncoderType encoder;
  long (*read_encoder)(Section *section, ModelSpec *model);
  HeadType head;
  CtcSpec ctc;
  const char *defaults;  // Where they differ from the tables'.
} Family;

enum {
  RNN_TRANSDUCER,
  CONFORMER_TRANSDUCER,
  CONFORMER_CTC,
  DEEPSPEECH2,
  TRANSFORMER_TRANSDUCER,
  TRANSFORMER_CTC,
  CONTEXTNET,
  JASPER,
  TENSOR2TENSOR,  // It has no row in `families`.
};

#define SMALL_L2 "kernel_regularizer: {class_name: l2, config: {l2: 1e-6}}"
#define CONFORMER_DEFAULTS "{name: conformer, " SMALL_L2 "}"
#define TRANSFORMER_DEFAULTS "{name: transformer, encoder_head_size: 128}"

static const Family families[] = {
    [RNN_TRANSDUCER] = {ENCODER_RNN, config_read_rnn_encoder, HEAD_TRANSDUCER,
                        .defaults =
                            "{name: rnn_transducer, prediction_embed_dim: 320, prediction_num_rnns: 2,"
                            " prediction_rnn_units: 2048, prediction_layer_norm: false,"
                            " prediction_projection_units: 640, joint_dim: 640}"},
    [CONFORMER_TRANSDUCER] = {ENCODER_CONFORMER, config_read_conformer, HEAD_TRANSDUCER,
                              .defaults = CONFORMER_DEFAULTS},
    [CONFORMER_CTC] = {ENCODER_CONFORMER, config_read_conformer, HEAD_CTC, .ctc = {.regularized = true},
                       .defaults = CONFORMER_DEFAULTS},
    [DEEPSPEECH2] = {ENCODER_DEEPSPEECH2, config_read_deepspeech2, HEAD_CTC,
                     .defaults = "{name: deepspeech2}"},
    [TRANSFORMER_TRANSDUCER] = {ENCODER_TRANSFORMER, config_read_transformer, HEAD_TRANSDUCER,
                                .defaults = TRANSFORMER_DEFAULTS},
    [TRANSFORMER_CTC] = {ENCODER_TRANSFORMER, config_read_transformer, HEAD_CTC,
                         .defaults = TRANSFORMER_DEFAULTS},
    [CONTEXTNET] = {ENCODER_CONTEXTNET, config_read_contextnet, HEAD_TRANSDUCER,
                    .defaults = "{name: contextnet, " SMALL_L2 "}"},
    [JASPER] = {ENCODER_JASPER, config_read_jasper, HEAD_CTC, .ctc = {.pointwise = true},
                .defaults = "{name: jasper}"},
};

static const Choice classes[] = {
    {"tensorflow_asr.models.transducer.rnnt>RnnTransducer", RNN_TRANSDUCER},
    {"tensorflow_asr.models.transducer.conformer>Conformer", CONFORMER_TRANSDUCER},
    {"tensorflow_asr.models.ctc.conformer>Conformer", CONFORMER_CTC},
    {"tensorflow_asr.models.ctc.deepspeech2>DeepSpeech2", DEEPSPEECH2},
    {"tensorflow_asr.models.transducer.contextnet>ContextNet", CONTEXTNET},
    {"tensorflow_asr.models.transducer.transformer>Transformer", TRANSFORMER_TRANSDUCER},
    {"tensorflow_asr.models.ctc.transformer>Transformer", TRANSFORMER_CTC},
    {"tensorflow_asr.models.ctc.jasper>Jasper", JASPER},
    {TENSOR2TENSOR_CLASS, TENSOR2TENSOR},
    {0},
};

static void check_transducer(Section *section, const ModelSpec *model, long encoder_width) {
  const PredictionSpec *prediction = &model->prediction;
  const JointSpec *joint = &model->joint;
  if (prediction->label_encode_mode == LABELS_EMBEDDING && prediction->embed_dim == 0)
    setting_error(section_get(section, "prediction_embed_dim"), "an embedding needs a width of at least 1");
  long prediction_width =
      prediction->projection_units > 0 ? prediction->projection_units : prediction->rnn_units;
  if (joint->prejoint_prediction_linear) prediction_width = joint->dim;
  if (joint->prejoint_encoder_linear) encoder_width = joint->dim;
  if (encoder_width == prediction_width) return;
  const char *key = joint->prejoint_encoder_linear ? "prejoint_prediction_linear" : "prejoint_encoder_linear";
  setting_error(section_get(section, key),
                "the joint gets a width of %ld from the encoder and of %ld from the prediction network; they "
                "must be equal",
                encoder_width, prediction_width);
}

static void note_written_keys(Setting mapping, ModelSpec *model) {
  for (int index = 0; mapping.item->kind == ITEM_MAPPING && index < mapping.item->children.count; index++) {
    const Item *item = &mapping.item->children.items[index];
    APPEND(mapping.reader->arena, model->written_keys, (KeyLocation){item->key, item->location});
  }
}

void config_read_model(Setting setting, ModelSpec *model) {
  Setting config;
  int chosen = setting_class(setting, classes, &config);
  if (chosen == NOT_SUPPORTED) return;
  model->location = setting.item->location;
  if (chosen == TENSOR2TENSOR) {
    config_read_tensor2tensor(config, model);
    return;
  }
  const Family *family = &families[chosen];
  model->encoder = (EncoderSpec){.type = family->encoder, .trainable = true};
  model->head = family->head;
  model->ctc = family->ctc;

  Section section = section_open(config);
  section_set_defaults(&section, family->defaults);
  section_read(&section, model_keys, model);
  model->vocab_size_location = section_get(&section, "vocab_size").item->location;
  Setting speech = section_get(&section, "speech_config");
  note_written_keys(config, model);
  note_written_keys(speech, model);
  config_read_speech(speech, &model->speech);
  long encoder_width = family->read_encoder(&section, model);
  section_read(&section, model->head == HEAD_CTC ? ctc_keys : transducer_keys, model);
  section_close(&section);
  if (model->head == HEAD_TRANSDUCER && section_is_sound(&section))
    check_transducer(&section, model, encoder_width);
}
