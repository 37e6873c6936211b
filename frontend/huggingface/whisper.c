// Whisper (Radford et al. 2022): the keys of its config.json, preprocessor and tokenizer.
#include "frontend/huggingface/whisper.h"

#include <math.h>

#include "frontend/huggingface/span_masks.h"

enum { FEATURES_PER_FRAME = 2, FEWEST_POSITIONS = 12, USUAL_BATCH = 4, USUAL_TOKENS = 64 };

// With transformers' defaults, which are whisper-tiny's.
static const Key model_keys[] = {
    {"vocab_size", &size_rule, "51865", FIELD(ModelSpec, vocab_size)},
    {"num_mel_bins", &size_rule, "80", FIELD(ModelSpec, speech.num_feature_bins)},
    {"max_source_positions", &size_rule, "1500", FIELD(ModelSpec, decoder.most_frames)},
    {"max_target_positions", &size_rule, "448", FIELD(ModelSpec, decoder.positions)},
    {"is_encoder_decoder", &flag_rule, "true",
     .refusal = "only the whole model, with its encoder, is supported"},
    {0}};

static const Key stack_keys[] = {
    {"d_model", &size_rule, "384", FIELD(StackSpec, width)},
    {"activation_function", &hf_activation_rule, "gelu", FIELD(StackSpec, activation)},
    {"dropout", &fraction_rule, "0", FIELD(StackSpec, dropout)},
    {"attention_dropout", &fraction_rule, "0", FIELD(StackSpec, attention_dropout)},
    {"activation_dropout", &fraction_rule, "0", FIELD(StackSpec, activation_dropout)},
    {"init_std", &positive_rule, "0.02", FIELD(StackSpec, weight_deviation)},
    {0}};

static StackSpec read_stack(Section *config, const char *side, StackSpec stack) {
  Arena *arena = config->setting.reader->arena;
  const char *heads = format_string(arena, "%s_attention_heads", side);
  const Key keys[] = {
      {format_string(arena, "%s_layers", side), &depth_rule, "4", FIELD(StackSpec, layers)},
      {heads, &size_rule, "6", FIELD(StackSpec, heads)},
      {format_string(arena, "%s_ffn_dim", side), &size_rule, "1536", FIELD(StackSpec, inner_width)},
      {format_string(arena, "%s_layerdrop", side), &fraction_rule, "0", FIELD(StackSpec, layer_drop)},
      {0}};
  section_read(config, keys, &stack);
  if (section_is_sound(config) && stack.width % stack.heads != 0)
    setting_error(section_get(config, heads), "%d does not divide d_model, which is %d", stack.heads,
                  stack.width);
  return stack;
}

static void read_network(Section *config, ModelSpec *model) {
  model->head = HEAD_ATTENTION;
  model->encoder.type = ENCODER_WHISPER;
  model->decoder = (AttentionDecoderSpec){.scope = "model/decoder", .learns_positions = true};
  section_read(config, model_keys, model);
  StackSpec shared = {.norm_epsilon = 1e-5, .attention_biases = true};
  section_read(config, stack_keys, &shared);
  model->encoder.whisper.stack = read_stack(config, "encoder", shared);
  model->decoder.stack = read_stack(config, "decoder", shared);
  read_span_masks(config, false, model->speech.num_feature_bins, &model->encoder.whisper.masks);
  bool is_tied = true;
  section_read(config,
               (const Key[]){{"tie_word_embeddings", &flag_rule, "true", .size = sizeof is_tied}, {0}},
               &is_tied);
  model->decoder.output_name = is_tied ? NULL : "proj_out";
  if (is_tied)
    model->pretrained.tied_tensors =
        name_patterns(config->setting.reader->arena, "model.decoder.embed_tokens.weight proj_out.weight");
  // transformers reads scale_embedding and never uses it. The others serve other heads, or repeat a key.
  ignore_keys(
      config,
      "scale_embedding num_hidden_layers use_weighted_layer_sum classifier_proj_size median_filter_width");
  if (section_is_sound(config) && model->decoder.positions < FEWEST_POSITIONS)
    setting_error(section_get(config, "max_target_positions"), "a prompt and its text need %d at least",
                  FEWEST_POSITIONS);
}

