#include "cli/vocabulary.h"

#include <errno.h>
#include <string.h>

#include "base/files.h"

// What `vocabulary: null` stands for.
static const char ENGLISH[] =
    "<blank>\n \na\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk\nl\nm\nn\no\np\nq\nr\ns\nt\nu\nv\nw\nx\ny\nz\n'\n";

TokenizerSettings tokenizer_settings_of(const Spec *spec) {
  static const char *const kinds[] = {
      [TOKENIZER_CHARACTERS] = "characters", [TOKENIZER_SENTENCEPIECE] = "sentencepiece",
      [TOKENIZER_WORDPIECE] = "wordpiece",   [TOKENIZER_CTC_TOKENS] = "ctc_tokens",
      [TOKENIZER_BYTES] = "bytes",           [TOKENIZER_BYTE_PAIRS] = "byte_pairs",
      [TOKENIZER_SUBWORDS] = "subwords"};
  const TokenizerSpec *tokenizer = &spec->tokenizer;
  return (TokenizerSettings){
      .kind = kinds[tokenizer->type],
      .normalization_form = tokenizer->normalization_form,
      .output_width = spec->model.vocab_size,
      .rules = {spec->model.blank < 0 ? BLANK_LAST : spec->model.blank, tokenizer->add_blank,
                tokenizer->keep_whitespace, tokenizer->keep_format_characters}};
}

Tokenizer *open_vocabulary(const Invocation *invocation, const Spec *spec, TokenizerSettings *settings) {
  const char *path = spec->tokenizer.vocabulary;
  Location location = spec->tokenizer.vocabulary_location;
  *settings = tokenizer_settings_of(spec);
  if (path != NULL && !check_not_overwritten(invocation, path)) return NULL;
  const char *contents = spec->tokenizer.contents;
  if (contents != NULL || path == NULL) {
    settings->vocabulary = contents != NULL ? contents : ENGLISH;
    settings->vocabulary_bytes = contents != NULL ? spec->tokenizer.content_bytes : strlen(ENGLISH);
    return tokenizer_create(invocation->arena, settings, location, invocation->diagnostics);
  }
  settings->vocabulary = read_file(invocation->arena, path, &settings->vocabulary_bytes);
  if (settings->vocabulary != NULL)
    return tokenizer_create(invocation->arena, settings, (Location){path, 0}, invocation->diagnostics);
  report_error(
      invocation->diagnostics, location,
      "cannot read the vocabulary '%s': %s; name another with --set decoder_config.vocabulary=FILE, or "
      "build one with 'stapes vocab'",
      path, strerror(errno));
  return NULL;
}

bool settle_outputs(const Invocation *invocation, Spec *spec) {
  if (spec->model.vocab_size > 0 && spec->model.blank >= 0) return true;
  TokenizerSettings settings;
  Tokenizer *tokenizer = open_vocabulary(invocation, spec, &settings);
  if (tokenizer == NULL) return false;
  if (spec->model.vocab_size == 0) spec->model.vocab_size = tokenizer_size(tokenizer);
  spec->model.blank = tokenizer_id_of(tokenizer, 0);
  tokenizer_destroy(tokenizer);
  return spec->model.blank < spec->model.vocab_size ||
         report_error(invocation->diagnostics, spec->model.vocab_size_location,
                      "vocab_size is %d, but the blank is token %d", spec->model.vocab_size,
                      spec->model.blank);
}
