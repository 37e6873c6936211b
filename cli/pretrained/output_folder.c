#include "cli/pretrained/output_folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/name_patterns.h"

static const char weights_name[] = "model.safetensors", list_key[] = "stapes_export";

static bool cannot_write(const OutputFolder *folder, const char *cause) {
  return report_error(folder->invocation->diagnostics, (Location){folder->path, 0}, "cannot be written: %s",
                      cause);
}

static const char *final_path(const OutputFolder *folder, const char *name) {
  return join_path(folder->invocation->arena, folder->path, name);
}

static const char *aside_path(const OutputFolder *folder, const char *name) {
  return join_path(folder->invocation->arena, folder->aside, name);
}

static bool is_among(Words names, const char *name) {
  for (int index = 0; index < names.count; index++)
    if (same_string(names.items[index], name)) return true;
  return false;
}

static void find_earlier_export(OutputFolder *folder) {
  Arena *arena = folder->invocation->arena;
  SafetensorsFile *file = safetensors_open(arena, final_path(folder, weights_name), &(Diagnostics){0});
  const char *list = file == NULL ? NULL : safetensors_metadata(file, list_key);
  NamePatterns names = name_patterns(arena, list != NULL ? list : "");
  for (int index = 0; index < names.count; index++)
    if (strchr(names.items[index].text, '/') == NULL)
      APPEND(arena, folder->earlier_names, names.items[index].text);
  safetensors_close(file);
}

static bool claim_name(OutputFolder *folder, const char *name) {
  struct stat status;
  APPEND(folder->invocation->arena, folder->names, name);
  if (lstat(final_path(folder, name), &status) != 0 ||
      (S_ISREG(status.st_mode) && is_among(folder->earlier_names, name)))
    return true;
  return cannot_write(folder, format_string(folder->invocation->arena,
                                            "its %s is not from an earlier export; name a new folder", name));
}

bool begin_output_folder(OutputFolder *folder, const Invocation *invocation, const char *source) {
  Arena *arena = invocation->arena;
  *folder = (OutputFolder){invocation, .path = invocation->arguments.output};
  struct stat status;
  folder->existed = stat(folder->path, &status) == 0;
  if (folder->existed && !S_ISDIR(status.st_mode))
    return cannot_write(folder, "for this model, -o must name a folder");
  if (!check_not_overwritten(invocation, source)) return false;
  if (!make_folders(arena, folder->path)) return cannot_write(folder, strerror(errno));
  find_earlier_export(folder);
  folder->aside = mkdtemp(join_path(arena, folder->path, ".stapes-XXXXXX"));
  return folder->aside != NULL || cannot_write(folder, strerror(errno));
}

bool add_text_file(OutputFolder *folder, const char *name, const char *text) {
  return claim_name(folder, name) &&
         (write_file(folder->invocation->arena, aside_path(folder, name), text, strlen(text)) ||
          cannot_write(folder, strerror(errno)));
}

bool add_weights_file(OutputFolder *folder, SafetensorsTable *table, TensorSource source, void *context) {
  if (!claim_name(folder, weights_name)) return false;
  Text list = text_create(folder->invocation->arena);
  for (int index = 0; index < folder->names.count; index++)
    text_print(&list, "%s%s", index > 0 ? " " : "", folder->names.items[index]);
  APPEND(list.arena, table->metadata, (StoredMetadata){list_key, list.bytes});
  return write_safetensors_from(aside_path(folder, weights_name), table, source, context,
                                folder->invocation->diagnostics);
}

bool end_output_folder(OutputFolder *folder, bool succeeded) {
  // The weights go first, so that their list covers the rest even if this is cut short.
  for (int index = folder->names.count - 1; index >= 0; index--) {
    const char *name = folder->names.items[index];
    if (succeeded && rename(aside_path(folder, name), final_path(folder, name)) != 0)
      succeeded = cannot_write(folder, strerror(errno));
    if (!succeeded) unlink(aside_path(folder, name));
  }
  for (int index = 0; succeeded && index < folder->earlier_names.count; index++)
    if (!is_among(folder->names, folder->earlier_names.items[index]))
      unlink(final_path(folder, folder->earlier_names.items[index]));
  rmdir(folder->aside);
  if (!succeeded && !folder->existed) rmdir(folder->path);
  return succeeded;
}