// The encoder's positions decide the window, and the preprocessor must agree.
static void read_features(Section *preprocessor, ModelSpec *model) {
  SpeechSpec *speech = &model->speech;
  const Key keys[] = {
      {"sampling_rate", &size_rule, "16000", FIELD(SpeechSpec, sample_rate)},
      {"n_fft", &size_rule, "400", FIELD(SpeechSpec, nfft)},
      {"hop_length", &size_rule, "160", FIELD(SpeechSpec, frame_step)},
      {"padding_value", &real_rule, "0", .refusal = "the window is filled with silence alone"},
      {"padding_side", &(const Rule)CHOICES({"right", 0}, {"left", NOT_SUPPORTED}), "right", NO_EFFECT},
      {"dither", &real_rule, "0", .refusal = "dither is not supported"},
      {0}};
  section_read(preprocessor, keys, speech);
  ignore_keys(preprocessor, "mel_filters n_samples nb_max_frames return_attention_mask");
  Setting bins = section_get(preprocessor, "feature_size"),
          seconds = section_get(preprocessor, "chunk_length");
  if (!section_is_sound(preprocessor)) return;
  double samples = (double)model->decoder.most_frames * FEATURES_PER_FRAME * speech->frame_step, given = 0;
  if (samples > 1 << 28 || speech->nfft % 2 != 0 || speech->nfft >= samples) {
    setting_error(section_get(preprocessor, "n_fft"),
                  "it must be even, and less than the window's %.0f samples, which may be 2^28 at most",
                  samples);
    return;
  }
  speech->feature_type = FEATURE_WHISPER;
  model->decoder.most_samples = speech->window_samples = (int)samples;
  speech->frame_length = speech->nfft;
  speech->upper_edge_hertz = 8000;
  speech->location = preprocessor->setting.item->location;
  if (bins.item->kind != ITEM_NULL && real_rule.read(bins, &real_rule, &given) &&
      given != speech->num_feature_bins)
    setting_error(bins, "%g differs from config.json's num_mel_bins, %d", given, speech->num_feature_bins);
  if (seconds.item->kind != ITEM_NULL && real_rule.read(seconds, &real_rule, &given) &&
      fabs(given * speech->sample_rate - samples) > 0.5)
    setting_error(seconds, "%g s differs from the %g s of config.json's max_source_positions", given,
                  samples / speech->sample_rate);
}

// A label follows the prompt that generation would have, in English for want of a language.
static void write_vocabulary(Section *file, const PackedPairs *vocabulary, Spec *spec) {
  const WhisperGenerationSpec *generation = &spec->search.whisper;
  bool adds_space = false;
  section_read(file, (const Key[]){{"add_prefix_space", &flag_rule, "null", .size = sizeof adds_space}, {0}},
               &adds_space);
  // In transformers these choose the labels' prompt.
  static const char *const prompt_keys[] = {"language", "task"};
  for (int index = 0; index < COUNT_OF(prompt_keys); index++) {
    Setting setting = section_get(file, prompt_keys[index]);
    if (setting.item->written_as != NULL)
      setting_error(setting, "the labels follow generation_config.%s, so set that", prompt_keys[index]);
  }
  ignore_keys(
      file,
      "add_bos_token added_tokens_decoder additional_special_tokens extra_special_tokens "
      "model_specific_special_tokens bos_token eos_token pad_token unk_token clean_up_tokenization_spaces "
      "errors model_max_length return_attention_mask predict_timestamps max_length stride "
      "padding_side truncation_side truncation_strategy pad_to_multiple_of pad_token_type_id");
  const int prompt[] = {
      generation->language >= 0 ? generation->language : find_language_token(generation, "en"),
      generation->task >= 0 ? generation->task : generation->transcribe, generation->no_timestamps};
  Text contents = text_create(file->setting.reader->arena);
  for (int index = 0; index < COUNT_OF(prompt); index++)
    if (prompt[index] >= 0) text_print(&contents, "%d ", prompt[index]);
  text_print(&contents, "\n%d\n%s\n", spec->model.decoder.end_token, adds_space ? "space" : "plain");
  text_append(&contents, vocabulary->lines.bytes, vocabulary->lines.length);
  spec->tokenizer.type = TOKENIZER_BYTE_PAIRS;
  spec->tokenizer.lack = vocabulary->lack;
  spec->tokenizer.contents = contents.bytes;
  spec->tokenizer.content_bytes = contents.length;
}

void read_whisper(Folder *folder, Spec *spec) {
  ModelSpec *model = &spec->model;
  model->pretrained.base_prefix = "model.";
  read_network(&folder->config, model);
  read_features(&folder->preprocessor, model);
  PackedPairs vocabulary;
  if (!section_is_sound(&folder->config) || !pack_byte_pairs(folder, model->vocab_size, &vocabulary)) return;
  read_whisper_generation(folder, &vocabulary, spec);
  write_vocabulary(&folder->tokenizer, &vocabulary, spec);
  UsualBucket bucket = {(double)model->speech.window_samples / model->speech.sample_rate, USUAL_TOKENS,
                        USUAL_BATCH};
  if (bucket.tokens < model->decoder.positions)
    APPEND(folder->reader->arena, model->pretrained.buckets, bucket);
  bucket.tokens = model->decoder.positions;
  APPEND(folder->reader->arena, model->pretrained.buckets, bucket);
}
