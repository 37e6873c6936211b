// `stapes export` to a Hugging Face folder: the weights, with LoRA merged, beside the files of the model's
// own folder.
#include <errno.h>
#include <string.h>

#include "base/files.h"
#include "cli/attachments.h"
#include "cli/pretrained/output_folder.h"
#include "cli/pretrained/weights.h"
#include "cli/vocabulary.h"
#include "frontend/huggingface/json.h"
#include "models/training/tuning.h"
#include "passes/schedule.h"
#include "runtime/checkpoints/transfer.h"
#include "runtime/pretrained/load.h"
#include "runtime/text/unicode.h"

static const char *const model_files[] = {"generation_config.json", "preprocessor_config.json",
                                          "processor_config.json"};
static const char *const tokenizer_files[] = {
    "tokenizer_config.json", "tokenizer.json",          "vocab.json",     "merges.txt",
    "added_tokens.json",     "special_tokens_map.json", "normalizer.json"};

typedef struct {
  const Invocation *invocation;
  const Spec *spec;
  Recognizer recognizer;  // Of a program that is nothing but the model's state.
  OutputFolder output;
  SafetensorsTable table;
  float *buffers[3];  // For a weight and its two factors.
} Export;

// ---- The files beside the weights

static const char *changed_text(const Spec *spec, const char *name) {
  const PretrainedSpec *pretrained = &spec->model.pretrained;
  for (int index = 0; index < pretrained->changed_files.count; index++)
    if (same_string(pretrained->changed_files.items[index].name, name))
      return pretrained->changed_files.items[index].text;
  return NULL;
}

static bool copy_files(Export *export, const char *const *names, int count) {
  Arena *arena = export->invocation->arena;
  for (int index = 0; index < count; index++) {
    const char *path = join_path(arena, export->spec->model.pretrained.folder, names[index]);
    const char *text = changed_text(export->spec, names[index]);
    if (text == NULL && !path_exists(path)) continue;
    size_t length = 0;
    const char *bytes = text == NULL ? read_file(arena, path, &length) : NULL;
    if (bytes != NULL)
      text = text_from_bytes(arena, bytes, length);  // Python would trip on a byte-order mark.
    if (text == NULL)
      return report_error(export->invocation->diagnostics, (Location){path, 0}, "cannot read the file: %s",
                          bytes == NULL ? strerror(errno) : "it is not text");
    if (!add_text_file(&export->output, names[index], text)) return false;
  }
  return true;
}

static bool add_json(Export *export, const char *name, json_t *root) {
  return add_text_file(&export->output, name, json_file_text(export->invocation->arena, root));
}

static bool write_config(Export *export) {
  const ModelSpec *model = &export->spec->model;
  const char *text = changed_text(export->spec, "config.json");
  json_t *root =
      text != NULL
          ? json_loads(text, 0, NULL)
          : read_json_file(export->invocation->arena,
                           join_path(export->invocation->arena, model->pretrained.folder, "config.json"),
                           export->invocation->diagnostics);
  if (root == NULL) return false;
  json_object_update_existing_new(root,
                                  json_pack("{s:s, s:s}", "torch_dtype", "float32", "dtype", "float32"));
  if (model->pretrained.has_new_head)
    json_object_update_new(root, json_pack("{s:i, s:i, s:n, s:n}", "vocab_size", model->vocab_size,
                                           "pad_token_id", model->blank, "bos_token_id", "eos_token_id"));
  return add_json(export, "config.json", root);
}

// For a Wav2Vec2CTCTokenizer, whose tokens must all differ.
static bool write_new_vocabulary(Export *export) {
  const Tokenizer *tokenizer = export->recognizer.tokenizer;
  Arena *arena = export->invocation->arena;
  const ModelSpec *model = &export->spec->model;
  const char *delimiter = "|", *unknown = "<pad>";
  const char **tokens = NEW_ARRAY(arena, const char *, model->vocab_size);
  for (int id = 0; id < model->vocab_size; id++) {
    tokens[id] = tokenizer_spelling(tokenizer, arena, tokenizer_id_of(tokenizer, id));
    if (same_string(tokens[id], "|")) delimiter = "<space>";
    if (!is_utf8(tokens[id]))
      return report_error(export->invocation->diagnostics, export->spec->tokenizer.vocabulary_location,
                          "token %d is a part of a character, which transformers' CTC tokenizer cannot spell",
                          id);
  }
  json_t *vocabulary = json_object();
  for (int id = 0; id < model->vocab_size; id++) {
    const char *token = id == model->blank ? "<pad>" : same_string(tokens[id], " ") ? delimiter : tokens[id];
    if (token[0] == '\0' && json_object_get(vocabulary, "<unk>") == NULL) token = unknown = "<unk>";
    if (token[0] == '\0' || json_object_get(vocabulary, token) != NULL)
      token = format_string(arena, "<unused%d>", id);
    json_object_set_new(vocabulary, token, json_integer(id));
  }
  return add_json(export, "vocab.json", vocabulary) &&
         add_json(export, "tokenizer_config.json",
                  json_pack("{s:s, s:s, s:s, s:s, s:s, s:n, s:n, s:b}", "tokenizer_class",
                            "Wav2Vec2CTCTokenizer", "processor_class", "Wav2Vec2Processor", "pad_token",
                            "<pad>", "unk_token", unknown, "word_delimiter_token", delimiter, "bos_token",
                            "eos_token", "clean_up_tokenization_spaces", false));
}

