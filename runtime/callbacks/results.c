// The files in a run's folder that hold its best and its mean weights.
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/callbacks/callback.h"

static const char *const names[][2] = {[BEST_WEIGHTS] = {"best.safetensors", "early_stopping.safetensors"},
                                       [MEAN_WEIGHTS] = {"average.safetensors", "averaging.safetensors"}};

const char *result_path(const Callback *callback, RunResult result) {
  const char *name = names[result][any_saver_writes(callback->all, names[result][0])];
  return join_path(callback->arena, callback->host.folder, name);
}

bool remove_earlier_results(Recognizer *recognizer, const char *folder, const char *spared) {
  for (int index = 0; index < 2 * COUNT_OF(names); index++) {
    const char *path = join_path(recognizer->arena, folder, names[index / 2][index % 2]);
    if (!path_exists(path)) continue;
    if (spared != NULL && is_same_file(path, spared))
      report_warning(recognizer->diagnostics, (Location){path, 0},
                     "--clean leaves this, as the run starts from it");
    else if (unlink(path) != 0)
      return report_error(recognizer->diagnostics, (Location){path, 0}, "cannot remove it: %s",
                          strerror(errno));
  }
  remove_files(NULL, join_path(recognizer->arena, folder, "averaging"), "step-", ".safetensors", NULL);
  return true;
}
