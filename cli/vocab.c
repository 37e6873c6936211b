// `stapes vocab`: builds a character or SentencePiece vocabulary from transcripts.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/map.h"
#include "cli/commands.h"
#include "cli/sentencepiece_trainer.h"
#include "runtime/data/rows.h"
#include "runtime/text/tokenizer.h"
#include "runtime/text/unicode.h"

enum { DEFAULT_PIECE_COUNT = 1000 };

// --data, or else the tokenizer's own files, or else the training set.
static bool choose_manifests(const Invocation *invocation, const Spec *spec, Words *paths) {
  const VocabularyRecipe *recipe = &spec->tokenizer.recipe;
  *paths = invocation->arguments.manifests;
  if (paths->count > 0) return true;
  for (int index = 0; index < recipe->train_file_count; index++)
    APPEND(invocation->arena, *paths, recipe->train_files[index]);
  for (int index = 0; recipe->train_file_count == 0 && index < spec->data.train.manifest_count; index++) {
    const PathSpec *manifest = &spec->data.train.manifests[index];
    if (manifest->path == NULL)
      return report_error(invocation->diagnostics, manifest->location,
                          "a manifest's path needs --var %s=... (or give --data MANIFEST)",
                          manifest->undefined_variable);
    APPEND(invocation->arena, *paths, manifest->path);
  }
  return paths->count > 0 ||
         report_error(invocation->diagnostics, (Location){invocation->arguments.operands.items[0], 0},
                      "the config names no training data; give --data MANIFEST");
}

typedef struct {
  const Invocation *invocation;
  const TokenizerSpec *tokenizer;
  Words *transcripts;
  bool is_sound;
} Collection;

// Normalized as the tokenizer will have them.
static void collect_transcripts(void *context, Manifest rows) {
  Collection *collection = context;
  Arena *arena = collection->invocation->arena, *scratch = arena_create();
  for (const ManifestRow *row = rows.items; row < rows.items + rows.count; row++) {
    if (row->problem != NULL) {
      collection->is_sound =
          report_error(collection->invocation->diagnostics, row->location, "%s", row->problem);
      continue;
    }
    const char *text = normalize_transcript(scratch, collection->tokenizer->normalization_form,
                                            collection->tokenizer->keep_format_characters, row->transcript);
    if (text[0] != '\0') APPEND(arena, *collection->transcripts, copy_string(arena, text, strlen(text)));
  }
  arena_destroy(scratch);
}

static bool read_transcripts(const Invocation *invocation, const Spec *spec, Words *transcripts) {
  Words paths;
  Collection collection = {invocation, &spec->tokenizer, transcripts, .is_sound = true};
  if (!choose_manifests(invocation, spec, &paths)) return false;
  for (int index = 0; index < paths.count; index++)
    if (!check_not_overwritten(invocation, paths.items[index]) ||
        !scan_rows(&paths.items[index], 1, (ShardOptions){0}, (RowSink){collect_transcripts, &collection},
                   invocation->diagnostics))
      return false;
  return collection.is_sound &&
         (transcripts->count > 0 ||
          report_error(invocation->diagnostics, (Location){paths.items[0], 0}, "every transcript is empty"));
}