// ---- The weights

// The weights are read, and so checked, as any program reads them.
static bool load_weights(Export *export, const char *path) {
  const Invocation *invocation = export->invocation;
  Recognizer *recognizer = &export->recognizer;
  Module *module = module_with_state(invocation, export->spec);
  recognizer->tokenizer = open_vocabulary(invocation, export->spec, &(TokenizerSettings){0});
  if (module == NULL || recognizer->tokenizer == NULL) return false;
  recognizer->settings.config = describe_config(invocation->arena, export->spec);
  module->entries.count = 0;
  const Target *target = find_target(NULL);
  Schedule *schedule = fuse(module, &(PassOptions){.panel_width = target->panel_width});
  if (schedule == NULL) return false;
  plan_memory(schedule);
  Attachment fitting = fitting_attachment(invocation->arena, export->spec);
  recognizer->image =
      generate_program(invocation->arena, schedule,
                       &(ProgramOptions){.target = target, .attachments = &fitting, .attachment_count = 1})
          ->image;
  StapesError error;
  if (stapes_load(recognizer->image, NULL, (StapesOptions){.threads = 1}, &recognizer->program, &error) !=
      STAPES_OK)
    return report_error(invocation->diagnostics, NOWHERE, "%s", error.message);
  return load_pretrained_weights(recognizer, path, false);
}

static bool read_state(Export *export, const StapesTensor *tensor, float *values) {
  return recognizer_read(&export->recognizer, tensor, values, stapes_element_count(tensor));
}

// Of the layer whose weight has this name, or NULL.
static const StapesTensor *factor_of(const Export *export, const char *name, const char *factor) {
  if (!ends_with(name, ".weight")) return NULL;
  int stem = (int)(strlen(name) - strlen("weight"));
  return stapes_find_tensor(export->recognizer.image, NULL,
                            format_string(export->invocation->arena, "%.*s%s.weight", stem, name, factor));
}

static const void *merged_tensor(void *context, int index) {
  Export *export = context;
  const StoredTensor *stored = &export->table.tensors.items[index];
  const StapesTensor *down = factor_of(export, stored->name, LORA_DOWN),
                     *up = factor_of(export, stored->name, LORA_UP);
  float *weight = export->buffers[0], *downs = export->buffers[1], *ups = export->buffers[2];
  if (!read_state(export, stored->data, weight)) return NULL;
  if (down == NULL || up == NULL) return weight;
  if (!read_state(export, down, downs) || !read_state(export, up, ups)) return NULL;
  const LoraSpec *lora = &export->spec->model.tuning.lora;
  int64_t width = stored->sizes[1];
  for (int64_t row = 0; row < stored->sizes[0]; row++) {
    for (int64_t column = 0; column < width; column++) {
      double change = 0;
      for (int64_t term = 0; term < lora->rank; term++)
        change += (double)ups[row * lora->rank + term] * downs[term * width + column];
      weight[row * width + column] += (float)(change * lora->alpha / lora->rank);
    }
  }
  return weight;
}

static bool write_weights(Export *export) {
  Arena *arena = export->invocation->arena;
  Transfer state = begin_transfer(&export->recognizer, NULL);
  int64_t largest = 0;
  for (int index = 0; index < state.count; index++) {
    StoredTensor tensor = stored_form(&state, index);
    tensor.data = &state.tensors[index];
    largest = larger(largest, state.tensors[index].bytes);
    bool is_factor = name_matches(LORA_DOWN, tensor.name) || name_matches(LORA_UP, tensor.name);
    if (state.tensors[index].role != STAPES_SLOT && !is_factor) APPEND(arena, export->table.tensors, tensor);
  }
  end_transfer(&state, true);
  for (int index = 0; index < COUNT_OF(export->buffers); index++)
    export->buffers[index] = arena_allocate(arena, (size_t)largest);
  APPEND(arena, export->table.metadata, (StoredMetadata){"format", "pt"});
  return add_weights_file(&export->output, &export->table, merged_tensor, export);
}

bool export_folder(const Invocation *invocation, const Spec *spec, const char *weights,
                   SafetensorsTable *written) {
  if (spec->tokenizer.lack != NULL)
    return report_error(invocation->diagnostics, spec->tokenizer.vocabulary_location, "%s",
                        spec->tokenizer.lack);
  if (same_string(weights, spec->model.pretrained.folder) && own_weights(invocation, spec) == NULL)
    return false;
  Export export = {invocation, spec,
                   .recognizer = {invocation->arena, .diagnostics = invocation->diagnostics}};
  const PretrainedSpec *pretrained = &spec->model.pretrained;
  if (!begin_output_folder(&export.output, invocation, pretrained->folder)) return false;
  bool exported =
      load_weights(&export, weights) && write_config(&export) &&
      copy_files(&export, model_files, COUNT_OF(model_files)) &&
      (pretrained->has_new_head ? write_new_vocabulary(&export)
                                : copy_files(&export, tokenizer_files, COUNT_OF(tokenizer_files))) &&
      write_weights(&export);
  *written = export.table;
  exported = end_output_folder(&export.output, exported);
  stapes_unload(export.recognizer.program);
  tokenizer_destroy(export.recognizer.tokenizer);
  return exported;
}
