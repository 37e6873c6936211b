#include "cli/vocab_options.h"

#include <string.h>

static void set_key(const OptionReader *reader, const char *key, const char *value) {
  APPEND(reader->arena, reader->arguments->overrides,
         format_string(reader->arena, "decoder_config.%s=%s", key, value));
}

static const char *const types[] = {"characters", "unigram", "bpe", "word", "char"};

const char *const *vocabulary_types(int *count) {
  *count = COUNT_OF(types);
  return types;
}

bool take_vocabulary_type(OptionReader *reader, const char *value) {
  for (int index = 0; index < COUNT_OF(types); index++) {
    if (!same_string(value, types[index])) continue;
    set_key(reader, "type", index == 0 ? value : "sentencepiece");
    if (index > 0) set_key(reader, "model_type", value);
    return true;
  }
  return report_error(reader->diagnostics, NOWHERE,
                      "--type takes characters, unigram, bpe, word or char, not '%s'", value);
}

bool take_vocabulary_size(OptionReader *reader, const char *value) {
  if (value[strspn(value, "0123456789")] != '\0')
    return report_error(reader->diagnostics, NOWHERE, "--vocab-size takes a whole number, not '%s'", value);
  set_key(reader, "vocab_size", value);
  return true;
}

bool check_vocab_arguments(const OptionReader *reader) {
  const Arguments *arguments = reader->arguments;
  if (arguments->operands.count > 0) return true;
  if (arguments->manifests.count == 0 || arguments->output == NULL)
    return report_error(reader->diagnostics, NOWHERE, "vocab needs CONFIG, or --data MANIFEST and -o FILE");
  if (arguments->variables.count > 0)
    return report_error(reader->diagnostics, NOWHERE, "--var has no bearing without a CONFIG");
  // A path's name tells the vocabulary's type, unless --type has.
  set_key(reader, "vocabulary", arguments->output);
  return true;
}