static int compare_strings(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// The characters by code point, with the blank in its place. Returns the number of tokens, or 0.
static int list_characters(const Invocation *invocation, int blank, Words transcripts, Text *file) {
  Arena *arena = invocation->arena;
  Map seen = {.arena = arena};
  Words characters = {0};
  bool is_seen_alone[256] = {0};  // Spares most characters the map.
  for (int index = 0; index < transcripts.count; index++)
    for (const char *rest = transcripts.items[index]; *rest != '\0'; rest += character_length(rest)) {
      if (is_seen_alone[(uint8_t)*rest]) continue;
      is_seen_alone[(uint8_t)*rest] = character_length(rest) == 1;
      void **slot = map_slot(&seen, rest, (size_t)character_length(rest));
      if (*slot != NULL) continue;
      *slot = copy_string(arena, rest, (size_t)character_length(rest));
      APPEND(arena, characters, *slot);
    }
  if (characters.count == 0) return 0;
  qsort(characters.items, (size_t)characters.count, sizeof *characters.items, compare_strings);
  if (blank < 0 || blank > characters.count) blank = characters.count;
  for (int id = 0; id <= characters.count; id++) {
    const char *token = id == blank ? "<blank>" : characters.items[id - (id > blank)];
    text_print(file, "%s%s\n", token[0] == '#' ? "\\" : "", token);  // A bare # would start a comment.
  }
  return characters.count + 1;
}

// A char model has as many as the transcripts call for, whatever was asked.
static int count_pieces(const Invocation *invocation, const Text *file) {
  TokenizerSettings settings = {.kind = "sentencepiece",
                                .normalization_form = "NFKC",
                                .vocabulary = file->bytes,
                                .vocabulary_bytes = file->length};
  Tokenizer *tokenizer = tokenizer_create(invocation->arena, &settings, NOWHERE, invocation->diagnostics);
  int count = tokenizer != NULL ? tokenizer_size(tokenizer) : 0;
  tokenizer_destroy(tokenizer);
  return count;
}

// TensorFlowASR's options. Returns the number of pieces, or 0 after an error.
static int train_pieces(const Invocation *invocation, const TokenizerSpec *tokenizer, Words transcripts,
                        Text *file) {
  Arena *arena = invocation->arena;
  const VocabularyRecipe *recipe = &tokenizer->recipe;
  int size = recipe->vocab_size > 0 ? recipe->vocab_size : DEFAULT_PIECE_COUNT;
  const TrainerOption options[] = {
      {"model_type", recipe->model_type},
      {"vocab_size", format_string(arena, "%d", size)},
      {"unk_id", format_string(arena, "%d", recipe->unknown_index)},
      {"bos_id", format_string(arena, "%d", recipe->bos_index)},
      {"eos_id", format_string(arena, "%d", recipe->eos_index)},
      {"pad_id", format_string(arena, "%d", recipe->pad_index)},
      {"character_coverage", format_string(arena, "%.9g", recipe->character_coverage)},
      {"max_sentence_length", format_string(arena, "%d", recipe->max_sentence_length)},
      {"max_sentencepiece_length", format_string(arena, "%d", recipe->max_sentencepiece_length)},
      {"split_by_whitespace", tokenizer->keep_whitespace ? "false" : "true"},
      {"unk_surface", ""},
      {"minloglevel", "2"},
  };
  char *result = NULL;
  size_t length = 0;
  bool trained =
      sentencepiece_train(transcripts.items, transcripts.count, options, COUNT_OF(options), &result, &length);
  // Its messages begin with the line of its source and the condition that failed.
  const char *cause = trained ? NULL : strstr(result, "] ");
  if (trained)
    text_append(file, result, length);
  else
    report_error(invocation->diagnostics, NOWHERE,
                 "SentencePiece cannot make %d %s pieces of these transcripts: %s", size, recipe->model_type,
                 cause != NULL && cause[2] != '\0' ? cause + 2 : result);
  free(result);
  return trained ? count_pieces(invocation, file) : 0;
}

// -o, or else the config's file. Weights may depend on an earlier vocabulary, so only -o replaces one.
static const char *choose_output(const Invocation *invocation, const TokenizerSpec *tokenizer) {
  if (invocation->arguments.output != NULL) return invocation->arguments.output;
  if (tokenizer->vocabulary == NULL)
    report_error(invocation->diagnostics, tokenizer->vocabulary_location,
                 "the config names no vocabulary file; give -o FILE");
  else if (path_exists(tokenizer->vocabulary))
    report_error(invocation->diagnostics, tokenizer->vocabulary_location,
                 "the vocabulary '%s' exists; to replace it, name it with -o", tokenizer->vocabulary);
  else
    return tokenizer->vocabulary;
  return NULL;
}

bool run_vocab(const Invocation *invocation) {
  Arena *arena = invocation->arena;
  const Spec *spec = load_spec(invocation);
  if (spec == NULL) return false;
  const TokenizerSpec *tokenizer = &spec->tokenizer;
  bool of_characters = tokenizer->type == TOKENIZER_CHARACTERS;
  if (!of_characters && tokenizer->type != TOKENIZER_SENTENCEPIECE)
    return report_error(invocation->diagnostics, tokenizer->vocabulary_location,
                        "stapes reads this type of vocabulary, but builds only characters and SentencePiece; "
                        "give --type and -o");
  const char *path = choose_output(invocation, tokenizer);
  if (path != NULL && ends_with(path, ".json"))
    return report_error(invocation->diagnostics, (Location){path, 0},
                        "a .json vocabulary is read as transformers', which stapes does not build; choose a "
                        "name such as letters.vocab, and `stapes export` will write its vocab.json");
  Words transcripts = {0};
  if (path == NULL || !read_transcripts(invocation, spec, &transcripts)) return false;
  Text file = text_create(arena);
  int size = of_characters ? list_characters(invocation, spec->model.blank, transcripts, &file)
                           : train_pieces(invocation, tokenizer, transcripts, &file);
  if (size == 0) return false;
  if (of_characters && tokenizer->recipe.vocab_size > 0 && tokenizer->recipe.vocab_size != size)
    report_warning(invocation->diagnostics, NOWHERE,
                   "vocab_size is %d, but the transcripts call for %d tokens", tokenizer->recipe.vocab_size,
                   size);
  if (!make_folders(arena, folder_of(arena, path)) || !write_file(arena, path, file.bytes, file.length))
    return report_error(invocation->diagnostics, (Location){path, 0}, "cannot be written: %s",
                        strerror(errno));
  printf("%s: %d tokens with the blank, from %d transcripts\n", path, size, transcripts.count);
  return true;
}
