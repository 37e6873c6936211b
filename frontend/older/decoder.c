// The decoder_config of versions 0 and 1. A script's flag chose the tokenizer; here the file's name does.
#include "frontend/older/parts.h"

static const char *type_of(Draft *decoder) {
  const char *type = text_of(draft_peek(decoder, "type")),
             *vocabulary = text_of(draft_peek(decoder, "vocabulary"));
  if (type[0] != '\0') return type;
  if (ends_with(vocabulary, ".subwords")) return "subwords";
  bool has_prefix = draft_peek(decoder, "output_path_prefix").item->kind != ITEM_NULL;
  return ends_with(vocabulary, ".model") || (has_prefix && vocabulary[0] == '\0') ? "sentencepiece"
                                                                                  : "characters";
}

static void translate_sentencepiece(Draft *decoder) {
  Setting prefix = draft_take(decoder, "output_path_prefix");
  if (draft_peek(decoder, "vocabulary").item->kind == ITEM_NULL && prefix.item->kind == ITEM_SCALAR) {
    Item model = *prefix.item;
    model.text = format_string(decoder->reader->arena, "%s.model", model.text);
    draft_take(decoder, "vocabulary");
    draft_put(decoder, "vocabulary", model);
  }
  draft_move(decoder, "target_vocab_size", decoder, "vocab_size");
  draft_fill(decoder,
             "{vocab_size: 1024, pad_index: 0, unknown_index: 1, bos_index: 2, eos_index: 3,"
             " character_coverage: 0.9995}");
}

void translate_decoder(Draft *decoder) {
  const char *type = type_of(decoder);
  Setting blank = draft_peek(decoder, "blank_at_zero");
  bool blank_at_zero = draft_take_flag(decoder, "blank_at_zero", true);
  if (same_string(type, "characters"))
    draft_fill(decoder, "{add_blank: true, blank_index: %d}", blank_at_zero ? 0 : -1);
  else if (!blank_at_zero)
    setting_warning(blank, "has no effect, as in TensorFlowASR: the blank of %s is token 0", type);
  if (same_string(type, "sentencepiece")) translate_sentencepiece(decoder);
  draft_drop(decoder, "output_path_prefix", "the vocabulary is no SentencePiece model");
  draft_move(decoder, "corpus_files", decoder, "train_files");
  // These only tell TensorFlowASR how to build a .subwords file.
  draft_take(decoder, "target_vocab_size");
  draft_take(decoder, "max_subword_length");
  draft_take(decoder, "max_corpus_chars");
  if (!draft_has(decoder, "type")) draft_put(decoder, "type", with_text(draft_setting(decoder), type));
  draft_fill(decoder, "{normalization_form: NFC, keep_format_characters: true}");
}
