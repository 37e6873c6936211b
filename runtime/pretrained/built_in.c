#include "runtime/pretrained/built_in.h"

#include <errno.h>
#include <string.h>

typedef struct {
  int64_t offset;
  char mark[16];
} Trailer;

#define TRAILER_MARK "stapes weights"

bool append_built_in_weights(const char *program, const SafetensorsTable *table, TensorSource source,
                             void *context, Diagnostics *diagnostics) {
  int earlier_errors = diagnostics->error_count;
  FILE *file = fopen(program, "r+be");
  bool written = file != NULL && fseeko(file, 0, SEEK_END) == 0;
  if (written) {
    Trailer trailer = {ftello(file), TRAILER_MARK};
    written =
        stream_safetensors(file, table, source, context) && fwrite(&trailer, sizeof trailer, 1, file) == 1;
  }
  if (file != NULL && fclose(file) != 0) written = false;
  if (!written && diagnostics->error_count == earlier_errors)
    report_error(diagnostics, NOWHERE, "cannot write the weights into the program: %s", strerror(errno));
  return written;
}

// 0 if the file has none.
static int64_t find_weights(const char *path) {
  Trailer trailer = {0};
  FILE *file = fopen(path, "rbe");
  if (file == NULL) return 0;
  bool read =
      fseeko(file, -(off_t)sizeof trailer, SEEK_END) == 0 && fread(&trailer, sizeof trailer, 1, file) == 1;
  fclose(file);
  return read && memcmp(trailer.mark, TRAILER_MARK, sizeof TRAILER_MARK) == 0 ? trailer.offset : 0;
}

bool open_built_in_weights(TensorSet *set) {
  // The first is the dynamic loader, if that was told to run the program.
  const char *const paths[] = {"/proc/self/exe", program_invocation_name};
  for (int index = 0; index < COUNT_OF(paths); index++) {
    int64_t offset = find_weights(set->path = paths[index]);
    if (offset > 0) return open_tensor_set_at(set, offset);
  }
  return report_error(
      set->diagnostics, (Location){program_invocation_name, 0},
      "the weights at the end of the program's file are gone, as after strip or a copy that was cut "
      "off; compile it again, or give --weights");
}
