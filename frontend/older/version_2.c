// Version 2 has today's sections, but other features, defaults and layers.
#include "frontend/older/parts.h"

// The prefix under which version 2's Keras registered its optimizers.
static const char CUSTOM[] = "Custom>";

static const Item *descend(const Item *item, const char *const *keys) {
  for (; item != NULL && *keys != NULL; keys++) item = document_find(item, *keys);
  return item;
}

#define FIND(item, ...) descend(item, (const char *const[]){__VA_ARGS__, NULL})

// Version 3's Keras refuses a plain .h5 file.
static bool saves_plain_h5(const Item *root) {
  const Item *callbacks = FIND(root, "learning_config", "callbacks");
  for (int index = 0; callbacks != NULL && index < callbacks->children.count; index++) {
    const Item *path = FIND(&callbacks->children.items[index], "config", "filepath");
    if (path != NULL && path->kind == ITEM_SCALAR && ends_with(path->text, ".h5") &&
        !ends_with(path->text, ".weights.h5"))
      return true;
  }
  return false;
}

const Item *find_mark_of_version_2(const Item *root) {
  const Item *optimizer = FIND(root, "learning_config", "optimizer_config", "class_name");
  if (optimizer != NULL && optimizer->kind == ITEM_SCALAR && starts_with(optimizer->text, CUSTOM))
    return optimizer;
  const Item *marks[] = {FIND(root, "learning_config", "running_config"),
                         FIND(root, "model_config", "config", "conv_dropout"),
                         FIND(root, "model_config", "config", "speech_config", "output_floor"),
                         saves_plain_h5(root) ? FIND(root, "decoder_config", "train_files") : NULL};
  for (int index = 0; index < COUNT_OF(marks); index++)
    if (marks[index] != NULL) return marks[index];
  return NULL;
}

// rnn_dropout was the argument of Keras's RNN, which drops inputs.
void translate_deepspeech2_layers(Draft *model) {
  draft_move(model, "rnn_dropout", model, "rnn_input_dropout");
  draft_fill(
      model,
      "{conv_dropout: 0.1, rnn_input_dropout: 0.1, rnn_dropout: 0, rnn_norm: batch, fc_batch_norm: true}");
}

static void translate_class(Draft *root) {
  Draft model = draft_take_section(root, "model_config"), config = draft_take_section(&model, "config");
  Draft speech = draft_take_section(&config, "speech_config");
  draft_fill(&speech, "{nfft: null, output_floor: 1e-10, epsilon: 1e-9}");
  draft_put(&config, "speech_config", speech.item);
  const char *class_name = text_of(draft_peek(&model, "class_name"));
  if (starts_with(class_name, "tensorflow_asr.models.transducer."))
    draft_fill(&config, "{prejoint_prediction_bias: false}");
  if (ends_with(class_name, ">Conformer")) draft_fill(&config, "{encoder_kernel_size: 32}");
  if (ends_with(class_name, ">Conformer") || ends_with(class_name, ">ContextNet"))
    draft_fill(&config, "{bias_regularizer: " SMALL_L2 "}");
  if (ends_with(class_name, ">DeepSpeech2")) translate_deepspeech2_layers(&config);
  draft_put(&model, "config", config.item);
  draft_put(root, "model_config", model.item);
}

void translate_version_2(Draft *root, LocalFolders folders) {
  translate_class(root);
  Draft learning = draft_take_section(root, "learning_config");
  if (draft_peek(&learning, "optimizer_config").item->kind == ITEM_MAPPING) {
    Draft optimizer = draft_take_section(&learning, "optimizer_config");
    Setting name = draft_take(&optimizer, "class_name");
    bool is_custom = starts_with(text_of(name), CUSTOM);
    draft_put(&optimizer, "class_name",
              is_custom ? with_text(name, text_of(name) + sizeof CUSTOM - 1) : *name.item);
    draft_put(&learning, "optimizer_config", optimizer.item);
  }
  translate_running_config(&learning, folders.modeldir);
  draft_put(root, "learning_config", learning.item);
}
