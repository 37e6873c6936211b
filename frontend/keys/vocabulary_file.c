#include "frontend/keys/vocabulary_file.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"

enum { MOST_FOLDERS_UP = 4 };

TokenizerType guess_vocabulary_type(Arena *arena, const char *path) {
  if (path == NULL || ends_with(path, ".characters")) return TOKENIZER_CHARACTERS;
  if (ends_with(path, ".model")) return TOKENIZER_SENTENCEPIECE;
  if (ends_with(path, ".subwords")) return TOKENIZER_SUBWORDS;
  size_t length = 0;
  const char *bytes = read_file(arena, path, &length);
  const char *rest = bytes == NULL ? NULL : text_from_bytes(arena, bytes, length);
  // A comment may start with ## as well, but hardly with a letter straight after it.
  while (rest != NULL && (rest = strstr(rest + (*rest != '\0'), "##")) != NULL)
    if (strchr("\r\n", rest[-1]) != NULL && strchr("# \t\r\n", rest[2]) == NULL) return TOKENIZER_WORDPIECE;
  return TOKENIZER_CHARACTERS;
}

// SentencePiece writes a listing, NAME.vocab, beside each NAME.model.
static bool is_vocabulary(Arena *arena, const char *path) {
  if (ends_with(path, ".vocab"))
    return !path_exists(format_string(arena, "%.*s.model", (int)(strlen(path) - strlen(".vocab")), path));
  return ends_with(path, ".model") || ends_with(path, ".subwords") || ends_with(path, ".characters");
}

const char *find_vocabulary_beside(Setting decoder_config) {
  Arena *arena = decoder_config.reader->arena;
  const char *folder = folder_of(arena, decoder_config.reader->config_path), *found = NULL;
  struct dirent **entries = NULL;
  int entry_count = scandir(folder, &entries, NULL, alphasort), count = 0;
  Text names = text_create(arena);
  for (int index = 0; index < entry_count; index++) {
    const char *name = entries[index]->d_name, *path = join_path(arena, folder, name);
    if (name[0] != '.' && is_vocabulary(arena, path)) {
      text_print(&names, "%s%s", count++ > 0 ? ", " : "", name);
      found = path;
    }
    free(entries[index]);
  }
  free(entries);
  if (count == 1) return found;
  setting_error(
      decoder_config,
      "this section is required, since %s beside the config; or give --set decoder_config.vocabulary=FILE",
      count == 0 ? "no vocabulary lies" : format_string(arena, "several vocabularies (%s) lie", names.bytes));
  return NULL;
}

const char *find_moved_vocabulary(Setting vocabulary, const char *resolved) {
  if (path_exists(resolved) || vocabulary.item->from_command_line) return resolved;
  Arena *arena = vocabulary.reader->arena;
  const char *written = vocabulary.item->text, *name = written + strlen(written);
  while (name > written && strchr("/\\", name[-1]) == NULL) name--;
  const char *folder = folder_of(arena, vocabulary.reader->config_path), *above = folder;
  for (int level = 1; *name != '\0' && level <= MOST_FOLDERS_UP + 1; level++) {
    above = join_path(arena, above, "..");
    const char *path =
        level <= MOST_FOLDERS_UP ? join_path(arena, above, written) : join_path(arena, folder, name);
    if (!path_exists(path)) continue;
    setting_warning(vocabulary, "'%s' does not exist, so '%s' is used", written, path);
    return path;
  }
  return resolved;
}
